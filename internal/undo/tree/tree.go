// Package tree reads and changes files by their absolute paths, and follows no symlink in any name
// of a path. Undo works outside the sandbox, in folders whose symlinks a sandbox may have made.
package tree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

// Tree reaches the paths below its roots. It is safe for concurrent use, unless Widen was given a folder.
type Tree struct {
	// roots are ordered from the deepest up.
	roots []root
	widener
}

type root struct {
	path string
	fd   int
}

// New opens the roots, which are real paths. The tree then works from any mount namespace, and
// stays with a root that is renamed. A root that is a file stands for its folder, and a missing one is left out.
func New(roots ...string) *Tree {
	t := &Tree{}
	for _, name := range roots {
		fd, err := openRoot(name)
		if errors.Is(err, syscall.ENOTDIR) {
			name = path.Dir(name)
			fd, err = openRoot(name)
		}
		if err == nil {
			t.roots = append(t.roots, root{name, fd})
		}
	}
	slices.SortFunc(t.roots, func(a, b root) int { return len(b.path) - len(a.path) })
	return t
}

// Borrow returns a tree whose one root is a folder that the caller has open. It must not be closed.
func Borrow(folder string, fd int) *Tree { return &Tree{roots: []root{{folder, fd}}} }

// Close puts back the modes that Widen changed, and closes the roots.
func (t *Tree) Close() error {
	err := t.Narrow()
	for _, r := range t.roots {
		closeFD(r.fd)
	}
	t.roots = nil
	return err
}

// at calls do with the open folder of a path, and its last name.
func (t *Tree) at(op, name string, do func(dir int, last string) error) error {
	err := t.try(name, do)
	if errors.Is(err, syscall.EACCES) && t.widenAbove(name) {
		err = t.try(name, do)
	}
	err = t.retryWidened(err, func(wide *Tree) error { return wide.at(op, name, do) })
	if _, isWrapped := errors.AsType[*fs.PathError](err); err != nil && !isWrapped {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return err
}

func (t *Tree) rootOf(name string) *root {
	if i := slices.IndexFunc(t.roots, func(r root) bool { return abspath.Within(name, r.path) }); i >= 0 {
		return &t.roots[i]
	}
	return nil
}

func (t *Tree) try(name string, do func(dir int, last string) error) error {
	top := t.rootOf(name)
	if top == nil {
		return syscall.ENOENT
	}
	folder, last := path.Split(strings.TrimPrefix(name[len(top.path):], "/"))
	switch {
	case last == "":
		return do(top.fd, ".")
	case folder == "":
		return do(top.fd, last)
	}
	dir, err := openFolder(top.fd, strings.TrimSuffix(folder, "/"))
	if err != nil {
		return err
	}
	defer closeFD(dir)
	return do(dir, last)
}

// IsMissing reports whether an error means that there is no file, perhaps because a name on the way is not a folder.
func IsMissing(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// Stat returns the zero Info, and no error, where there is no file.
func (t *Tree) Stat(name string) (info Info, err error) {
	err = t.at("stat", name, func(dir int, last string) (err error) {
		info, err = statAt(dir, last)
		return err
	})
	if IsMissing(err) {
		return Info{}, nil
	}
	return t.withOwnMode(info), err
}

// Readlink returns a symlink's target.
func (t *Tree) Readlink(name string) (target string, err error) {
	err = t.at("readlink", name, func(dir int, last string) (err error) {
		target, err = readlinkAt(dir, last)
		return err
	})
	return target, err
}

func (t *Tree) open(name string, flag int) (file *os.File, err error) {
	err = t.at("open", name, func(dir int, last string) error {
		fd, err := openAt(dir, last, flag)
		if errors.Is(err, syscall.EACCES) && flag&os.O_CREATE == 0 && t.within != nil {
			fd, err = openDespiteMode(dir, last, flag)
		}
		if err == nil {
			file = os.NewFile(uintptr(fd), name)
		}
		return err
	})
	if t.brief != nil && slices.ContainsFunc(t.brief.folders, func(folder string) bool { return abspath.Within(name, folder) }) {
		err = t.retryWidened(err, func(wide *Tree) (err error) {
			file, err = wide.open(name, flag)
			return err
		})
	}
	return file, err
}

// Open opens a regular file for reading, and returns its stat data.
func (t *Tree) Open(name string) (*os.File, Info, error) { return t.openRegular(name, os.O_RDONLY) }

// OpenToWrite is like Open. It changes nothing yet.
func (t *Tree) OpenToWrite(name string) (*os.File, Info, error) {
	return t.openRegular(name, os.O_WRONLY)
}

func (t *Tree) openRegular(name string, flag int) (*os.File, Info, error) {
	file, err := t.open(name, flag|syscall.O_NONBLOCK)
	if err != nil {
		return nil, Info{}, err
	}
	info, err := StatOpen(int(file.Fd()))
	if err == nil && !info.IsFile() {
		err = errors.New("it is not a regular file")
	}
	if err != nil {
		_ = file.Close()
		return nil, info, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return file, info, nil
}

// StatOpen returns the stat data of a descriptor's file.
func StatOpen(fd int) (Info, error) { return statAt(fd, "") }

// ReadFile returns a regular file's content, unless it has more than limit bytes.
func (t *Tree) ReadFile(name string, limit int64) ([]byte, error) {
	file, info, err := t.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size > limit {
		return nil, &fs.PathError{Op: "read", Path: name, Err: syscall.EFBIG}
	}
	return ReadAll(file, info.Size)
}

// ReadKnown is a quicker ReadFile for a small file whose stat data the caller has. It reports false if the file is no longer like that.
func (t *Tree) ReadKnown(name string, known Info) (content []byte, ok bool) {
	_ = t.try(name, func(dir int, last string) error {
		fd, err := openAt(dir, last, os.O_RDONLY|syscall.O_NONBLOCK)
		if err != nil {
			return err
		}
		defer closeFD(fd)
		if info, _ := statAt(fd, ""); info == known {
			content = make([]byte, info.Size)
			ok = info.Size == 0 || readOnce(fd, content) == len(content)
		}
		return nil
	})
	return content, ok
}

// ReadAll reads a file that has the given size, or that has shrunk since.
func ReadAll(file io.ReaderAt, size int64) ([]byte, error) {
	content := make([]byte, size)
	count, err := file.ReadAt(content, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return content[:count], err
}

// List returns the sorted names in a folder.
func (t *Tree) List(name string) ([]string, error) {
	folder, err := t.OpenFolder(name)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Child is a name in a folder, as the folder spells it, with its stat data.
type Child struct {
	Name string
	Info
}

// ReadFolder is List with a Stat of each name. It leaves out a name that has gone meanwhile.
func (t *Tree) ReadFolder(name string) ([]Child, error) {
	children, err := t.readFolder(name)
	if errors.Is(err, syscall.EACCES) && t.widenAbove(name+"/.") {
		children, err = t.readFolder(name)
	}
	return children, err
}

func (t *Tree) readFolder(name string) ([]Child, error) {
	var fd int
	if err := t.at("open", name, func(dir int, last string) (err error) {
		fd, err = openAt(dir, last, os.O_RDONLY|onlyFolder)
		return err
	}); err != nil {
		return nil, err
	}
	folder := os.NewFile(uintptr(fd), name)
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	children := make([]Child, 0, len(names))
	for _, child := range names {
		if info, err := statAt(fd, child); err == nil {
			children = append(children, Child{child, t.withOwnMode(info)})
		} else if !IsMissing(err) {
			return nil, &fs.PathError{Op: "stat", Path: path.Join(name, child), Err: err}
		}
	}
	return children, nil
}

// OpenFolder opens a folder for reading.
func (t *Tree) OpenFolder(name string) (*os.File, error) { return t.open(name, os.O_RDONLY|onlyFolder) }

// Create creates a file that only the user can read and write, whatever the umask. It fails if the name exists.
func (t *Tree) Create(name string) (*os.File, error) {
	file, err := t.open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err == nil {
		_ = file.Chmod(0o600) // Some file systems have no modes.
	}
	return file, err
}

// Mkdir is like Create for a folder.
func (t *Tree) Mkdir(name string) error {
	err := t.at("mkdir", name, mkdirAt)
	if err == nil {
		_ = t.Chmod(name, 0o700)
	}
	return err
}

// Mkfifo creates a FIFO.
func (t *Tree) Mkfifo(name string) error {
	return t.at("mkfifo", name, func(dir int, last string) error { return mkfifoAt(dir, last, name) })
}

// Symlink creates a symlink.
func (t *Tree) Symlink(target, name string) error {
	return t.at("symlink", name, func(dir int, last string) error { return symlinkAt(target, dir, last) })
}

// Remove removes anything but a folder.
func (t *Tree) Remove(name string) error {
	return t.at("remove", name, func(dir int, last string) error { return removeAt(dir, last, false) })
}

// RemoveFolder removes an empty folder.
func (t *Tree) RemoveFolder(name string) error {
	return t.at("remove", name, func(dir int, last string) error { return removeAt(dir, last, true) })
}

// Rename replaces what is at to.
func (t *Tree) Rename(from, to string) error {
	return t.at("rename", from, func(fromDir int, fromName string) error {
		err := t.try(to, func(toDir int, toName string) error { return renameAt(fromDir, fromName, toDir, toName) })
		// A folder that moves must be writable itself.
		if errors.Is(err, syscall.EACCES) && t.widenAbove(to, from+"/.") {
			err = t.try(to, func(toDir int, toName string) error { return renameAt(fromDir, fromName, toDir, toName) })
		}
		return err
	})
}

// Link gives a file a further name in the tree target, which must be on the same mount.
func (t *Tree) Link(from string, target *Tree, to string) error {
	return t.at("link", from, func(fromDir int, fromName string) error {
		return target.try(to, func(toDir int, toName string) error { return linkAt(fromDir, fromName, toDir, toName) })
	})
}

// Clone creates a file that shares its blocks with source. It fails where the file system can't do that.
func (t *Tree) Clone(source *os.File, name string) error {
	return t.at("clone", name, func(dir int, last string) error { return cloneAt(source, dir, last) })
}

// Chmod sets the permissions of anything but a symlink.
func (t *Tree) Chmod(name string, mode Mode) error {
	return t.at("chmod", name, func(dir int, last string) error {
		if t.deferChmod(dir, last, mode) {
			return nil
		}
		return chmodAt(dir, last, mode.Permissions())
	})
}

// SetModified sets the time of the last modification.
func (t *Tree) SetModified(name string, modified Time) error {
	return t.at("set the time of", name, func(dir int, last string) error { return setModifiedAt(dir, last, modified) })
}
