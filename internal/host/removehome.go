package host

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// RemovedHomePrefix starts the name that a persistent HOME has while it is being removed. No project's HOME starts with a dot.
const RemovedHomePrefix = ".removed-"

// ErrHomeInUse is the error for a persistent HOME that a running sandbox has.
var ErrHomeInUse = errors.New("a running sandbox uses it")

// CheckHomeUnused returns ErrHomeInUse if a running sandbox has the persistent HOME at a real path.
func CheckHomeUnused(user store.Home, dir string) error {
	h := persistentHomeAt(user, dir)
	return h.locked(h.checkUnused)
}

func (h persistentHome) checkUnused() error {
	presence, err := store.OpenLocked(h.presencePath(), os.O_RDONLY, store.Exclusive|store.NoWait)
	switch {
	case errors.Is(err, store.ErrLocked):
		return ErrHomeInUse
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return presence.Close()
}

// RemoveHome removes the persistent HOME at a real path, and lnk's records of it, unless it is in use.
// It renames the folder first, so that no sandbox ever gets a part of one.
func RemoveHome(user store.Home, dir string) error {
	h, aside := persistentHomeAt(user, dir), filepath.Join(filepath.Dir(dir), RemovedHomePrefix+rand.Text())
	err := h.locked(func() error {
		if err := h.checkUnused(); err != nil {
			return err
		}
		if err := os.Rename(dir, aside); err != nil {
			return err
		}
		ForgetWritable(user, dir)
		_ = os.Remove(h.presencePath())
		records, _ := h.recordFiles()
		for _, record := range records {
			_ = os.Remove(record)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return store.RemoveTree(aside)
}
