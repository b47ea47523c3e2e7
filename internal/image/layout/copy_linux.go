package layout

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// CopyTree copies the folder from to the new path to, with reflinks where the file system has them. It keeps modes, times, holes,
// symlinks, FIFOs, hard links and the [OwnerAttribute], leaves out sockets and devices, and follows no symlink.
// Nothing may write to from meanwhile. After an error, the caller deletes what is at to.
//
// A process without CAP_DAC_OVERRIDE gives itself access to an unreadable entry for a moment, which no other CopyTree sees.
func CopyTree(ctx context.Context, from, to string) error { return copyTree(ctx, from, to, true) }

// CopyReadableTree is CopyTree, but fails with [fs.ErrPermission] at an unreadable entry. So no kill can leave from changed.
func CopyReadableTree(ctx context.Context, from, to string) error {
	return copyTree(ctx, from, to, false)
}

func copyTree(ctx context.Context, from, to string, mayChangeModes bool) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := &treeCopy{ctx: ctx, fail: fail, mayChangeModes: mayChangeModes, slots: make(chan struct{}, 2*runtime.NumCPU())}
	from = filepath.Clean(from)
	// The parent has the lock, since from itself may be unreadable.
	parent, err := os.Open(filepath.Dir(from))
	if err != nil {
		return err
	}
	defer parent.Close()
	t.sourceLock, t.links = int(parent.Fd()), -1
	t.lockSource(unix.LOCK_SH)
	t.copy(entry{from: place{t.sourceLock, filepath.Base(from)}, to: place{unix.AT_FDCWD, to}, path: to, isTop: true})
	return context.Cause(ctx)
}

type treeCopy struct {
	ctx            context.Context
	fail           context.CancelCauseFunc
	mayChangeModes bool
	// slots bounds the folders that are copied at once.
	slots chan struct{}
	// modes, and sourceLock between processes, are locked exclusively while a mode in the source is not its own.
	modes      sync.RWMutex
	sourceLock int
	// links is a temporary folder with the one copy of each file that has several names. linked has the function that makes it.
	links     int
	linked    sync.Map
	noReflink atomic.Bool
}

// place is a name in an open folder.
type place struct {
	dir  int
	name string
}

// entry is one thing to copy.
type entry struct {
	from, to place
	// path is for errors.
	path string
	info unix.Stat_t
	// hasLock is set beneath an unreadable folder.
	isTop, hasLock bool
}

func (e entry) is(kind uint32) bool { return e.info.Mode&unix.S_IFMT == kind }

// lockSource ignores errors, since some network file systems can't lock a folder.
func (t *treeCopy) lockSource(how int) {
	for errors.Is(unix.Flock(t.sourceLock, how), unix.EINTR) {
		continue
	}
}

func (t *treeCopy) copy(e entry) {
	missing, err := t.inspect(&e)
	switch {
	case err != nil:
	case e.isTop && !e.is(unix.S_IFDIR):
		err = unix.ENOTDIR
	case missing != 0 && !t.mayChangeModes:
		err = unix.EACCES
	case missing != 0:
		err = t.copyUnreadable(e, missing)
	default:
		err = t.copyReadable(e)
	}
	if err != nil {
		t.fail(&fs.PathError{Op: "copy to", Path: e.path, Err: err})
	}
}

// inspect fills in e.info, and returns the owner's permission bits that this process needs to read e, if it lacks any.
func (t *treeCopy) inspect(e *entry) (missing uint32, err error) {
	if !e.hasLock {
		t.modes.RLock()
		defer t.modes.RUnlock()
	}
	if err := unix.Fstatat(e.from.dir, e.from.name, &e.info, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return 0, err
	}
	var access uint32
	if e.is(unix.S_IFREG) {
		access = unix.R_OK
	} else if e.is(unix.S_IFDIR) {
		access = unix.R_OK | unix.X_OK
	}
	if missing = access << 6 &^ e.info.Mode; missing == 0 || unix.Faccessat(e.from.dir, e.from.name, access, unix.AT_EACCESS) == nil {
		return 0, nil
	}
	return missing, nil
}

func (t *treeCopy) copyUnreadable(e entry, missing uint32) error {
	if !e.hasLock {
		t.modes.Lock()
		defer t.modes.Unlock()
		t.lockSource(unix.LOCK_EX)
		defer t.lockSource(unix.LOCK_SH)
		e.hasLock = true
	}
	mode := e.info.Mode &^ unix.S_IFMT
	if err := unix.Fchmodat(e.from.dir, e.from.name, mode|missing, 0); err != nil {
		return err
	}
	return cmp.Or(t.copyReadable(e), unix.Fchmodat(e.from.dir, e.from.name, mode, 0))
}

func (t *treeCopy) copyReadable(e entry) error {
	if !e.is(unix.S_IFDIR) && !e.is(unix.S_IFREG) && !e.is(unix.S_IFLNK) && !e.is(unix.S_IFIFO) {
		return nil
	}
	if e.is(unix.S_IFDIR) || e.info.Nlink == 1 {
		return t.create(e)
	}
	first := e
	first.to = place{t.links, fmt.Sprint(e.info.Dev, "-", e.info.Ino)}
	stored, _ := t.linked.LoadOrStore(first.to.name, sync.OnceValue(func() error { return t.create(first) }))
	if createOnce, ok := stored.(func() error); ok && createOnce() != nil {
		return createOnce()
	}
	return unix.Linkat(t.links, first.to.name, e.to.dir, e.to.name, 0)
}

func (t *treeCopy) create(e entry) (err error) {
	switch {
	case e.is(unix.S_IFLNK):
		var target [unix.PathMax]byte
		var size int
		if size, err = unix.Readlinkat(e.from.dir, e.from.name, target[:]); err == nil {
			err = unix.Symlinkat(string(target[:size]), e.to.dir, e.to.name)
		}
	case e.is(unix.S_IFIFO):
		err = cmp.Or(unix.Mknodat(e.to.dir, e.to.name, unix.S_IFIFO, 0), unix.Fchmodat(e.to.dir, e.to.name, e.info.Mode&^unix.S_IFMT, 0))
	default:
		err = t.createAndFill(e)
	}
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(e.to.dir, e.to.name, []unix.Timespec{e.info.Atim, e.info.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

// createAndFill copies a file or a folder. It sets the mode last, since that may forbid writing.
func (t *treeCopy) createAndFill(e entry) error {
	const common = unix.O_NOFOLLOW | unix.O_CLOEXEC
	source, err := unix.Openat(e.from.dir, e.from.name, common|unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	flags, fill := unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, t.fillFile
	if e.is(unix.S_IFDIR) {
		if err := unix.Mkdirat(e.to.dir, e.to.name, 0o700); err != nil {
			return err
		}
		if flags, fill = unix.O_DIRECTORY, t.fillFolder; e.isTop {
			fill = t.fillTop
		}
	}
	target, err := unix.Openat(e.to.dir, e.to.name, common|flags, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(fill(e, source, target), copyOwner(source, target), unix.Fchmod(target, e.info.Mode&^unix.S_IFMT), unix.Close(target))
}

func copyOwner(source, target int) error {
	var owner [32]byte
	if size, err := unix.Fgetxattr(source, OwnerAttribute, owner[:]); err == nil {
		return unix.Fsetxattr(target, OwnerAttribute, owner[:size], 0)
	}
	return nil
}

func (t *treeCopy) fillTop(e entry, source, target int) (err error) {
	name := ".links-" + rand.Text()
	if err := unix.Mkdirat(target, name, 0o700); err != nil {
		return err
	}
	if t.links, err = unix.Openat(target, name, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	defer unix.Close(t.links)
	return cmp.Or(t.fillFolder(e, source, target), os.RemoveAll(filepath.Join(e.path, name)))
}

func (t *treeCopy) fillFolder(folder entry, source, target int) error {
	var others sync.WaitGroup
	defer others.Wait()
	names, err := namesIn(source)
	// The kernel adds names to one folder one at a time, so only its subfolders are worth other goroutines.
	for _, name := range names {
		if t.ctx.Err() != nil {
			break
		}
		e := entry{from: place{source, name.Name()}, to: place{target, name.Name()}, path: folder.path + "/" + name.Name(), hasLock: folder.hasLock}
		if !name.IsDir() || e.hasLock || !t.takeSlot() {
			t.copy(e)
			continue
		}
		others.Go(func() {
			t.copy(e)
			<-t.slots
		})
	}
	return err
}

func (t *treeCopy) takeSlot() bool {
	select {
	case t.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func namesIn(dir int) ([]fs.DirEntry, error) {
	fd, err := unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), ".")
	defer file.Close()
	return file.ReadDir(-1)
}

func (t *treeCopy) fillFile(e entry, source, target int) error {
	size := e.info.Size
	if size == 0 || !t.noReflink.Load() && unix.IoctlFileClone(target, source) == nil {
		return nil
	}
	t.noReflink.Store(true)
	if e.info.Blocks*512 >= size {
		return copyRange(source, target, 0, size)
	}
	for end := int64(0); ; {
		start, err := unix.Seek(source, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return unix.Ftruncate(target, size)
		} else if err != nil {
			return err
		}
		if end, err = unix.Seek(source, start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if _, err := unix.Seek(target, start, unix.SEEK_SET); err != nil {
			return err
		}
		if err := copyRange(source, target, start, end); err != nil {
			return err
		}
	}
}

// copyRange writes a part of source at the target's offset. Unlike copy_file_range, sendfile works between any two file systems.
func copyRange(source, target int, start, end int64) error {
	for start < end {
		switch sent, err := unix.Sendfile(target, source, &start, int(min(end-start, 1<<30))); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case sent == 0:
			return errors.New("the original became shorter")
		}
	}
	return nil
}
