//go:build linux

package container

import (
	"os"
	"strconv"
)

// lastPID belongs to the pid namespace of the process that writes it. A kernel without CONFIG_CHECKPOINT_RESTORE lacks it.
const lastPID = "/proc/sys/kernel/ns_last_pid"

// startPIDsAt makes the runner's pids continue from the first of the numbers that the kernel accepts.
func startPIDsAt(candidates []int) {
	for _, pid := range candidates {
		if os.WriteFile(lastPID, []byte(strconv.Itoa(pid)), 0) == nil {
			return
		}
	}
}

// InheritPIDs makes the sandbox's pids continue from the runner's. libcontainer's init calls it before
// setting anything up, when it is in the sandbox's pid namespace, with capabilities and the runner's /proc.
func InheritPIDs() {
	if inRunner, err := os.Readlink("/proc/self"); err == nil {
		_ = os.WriteFile(lastPID, []byte(inRunner), 0)
	}
}
