package signal

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// comesFrom reports whether a process of the session holds the client's end of a local connection.
func comesFrom(session int, client, server string) bool {
	const attempts = 3 // A table that changes while it is read may skip a line.
	for range attempts {
		if inode := socketBetween(tableAddress(client), tableAddress(server)); inode != "" {
			return holds(session, "socket:["+inode+"]")
		}
	}
	return false
}

// tableAddress writes an IPv4 address as the kernel's tables do. That of an IPv6 socket, which Java uses, ends the same.
func tableAddress(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !parsed.Addr().Is4() {
		return "none"
	}
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(parsed.Addr().AsSlice()), parsed.Port())
}

// socketBetween returns the inode of a connected socket, or "".
func socketBetween(local, remote string) string {
	const established = "01"
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) > 9 && strings.HasSuffix(f[1], local) && strings.HasSuffix(f[2], remote) && f[3] == established {
				return f[9]
			}
		}
	}
	return ""
}

func holds(session int, file string) bool {
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		if its, err := unix.Getsid(pid); err != nil || its != session {
			continue
		}
		descriptors, _ := filepath.Glob("/proc/" + process.Name() + "/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == file {
				return true
			}
		}
	}
	return false
}
