//go:build linux

package broker

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// pathArg is a path argument, copied from the caller's memory, with the caller's dirfd at which it starts.
type pathArg struct {
	dir  int
	text string
	// err is why the text could not be read.
	err error
	// restrictions are openat2's RESOLVE flags.
	restrictions uint64
	// readOnly is set for a call that changes nothing, and so needs no lock.
	readOnly bool
	// trackUnlocked forces the slow path, which then sets crossedUnlocked.
	trackUnlocked bool
}

// followMode says whether a symlink in a path's last name is followed.
type followMode int

const (
	// followNever is for the calls that make, remove or rename a name.
	followNever followMode = iota
	// followIfSlash follows one only if the path ends in a slash.
	followIfSlash
	followAlways
	// followUnlessSlash is for an open that may make the file, which a final slash rules out.
	followUnlessSlash
	// followMountOnly is for O_CREAT with O_NOFOLLOW. It follows no symlink but, unlike followNever, goes into a mount at that name.
	followMountOnly
)

const deletedSuffix = " (deleted)"

// errSlowPath means that the fast path does not apply, and walk must resolve the path.
var errSlowPath = errors.New("the path must be resolved name by name")

func (c *call) pathArg(dirArg, textArg int) pathArg {
	arg := pathArg{dir: unix.AT_FDCWD}
	if dirArg != workingDir {
		arg.dir = c.int(dirArg)
	}
	arg.text, arg.err = c.readText(c.Call.Args[textArg], unix.PathMax)
	c.lastPath = arg.text
	return arg
}

// resolve finds what a path leads to, as the kernel would for the caller, and locks it until the attempt ends.
func (c *call) resolve(arg pathArg, how followMode) (*resolvedPath, error) {
	if arg.err != nil {
		return nil, arg.err
	}
	if arg.text == "" {
		return nil, unix.ENOENT
	}
	if c.View != nil {
		return c.resolveInView(arg, how)
	}
	p, err := c.resolveFast(arg, how)
	if errors.Is(err, errSlowPath) {
		p, err = c.walk(arg, how)
	}
	return p, err
}

// absolutePath returns the absolute path that arg has if it leads through no symlink.
func (c *call) absolutePath(arg pathArg) (absolute, start string, err error) {
	if c.Mode.Nested || arg.restrictions != 0 || arg.trackUnlocked {
		return "", "", errSlowPath
	}
	callerIsAlive := false
	if absolute = arg.text; absolute[0] != '/' {
		start, callerIsAlive, err = c.pathOf(arg.dir)
		// The kernel also says "/" of a folder that was moved out of its mount.
		if err != nil || len(start) < 2 || start[0] != '/' || strings.HasSuffix(start, deletedSuffix) {
			return "", "", errSlowPath
		}
		absolute = start + "/" + arg.text
	}
	if len(absolute) >= unix.PathMax-1 {
		return "", "", errSlowPath
	}
	if callerIsAlive && !c.listener.Interruptible {
		return absolute, start, nil
	}
	return absolute, start, c.checkPending()
}

// resolveFast is the fast path. It resolves a path that has no symlink with one lookup.
func (c *call) resolveFast(arg pathArg, how followMode) (*resolvedPath, error) {
	if !arg.readOnly && arg.text[0] != '/' {
		// No rename may come between asking for the folder's path and using it.
		c.lockBroker()
	}
	absolute, start, err := c.absolutePath(arg)
	if err != nil {
		return nil, err
	}
	split := strings.LastIndexByte(strings.TrimRight(absolute, "/"), '/') + 1
	p := &resolvedPath{path: path.Clean(absolute), name: absolute[split:], file: -1}
	if split == 0 || p.isDots() {
		return nil, errSlowPath
	}
	if strings.HasPrefix(arg.text, "../") {
		p.climbedFrom = start
	}
	if !arg.readOnly {
		if _, err := c.lockPath(p.path); err != nil {
			return nil, err
		}
	}
	p.dir, err = c.closeLater(openNoSymlinks(unix.AT_FDCWD, absolute[:split]+".", unix.O_PATH|unix.O_DIRECTORY, 0))
	if err == nil && hasDotDot(absolute) {
		p.dir, err = c.closeLater(openNoSymlinks(unix.AT_FDCWD, path.Dir(p.path), unix.O_PATH|unix.O_DIRECTORY, 0))
	}
	if err != nil {
		// A folder above the start may be closed, or may have been renamed since it was asked for.
		if start != "" || errors.Is(err, unix.ELOOP) {
			return nil, errSlowPath
		}
		c.unresolved = p.path
		return nil, err
	}
	if how.follows(p.name) && p.kind() == rules.Symlink {
		return nil, errSlowPath
	}
	return p, nil
}

// hasDotDot reports whether a path has "..". The kernel takes that from where a folder is at the moment, and a rename can
// change that halfway. So such a path is only checked as it is written, and the call is made on the one that was decided on.
func hasDotDot(absolute string) bool {
	return strings.Contains(absolute, "/../") || strings.HasSuffix(absolute, "/..")
}

func (how followMode) follows(name string) bool {
	hasSlash := strings.HasSuffix(name, "/")
	return how == followAlways || how == followIfSlash && hasSlash || how == followUnlessSlash && !hasSlash
}

// fileArg is the file whose metadata a call changes, or that it links.
type fileArg struct {
	pathArg
	// flags are AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
	flags int
	// isDescriptor is set for a call that takes an open file, and no path.
	isDescriptor bool
	// onlySetsTimes is set for a change that anyone who may write a file can make.
	onlySetsTimes bool
	// isHarmless, if set, can allow a change that the rules refuse.
	isHarmless func(*resolvedPath, rules.Decision) bool
}

func (c *call) descriptor() fileArg {
	return fileArg{pathArg: pathArg{dir: c.int(0)}, isDescriptor: true}
}

// pathOrDescriptor is for the calls that take NULL as the path to mean the descriptor itself.
func (c *call) pathOrDescriptor(flags int) fileArg {
	if c.Call.Args[1] != 0 || c.int(0) == unix.AT_FDCWD {
		return fileArg{pathArg: c.pathArg(0, 1), flags: flags}
	}
	arg := c.descriptor()
	if flags != 0 {
		arg.err = unix.EINVAL
	}
	return arg
}

// resolveFile is resolve for a file that must exist. The result has a descriptor of the file itself.
func (c *call) resolveFile(arg fileArg) (*resolvedPath, error) {
	switch {
	case arg.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return nil, unix.EINVAL
	case arg.err != nil:
		return nil, arg.err
	case arg.isDescriptor:
		return c.resolveDescriptor(arg.dir)
	case arg.text == "" && arg.flags&unix.AT_EMPTY_PATH != 0:
		p, err := c.resolveCallerFD(arg.dir, unix.EBADF)
		if err != nil {
			return nil, err
		}
		return p, c.locateAndLock(p, p.file, false)
	}
	p, err := c.resolve(arg.pathArg, arg.followMode())
	if err != nil {
		return nil, err
	}
	return p, c.openPathFD(p, arg.followMode())
}

func (c *call) resolveDescriptor(fd int) (*resolvedPath, error) {
	p, err := c.resolveCallerFD(fd, unix.EBADF)
	switch {
	case err != nil:
		return nil, err
	case !p.isOpen:
		return nil, unix.EBADF
	case p.writable && !c.Mode.Nested:
		// Who may write a file's content may change the rest too, so its path does not matter.
		p.class = descriptorOnly
		return p, nil
	}
	return p, c.locateAndLock(p, p.file, false)
}

// fileClass says whether a file has a path in the sandbox, and if not, why.
type fileClass int

const (
	// named files have a path in the sandbox, to which the rules apply.
	named fileClass = iota
	// commandOwned files are not the host's, and no rule applies to them: pipes, or files on a mount that the command made.
	commandOwned
	// unlinked files have lost the name by which they were reached. The path is that name, if it is known.
	unlinked
	// descriptorOnly files are reached only through a descriptor, such as a standard stream.
	descriptorOnly
)

// resolvedPath is what a path leads to: a name in an open folder, or else an open file.
// The rules decide on its path, and the call is made on its descriptor.
type resolvedPath struct {
	class fileClass
	// path is absolute, clean and free of symlinks, except in its last name.
	path string
	// dir is the folder, or -1. name keeps a final slash, for the kernel to check.
	dir  int
	name string
	// file is a descriptor of the file itself, or -1.
	file int
	// These are the access modes of the descriptor through which the caller reached the file. One from O_PATH is not open.
	isOpen, readable, writable bool
	// climbedFrom is the folder from which the path went up with "..", if it did.
	climbedFrom string

	hasStat bool
	info    unix.Statx_t
	statErr error
}

const wantedInfo = unix.STATX_TYPE | unix.STATX_MODE | unix.STATX_NLINK | unix.STATX_INO | unix.STATX_MNT_ID |
	unix.STATX_BTIME | unix.STATX_CTIME | unix.STATX_MTIME | unix.STATX_SIZE | unix.STATX_UID

func statAt(dir int, name string) (info unix.Statx_t, err error) {
	err = unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, wantedInfo, &info)
	return info, err
}

func sameFile(a, b unix.Statx_t) bool {
	return a.Ino == b.Ino && a.Dev_major == b.Dev_major && a.Dev_minor == b.Dev_minor
}

func sameFileAndMount(a, b unix.Statx_t) bool { return sameFile(a, b) && a.Mnt_id == b.Mnt_id }

func kindOf(mode uint16) rules.Kind {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return rules.File
	case unix.S_IFDIR:
		return rules.Folder
	case unix.S_IFLNK:
		return rules.Symlink
	}
	return rules.Special
}

// setAccess records the flags of the descriptor by which the file was reached.
func (p *resolvedPath) setAccess(flags int) {
	if access := flags & unix.O_ACCMODE; flags&unix.O_PATH == 0 {
		p.isOpen, p.readable, p.writable = true, access == unix.O_RDONLY || access == unix.O_RDWR, access == unix.O_WRONLY || access == unix.O_RDWR
	}
}

// bareName is the name without a final slash, which would have the kernel follow a symlink.
func (p *resolvedPath) bareName() string { return strings.TrimRight(p.name, "/") }

// stat fills in info, and returns the error of the lookup. It asks the kernel only once.
func (p *resolvedPath) stat() error {
	switch {
	case p.hasStat:
	case p.file >= 0:
		p.info, p.statErr = statAt(p.file, "")
	default:
		p.info, p.statErr = statAt(p.dir, p.bareName())
	}
	p.hasStat = true
	return p.statErr
}

func (p *resolvedPath) kind() rules.Kind {
	if p.stat() != nil {
		return rules.Missing
	}
	return kindOf(p.info.Mode)
}

// isAbsent is false where a lookup fails for another reason, as in a folder that can't be searched.
func (p *resolvedPath) isAbsent() bool { return errors.Is(p.stat(), unix.ENOENT) }

func (p *resolvedPath) isFIFO() bool {
	return p.stat() == nil && p.info.Mode&unix.S_IFMT == unix.S_IFIFO
}

func (p *resolvedPath) isMountPoint() bool {
	return p.stat() == nil && p.info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// isDots reports whether the name is . or .., which no call can make, remove or rename.
func (p *resolvedPath) isDots() bool { name := p.bareName(); return name == "." || name == ".." }

func (p *resolvedPath) mountID() uint64 {
	if p.dir < 0 {
		_ = p.stat()
		return p.info.Mnt_id
	}
	info, _ := statAt(p.dir, "")
	return info.Mnt_id
}

// procFDPath leads to the file of a descriptor, from a worker's or a deputy's current folder.
func procFDPath(fd int) string { return "self/fd/" + strconv.Itoa(fd) }

// openNoSymlinks fails with ELOOP if any name of the path is a symlink.
func openNoSymlinks(dir int, name string, flags int, mode uint32) (int, error) {
	return unix.Openat2(dir, name, &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// resolveKnown resolves and locks a path that the broker itself knows to be free of symlinks.
func (c *call) resolveKnown(name string) (*resolvedPath, error) {
	if _, err := c.lockPath(name); err != nil {
		return nil, err
	}
	if c.View != nil {
		return c.openParentInView(name)
	}
	dir, err := c.closeLater(openNoSymlinks(unix.AT_FDCWD, path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0))
	return &resolvedPath{path: name, dir: dir, name: path.Base(name), file: -1}, err
}

// openPathFD gives p a descriptor of its file. A symlink that has appeared since the name was resolved is not followed.
func (c *call) openPathFD(p *resolvedPath, how followMode) (err error) {
	if p.file >= 0 {
		return nil
	}
	flags := unix.O_PATH
	if how != followAlways {
		flags |= unix.O_NOFOLLOW
	}
	p.file, err = c.closeLater(c.openIn(p, flags, 0))
	p.hasStat = false
	if errors.Is(err, unix.ELOOP) {
		return errPathChanged
	}
	return err
}

// openIn opens p's name in its folder.
func (c *call) openIn(p *resolvedPath, flags int, mode uint32) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if !c.Mode.Nested {
		return unix.Openat2(p.dir, p.name, &how)
	}
	// The command may have mounted any file there since the name was resolved.
	how.Resolve |= unix.RESOLVE_NO_XDEV
	fd, err := unix.Openat2(p.dir, p.name, &how)
	if errors.Is(err, unix.EXDEV) {
		if flags&unix.O_EXCL != 0 && flags&unix.O_CREAT != 0 {
			return -1, unix.EEXIST
		}
		return -1, errPathChanged
	}
	return fd, err
}
