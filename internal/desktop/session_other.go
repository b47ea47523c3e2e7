//go:build !unix

package desktop

import "syscall"

func ownSession() *syscall.SysProcAttr { return nil }
