//go:build linux

package broker

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// open is the handler of open, openat, openat2 and creat. It resolves the path of a write, and openToWrite decides on it.
func (c *call) open(arg pathArg, flags int, mode uint32) error {
	if flags&unix.O_PATH != 0 { // It is trapped only with a view.
		return c.openPathOnly(arg, flags)
	}
	o := openRequest{flags: flags & knownOpenFlags}
	if c.closeOnExec = o.has(unix.O_CLOEXEC); o.has(unix.O_CREAT | tmpfileBit) {
		o.mode = mode & 0o7777
	}
	switch arg.readOnly = o.onlyReads(); {
	case c.fifo != 0:
		return c.awaitWriter(o)
	case arg.readOnly && (c.Mode.ChecksReads || c.neverPassToKernel):
		return c.openToRead(arg, o)
	case arg.readOnly && c.Mode.Traces:
		return c.trace(rules.Read, arg)
	case arg.readOnly:
		return errPassToKernel
	case o.has(unix.O_CREAT) && o.has(unix.O_DIRECTORY) || o.has(tmpfileBit):
		// The kernel checks the flags before the path, so only valid ones get as far as ENOENT.
		if _, err := unix.Open("", o.flags, o.mode); !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	p, err := c.resolve(arg, o.followMode())
	if err != nil {
		return c.reportUnresolved(rules.Write, err)
	}
	if c.refusesSetID(o.mode, p) {
		return unix.EPERM
	}
	if o.has(tmpfileBit) {
		return c.openUnnamed(p, o)
	}
	return c.openToWrite(p, o)
}

// openToWrite asks the rules about a resolved path, and then makes the call, passes it to the kernel, stages it or refuses it.
func (c *call) openToWrite(p *resolvedPath, o openRequest) error {
	switch {
	case o.onlyCreates() && p.isDots():
		return unix.EEXIST
	case o.has(unix.O_CREAT) && (p.isDots() || strings.HasSuffix(p.name, "/")):
		return unix.EISDIR
	}
	if o.replacesPID(p) {
		if err := c.guardPIDFile(rules.Write, p); err != nil {
			return err
		}
	}
	op := rules.Write
	if !o.has(unix.O_ACCMODE|unix.O_TRUNC) && !o.onlyCreates() && !p.isAbsent() {
		// The file is there, so only reading is left. It must not be made if it goes away now.
		if p.kind() == rules.Folder {
			return unix.EISDIR
		}
		op, o.flags, o.mode = rules.Read, o.flags&^unix.O_CREAT, 0
	}
	d, err := c.decide(op, p)
	if err == nil && op == rules.Write && o.access() != unix.O_WRONLY && p.class != named {
		_, err = c.decide(rules.Read, p) // reopening a write-only descriptor must not add read access
	}
	switch {
	case err != nil:
		return err
	case c.canPassToKernel(d, p) && (o.forWriting() || !c.Mode.ChecksReads):
		return errPassToKernel
	case op == rules.Read && d.Rule != rules.Hidden:
		return c.openAllowed(op, p, o)
	case d.Action != rules.Allow:
		return c.stageOrRefuse(op, p, o, d)
	}
	if err := c.prepareChange(p, d, rules.File, !o.onlyCreates()); err != nil {
		return err
	}
	return c.openAllowed(op, p, o)
}

// stageOrRefuse serves an open whose action is not Allow: it stages the file for a Review or a
// Checkout, or else refuses. An error that the kernel would give anyway takes precedence.
func (c *call) stageOrRefuse(op rules.Op, p *resolvedPath, o openRequest, d rules.Decision) error {
	if d.Action != rules.Refuse {
		if err := c.requireExclusiveLock(); err != nil {
			return err
		}
	}
	if d.Action == rules.Checkout {
		if err := c.detectGitApply(); err != nil {
			return err
		}
	}
	co := c.callerCheckout()
	exists := p.stat() == nil && (co == nil || !co.removes(p.path))
	switch {
	case exists && p.kind() == rules.Folder && !o.onlyCreates():
		return unix.EISDIR
	case p.statErr != nil && !p.isAbsent() && d.Rule != rules.Hidden:
		return p.statErr
	case p.isAbsent() && !o.has(unix.O_CREAT):
		return c.notFound(op, p)
	case exists && o.onlyCreates():
		return unix.EEXIST
	case exists && (o.has(unix.O_DIRECTORY) || strings.HasSuffix(p.name, "/")):
		return unix.ENOTDIR
	case exists && p.kind() == rules.Symlink:
		return unix.ELOOP
	case exists && p.kind() == rules.Special && (d.Rule == rules.ReadOnly || d.Rule == rules.Protected):
		// A read-only mount does not stop a write to a FIFO either.
		o.flags, o.mode = o.flags&^(unix.O_CREAT|unix.O_TRUNC), 0
		return c.openSpecial(p, o)
	case p.dir < 0 || exists && p.kind() != rules.File: // refused below, since only a regular file with a name can be staged
	case d.Action == rules.Review:
		return c.stageForReview(p, o, d)
	case d.Action == rules.Checkout && co != nil:
		return c.stageInCheckout(co, o, d)
	case d.Action == rules.Checkout && !exists && c.callerName() == "git":
		// Outside a checkout, git may put back a file that `git stash -u` removed. installStaged accepts only content that the user had.
		return c.sendStage(p, o, nil)
	}
	return c.refuse(op, d, "")
}

// openSpecial opens the very file that was looked at, and no regular one that has taken its place.
func (c *call) openSpecial(p *resolvedPath, o openRequest) error {
	if err := c.openPathFD(p, followIfSlash); err != nil {
		return err
	}
	if p.kind() != rules.Special {
		return errPathChanged
	}
	return c.openAllowed(rules.Read, p, o)
}

// openUnnamed makes a file with no name in the folder p.
func (c *call) openUnnamed(p *resolvedPath, o openRequest) error {
	if err := c.openPathFD(p, o.followMode()); err != nil {
		return err
	}
	if p.kind() != rules.Folder {
		return unix.ENOTDIR
	}
	inside := &resolvedPath{class: p.class, path: path.Join(p.path, "unnamed"), dir: p.file, name: ".", file: -1}
	d, err := c.decide(rules.Write, inside)
	switch {
	case err != nil:
		return err
	case c.canPassToKernel(d, inside):
		return errPassToKernel
	case d.Action != rules.Allow:
		d.Path = p.path
		return c.refuse(rules.Write, d, "")
	}
	if err := c.adoptUmask(); err != nil {
		return err
	}
	fd, err := c.openIn(inside, o.flags, o.mode)
	if err != nil {
		return err
	}
	return c.sendFD(fd, false)
}

// openAllowed opens the file for the caller, and sends it the descriptor.
func (c *call) openAllowed(op rules.Op, p *resolvedPath, o openRequest) error {
	creates := o.onlyCreates() || o.has(unix.O_CREAT) && p.isAbsent()
	if creates {
		if err := c.adoptUmask(); err != nil {
			return err
		}
	} else if err := c.awaitSave(op, p); err != nil {
		return err
	}
	// The broker must not wait for the other end of a FIFO, or for the holder of a lease.
	flags := o.flags | unix.O_NOCTTY
	switch {
	case creates:
		flags |= unix.O_EXCL
	case !o.has(unix.O_DIRECTORY):
		flags |= unix.O_NONBLOCK
	}
	if c.truncates = !creates && o.has(unix.O_TRUNC) && o.forWriting() && p.kind() == rules.File; c.truncates {
		flags &^= unix.O_TRUNC
	}
	if !creates && o.has(unix.O_CREAT) && p.kind() == rules.File {
		flags &^= unix.O_CREAT | unix.O_EXCL
	}
	fd, err := c.openResolved(p, flags, o.mode)
	switch {
	case err == nil:
	case errors.Is(err, unix.EEXIST) && !o.onlyCreates(), errors.Is(err, unix.ENOENT) && o.has(unix.O_CREAT) && p.stat() == nil,
		errors.Is(err, unix.ELOOP) && p.kind() != rules.Symlink:
		return errPathChanged
	case !o.has(unix.O_NONBLOCK) && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENXIO) && p.isFIFO()):
		return errRetryLater
	default:
		return err
	}
	if creates {
		c.recordCreated(p, rules.File)
		return c.sendNewFile(p, o, fd)
	}
	return c.sendExistingFile(op, p, o, fd, flags)
}

// sendNewFile removes the file again if the caller has no room for its descriptor, since the kernel would not have made it.
func (c *call) sendNewFile(p *resolvedPath, o openRequest, fd int) error {
	err := c.sendFD(fd, o.mode&executable == 0)
	if errors.Is(err, unix.EMFILE) {
		_ = unix.Unlinkat(p.dir, p.name, 0)
	}
	return err
}

func (c *call) sendExistingFile(op rules.Op, p *resolvedPath, o openRequest, fd, flags int) error {
	// What was opened counts, since a tool outside may have put another file there.
	opened := &resolvedPath{class: p.class, path: p.path, dir: -1, file: fd}
	err := errors.Join(opened.stat(), c.awaitSave(op, opened))
	if err == nil && opened.info.Dev_major == 0 && (!sameFile(opened.info, p.info) || p.statErr != nil) && isProc(fd) {
		err = errPathChanged
	}
	if err == nil && opened.isFIFO() && p.path != "" && o.access() == unix.O_RDONLY && !o.has(unix.O_NONBLOCK) {
		c.fifo = fd
		return c.awaitWriter(o)
	}
	if err == nil && flags&unix.O_NONBLOCK != o.flags&unix.O_NONBLOCK {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, o.flags)
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	c.noteTerminal(opened.info, fd)
	return c.sendFD(fd, opened.kind() != rules.Special && !c.truncates && (!o.forWriting() || opened.info.Mode&executable == 0))
}

// openResolved opens a file as the caller would get it.
func (c *call) openResolved(p *resolvedPath, flags int, mode uint32) (int, error) {
	if flags&unix.O_CREAT == 0 {
		mode = 0
	}
	if flags&unix.O_CREAT == 0 || flags&unix.O_EXCL == 0 {
		if err := p.stat(); err != nil {
			return -1, err
		}
		if isControllingTerminal(p.info) {
			return c.openTerminal(flags)
		}
		if c.View != nil {
			if err := c.prepareOpenInView(p); err != nil {
				return -1, err
			}
			if fd, err := c.openNetworkTable(p); fd >= 0 || err != nil {
				return fd, err
			}
		} else if p.info.Dev_major == 0 && p.info.Size == 0 && isProc(max(p.file, p.dir)) {
			return c.openInProc(p, flags)
		}
	}
	if p.file >= 0 && p.kind() == rules.Folder {
		return unix.Open(procFDPath(p.file)+"/", flags|unix.O_CLOEXEC, mode)
	} else if p.file >= 0 {
		return unix.Open(procFDPath(p.file), flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
	}
	return c.openIn(p, flags, mode)
}

func (c *call) truncate(arg pathArg, length int64) error {
	if length < 0 {
		return unix.EINVAL
	}
	p, err := c.resolveFile(fileArg{pathArg: arg})
	if err != nil {
		return c.reportUnresolved(rules.Write, err)
	}
	if err := c.guardPIDFile(rules.Write, p); err != nil {
		return err
	}
	d, err := c.decide(rules.Write, p)
	switch {
	case err != nil:
		return err
	case c.canPassToKernel(d, p):
		return errPassToKernel
	case p.kind() == rules.Folder:
		return unix.EISDIR
	case p.kind() != rules.File:
		return unix.EINVAL
	case d.Action != rules.Allow:
		return c.refuse(rules.Write, d, "")
	}
	if err := c.awaitSave(rules.Write, p); err != nil {
		return err
	}
	if err := c.prepareChange(p, d, rules.File, true); err != nil {
		return err
	}
	// Opening without waiting keeps the holder of a lease from stalling the broker.
	fd, err := c.closeLater(unix.Open(procFDPath(p.file), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	if errors.Is(err, unix.EAGAIN) {
		return errRetryLater
	} else if err != nil {
		return err
	}
	var limit unix.Rlimit
	if unix.Prlimit(int(c.Thread), unix.RLIMIT_FSIZE, nil, &limit) == nil && uint64(length) > max(limit.Cur, p.info.Size) {
		return unix.EFBIG
	}
	return unix.Ftruncate(fd, length)
}

// knownOpenFlags are those that open does not ignore. The kernel sets O_LARGEFILE itself.
const knownOpenFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_APPEND | unix.O_NONBLOCK |
	unix.O_SYNC | unix.O_DSYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_ASYNC | unix.O_CLOEXEC | tmpfileBit

// openRequest has the flags and mode of an open.
type openRequest struct {
	flags int
	mode  uint32
}

func (o openRequest) has(flag int) bool { return o.flags&flag != 0 }

func (o openRequest) access() int { return o.flags & unix.O_ACCMODE }

// forWriting reports whether the open asks for write access. Landlock refuses that in the host's folders, whatever the other flags.
func (o openRequest) forWriting() bool {
	return o.access() == unix.O_WRONLY || o.access() == unix.O_RDWR
}

func (o openRequest) onlyReads() bool {
	return !o.has(unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | tmpfileBit)
}

func (o openRequest) onlyCreates() bool { return o.has(unix.O_CREAT) && o.has(unix.O_EXCL) }

func (o openRequest) followMode() followMode {
	switch {
	case o.onlyCreates():
		return followNever
	case o.has(unix.O_CREAT) && o.has(unix.O_NOFOLLOW):
		return followMountOnly
	case o.has(unix.O_CREAT):
		return followUnlessSlash
	case o.has(unix.O_NOFOLLOW):
		return followIfSlash
	}
	return followAlways
}
