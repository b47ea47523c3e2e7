//go:build !linux

package images

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
