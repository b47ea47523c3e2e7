//go:build linux

package broker

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
)

// The handlers in this file read what Landlock does not cover, such as a file's size. The broker makes each
// call itself and writes the result into the caller's memory, so the caller learns nothing of a file outside its view.

func (c *call) writeMemory(address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := c.checkPending(); err != nil {
		return err
	}
	local := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
	if n, _ := unix.ProcessVMWritev(int(c.Thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0); n != len(data) {
		return unix.EFAULT
	}
	return nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// replyWithData ends a call whose result is the length of what it has written.
func (c *call) replyWithData(address uint64, data []byte) error {
	if err := c.writeMemory(address, data); err != nil {
		return err
	}
	c.succeed(len(data))
	return errReplied
}

// lookupArg returns the file argument of a call that takes a dirfd, a path and flags. Flags other than those two are left to the caller.
func (c *call) lookupArg(flags int) fileArg {
	if flags &= unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH; flags&unix.AT_EMPTY_PATH != 0 && c.Call.Args[1] == 0 {
		return fileArg{pathArg: pathArg{dir: c.int(0)}, flags: flags}
	}
	return fileArg{pathArg: c.pathArg(0, 1), flags: flags}
}

func (arg fileArg) followMode() followMode {
	if arg.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return followIfSlash
	}
	return followAlways
}

// lookUp resolves a file that must exist, for an operation that changes nothing.
func (c *call) lookUp(op rules.Op, arg fileArg) (*resolvedPath, error) {
	arg.readOnly = true
	if arg.err == nil && arg.text == "" && arg.flags&unix.AT_EMPTY_PATH != 0 {
		if arg.dir != unix.AT_FDCWD {
			return c.lookUpDescriptor(arg.dir)
		}
		arg.text = "."
	}
	p, err := c.resolve(arg.pathArg, arg.followMode())
	switch {
	case err != nil:
		return nil, c.reportUnresolved(op, err)
	case p.isAbsent():
		return nil, c.notFound(op, p)
	case p.statErr != nil:
		return nil, p.statErr
	case strings.HasSuffix(p.name, "/") && p.kind() != rules.Folder:
		return nil, unix.ENOTDIR
	case p.class == descriptorOnly && !p.isOpen:
		return nil, unix.EACCES
	}
	return p, nil
}

// lookUpDescriptor refuses an O_PATH descriptor of a file outside the view. The kernel makes those, so a caller can get one by a race.
func (c *call) lookUpDescriptor(fd int) (*resolvedPath, error) {
	if slices.Contains(stagingFDs[:], uint32(fd)) {
		if err := c.fstat(); !errors.Is(err, errPassToKernel) {
			return nil, err
		}
	}
	file, err := c.openCallerFD(fd)
	if err != nil {
		return nil, err
	}
	p := &resolvedPath{class: descriptorOnly, dir: -1, file: file}
	text, err := c.readlink(c.ownFDs, strconv.Itoa(file))
	if err == nil && !path.IsAbs(text) {
		return p, nil
	}
	if name, isInView := c.View.NameOf(text); err == nil && isInView && c.isShown(name) {
		return p, nil
	}
	if c.readAccess(p, c.proc, c.inProc("fdinfo/"+strconv.Itoa(fd))); p.isOpen {
		return p, nil
	}
	if where, name, _ := c.locate(file); where == named && c.isShown(name) {
		return p, nil
	}
	return nil, unix.EACCES
}

// at returns the arguments by which a call that follows no symlink reaches the file.
func (p *resolvedPath) at() (dir int, name string, flags int) {
	if p.file >= 0 {
		return p.file, "", unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW
	}
	return p.dir, p.bareName(), unix.AT_SYMLINK_NOFOLLOW
}

func (c *call) stat(arg fileArg, buffer uint64) error {
	p, err := c.lookUp(rules.Read, arg)
	if err != nil {
		return err
	}
	var info unix.Stat_t
	dir, name, flags := p.at()
	if err := unix.Fstatat(dir, name, &info, flags); err != nil {
		return err
	}
	return c.writeMemory(buffer, bytesOf(&info))
}

func (c *call) statDescriptor() error {
	if c.int(0) < 0 {
		return unix.EBADF
	}
	return c.stat(fileArg{pathArg: pathArg{dir: c.int(0)}, flags: unix.AT_EMPTY_PATH}, c.Call.Args[1])
}

const lookupFlags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_FORCE_SYNC | unix.AT_STATX_DONT_SYNC

func (c *call) fstatat() error {
	if c.int(3)&^lookupFlags != 0 {
		return unix.EINVAL
	}
	return c.stat(c.lookupArg(c.int(3)), c.Call.Args[2])
}

func (c *call) statx() error {
	if c.int(2)&^lookupFlags != 0 {
		return unix.EINVAL
	}
	p, err := c.lookUp(rules.Read, c.lookupArg(c.int(2)))
	if err != nil {
		return err
	}
	var info unix.Statx_t
	dir, name, flags := p.at()
	if err := unix.Statx(dir, name, flags|c.int(2), c.int(3), &info); err != nil {
		return err
	}
	return c.writeMemory(c.Call.Args[4], bytesOf(&info))
}

// isReadOnly reports whether a read-only mount would hold the file.
func (c *call) isReadOnly(p *resolvedPath) bool {
	return p.class == named && c.checkMount(rules.Write, p) != nil
}

func (c *call) access(arg fileArg, mode int) error {
	if mode&^(unix.R_OK|unix.W_OK|unix.X_OK) != 0 {
		return unix.EINVAL
	}
	p, err := c.lookUp(rules.Read, arg)
	if err != nil || mode == unix.F_OK {
		return err
	}
	dir, name, flags := p.at()
	if err := unix.Faccessat2(dir, name, uint32(mode), flags); err != nil {
		return err
	}
	if mode&unix.W_OK != 0 && p.kind() != rules.Special && c.isReadOnly(p) {
		return unix.EROFS
	}
	return nil
}

func (c *call) faccessat2() error {
	if c.int(3)&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH|unix.AT_EACCESS) != 0 {
		return unix.EINVAL
	}
	return c.access(fileArg{pathArg: c.pathArg(0, 1), flags: c.int(3) &^ unix.AT_EACCESS}, c.int(2))
}

func (c *call) statfs() error {
	p, err := c.lookUp(rules.Read, fileArg{pathArg: c.pathArg(workingDir, 0)})
	if err == nil {
		err = c.openPathFD(p, followAlways)
	}
	var info unix.Statfs_t
	if err == nil {
		err = unix.Fstatfs(p.file, &info)
	}
	if err != nil {
		return err
	}
	if c.isReadOnly(p) {
		info.Flags |= unix.ST_RDONLY
	}
	return c.writeMemory(c.Call.Args[1], bytesOf(&info))
}

func (c *call) readSymlink(arg pathArg, buffer uint64, size int) error {
	if size <= 0 {
		return unix.EINVAL
	}
	if arg.err == nil && arg.text == "" && arg.dir == unix.AT_FDCWD {
		return unix.ENOENT
	}
	p, err := c.lookUp(rules.Read, fileArg{pathArg: arg, flags: unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH})
	if err != nil {
		return err
	}
	target, err := c.targetOf(p)
	if err != nil {
		return err
	}
	return c.replyWithData(buffer, []byte(target[:min(len(target), size)]))
}

func (c *call) targetOf(p *resolvedPath) (string, error) {
	if p.file >= 0 && p.kind() == rules.Symlink {
		// It is read by its path, like any other, so that the same checks apply.
		where, name, err := c.locate(p.file)
		if err != nil || where != named {
			return "", unix.ENOENT
		}
		if p, err = c.openParentInView(name); err != nil {
			return "", err
		}
	}
	switch {
	case p.file >= 0:
		return "", unix.ENOENT
	case p.kind() != rules.Symlink:
		return "", unix.EINVAL
	case p.path == "/proc/self" || p.path == "/proc/thread-self":
		return c.ownProcFolder(p.name)
	}
	if err := c.refuseHidden(p); err != nil {
		return "", err
	}
	target, err := c.readlink(p.dir, p.bareName())
	if _, _, isOfProcess := processOf(p.path); isOfProcess && path.IsAbs(target) {
		if name, isInView := c.View.NameOf(target); isInView {
			target = name
		}
	}
	return target, err
}

func (c *call) getcwd() error {
	text, _, err := c.pathOf(unix.AT_FDCWD)
	name := c.View.Unprefixed(text)
	switch {
	case err != nil || name == text || strings.HasSuffix(text, deletedSuffix):
		return errPassToKernel
	case uint64(len(name)) >= c.Call.Args[1]:
		return unix.ERANGE
	}
	return c.replyWithData(c.Call.Args[0], append([]byte(name), 0))
}

// readAttributes serves getxattr and listxattr. sizeArg is the argument after the buffer.
func (c *call) readAttributes(flags, sizeArg int, read func(file string, into []byte) (int, error)) error {
	arg := fileArg{pathArg: c.pathArg(workingDir, 0), flags: flags}
	p, err := c.lookUp(rules.Read, arg)
	if err == nil {
		err = c.openPathFD(p, arg.followMode())
	}
	if err != nil {
		return err
	}
	data := make([]byte, min(c.Call.Args[sizeArg], maxAttributeValue))
	size, err := read(procFDPath(p.file), data)
	// ls asks about every file, so a hidden one is refused only if there is something to read.
	if err == nil && size > 0 {
		err = c.refuseHidden(p)
	}
	switch {
	case err != nil:
		return err
	case len(data) == 0:
		c.succeed(size)
		return errReplied
	}
	return c.replyWithData(c.Call.Args[sizeArg-1], data[:size])
}

func (c *call) getxattr(flags int) error {
	name, err := c.attributeName(1)
	if err != nil {
		return err
	}
	return c.readAttributes(flags, 3, func(file string, into []byte) (int, error) { return unix.Getxattr(file, name, into) })
}

// nameInView turns the host's path of a file into the sandbox's.
func nameInView(v *view.View, where fileClass, host string) (fileClass, string) {
	if v == nil || host == "" {
		return where, host
	}
	if name, isInView := v.NameOf(host); isInView {
		return where, name
	}
	return descriptorOnly, ""
}
