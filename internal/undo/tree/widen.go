package tree

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

// OwnerAccess are the permissions that Widen adds to a folder.
const OwnerAccess Mode = 0o700

// widener gets through the user's own files and folders whose modes forbid it, such as Go's module cache.
type widener struct {
	// within is nil unless Widen was called.
	within  []string
	widened map[ID]*widenedFolder
	// brief is nil unless WidenBriefly was called.
	brief *briefWidening
}

type briefWidening struct {
	folders []string
	modes   sync.Locker
}

type widenedFolder struct {
	folder *os.File
	mode   Mode
}

// Widen lets the tree add the owner's permissions, where a call needs them, to any file that it opens, and to the given folders and those below them.
// Stat and Chmod go on as if it had not, and Narrow or Close takes the permissions away again.
func (t *Tree) Widen(folders []string) {
	t.within, t.widened = append([]string{}, folders...), map[ID]*widenedFolder{}
}

// WidenBriefly is Widen for a tree that is in use, and that has "/" as a root. The permissions are added for one call
// alone, during which modes is locked. Whoever changes a mode there must exclude that, or the change could be lost.
func (t *Tree) WidenBriefly(folders []string, modes sync.Locker) {
	t.brief = &briefWidening{folders, modes}
}

// retryWidened repeats a call that has failed with err, if WidenBriefly may help.
func (t *Tree) retryWidened(err error, call func(*Tree) error) error {
	if t.brief == nil || !errors.Is(err, syscall.EACCES) {
		return err
	}
	t.brief.modes.Lock()
	defer t.brief.modes.Unlock()
	// The root "/" is the last, and from it the other roots can be widened too.
	wide := &Tree{roots: t.roots[len(t.roots)-1:]}
	wide.Widen(t.brief.folders)
	return errors.Join(call(wide), wide.Narrow())
}

// widenAbove reports whether it widened any folder above the paths.
func (t *Tree) widenAbove(names ...string) (hasWidened bool) {
	for _, name := range names {
		for _, folder := range slices.Backward(slices.Collect(abspath.Parents(name))) {
			if slices.ContainsFunc(t.within, func(top string) bool { return abspath.Within(folder, top) }) && t.try(folder, t.widen) == nil {
				hasWidened = true
			}
		}
	}
	return hasWidened
}

func (t *Tree) widen(dir int, last string) error {
	info, err := statAt(dir, last)
	if err != nil || !info.IsFolder() || info.Mode&OwnerAccess == OwnerAccess {
		return errors.Join(err, os.ErrInvalid)
	}
	if err := chmodAt(dir, last, info.Mode.Permissions()|OwnerAccess); err != nil {
		return err
	}
	fd, err := openAt(dir, last, os.O_RDONLY|onlyFolder)
	if err != nil {
		return errors.Join(err, chmodAt(dir, last, info.Mode.Permissions()))
	}
	t.widened[info.ID] = &widenedFolder{os.NewFile(uintptr(fd), last), info.Mode}
	return nil
}

func (w *widener) withOwnMode(info Info) Info {
	if folder := w.widened[info.ID]; folder != nil && info.IsFolder() {
		info.Mode = folder.mode
	}
	return info
}

// deferChmod reports whether the name is a widened folder, which then gets the mode from Narrow.
func (w *widener) deferChmod(dir int, last string, mode Mode) bool {
	if len(w.widened) == 0 {
		return false
	}
	info, _ := statAt(dir, last)
	folder := w.widened[info.ID]
	if folder == nil || !info.IsFolder() {
		return false
	}
	folder.mode = Folder | mode.Permissions()
	return true
}

// Narrow puts back the modes of the folders that were widened so far.
func (w *widener) Narrow() (err error) {
	for id, widened := range w.widened {
		err = errors.Join(err, SetPermissions(widened.folder, widened.mode), widened.folder.Close())
		delete(w.widened, id)
	}
	return err
}

// openDespiteMode gives a file the owner's permissions for as long as it takes to open it.
func openDespiteMode(dir int, last string, flag int) (int, error) {
	info, err := statAt(dir, last)
	if err != nil {
		return -1, err
	}
	access := OwnerAccess
	if !info.IsFolder() {
		access &^= 0o100 // A copy that is made meanwhile must not become a program.
	}
	if err := chmodAt(dir, last, info.Mode.Permissions()|access); err != nil {
		return -1, err
	}
	defer func() { _ = chmodAt(dir, last, info.Mode.Permissions()) }()
	return openAt(dir, last, flag)
}
