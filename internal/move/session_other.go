//go:build !unix

package move

import "syscall"

func ownSession() *syscall.SysProcAttr { return nil }
