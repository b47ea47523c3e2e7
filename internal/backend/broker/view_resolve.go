//go:build linux

package broker

import (
	"cmp"
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
)

// viewWalker resolves a path through the view, where the sandbox has no mounts of its own.
//
// The kernel follows no symlink and no ".." for it. Every file is opened by the whole of its symlink-free path, so however
// the files change meanwhile, it is one that the view shows. For the same reason, a caller's folder counts only by its path.
type viewWalker struct {
	*call
	arg pathArg
	how followMode
	// at is the folder reached so far, and rest the text that is left.
	at, rest string
	// root is "/", unless openat2 confines the walk to the folder where it starts.
	root string
	// mount is set if openat2 keeps the walk on that one.
	mount    *view.Entry
	symlinks int
	// checksEach is set once a folder has turned out to be a symlink. Until then, all folders are opened in one step.
	checksEach bool
}

func (c *call) resolveInView(arg pathArg, how followMode) (*resolvedPath, error) {
	if !arg.readOnly {
		// No rename may come between asking for the folder's path and using it.
		c.lockBroker()
	}
	w := viewWalker{call: c, arg: arg, how: how, at: "/", root: "/", rest: c.View.Unprefixed(arg.text)}
	isAbsolute := arg.text[0] == '/'
	switch {
	case isAbsolute && arg.restrictions&unix.RESOLVE_BENEATH != 0:
		return nil, unix.EXDEV
	case isAbsolute && arg.restrictions&unix.RESOLVE_IN_ROOT == 0:
		return w.walkFrom("")
	}
	start, _, err := c.pathOf(arg.dir)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, unix.EBADF
	case err != nil || !path.IsAbs(start) || strings.HasSuffix(start, deletedSuffix):
		return w.walkFromUnusualFolder()
	}
	p, err := w.walkFrom(start)
	if errors.Is(err, unix.ENOENT) {
		// The folder may have been renamed since its path was asked for.
		if again, _, _ := c.pathOf(arg.dir); again != start {
			return nil, errPathChanged
		}
	}
	if err == nil && strings.HasPrefix(arg.text, "../") {
		p.climbedFrom = c.View.Unprefixed(start)
	}
	return p, err
}

// walkFromUnusualFolder is for a folder that was removed, has a name that looks so, or is too deep for the kernel to report.
func (w *viewWalker) walkFromUnusualFolder() (*resolvedPath, error) {
	folder, err := w.resolveCallerFD(w.arg.dir, unix.EBADF)
	if err != nil {
		return nil, err
	}
	start, p, err := w.leave(folder)
	if p != nil || err != nil {
		return p, err
	}
	return w.walkFrom(start)
}

// leave returns the host's path from which the rest leads on from an open folder. If that was removed, the walk may end there instead.
func (w *viewWalker) leave(folder *resolvedPath) (start string, end *resolvedPath, err error) {
	if folder.kind() != rules.Folder {
		return "", nil, unix.ENOTDIR
	}
	where, start, err := w.locateOnHost(folder.file)
	if err != nil || where == named {
		return start, nil, err
	}
	name, after := nextName(w.rest)
	for name == "." {
		name, after = nextName(after)
	}
	switch {
	case where == descriptorOnly:
		return "", nil, unix.EACCES
	case folder.info.Nlink > 0: // It only seemed to be removed, since it was being renamed.
		return "", nil, errPathChanged
	case name == "":
		folder.dir, folder.name = folder.file, "."
		return "", folder, w.locateAndLock(folder, folder.file, w.arg.readOnly)
	case (name != ".." || w.how == followNever) && strings.Trim(after, "/") == "":
		// The kernel finds no name in a folder that was removed, and makes none.
		return "", &resolvedPath{class: commandOwned, dir: folder.file, name: name + after[:min(len(after), 1)], file: -1}, nil
	case name == ".." && w.arg.restrictions&unix.RESOLVE_BENEATH != 0:
		return "", nil, unix.EXDEV
	case name != ".." || start == "" || w.arg.restrictions&confined != 0:
		return "", nil, unix.ENOENT
	}
	w.rest = "." + after
	return path.Dir(start), nil, nil
}

// walkFrom takes the host's path of the folder at which the rest starts.
func (w *viewWalker) walkFrom(start string) (*resolvedPath, error) {
	if !w.arg.readOnly {
		if err := w.checkPending(); err != nil {
			return nil, err
		}
	}
	w.at = cmp.Or(w.View.Unprefixed(start), "/")
	if w.arg.restrictions&unix.RESOLVE_NO_XDEV != 0 {
		w.mount = w.View.MountAt(w.at)
	}
	if w.arg.restrictions&confined != 0 {
		w.root = w.at
	}
	return w.walk()
}

func (w *viewWalker) walk() (*resolvedPath, error) {
	for {
		at, rest, symlinks := w.at, w.rest, w.symlinks
		p, err := w.advance()
		switch {
		case errors.Is(err, errSlowPath) && w.checksEach:
			return nil, errPathChanged
		case errors.Is(err, errSlowPath):
			// The caller's descriptor may be that of a symlink.
			if _, err := w.openFolder(at); errors.Is(err, errSlowPath) {
				return nil, unix.ENOTDIR
			}
			w.at, w.rest, w.symlinks, w.checksEach = at, rest, symlinks, true
		case p != nil || err != nil:
			return p, err
		}
	}
}

// advance goes on to the end of the path, or returns nil after it has followed a symlink.
func (w *viewWalker) advance() (*resolvedPath, error) {
	for len(w.at) < maxPathLength {
		name, after := nextName(w.rest)
		isLast, spelled := strings.Trim(after, "/") == "", name+after[:min(len(after), 1)]
		follows, reached := !isLast || w.how.follows(spelled), joinName(w.at, name)
		switch {
		case w.mount != nil && w.View.MountAt(path.Clean(reached)) != w.mount:
			return nil, unix.EXDEV
		case name == "" || name == "." || name == "..":
			if p, err := w.dots(name, isLast); p != nil || err != nil {
				return p, err
			}
			w.rest = after
		case follows && w.View.SymlinkAt(reached) != "":
			return nil, w.follow(w.View.SymlinkAt(reached), after)
		case follows && w.at == "/proc" && (name == "self" || name == "thread-self"):
			own, err := w.ownProcFolder(name)
			if err != nil {
				return nil, err
			}
			return nil, w.follow(own, after)
		case name == "net" && w.isNetworkFolder(reached):
			return nil, w.follow(view.NetworkTables, after)
		case !isLast && !w.checksEach:
			w.at, w.rest = reached, after
		default:
			p, err := w.entry(reached, isLast)
			switch {
			case err != nil:
				return nil, err
			case follows && p.kind() == rules.Symlink:
				return w.followOnDisk(p, after)
			case isLast:
				p.name += spelled[len(name):]
				return p, nil
			}
			w.at, w.rest = reached, after
		}
	}
	return nil, unix.ENAMETOOLONG
}

func joinName(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// dots takes the name "." or "..", and returns the result if that is the last.
func (w *viewWalker) dots(name string, isLast bool) (*resolvedPath, error) {
	if name == ".." {
		if _, err := w.openFolder(w.at); err != nil {
			return nil, err
		}
		if w.at != w.root {
			w.at = path.Dir(w.at)
		} else if w.arg.restrictions&unix.RESOLVE_BENEATH != 0 {
			return nil, unix.EXDEV
		}
	}
	if !isLast {
		return nil, nil
	}
	if err := w.lockUnlessReading(w.at); err != nil {
		return nil, err
	}
	dir, err := w.openFolder(w.at)
	if err != nil {
		return nil, err
	}
	if w.how != followNever || name == "" {
		name = "." // Otherwise the kernel refuses the call by that name alone.
	}
	return &resolvedPath{path: w.at, dir: dir, name: name, file: -1}, nil
}

func (w *viewWalker) lockUnlessReading(name string) (err error) {
	if !w.arg.readOnly {
		_, err = w.lockPath(name)
	}
	return err
}

func (w *viewWalker) openFolder(name string) (int, error) {
	dir, err := w.openOnHost(w.View.OnHost(name))
	if err == nil && !w.isShown(name) {
		err = unix.ENOENT
	}
	return dir, w.noteFailure(err)
}

func (w *viewWalker) entry(name string, isLast bool) (*resolvedPath, error) {
	if isLast {
		if err := w.lockUnlessReading(name); err != nil {
			return nil, err
		}
	}
	p, err := w.openParentInView(name)
	return p, w.noteFailure(err)
}

func (w *viewWalker) noteFailure(err error) error {
	if errors.Is(err, unix.ELOOP) {
		return errSlowPath
	} else if err != nil {
		w.unresolved = path.Join(w.at, w.rest)
	}
	return err
}

// openParentInView opens the host's folder in which a symlink-free path of the sandbox has its last name.
func (c *call) openParentInView(name string) (*resolvedPath, error) {
	place := c.View.Place(name)
	dir, err := c.openOnHost(path.Dir(place.Host))
	if err != nil {
		return nil, err
	}
	p := &resolvedPath{path: name, dir: dir, name: path.Base(place.Host), file: -1}
	// The folder of a mount point is not the sandbox's, so nothing may be made there.
	if place.IsFixed && p.isAbsent() || !c.isShown(name) {
		return nil, unix.ENOENT
	}
	return p, nil
}

// openOnHost opens a folder whose path has no symlink, and may be longer than the kernel takes at once.
func (c *call) openOnHost(name string) (dir int, err error) {
	name += "/." // With this, the kernel checks that it may be searched.
	for dir = unix.AT_FDCWD; name != "" && err == nil; {
		part := name
		if len(part) >= unix.PathMax {
			end := strings.LastIndexByte(name[:unix.PathMax-1], '/')
			if end <= 0 {
				return -1, unix.ENAMETOOLONG
			}
			part = name[:end]
		}
		dir, err = c.closeLater(openNoSymlinks(dir, part, unix.O_PATH|unix.O_DIRECTORY, 0))
		name = strings.TrimPrefix(name[len(part):], "/")
	}
	return dir, err
}

func (w *viewWalker) follow(target, after string) error {
	if w.symlinks++; w.symlinks > view.MaxSymlinks || w.arg.restrictions&unix.RESOLVE_NO_SYMLINKS != 0 {
		return unix.ELOOP
	}
	if w.rest = w.View.Unprefixed(target) + after; !path.IsAbs(target) {
		return nil
	}
	if w.at = w.root; w.arg.restrictions&unix.RESOLVE_BENEATH != 0 {
		return unix.EXDEV
	}
	return nil
}

func (w *viewWalker) followOnDisk(link *resolvedPath, after string) (*resolvedPath, error) {
	if _, _, isOfProcess := processOf(link.path); isOfProcess {
		return w.followMagicLink(link, after)
	}
	if err := w.refuseHidden(link); err != nil {
		return nil, err
	}
	target, err := w.readlink(link.dir, link.name)
	if err != nil {
		return nil, errPathChanged
	}
	return nil, w.follow(target, after)
}

// followMagicLink follows a link in a process's folder of /proc, which leads to a file itself, and not to a path.
func (w *viewWalker) followMagicLink(link *resolvedPath, after string) (*resolvedPath, error) {
	if w.arg.restrictions&(unix.RESOLVE_NO_MAGICLINKS|unix.RESOLVE_NO_SYMLINKS) != 0 {
		return nil, unix.ELOOP
	} else if w.arg.restrictions&(confined|unix.RESOLVE_NO_XDEV) != 0 {
		return nil, unix.EXDEV
	}
	file, err := w.closeLater(unix.Openat(link.dir, link.name, unix.O_PATH|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil, err
	}
	p := &resolvedPath{dir: -1, file: file}
	if p.kind() == rules.Folder {
		w.rest = after
		start, end, err := w.leave(p)
		if end != nil || err != nil {
			return end, err
		}
		return nil, w.follow(start, strings.TrimPrefix(w.rest, "."))
	}
	if after != "" {
		return nil, unix.ENOTDIR
	}
	if path.Base(path.Dir(link.path)) == "fd" {
		w.readAccess(p, link.dir, "../fdinfo/"+link.name)
	}
	if err := w.locateAndLock(p, file, w.arg.readOnly); err != nil || p.class != named {
		return p, err
	}
	if w.isRedirection(p) {
		p.class, p.path = descriptorOnly, ""
	} else if !w.isShown(p.path) {
		return nil, unix.EACCES
	}
	return p, nil
}

// isRedirection reports whether a descriptor allows more than its path does, as a standard stream in a read-only folder may.
func (c *call) isRedirection(p *resolvedPath) bool {
	return p.isOpen && p.info.Mode&unix.S_IFMT == unix.S_IFCHR && isPTY(p.info) ||
		p.writable && c.Rules.Decide(rules.Write, p.path, c.disk()).Action != rules.Allow ||
		p.readable && c.Rules.Decide(rules.Read, p.path, c.disk()).Rule == rules.Hidden
}

// readAccess sets the access modes of p, which was opened through a descriptor's link. One read of that
// descriptor's fdinfo has both the flags and the file, so its holder can't swap it in between.
func (c *call) readAccess(p *resolvedPath, dir int, fdinfo string) {
	read := func(dir int, name string) (flags, file string) {
		fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return "", ""
		}
		defer unix.Close(fd)
		n, _ := unix.Read(fd, c.buffer[:])
		text := c.buffer[:max(n, 0)]
		return statusField(text, "flags"), statusField(text, "mnt_id") + " " + statusField(text, "ino")
	}
	text, theirs := read(dir, fdinfo)
	if _, ours := read(c.proc, "self/fdinfo/"+strconv.Itoa(p.file)); theirs == ours {
		if flags, err := strconv.ParseInt(text, 8, 64); err == nil {
			p.setAccess(int(flags))
		}
	}
}

// openCallerFD returns an O_PATH descriptor of the file that one of the caller's descriptors has. A container's filter forbids pidfd_getfd.
func (c *call) openCallerFD(fd int) (int, error) {
	file, err := c.closeLater(unix.Openat(c.proc, c.inProc("fd/"+strconv.Itoa(fd)), unix.O_PATH|unix.O_CLOEXEC, 0))
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	return file, err
}

// refuseHidden refuses a call that would reveal something of a hidden file's content.
func (c *call) refuseHidden(p *resolvedPath) error {
	if p.class != named || !c.Rules.ChecksReads() {
		return nil
	}
	d, err := c.decide(rules.Read, p)
	if err == nil && d.Rule == rules.Hidden {
		err = c.refuse(rules.Read, d, "")
	}
	return err
}
