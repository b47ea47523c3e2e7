//go:build !linux && !darwin

package sandbox

import (
	"os"
	"syscall"
)

func signalChild(child *os.Process, number syscall.Signal) error { return child.Signal(number) }
