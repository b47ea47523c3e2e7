//go:build unix

package bridge

import (
	"os"
	"syscall"
)

// ownGroup also keeps a server from the user's terminal.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func killGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }
