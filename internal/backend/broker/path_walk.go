//go:build linux

package broker

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

const (
	// maxSymlinks is the kernel's MAXSYMLINKS.
	maxSymlinks   = 40
	procRootInode = 1
	confined      = unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT
)

// walker resolves a path name by name, as the kernel would for the caller.
// The kernel can't do that for the broker, which has another root, current folder and /proc/self.
type walker struct {
	*call
	arg  pathArg
	how  followMode
	root int
	// at is the folder reached so far, and rest the text that is left.
	at       int
	rest     string
	symlinks int
}

// walk is the slow path of resolve.
func (c *call) walk(arg pathArg, how followMode) (*resolvedPath, error) {
	w := &walker{call: c, arg: arg, how: how, root: -1, at: -1, rest: arg.text}
	defer w.moveTo(-1)
	if err := w.begin(); err != nil {
		return nil, err
	}
	for {
		w.rest = strings.TrimLeft(w.rest, "/")
		name, after, _ := strings.Cut(w.rest, "/")
		if name == "" {
			name = "."
		}
		p, err := w.step(name, strings.TrimLeft(after, "/") == "")
		if p != nil || err != nil {
			return p, err
		}
	}
}

func (w *walker) moveTo(dir int) {
	if w.at >= 0 {
		_ = unix.Close(w.at)
	}
	w.at = dir
}

func (w *walker) begin() (err error) {
	if w.rest[0] != '/' || w.arg.restrictions&unix.RESOLVE_IN_ROOT != 0 {
		start, err := w.resolveCallerFD(w.arg.dir, unix.EBADF)
		if err != nil {
			return err
		}
		if w.at, err = unix.FcntlInt(uintptr(start.file), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return err
		}
		if w.arg.restrictions&confined != 0 {
			w.root = start.file
		}
	}
	if w.rest[0] == '/' {
		err = w.jumpToRoot()
	}
	if err != nil {
		return err
	}
	return w.checkPending()
}

func (w *walker) openRoot() (err error) {
	if w.root < 0 {
		w.root, err = w.closeLater(unix.Openat(w.proc, w.inProc("root"), unix.O_PATH|unix.O_CLOEXEC, 0))
	}
	return err
}

func (w *walker) jumpToRoot() error {
	if w.arg.restrictions&unix.RESOLVE_BENEATH != 0 {
		return unix.EXDEV
	}
	if err := w.openRoot(); err != nil {
		return err
	}
	if w.at >= 0 && w.arg.restrictions&unix.RESOLVE_NO_XDEV != 0 && (&resolvedPath{dir: w.at}).mountID() != (&resolvedPath{dir: w.root}).mountID() {
		return unix.EXDEV
	}
	root, err := unix.FcntlInt(uintptr(w.root), unix.F_DUPFD_CLOEXEC, 0)
	w.moveTo(root)
	return err
}

func (w *walker) isAtRoot() bool {
	if w.openRoot() != nil {
		return false
	}
	here, _ := statAt(w.at, "")
	root, _ := statAt(w.root, "")
	return sameFileAndMount(here, root)
}

// step takes one name. It returns a result once the walk is over.
func (w *walker) step(name string, last bool) (*resolvedPath, error) {
	if w.arg.trackUnlocked {
		where, dir, _ := w.locate(w.at)
		w.crossedUnlocked = w.crossedUnlocked || where != named && where != unlinked || dir == "" || w.Rules.IsFree(dir)
	}
	spelled := name
	if last && strings.HasSuffix(w.rest, "/") {
		spelled += "/"
	}
	if last && (w.how == followNever || (w.how == followUnlessSlash || w.how == followMountOnly) && spelled != name) {
		return w.entry(spelled)
	}
	after := strings.TrimPrefix(w.rest, name)
	if name == ".." && w.isAtRoot() {
		if name = "."; w.arg.restrictions&unix.RESOLVE_BENEATH != 0 {
			_, err := statAt(w.at, name)
			return nil, cmp.Or(err, error(unix.EXDEV))
		}
	}
	next, err := unix.Openat2(w.at, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: w.arg.restrictions & unix.RESOLVE_NO_XDEV})
	if last && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES)) && name != "." && name != ".." {
		return w.entry(spelled)
	} else if err != nil {
		if where, dir, _ := w.locate(w.at); where == named {
			w.unresolved = path.Join(dir, w.rest)
		}
		return nil, err
	}
	found := &resolvedPath{dir: -1, file: next}
	switch {
	case found.kind() == rules.Symlink && (!last || w.how.follows(spelled)):
		defer unix.Close(next)
		return w.follow(name, found, after)
	case !last:
		w.moveTo(next)
		w.rest = after
		return nil, nil
	case name == "." || name == ".." || w.Mode.Nested && found.isMountPoint():
		_, _ = w.closeLater(next, nil)
		return w.file(found, after)
	}
	_ = unix.Close(next)
	return w.entry(spelled)
}

// entry ends the walk at a name in the folder reached.
func (w *walker) entry(name string) (*resolvedPath, error) {
	p := &resolvedPath{name: name, file: -1}
	p.dir, _ = w.closeLater(w.at, nil)
	w.at = -1
	if _, err := statAt(p.dir, "."); err != nil {
		if where, dir, _ := w.locate(p.dir); where == named {
			w.unresolved = path.Join(dir, name)
		}
		return nil, err
	}
	err := w.locateAndLock(p, p.dir, w.arg.readOnly)
	if p.class == unlinked {
		// The kernel makes no name in a folder that was removed.
		p.class, p.path = commandOwned, ""
	}
	if p.path != "" {
		p.path = path.Join(p.path, name)
	}
	return p, err
}

// file ends the walk at a file that has no name in the folder reached.
func (w *walker) file(p *resolvedPath, after string) (*resolvedPath, error) {
	if after != "" && p.kind() != rules.Folder {
		return nil, unix.ENOTDIR
	}
	return p, w.locateAndLock(p, p.file, w.arg.readOnly)
}

func (w *walker) follow(name string, link *resolvedPath, after string) (*resolvedPath, error) {
	if w.symlinks++; w.symlinks > maxSymlinks || w.arg.restrictions&unix.RESOLVE_NO_SYMLINKS != 0 {
		return nil, unix.ELOOP
	}
	if link.info.Dev_major == 0 && isProc(link.file) {
		if !w.isSandboxProc(link.info) {
			return nil, unix.EACCES
		}
		if dir, _ := statAt(w.at, ""); dir.Ino != procRootInode {
			return w.jump(after, func() (*resolvedPath, error) { return w.followOtherProcess(name) })
		} else if name == "self" || name == "thread-self" {
			return w.followSelf(name, link.info, after)
		}
	}
	if w.Mode.ChecksReads {
		if where, own, _ := w.locate(link.file); where == named {
			if d := w.Rules.Decide(rules.Read, own, w.disk()); d.Rule == rules.Hidden {
				return nil, w.refuse(rules.Read, d, "")
			}
		}
	}
	target, err := w.readlink(link.file, "")
	if err != nil {
		return nil, err
	}
	if w.rest = target + after; strings.HasPrefix(target, "/") {
		err = w.jumpToRoot()
	}
	return nil, err
}

func isProc(fd int) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(fd, &system) == nil && system.Type == unix.PROC_SUPER_MAGIC
}

// isSandboxProc is false for a /proc of the host in a granted folder, where the broker would reach its own process.
func (c *call) isSandboxProc(info unix.Statx_t) bool {
	if unix.Mkdev(info.Dev_major, info.Dev_minor) == c.procDevice() {
		return true
	}
	own, err := c.ownMounts()
	return err == nil && c.Mode.Nested && !slices.ContainsFunc(own, func(m *mountinfo.Info) bool { return m.Major == 0 && m.Minor == int(info.Dev_minor) })
}

// followSelf goes to the caller's own folder. Its magic links there are open to it, even if it is not dumpable.
func (w *walker) followSelf(name string, link unix.Statx_t, after string) (*resolvedPath, error) {
	first, rest := nextName(after)
	var open func() (*resolvedPath, error)
	switch first {
	case "cwd", "root", "exe":
		open = func() (*resolvedPath, error) { return w.resolveMagicLink(first) }
	case "fd":
		var number string
		number, rest = nextName(rest)
		if fd, err := strconv.ParseInt(number, 10, 32); err == nil && fd >= 0 && strconv.FormatInt(fd, 10) == number {
			open = func() (*resolvedPath, error) { return w.resolveCallerFD(int(fd), unix.ENOENT) }
		}
	}
	if isLast := strings.Trim(rest, "/") == ""; open != nil && (!isLast || w.how.follows(rest)) {
		w.symlinks++
		return w.jump(rest, open)
	}
	status, err := w.callerStatus()
	if err != nil {
		return nil, err
	}
	processes, threads := strings.Fields(status.processIDs), strings.Fields(status.threadIDs)
	level := len(processes) - 1
	if unix.Mkdev(link.Dev_major, link.Dev_minor) == w.procDevice() {
		level = min(level, 1)
	}
	if level < 0 || len(threads) != len(processes) {
		return nil, unix.ENOENT
	}
	if w.rest = processes[level] + after; name == "thread-self" {
		w.rest = processes[level] + "/task/" + threads[level] + after
	}
	return nil, nil
}

// jump follows one of the magic links in /proc, which lead to a file itself, and not to a path.
func (w *walker) jump(after string, open func() (*resolvedPath, error)) (*resolvedPath, error) {
	if w.arg.restrictions&unix.RESOLVE_NO_MAGICLINKS != 0 {
		return nil, unix.ELOOP
	} else if w.arg.restrictions&(confined|unix.RESOLVE_NO_XDEV) != 0 {
		return nil, unix.EXDEV
	}
	p, err := open()
	if err != nil {
		return nil, err
	}
	if strings.TrimLeft(after, "/") == "" {
		return w.file(p, after)
	}
	next, err := unix.FcntlInt(uintptr(p.file), unix.F_DUPFD_CLOEXEC, 0)
	w.moveTo(next)
	w.rest = after
	return nil, err
}

// followOtherProcess asks the kernel whether the caller may follow a magic link of another process.
func (w *walker) followOtherProcess(name string) (*resolvedPath, error) {
	file, err := w.closeLater(w.openAsCaller(w.at, name, unix.O_PATH))
	if err != nil {
		return nil, err
	}
	p := &resolvedPath{dir: -1, file: file}
	// One read of fdinfo has both the flags and the file, so its holder can't swap the descriptor in between.
	if fd, err := w.closeLater(openNoSymlinks(w.at, "../fdinfo/"+name, unix.O_RDONLY, 0)); err == nil && p.stat() == nil {
		n, _ := unix.Read(fd, w.buffer[:])
		text := w.buffer[:max(n, 0)]
		flags, err := strconv.ParseInt(statusField(text, "flags"), 8, 64)
		if err == nil && statusField(text, "mnt_id") == strconv.FormatUint(p.info.Mnt_id, 10) && statusField(text, "ino") == strconv.FormatUint(p.info.Ino, 10) {
			p.setAccess(int(flags))
		}
	}
	return p, nil
}

// resolveCallerFD resolves the caller's descriptor or current folder, or returns missing if there is none.
func (c *call) resolveCallerFD(fd int, missing error) (*resolvedPath, error) {
	if fd == unix.AT_FDCWD {
		return c.resolveMagicLink("cwd")
	}
	file, err := c.copyCallerFD(fd)
	if errors.Is(err, unix.EBADF) {
		return nil, missing
	} else if err != nil {
		return nil, err
	}
	p := &resolvedPath{dir: -1, file: file}
	if c.View != nil {
		c.readAccess(p, c.proc, c.inProc("fdinfo/"+strconv.Itoa(fd)))
		return p, c.checkPending()
	}
	flags, err := unix.FcntlInt(uintptr(file), unix.F_GETFL, 0)
	p.setAccess(flags)
	return p, err
}

func (c *call) resolveMagicLink(name string) (*resolvedPath, error) {
	file, err := c.closeLater(unix.Openat(c.proc, c.inProc(name), unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil, err
	}
	return &resolvedPath{dir: -1, file: file}, c.checkPending()
}

// nextName splits a path's first name from what follows it.
func nextName(text string) (name, rest string) {
	text = strings.TrimLeft(text, "/")
	name, _, _ = strings.Cut(text, "/")
	return name, text[len(name):]
}
