//go:build linux

package broker

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// changeMetadata resolves a file and asks the rules, and calls change if they allow it.
func (c *call) changeMetadata(arg fileArg, change func(*resolvedPath) error) error {
	p, err := c.resolveFile(arg)
	if err != nil {
		return c.reportUnresolved(rules.ChangeMetadata, err)
	}
	d, err := c.decide(rules.ChangeMetadata, p)
	if err != nil {
		return err
	}
	if d.Action != rules.Allow && (arg.isHarmless == nil || !arg.isHarmless(p, d) || !c.isOnWritableMount(p)) {
		return c.refuse(rules.ChangeMetadata, d, "")
	}
	// With a view, a device file is the host's own, and root owns it.
	if c.View != nil && !arg.onlySetsTimes && p.stat() == nil && isDevice(p.info) && !isPTY(p.info) && !isWhiteout(p.info) {
		return unix.EROFS
	}
	if d.InWritableHostFolder() {
		c.saveBeforeChange(p)
	}
	c.awaitLingering()
	c.modes.RLock()
	defer c.modes.RUnlock()
	return change(p)
}

// setID are the bits with which a file of root's would be a way to become root.
const setID = unix.S_ISUID | unix.S_ISGID

func (c *call) isRoot() bool {
	uid, _ := c.Config.UserInside()
	return uid == 0
}

func (c *call) chmod(arg fileArg, mode uint32) error {
	arg.isHarmless = func(p *resolvedPath, d rules.Decision) bool {
		if p.stat() != nil || d.Rule == rules.Hidden {
			return false
		}
		// With the second, `git init` finds out whether the file system has modes. If it fails, git stops tracking them.
		changed := (mode ^ uint32(p.info.Mode)) & 0o7777
		return changed == 0 || d.Rule == rules.GitConfig && p.kind() == rules.File && changed == unix.S_IXUSR
	}
	return c.changeMetadata(arg, func(p *resolvedPath) error {
		if c.refusesSetID(mode, p) && p.kind() != rules.Folder {
			return unix.EPERM
		}
		if arg.isDescriptor && c.View == nil {
			return unix.Fchmod(p.file, mode)
		}
		if p.kind() == rules.Symlink {
			return unix.EOPNOTSUPP
		}
		return unix.Fchmodat(c.ownFDs, strconv.Itoa(p.file), mode, 0)
	})
}

// chown takes the owner and the group from two arguments. In a user namespace, the user's IDs are 0 to the broker, and no others are mapped.
func (c *call) chown(arg fileArg, ownerArg int) error {
	return c.changeMetadata(arg, func(p *resolvedPath) error {
		ids := [2]int{c.int(ownerArg), c.int(ownerArg + 1)}
		if c.Mode.AsRoot {
			return c.fakeChown(p, ids)
		}
		if c.Mode.Nested {
			_, err := c.asCaller(unix.SYS_FCHOWNAT, func(args *pinnedArgs) [6]uintptr {
				return [6]uintptr{uintptr(p.file), args.text(""), uintptr(ids[0]), uintptr(ids[1]), unix.AT_EMPTY_PATH}
			})
			return err
		}
		uid, gid := c.Config.User()
		for i, own := range []uint32{uid, gid} {
			switch {
			case ids[i] == -1:
			case uint32(ids[i]) != own:
				c.reportNeedOfRoot(p)
				return unix.EINVAL
			case c.View == nil:
				ids[i] = 0
			}
		}
		return unix.Fchownat(p.file, "", ids[0], ids[1], unix.AT_EMPTY_PATH)
	})
}

// timeUnit is the unit of the second number in each of a call's two times.
type timeUnit int64

const (
	// seconds is for utime, whose times have no second number.
	seconds      timeUnit = 0
	nanoseconds  timeUnit = 1
	microseconds timeUnit = 1000
)

func (c *call) setTimes(arg fileArg, timesArg int, unit timeUnit) error {
	times, err := c.readTimes(c.Call.Args[timesArg], unit)
	if err != nil {
		return err
	}
	if times != nil && times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return nil
	}
	arg.onlySetsTimes = true
	return c.changeMetadata(arg, func(p *resolvedPath) error { return unix.UtimesNanoAt(c.ownFDs, strconv.Itoa(p.file), times, 0) })
}

func (c *call) readTimes(address uint64, unit timeUnit) ([]unix.Timespec, error) {
	if address == 0 {
		return nil, nil
	}
	size := 32
	if unit == seconds {
		size = 16
	}
	data, err := c.readBytes(address, size)
	if err != nil {
		return nil, err
	}
	word := func(i int) int64 { return int64(binary.NativeEndian.Uint64(data[8*i:])) }
	if unit == seconds {
		return []unix.Timespec{{Sec: word(0)}, {Sec: word(1)}}, nil
	}
	if unit == microseconds && (uint64(word(1)) >= 1e6 || uint64(word(3)) >= 1e6) {
		return nil, unix.EINVAL
	}
	return []unix.Timespec{{Sec: word(0), Nsec: word(1) * int64(unit)}, {Sec: word(2), Nsec: word(3) * int64(unit)}}, nil
}

// setFlags makes the two ioctl requests with which chattr changes a file.
func (c *call) setFlags() error {
	const flagsSize, fsxattrSize = 4, 28
	request, size := uint32(c.Call.Args[1]), flagsSize
	if request == fsIOCFSSetXattr {
		size = fsxattrSize
	} else if request != unix.FS_IOC_SETFLAGS {
		return errPassToKernel
	}
	value, err := c.readBytes(c.Call.Args[2], size)
	if err != nil {
		return err
	}
	return c.changeMetadata(c.descriptor(), func(p *resolvedPath) error {
		if p.stat() != nil || p.info.Mode&unix.S_IFMT != unix.S_IFREG && p.kind() != rules.Folder {
			return unix.ENOTTY
		}
		// The broker's descriptor may be only a path, on which no ioctl works.
		file, err := c.closeLater(unix.Open(procFDPath(p.file), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
		if err != nil {
			return err
		}
		// Some file systems read the flags as a long, so the buffer has room for one.
		var buffer [fsxattrSize]byte
		copy(buffer[:], value)
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(file), uintptr(request), uintptr(unsafe.Pointer(&buffer))); errno != 0 {
			return errno
		}
		return nil
	})
}

// The kernel's limits for an extended attribute.
const (
	maxAttributeName  = 255
	maxAttributeValue = 64 << 10
)

func (c *call) attributeName(arg int) (string, error) {
	name, err := c.readText(c.Call.Args[arg], maxAttributeName+1)
	if errors.Is(err, unix.ENAMETOOLONG) || err == nil && name == "" {
		return "", unix.ERANGE
	}
	return name, err
}

// attributeFileArg returns the file argument of setxattrat and removexattrat, for which an empty path means an open file.
func (c *call) attributeFileArg() (fileArg, error) {
	s := fileArg{pathArg: c.pathArg(0, 1), flags: c.int(2)}
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return s, unix.EINVAL
	}
	if s.flags&unix.AT_EMPTY_PATH != 0 && (c.Call.Args[1] == 0 || s.err == nil && s.text == "") {
		s.err, s.isDescriptor = nil, s.dir != unix.AT_FDCWD
	}
	return s, nil
}

func (c *call) setxattrat() error {
	data, err := c.readExtensible(c.Call.Args[4], c.Call.Args[5], 16)
	if err != nil {
		return err
	}
	s, err := c.attributeFileArg()
	if err != nil {
		return err
	}
	order := binary.NativeEndian
	return c.setAttribute(s, 3, order.Uint64(data), uint64(order.Uint32(data[8:])), int(order.Uint32(data[12:])))
}

func (c *call) setxattr(arg fileArg) error {
	return c.setAttribute(arg, 1, c.Call.Args[2], c.Call.Args[3], c.int(4))
}

func (c *call) setAttribute(arg fileArg, nameArg int, address, size uint64, flags int) error {
	if flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0 {
		return unix.EINVAL
	}
	name, err := c.attributeName(nameArg)
	if err != nil {
		return err
	}
	if size > maxAttributeValue {
		return unix.E2BIG
	}
	value, err := c.readBytes(address, int(size))
	if err != nil {
		return err
	}
	return c.changeMetadata(arg, func(p *resolvedPath) error {
		if c.Mode.AsRoot && name == fileCapabilities {
			return nil
		}
		if strings.HasPrefix(name, "user.") {
			return unix.Setxattr(procFDPath(p.file), name, value, flags)
		}
		// An ACL names users by their IDs in the caller's namespace.
		_, err := c.asCaller(unix.SYS_SETXATTR, func(args *pinnedArgs) [6]uintptr {
			return [6]uintptr{args.text(procFDPath(p.file)), args.text(name), args.bytes(value), uintptr(len(value)), uintptr(flags)}
		})
		if name == accessACL && errors.Is(err, unix.EINVAL) {
			keepGroupRights(procFDPath(p.file), value)
		}
		return err
	})
}

func (c *call) removexattrat() error {
	s, err := c.attributeFileArg()
	if err != nil {
		return err
	}
	s.isDescriptor = s.isDescriptor || s.err == nil && s.text == "" && s.flags&unix.AT_EMPTY_PATH != 0
	return c.removexattr(s, 3)
}

func (c *call) removexattr(arg fileArg, nameArg int) error {
	name, err := c.attributeName(nameArg)
	if err != nil {
		return err
	}
	return c.changeMetadata(arg, func(p *resolvedPath) error { return unix.Removexattr(procFDPath(p.file), name) })
}
