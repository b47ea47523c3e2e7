package broker

import (
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// legacyCalls are the forms that newer architectures never had.
func legacyCalls(m Mode) []trappedCall {
	first := func(c *call) pathArg { return c.pathArg(workingDir, 0) }
	second := func(c *call) pathArg { return c.pathArg(workingDir, 1) }
	calls := []trappedCall{
		{number: unix.SYS_OPEN, when: opensToTrap(m, 1), serve: func(c *call) error { return c.open(first(c), c.int(1), c.mode(2)) }},
		{number: unix.SYS_CREAT, serve: func(c *call) error { return c.open(first(c), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, c.mode(1)) }},
		{number: unix.SYS_MKDIR, serve: func(c *call) error { return c.mkdir(first(c), c.mode(1)) }},
		{number: unix.SYS_MKNOD, serve: func(c *call) error { return c.mknod(first(c), c.mode(1), c.int(2)) }},
		{number: unix.SYS_SYMLINK, serve: func(c *call) error { return c.symlink(0, second(c)) }},
		{number: unix.SYS_UNLINK, serve: func(c *call) error { return c.remove(first(c), 0) }},
		{number: unix.SYS_RMDIR, serve: func(c *call) error { return c.remove(first(c), unix.AT_REMOVEDIR) }},
		{number: unix.SYS_LINK, serve: func(c *call) error { return c.link(first(c), second(c), 0) }},
		{number: unix.SYS_RENAME, serve: func(c *call) error { return c.rename(first(c), second(c), 0) }},
		{number: unix.SYS_CHMOD, serve: func(c *call) error { return c.chmod(fileArg{pathArg: first(c)}, c.mode(1)) }},
		{number: unix.SYS_CHOWN, serve: func(c *call) error { return c.chown(fileArg{pathArg: first(c)}, 1) }},
		{number: unix.SYS_LCHOWN, serve: func(c *call) error {
			return c.chown(fileArg{pathArg: first(c), flags: unix.AT_SYMLINK_NOFOLLOW}, 1)
		}},
		{number: unix.SYS_UTIME, serve: func(c *call) error { return c.setTimes(fileArg{pathArg: first(c)}, 1, seconds) }},
		{number: unix.SYS_UTIMES, serve: func(c *call) error { return c.setTimes(fileArg{pathArg: first(c)}, 1, microseconds) }},
		{number: unix.SYS_FUTIMESAT, serve: func(c *call) error { return c.setTimes(c.pathOrDescriptor(0), 2, microseconds) }},
	}
	if m.Traces && !m.HasView {
		for _, number := range []uint32{unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS} {
			calls = append(calls, trappedCall{number: number, serve: func(c *call) error { return c.trace(rules.Read, first(c)) }})
		}
	}
	return calls
}

func legacyLookupCalls() []trappedCall {
	first := func(c *call, flags int) fileArg { return fileArg{pathArg: c.pathArg(workingDir, 0), flags: flags} }
	return []trappedCall{
		{number: unix.SYS_STAT, serve: func(c *call) error { return c.stat(first(c, 0), c.Call.Args[1]) }},
		{number: unix.SYS_LSTAT, serve: func(c *call) error { return c.stat(first(c, unix.AT_SYMLINK_NOFOLLOW), c.Call.Args[1]) }},
		{number: unix.SYS_ACCESS, serve: func(c *call) error { return c.access(first(c, 0), c.int(1)) }},
		{number: unix.SYS_READLINK, serve: func(c *call) error { return c.readSymlink(first(c, 0).pathArg, c.Call.Args[1], c.int(2)) }},
		{number: unix.SYS_INOTIFY_INIT, serve: func(c *call) error { return c.makeWatcher(0) }},
		{number: unix.SYS_USELIB, errno: unix.ENOSYS},
	}
}
