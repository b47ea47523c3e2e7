//go:build linux

package broker

import (
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// lookupCalls are the calls that take a path and change nothing. With a view, the broker serves every one.
func lookupCalls() []trappedCall {
	const noFollow = unix.AT_SYMLINK_NOFOLLOW
	calls := []trappedCall{
		{number: unix.SYS_FSTAT, serve: (*call).statDescriptor},
		{number: unix.SYS_NEWFSTATAT, serve: (*call).fstatat},
		{number: unix.SYS_STATX, serve: (*call).statx},
		{number: unix.SYS_STATFS, serve: (*call).statfs},
		{number: unix.SYS_FACCESSAT, serve: func(c *call) error { return c.access(fileArg{pathArg: c.pathArg(0, 1)}, c.int(2)) }},
		{number: unix.SYS_FACCESSAT2, serve: (*call).faccessat2},
		{number: unix.SYS_READLINKAT, serve: func(c *call) error { return c.readSymlink(c.pathArg(0, 1), c.Call.Args[2], c.int(3)) }},
		{number: unix.SYS_GETXATTR, serve: func(c *call) error { return c.getxattr(0) }},
		{number: unix.SYS_LGETXATTR, serve: func(c *call) error { return c.getxattr(noFollow) }},
		{number: unix.SYS_LISTXATTR, serve: func(c *call) error { return c.readAttributes(0, 2, unix.Listxattr) }},
		{number: unix.SYS_LLISTXATTR, serve: func(c *call) error { return c.readAttributes(noFollow, 2, unix.Listxattr) }},
		{number: unix.SYS_GETCWD, serve: (*call).getcwd},
		{number: unix.SYS_CHDIR, serve: (*call).chdir},
		{number: unix.SYS_INOTIFY_INIT1, serve: func(c *call) error { return c.makeWatcher(c.int(0)) }},
		{number: unix.SYS_INOTIFY_ADD_WATCH, serve: (*call).addWatch},
		{number: unix.SYS_EXECVE, serve: func(c *call) error { return c.execute(fileArg{pathArg: c.pathArg(workingDir, 0)}, 1) }},
		{number: unix.SYS_EXECVEAT, serve: func(c *call) error { return c.execute(fileArg{pathArg: c.pathArg(0, 1), flags: c.int(4)}, 2) }},
	}
	// Programs that find one of these missing fall back on the calls above.
	const sysFileGetattr = 468
	for _, number := range []uint32{
		unix.SYS_GETXATTRAT, unix.SYS_LISTXATTRAT, sysFileGetattr, unix.SYS_NAME_TO_HANDLE_AT,
		unix.SYS_FANOTIFY_INIT, unix.SYS_STATMOUNT, unix.SYS_LISTMOUNT,
	} {
		calls = append(calls, trappedCall{number: number, errno: unix.ENOSYS})
	}
	return append(calls, legacyLookupCalls()...)
}

// fileSystemRequests refuses the ioctl requests of file systems, but for those that only read or clone.
// Many of the others change a file through a descriptor for reading, which only a read-only mount would refuse.
func fileSystemRequests() []seccomp.Trap {
	const fiemap, getVersion, getXattr, getSubvolume, kindBits = 0xc020660b, 0x80087601, 0x801c581f, 0x81f8943c, 0xff00
	harmless := seccomp.OneOf(1, unix.FS_IOC_GETFLAGS, fiemap, getVersion, getXattr, getSubvolume, unix.FICLONE, unix.FICLONERANGE)
	var kinds []uint32
	// These are the kinds of the VFS and ext4, XFS, FAT, NILFS, OCFS2, Btrfs, Ceph, bcachefs, CIFS and F2FS.
	for _, kind := range []uint32{'f', 'v', 'X', 'r', 'n', 'o', 0x94, 0x97, 0xbc, 0xcf, 0xf5} {
		kinds = append(kinds, kind<<8)
	}
	return []seccomp.Trap{
		// This older kind of watch would get past addWatch.
		{Call: unix.SYS_FCNTL, When: seccomp.OneOf(1, unix.F_NOTIFY), Errno: unix.EINVAL},
		{Call: unix.SYS_IOCTL, When: harmless, IsExempt: true},
		{Call: unix.SYS_IOCTL, When: seccomp.MaskedOneOf(1, kindBits, kinds...), Errno: unix.ENOTTY},
	}
}
