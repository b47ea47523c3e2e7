package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
)

// asideSuffix is added to the name of a sandbox's own file or folder while a symlink to a grant takes its place.
const asideSuffix = ".lnk-own"

// persistentHome is a HOME that outlives its sandbox. Several sandboxes may use it at once, each with its own grants.
//
// Each set of symlinks to grants has a record in lnk's state, and the sandboxes that need the set keep its record locked. A
// symlink therefore stays while any sandbox needs it, and the next run removes those that a killed run left.
type persistentHome struct {
	root    *os.Root
	user    store.Home
	records string
	// prefix starts the names of this HOME's records.
	prefix string
}

func persistentHomeAt(user store.Home, dir string) persistentHome {
	return persistentHome{user: user, records: user.State("home-links-v1"), prefix: digest(dir)[:16] + "-"}
}

// SetUpHome puts c's symlinks and settings files into its persistent HOME. release removes the symlinks, and is never nil.
// The error is ErrOtherSettings if the HOME can't be shared with a running sandbox, unless the request named that HOME.
func (s Survey) SetUpHome(user store.Home, c *oci.Config, notice func(string)) (release func(), err error) {
	dir := c.Policy.Files.PersistentHome
	if dir == "" || c.Source(dir) != dir || c.View()[dir] != oci.Write {
		return func() {}, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return func() {}, err
	}
	h := persistentHomeAt(user, dir)
	h.root = root
	own := c.Policy.Root.Below(dir)
	var record, presence *os.File
	release = func() {
		_ = presence.Close()
		if record != nil {
			_ = record.Close()
			_ = h.locked(func() error { return h.updateSymlinks(func(string) {}) })
		}
		_ = root.Close()
	}
	return release, h.locked(func() (err error) {
		use := s.settingsUseOf(own)
		running, err := h.runningUses()
		if err != nil {
			return err
		}
		conflicts := slices.ContainsFunc(running, use.conflictsWith)
		if conflicts && !s.isHomeNamed {
			return ErrOtherSettings
		}
		if record, err = h.lockRecord(slices.Sorted(maps.Keys(own.Links)), use); err != nil {
			return err
		}
		if err := h.updateSymlinks(notice); err != nil {
			return err
		}
		if presence, err = h.markInUse(); err != nil {
			return err
		}
		for _, text := range updateSettings(root, own.Files, conflicts, h.isBehindSymlink) {
			notice(text)
		}
		return nil
	})
}

// locked calls change while no other process can change the records.
func (h persistentHome) locked(change func() error) error {
	if err := os.MkdirAll(h.records, 0o700); err != nil {
		return err
	}
	turn, err := store.OpenLocked(h.records, os.O_RDONLY, store.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Close()
	return change()
}

// presencePath is the folder that each sandbox which uses the HOME keeps locked.
func (h persistentHome) presencePath() string {
	return filepath.Join(h.records, "in-use-"+strings.TrimSuffix(h.prefix, "-"))
}

// markInUse marks the HOME as in use until the file is closed.
func (h persistentHome) markInUse() (*os.File, error) {
	if err := os.MkdirAll(h.presencePath(), 0o700); err != nil {
		return nil, err
	}
	return store.OpenLocked(h.presencePath(), os.O_RDONLY, store.Shared)
}

// lockRecord returns the locked record of a set of symlinks.
func (h persistentHome) lockRecord(names []string, use settingsUse) (*os.File, error) {
	text := strings.Join(names, "\x00")
	file := filepath.Join(h.records, h.prefix+digest(text)[:16]+use.suffix())
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return nil, err
	}
	return store.OpenLocked(file, os.O_RDONLY, store.Shared)
}

// recordFiles returns the paths of this HOME's records.
func (h persistentHome) recordFiles() (files []string, _ error) {
	entries, err := os.ReadDir(h.records)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), h.prefix) {
			files = append(files, filepath.Join(h.records, entry.Name()))
		}
	}
	return files, err
}

func isLive(record string) bool {
	unused, err := store.OpenLocked(record, os.O_RDONLY, store.Exclusive|store.NoWait)
	if err == nil {
		_ = unused.Close()
	}
	return err != nil
}

// runningUses returns what the running sandboxes need of the settings files.
func (h persistentHome) runningUses() (uses []settingsUse, _ error) {
	files, err := h.recordFiles()
	for _, file := range files {
		if isLive(file) {
			uses = append(uses, settingsUseIn(filepath.Base(file)))
		}
	}
	return uses, err
}

// updateSymlinks leaves exactly the symlinks that running sandboxes need.
func (h persistentHome) updateSymlinks(notice func(string)) error {
	files, err := h.recordFiles()
	if err != nil {
		return err
	}
	var known, needed, ended []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		names := strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
		known = append(known, names...)
		if isLive(file) {
			needed = append(needed, names...)
		} else {
			ended = append(ended, file)
		}
	}
	needed = outermost(needed)
	for _, name := range known {
		if _, isNeeded := slices.BinarySearch(needed, name); !isNeeded {
			h.removeSymlink(name)
		}
	}
	for _, name := range needed {
		if err := h.addSymlink(name); err != nil {
			notice(fmt.Sprintf("~/%s inside is not the granted %s: %v; name it by its full path", name, h.target(name), err))
		}
	}
	for _, file := range ended {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}

func (h persistentHome) target(name string) string { return filepath.Join(string(h.user), name) }

func (h persistentHome) isSymlink(name string) bool {
	target, err := h.root.Readlink(name)
	return err == nil && target == h.target(name)
}

// isBehindSymlink reports whether a path in HOME currently leads to a grant.
func (h persistentHome) isBehindSymlink(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if h.isSymlink(name) {
			return true
		}
	}
	return false
}

func (h persistentHome) addSymlink(name string) error {
	if h.isSymlink(name) {
		return nil
	}
	if err := errors.Join(h.makeFolder(path.Dir(name)), h.setAside(name)); err != nil {
		return err
	}
	return h.root.Symlink(h.target(name), name)
}

func (h persistentHome) makeFolder(name string) error {
	if name == "." {
		return nil
	}
	if err := h.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	if info, err := h.root.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	if err := h.setAside(name); err != nil {
		return err
	}
	return h.root.Mkdir(name, 0o700)
}

func (h persistentHome) has(name string) bool {
	_, err := h.root.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// setAside frees a name by renaming what is there. It overwrites nothing.
func (h persistentHome) setAside(name string) error {
	aside := name + asideSuffix
	if !h.has(name) {
		return nil
	}
	if h.has(aside) {
		if err := h.root.Rename(aside, aside+"-"+rand.Text()[:8]); err != nil {
			return err
		}
	}
	return h.root.Rename(name, aside)
}

// removeSymlink removes a symlink and the empty folders above it, and restores what they had displaced.
func (h persistentHome) removeSymlink(name string) {
	if h.isSymlink(name) {
		_ = h.root.Remove(name)
	}
	for at := name; at != "." && at != "/"; at = path.Dir(at) {
		if info, err := h.root.Lstat(at); at != name && err == nil && info.IsDir() {
			_ = h.root.Remove(at) // fails unless it is empty
		}
		if !h.has(at) {
			_ = h.root.Rename(at+asideSuffix, at)
		}
	}
}
