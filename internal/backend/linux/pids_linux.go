package linux

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// firstPIDs returns numbers at which a sandbox's pids could start, the best first. A pid in a file should name no other
// process for whoever reads it, whether in a later run, in another sandbox or outside. hostPID is a recent pid of the host.
func firstPIDs(hostPID int) []int {
	const kernelLimit, attempts = 1 << 22, 8
	text, _ := os.ReadFile("/proc/sys/kernel/pid_max")
	hostLimit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil
	}
	var candidates []int
	// Since Linux 6.14, a pid namespace can have numbers that the host never gives out.
	if hostLimit <= kernelLimit/2 {
		candidates = append(candidates, kernelLimit/2+rand.IntN(kernelLimit*3/8))
	}
	first := 0
	for range attempts {
		// The host's own numbers take longest to reach the far side of their cycle.
		lowest, span := hostLimit/8, hostLimit*3/4
		first = lowest + (max(hostPID-lowest, 0)+span/4+rand.IntN(span/2))%span
		if arePIDsUnused(first) {
			break
		}
	}
	return append(candidates, first)
}

// arePIDsUnused reports whether the host has none of the pids that a command and its first children would get.
func arePIDsUnused(first int) bool {
	const count = 128
	for pid := first; pid < first+count; pid++ {
		if _, err := unix.Getpgid(pid); !errors.Is(err, unix.ESRCH) {
			return false
		}
	}
	return true
}
