//go:build linux

package pid1

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// reopenDevices swaps a stream such as the host's /dev/null for the sandbox's own, whose
// mount is read-only. Root owns the host's, and could change its mode through the descriptor.
func reopenDevices(streams []int) error {
	for _, fd := range streams {
		var stream, own unix.Stat_t
		if unix.Fstat(fd, &stream) != nil || stream.Mode&unix.S_IFMT != unix.S_IFCHR {
			continue
		}
		for _, name := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
			if unix.Stat(name, &own) != nil || own.Rdev != stream.Rdev {
				continue
			}
			again, err := unix.Open(name, unix.O_RDWR|unix.O_CLOEXEC, 0)
			if err == nil {
				err = errors.Join(unix.Dup3(again, fd, unix.O_CLOEXEC), unix.Close(again))
			}
			if err != nil {
				return &os.PathError{Op: "reopen", Path: name, Err: err}
			}
			break
		}
	}
	return nil
}
