//go:build unix

package desktop

import "syscall"

// ownSession keeps the terminal's Ctrl-C from the user's browser.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
