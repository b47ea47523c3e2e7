//go:build linux

package processes

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// Traps returns the rules that keep a sandbox from changing other processes. Landlock keeps it from tracing them.
// scopesSignals is set if Landlock also keeps it from signalling them.
func (t Tree) Traps(hostname string, scopesSignals bool) []trap.Trap {
	traps := []trap.Trap{
		// The broker could not read the arguments of a process that is not dumpable.
		{Trap: seccomp.Trap{Call: unix.SYS_PRCTL, When: seccomp.OneOf(0, unix.PR_SET_DUMPABLE), IsFaked: true}},
		trap.Serving(unix.SYS_UNAME, nil, func(c trap.Caller) (int, error) { return 0, uname(c, hostname) }),
	}
	// For these, the kernel only asks that both processes have one user. The pid 0 is the caller.
	for _, number := range []uint32{
		unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR, unix.SYS_PIDFD_OPEN,
	} {
		traps = append(traps, trap.Serving(number, seccomp.NoneOf(0, 0), t.onFirstArgument))
	}
	const ioprioProcess = 1 // IOPRIO_WHO_PROCESS
	traps = append(traps, trap.Serving(unix.SYS_SETPRIORITY, nil, t.setPriority(unix.PRIO_PROCESS)), trap.Serving(unix.SYS_IOPRIO_SET, nil, t.setPriority(ioprioProcess)))
	if scopesSignals {
		return traps
	}
	return append(traps, t.signalTraps()...)
}

func (t Tree) signalTraps() []trap.Trap {
	const fioSetOwn = 0x8901
	traps := []trap.Trap{
		trap.Serving(unix.SYS_KILL, nil, t.kill),
		trap.Serving(unix.SYS_FCNTL, seccomp.OneOf(1, unix.F_SETOWN), t.setOwner),
		// These name their target by a descriptor or in memory, which can change after a check. Programs fall back on kill.
		{Trap: seccomp.Trap{Call: unix.SYS_PIDFD_SEND_SIGNAL, Errno: unix.ENOSYS}},
		{Trap: seccomp.Trap{Call: unix.SYS_FCNTL, When: seccomp.OneOf(1, unix.F_SETOWN_EX), Errno: unix.EPERM}},
		{Trap: seccomp.Trap{Call: unix.SYS_IOCTL, When: seccomp.OneOf(1, fioSetOwn, unix.SIOCSPGRP), Errno: unix.EPERM}},
	}
	for _, number := range []uint32{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
		traps = append(traps, trap.Serving(number, nil, t.onFirstArgument))
	}
	return traps
}

func (t Tree) onFirstArgument(c trap.Caller) (int, error) { return 0, t.allowProcess(c, c.Int(0)) }

// allowProcess passes a call on to the kernel if it names one of the sandbox's processes.
func (t Tree) allowProcess(c trap.Caller, pid int) error {
	if pid <= 0 || pid == c.Thread() || pid == c.Process() || t.Has(pid) {
		return trap.ErrPassToKernel
	}
	if _, err := unix.Getpgid(pid); errors.Is(err, unix.ESRCH) {
		return unix.ESRCH
	}
	return unix.EPERM
}

// allowGroup does so for a process group. The init leads a session, so a group has either only the sandbox's processes, or none of them.
func (t Tree) allowGroup(group int) error {
	isInGroup := func(pid int) bool {
		own, err := unix.Getpgid(pid)
		return err == nil && own == group
	}
	if group == 0 || t.Has(group) || slices.ContainsFunc(t.List(), isInGroup) {
		return trap.ErrPassToKernel
	}
	return unix.ESRCH
}

func (t Tree) kill(c trap.Caller) (int, error) {
	switch pid := c.Int(0); {
	case pid > 0:
		return 0, t.allowProcess(c, pid)
	case pid != -1:
		return 0, t.allowGroup(-pid)
	}
	var err error = unix.ESRCH
	for _, pid := range t.List() {
		if pid != c.Process() && unix.Kill(pid, unix.Signal(c.Int(1))) == nil {
			err = nil
		}
	}
	return 0, err
}

// setOwner checks the process or group that is to get a descriptor's signals.
func (t Tree) setOwner(c trap.Caller) (int, error) {
	switch pid := c.Int(2); {
	case c.Int(1) != unix.F_SETOWN:
		return 0, trap.ErrPassToKernel
	case pid < 0:
		return 0, t.allowGroup(-pid)
	default:
		return 0, t.allowProcess(c, pid)
	}
}

// setPriority serves a call whose first argument is ofProcess for a process, the next number for a group, and else means all of a user's processes.
func (t Tree) setPriority(ofProcess int) trap.Handler {
	return func(c trap.Caller) (int, error) {
		switch c.Int(0) {
		case ofProcess:
			return 0, t.allowProcess(c, c.Int(1))
		case ofProcess + 1:
			return 0, t.allowGroup(c.Int(1))
		}
		return 0, unix.EPERM
	}
}

// uname gives the host name that the sandbox's /etc/hosts knows.
func uname(c trap.Caller, hostname string) error {
	var names unix.Utsname
	if err := unix.Uname(&names); err != nil {
		return err
	}
	clear(names.Nodename[:])
	copy(names.Nodename[:], hostname)
	return c.Write(c.Arg(0), unsafe.Slice((*byte)(unsafe.Pointer(&names)), unsafe.Sizeof(names)))
}
