//go:build linux

package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// A handler serves one system call. call.go lists the errors that it may return.
type handler func(*call) error

// trappedCall is a system call that the filter sends to a handler, or fails with an errno.
type trappedCall struct {
	number uint32
	when   seccomp.Condition
	serve  handler
	errno  unix.Errno
}

// workingDir takes the place of an argument's index, in a call that has no dirfd.
const workingDir = -1

// tmpfileBit is what O_TMPFILE adds to O_DIRECTORY.
const tmpfileBit = unix.O_TMPFILE &^ unix.O_DIRECTORY

// Traps returns the filter that the command needs in this mode.
func Traps(m Mode) []seccomp.Trap {
	var traps []seccomp.Trap
	for _, call := range trappedCalls(m) {
		traps = append(traps, seccomp.Trap{Call: call.number, When: call.when, Errno: call.errno})
	}
	if m.HasView {
		traps = append(traps, fileSystemRequests()...)
	}
	return append(traps, fakedCalls(m)...)
}

func trappedCalls(m Mode) []trappedCall {
	shared := slices.Concat(openCalls(m), nameCalls(), metadataCalls(m), legacyCalls(m), refusedCalls(m))
	if m.HasView {
		return append(shared, lookupCalls()...)
	}
	return slices.Concat(shared, statCalls(m), traceCalls(m), []trappedCall{
		{number: unix.SYS_FSTAT, when: seccomp.OneOf(0, stagingFDs[:]...), serve: (*call).fstat},
		{number: unix.SYS_BIND, serve: (*call).bind},
	})
}

// opensToTrap selects the opens to trap, by their flags. O_PATH gives no access to a file's content.
func opensToTrap(m Mode, arg int) seccomp.Condition {
	if m.HasView {
		return nil
	} else if m.ChecksReads || m.Traces {
		return seccomp.AnyBit(arg, 0, unix.O_PATH)
	}
	return seccomp.AnyBit(arg, unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC|tmpfileBit, unix.O_PATH)
}

func openCalls(m Mode) []trappedCall {
	return []trappedCall{
		{number: unix.SYS_OPENAT, when: opensToTrap(m, 2), serve: func(c *call) error { return c.open(c.pathArg(0, 1), c.int(2), c.mode(3)) }},
		{number: unix.SYS_CLOSE, when: seccomp.OneOf(0, stagingFDs[:]...), serve: (*call).close},
		{number: unix.SYS_FLOCK, when: seccomp.AnyBit(1, unix.LOCK_NB, unix.LOCK_UN), serve: (*call).awaitLingeringBeforeLock},
		{number: unix.SYS_FCNTL, when: seccomp.OneOf(1, unix.F_OFD_GETLK, unix.F_OFD_SETLK, unix.F_SETLEASE), serve: (*call).awaitLingeringBeforeLock},
		{number: unix.SYS_TRUNCATE, serve: func(c *call) error { return c.truncate(c.pathArg(workingDir, 0), int64(c.Call.Args[1])) }},
		{number: unix.SYS_OPENAT2, serve: (*call).openat2},
	}
}

func nameCalls() []trappedCall {
	return []trappedCall{
		{number: unix.SYS_MKDIRAT, serve: func(c *call) error { return c.mkdir(c.pathArg(0, 1), c.mode(2)) }},
		{number: unix.SYS_MKNODAT, serve: func(c *call) error { return c.mknod(c.pathArg(0, 1), c.mode(2), c.int(3)) }},
		{number: unix.SYS_SYMLINKAT, serve: func(c *call) error { return c.symlink(0, c.pathArg(1, 2)) }},
		{number: unix.SYS_UNLINKAT, serve: func(c *call) error { return c.remove(c.pathArg(0, 1), c.int(2)) }},
		{number: unix.SYS_LINKAT, serve: func(c *call) error { return c.link(c.pathArg(0, 1), c.pathArg(2, 3), c.int(4)) }},
		{number: unix.SYS_RENAMEAT, serve: func(c *call) error { return c.rename(c.pathArg(0, 1), c.pathArg(2, 3), 0) }},
		{number: unix.SYS_RENAMEAT2, serve: func(c *call) error { return c.rename(c.pathArg(0, 1), c.pathArg(2, 3), c.int(4)) }},
	}
}

// metadataCalls are never passed to the kernel, since Landlock does not cover them.
func metadataCalls(m Mode) []trappedCall {
	byPath := func(c *call, flags int) fileArg { return fileArg{pathArg: c.pathArg(workingDir, 0), flags: flags} }
	at := func(c *call, flags int) fileArg { return fileArg{pathArg: c.pathArg(0, 1), flags: flags} }
	calls := []trappedCall{
		{number: unix.SYS_FCHMOD, serve: func(c *call) error { return c.chmod(c.descriptor(), c.mode(1)) }},
		{number: unix.SYS_FCHMODAT, serve: func(c *call) error { return c.chmod(at(c, 0), c.mode(2)) }},
		{number: unix.SYS_FCHMODAT2, serve: func(c *call) error { return c.chmod(at(c, c.int(3)), c.mode(2)) }},
		{number: unix.SYS_FCHOWNAT, serve: func(c *call) error { return c.chown(at(c, c.int(4)), 2) }},
		{number: unix.SYS_SETXATTR, serve: func(c *call) error { return c.setxattr(byPath(c, 0)) }},
		{number: unix.SYS_LSETXATTR, serve: func(c *call) error { return c.setxattr(byPath(c, unix.AT_SYMLINK_NOFOLLOW)) }},
		{number: unix.SYS_FSETXATTR, serve: func(c *call) error { return c.setxattr(c.descriptor()) }},
		{number: unix.SYS_REMOVEXATTR, serve: func(c *call) error { return c.removexattr(byPath(c, 0), 1) }},
		{number: unix.SYS_LREMOVEXATTR, serve: func(c *call) error { return c.removexattr(byPath(c, unix.AT_SYMLINK_NOFOLLOW), 1) }},
		{number: unix.SYS_FREMOVEXATTR, serve: func(c *call) error { return c.removexattr(c.descriptor(), 1) }},
		{number: unix.SYS_SETXATTRAT, serve: (*call).setxattrat},
		{number: unix.SYS_REMOVEXATTRAT, serve: (*call).removexattrat},
	}
	utimensat := trappedCall{number: unix.SYS_UTIMENSAT, serve: func(c *call) error { return c.setTimes(c.pathOrDescriptor(c.int(3)), 2, nanoseconds) }}
	fchown := trappedCall{number: unix.SYS_FCHOWN, serve: func(c *call) error { return c.chown(c.descriptor(), 1) }}
	if m.ChecksDescriptors || m.AsRoot {
		calls = append(calls, fchown)
	}
	// On an overlay of the command's own, any change copies a file into the upper folder, so that needs the check too.
	if m.ChecksDescriptors {
		return append(calls, utimensat, trappedCall{number: unix.SYS_IOCTL, when: seccomp.OneOf(1, unix.FS_IOC_SETFLAGS, fsIOCFSSetXattr), serve: (*call).setFlags})
	}
	// Archivers call futimens and fchown for each file. A time runs no program, and the user is the only possible owner.
	utimensat.when = seccomp.NotNull(1)
	return append(calls, utimensat)
}

// statCalls take a descriptor with an empty path, which is how some C libraries do an fstat.
func statCalls(m Mode) []trappedCall {
	when := seccomp.OneOf(0, stagingFDs[:]...)
	if m.Traces {
		when = nil
	}
	serve := func(c *call) error {
		if arg := c.pathArg(0, 1); arg.text != "" && c.Mode.Traces {
			return c.trace(rules.Read, arg)
		} else if arg.text != "" || !slices.Contains(stagingFDs[:], uint32(arg.dir)) {
			return errPassToKernel
		}
		return c.fstat()
	}
	return []trappedCall{{number: unix.SYS_NEWFSTATAT, when: when, serve: serve}, {number: unix.SYS_STATX, when: when, serve: serve}}
}

func traceCalls(m Mode) []trappedCall {
	if !m.Traces {
		return nil
	}
	calls := []trappedCall{
		{number: unix.SYS_EXECVE, serve: func(c *call) error { return c.trace(rules.Execute, c.pathArg(workingDir, 0)) }},
		{number: unix.SYS_EXECVEAT, serve: func(c *call) error { return c.trace(rules.Execute, c.pathArg(0, 1)) }},
		{number: unix.SYS_CHDIR, serve: func(c *call) error { return c.trace(rules.Read, c.pathArg(workingDir, 0)) }},
	}
	// Most programs check that a file exists before they read it.
	for _, number := range []uint32{unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2} {
		calls = append(calls, trappedCall{number: number, serve: func(c *call) error { return c.trace(rules.Read, c.pathArg(0, 1)) }})
	}
	return calls
}

const (
	sysFileSetattr  = 469
	fsIOCFSSetXattr = 0x401c5820
)

func refusedCalls(m Mode) []trappedCall {
	// Programs that find no file_setattr fall back on an ioctl.
	calls := []trappedCall{
		{number: sysFileSetattr, errno: unix.ENOSYS},
		// The kernel allows a second listener once the broker has died, and the command could then answer its own calls.
		{number: unix.SYS_SECCOMP, when: seccomp.AnyBit(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 0), errno: unix.EBUSY},
	}
	if m.MakesWrites || m.ChecksReads {
		// A program's own Landlock rules would not apply to the calls that the broker makes for it, so it is told that there is no Landlock.
		calls = append(calls, trappedCall{number: unix.SYS_LANDLOCK_CREATE_RULESET, errno: unix.EOPNOTSUPP})
	}
	return calls
}
