//go:build linux

package pid1

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/proc"
)

// openTerminal makes a pty inside the sandbox and passes its master side out, so that the user's own terminal never enters.
func (c *command) openTerminal() error {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return os.NewSyscallError("open /dev/ptmx", err)
	}
	defer unix.Close(master)
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return os.NewSyscallError("unlockpt", err)
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return os.NewSyscallError("open the terminal", errno)
	}
	c.terminal = int(peer)
	// The main command is in the init's own session. Any other gets a session leader.
	if c.launch.IsMain {
		if err := unix.IoctlSetInt(c.terminal, unix.TIOCSCTTY, 0); err != nil {
			return os.NewSyscallError("set the controlling terminal", err)
		}
	}
	return c.owner.Offer(proc.OpTerminal, master)
}
