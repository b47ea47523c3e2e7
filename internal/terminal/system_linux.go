package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getModes         = unix.TCGETS
	setModes         = unix.TCSETS
	setModesAndFlush = unix.TCSETSF
)

// action is the kernel's struct sigaction. The zero value is the default action.
type action struct {
	handler uintptr
	_       [3]uint64
}

func swapStopAction(next action) (previous action) {
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP),
		uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&previous)), maskSize, 0, 0)
	return previous
}

// StopSelf stops this process, or its whole job, until it is continued.
//
// It uses SIGTSTP's default action, which os/signal can't restore. Unlike
// SIGSTOP, that does nothing where no shell could continue the job.
func StopSelf(wholeJob bool) {
	const ignore = 1
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous := swapStopAction(action{handler: ignore})
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	swapStopAction(action{})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
	swapStopAction(previous)
}
