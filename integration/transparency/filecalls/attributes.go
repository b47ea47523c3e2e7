//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

func (r *round) mode() int {
	mode := pick(r, 0o777, 0o777, 0o755, 0o755, 0o700, 0o766, 0o666, 0o644, 0o500, 0o300, 0) | r.someOf(12, unix.S_ISVTX, junkFlag)
	if r.searchable {
		mode |= unix.S_IRUSR | unix.S_IXUSR
	}
	if os.Getuid() != 0 { // A sandbox refuses to make set-ID files for root.
		mode |= r.someOf(12, unix.S_ISUID, unix.S_ISGID)
	}
	return mode
}

func (r *round) truncate() {
	if length := decimal(pick(r, 0, 3, 5000, 70000, -1)); r.oneIn(3) {
		r.call("ftruncate", decimal(r.descriptor()), length)
	} else {
		r.call("truncate", r.plantedPath(), length)
	}
}

func (r *round) chmod() {
	mode := octal(r.mode())
	switch t, flags := r.withFlags(unix.AT_SYMLINK_NOFOLLOW); r.random.IntN(4) {
	case 0:
		r.call("chmod", r.anyPath(), mode)
	case 1:
		r.call("fchmod", decimal(r.descriptor()), mode)
	case 2:
		r.call("fchmodat", t.descriptor(), r.pointer(t.path), mode)
	default:
		r.call("fchmodat2", t.descriptor(), r.pointer(t.path), mode, flags)
	}
}

func (r *round) chown() {
	user, group := decimal(pick(r, os.Getuid(), -1)), decimal(pick(r, os.Getgid(), -1))
	switch t, flags := r.withFlags(unix.AT_SYMLINK_NOFOLLOW); r.random.IntN(4) {
	case 0:
		r.call("fchown", decimal(r.descriptor()), user, group)
	case 1:
		r.call("fchownat", t.descriptor(), r.pointer(t.path), user, group, flags)
	default:
		r.call(pick(r, "chown", "lchown"), r.anyPath(), user, group)
	}
}

// setTimes uses only times before endOfSetTimes, so that the listing can tell them from the clock's.
func (r *round) setTimes() {
	seconds := func() int64 { return r.random.Int64N(endOfSetTimes) }
	t, flags := r.withFlags(unix.AT_SYMLINK_NOFOLLOW)
	if r.oneIn(3) {
		times := r.spoil(pointerTo(r.memory, [4]int64{seconds(), 5, seconds(), pick[int64](r, 0, 999_999, 999_999, 1_000_000)}))
		switch r.random.IntN(3) {
		case 0:
			r.call("utime", r.anyPath(), times)
		case 1:
			r.call("utimes", r.anyPath(), times)
		default:
			r.call("futimesat", t.descriptor(), r.pointer(t.path), times)
		}
		return
	}
	nanoseconds := func() int64 {
		return pick[int64](r, 0, 1, 123_456_789, 999_999_999, 999_999_999, unix.UTIME_NOW, unix.UTIME_OMIT, -1)
	}
	times := r.spoil(pointerTo(r.memory, [4]int64{seconds(), nanoseconds(), seconds(), nanoseconds()}))
	if r.oneIn(4) {
		r.call("utimensat", decimal(r.descriptor()), null, times, hex(0))
	} else {
		r.call("utimensat", t.descriptor(), r.pointer(t.path), times, flags)
	}
}

func (r *round) xattrName() string {
	if r.oneIn(10) {
		return pick(r, "", "user.", "unknown.a", "trusted.a", "user."+notUTF8, "user."+strings.Repeat("x", 250), "user."+strings.Repeat("x", 251))
	}
	return pick(r, "user.a", "user.a", "user.b", accessACL, defaultACL)
}

// acl is a POSIX ACL in the kernel's format. It names the caller's own user and group.
func (r *round) acl() []byte {
	const version, noID = 2, -1
	const owner, user, owningGroup, group, mask, others = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
	data := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range []struct{ tag, id int }{
		{owner, noID}, {user, os.Getuid()}, {owningGroup, noID}, {group, os.Getgid()}, {mask, noID}, {others, noID},
	} {
		if (entry.tag == user || entry.tag == group) && r.oneIn(3) {
			continue
		}
		data = binary.LittleEndian.AppendUint16(data, uint16(entry.tag))
		rights := pick[uint16](r, 7, 7, 7, 7, 6, 5)
		if r.searchable {
			rights |= 1
		}
		data = binary.LittleEndian.AppendUint16(data, rights)
		data = binary.LittleEndian.AppendUint32(data, uint32(entry.id))
	}
	return data
}

func (r *round) setXattr() {
	name, data := r.xattrName(), []byte(pick(r, "", "value", "other\x00value"))
	if (name == accessACL || name == defaultACL) && !r.oneIn(10) {
		data = r.acl()
	}
	value, size := r.spoil(r.memory.bytes(data, fmt.Sprintf("%x", data))), len(data)
	if r.oneIn(30) {
		size = 1<<16 + 1 // over the kernel's limit
	}
	flags := r.someOf(8, unix.XATTR_CREATE, unix.XATTR_REPLACE) | r.someOf(30, junkFlag)
	switch t, atFlags := r.withFlags(unix.AT_SYMLINK_NOFOLLOW); r.random.IntN(4) {
	case 0:
		r.call("fsetxattr", decimal(r.descriptor()), r.pointer(name), value, decimal(size), hex(flags))
	case 1:
		args := pointerTo(r.memory, struct {
			value       uint64
			size, flags uint32
		}{uint64(value.value), uint32(size), uint32(flags)})
		args.text = fmt.Sprintf("{%s, %d, %#x}", value.text, size, flags)
		r.call("setxattrat", t.descriptor(), r.pointer(t.path), atFlags, r.pointer(name), args, decimal(16))
	default:
		r.call(pick(r, "setxattr", "lsetxattr"), r.anyPath(), r.pointer(name), value, decimal(size), hex(flags))
	}
}

func (r *round) removeXattr() {
	switch t, flags := r.withFlags(unix.AT_SYMLINK_NOFOLLOW); r.random.IntN(4) {
	case 0:
		r.call("fremovexattr", decimal(r.descriptor()), r.pointer(r.xattrName()))
	case 1:
		r.call("removexattrat", t.descriptor(), r.pointer(t.path), flags, r.pointer(r.xattrName()))
	default:
		r.call(pick(r, "removexattr", "lremovexattr"), r.anyPath(), r.pointer(r.xattrName()))
	}
}
