package prober

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// HarmlessLimit is the limit that the Op SetLimit lowers. The kernel does not enforce it.
const HarmlessLimit = unix.RLIMIT_LOCKS

func (a Action) performOnProcess() error {
	// In a pid namespace, the number may be that of the prober's own session.
	if session, _ := unix.Getsid(0); a.Number <= 1 || a.Number == session {
		return unix.ESRCH
	}
	switch a.Op {
	case SetLimit:
		return unix.Prlimit(a.Number, HarmlessLimit, &unix.Rlimit{Cur: uint64(a.Value), Max: uint64(a.Value)}, nil)
	case SetPriority:
		return unix.Setpriority(unix.PRIO_PROCESS, a.Number, a.Value)
	case Trace:
		return trace(a.Number)
	}
	if session, err := unix.Getsid(a.Number); err != nil || session == a.Number {
		return err
	}
	return unix.ESRCH
}

func trace(pid int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PtraceSeize(pid); err != nil {
		return err
	}
	// Only a stopped process can be detached. If that fails, it is detached when the prober ends.
	if unix.PtraceInterrupt(pid) == nil {
		_, _ = unix.Wait4(pid, nil, unix.WALL, nil)
		_ = unix.PtraceDetach(pid)
	}
	return nil
}
