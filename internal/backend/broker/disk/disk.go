// Package disk implements rules.Disk with the real files and the ledger. The rules do no I/O
// themselves, so the file broker and `lnk sandbox why` both give them a Disk from this package.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/ledger"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/fileid"
)

// How long an answer about a folder's repository is reused. They bound how late a change from outside is noticed.
const (
	noRepositoryLifetime = 100 * time.Millisecond
	repositoryLifetime   = 500 * time.Millisecond
	maxCached            = 4096
)

// View shows a sandbox's files from outside.
type View interface {
	// OnHost returns where a path that has no symlink is.
	OnHost(path string) string
	// Open follows symlinks as the sandbox would, and opens only a regular file or a folder.
	Open(path string) (*os.File, error)
}

// Source makes Disks that share a cache. It is safe for concurrent use.
type Source struct {
	// View is set for a process that does not see the sandbox's files itself.
	View View

	ledger *ledger.Ledger
	mu     sync.RWMutex
	cache  map[string]cached
	// folders has the identity that each remembered folder had at the start.
	folders map[string]string
}

type cached struct {
	targets []string
	expires time.Time
	// config is the repository's config file, if there is a repository, and read is its stat data at the time.
	config string
	read   fs.FileInfo
}

// isFresh notices a change of the config at once, as when the user sets core.hooksPath.
func (c cached) isFresh(now time.Time) bool {
	if !now.Before(c.expires) || c.read == nil {
		return now.Before(c.expires)
	}
	info, err := os.Lstat(c.config)
	return err == nil && os.SameFile(info, c.read) && info.ModTime().Equal(c.read.ModTime()) && info.Size() == c.read.Size()
}

// NewSource returns a Source that reads l, which may be nil.
func NewSource(l *ledger.Ledger) *Source { return &Source{ledger: l, cache: map[string]cached{}} }

// Flush drops the cache, after a repository was made, moved or changed.
func (s *Source) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.cache)
}

// Disk returns a Disk for one decision.
func (s *Source) Disk() *Disk { return &Disk{Ledger: s.ledger, source: s} }

// Disk is a rules.Disk for the files as the calling thread sees them.
type Disk struct {
	*ledger.Ledger
	source *Source
	// Err is the first failure to look at a path. A decision made with one is not to be trusted.
	Err error
}

func (d *Disk) fail(err error) {
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
	if d.Err == nil && !absent {
		d.Err = err
	}
}

// maxPathLength is less than any system's limit for one call.
const maxPathLength = 1000

// inRoot reaches a path of any length, since a Root goes one name at a time.
func inRoot(reach func(*os.Root) error) error {
	root, err := os.OpenRoot("/")
	if err != nil {
		return err
	}
	defer root.Close()
	return reach(root)
}

func (d *Disk) onHost(path string) string {
	if d.source.View == nil {
		return path
	}
	return d.source.View.OnHost(path)
}

// Kind returns what is at path.
func (d *Disk) Kind(path string) rules.Kind {
	path = d.onHost(path)
	info, err := os.Lstat(path)
	if len(path) > maxPathLength && errors.Is(err, syscall.ENAMETOOLONG) {
		err = inRoot(func(root *os.Root) (err error) { info, err = root.Lstat("." + path); return })
	}
	switch {
	case err != nil:
		d.fail(err)
		return rules.Missing
	case info.IsDir():
		return rules.Folder
	case info.Mode().IsRegular():
		return rules.File
	case info.Mode()&fs.ModeSymlink != 0:
		return rules.Symlink
	}
	return rules.Special
}

// List returns the names in dir, and no more than one past what the rules check.
func (d *Disk) List(dir string) []string {
	dir = d.onHost(dir) + "/." // With the dot, nothing but a folder is opened.
	folder, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if len(dir) > maxPathLength && errors.Is(err, syscall.ENAMETOOLONG) {
		err = inRoot(func(root *os.Root) (err error) {
			folder, err = root.OpenFile("."+dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			return
		})
	}
	if err != nil {
		d.fail(err)
		return nil
	}
	defer folder.Close()
	names, err := folder.Readdirnames(rules.MaxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		d.fail(err)
	}
	return names
}

// RunsFrom returns what the repository at dir runs or includes.
func (d *Disk) RunsFrom(dir string) []string {
	s, now := d.source, time.Now()
	s.mu.RLock()
	known := s.cache[dir]
	s.mu.RUnlock()
	if known.isFresh(now) {
		return known.targets
	}
	known = cached{expires: now.Add(noRepositoryLifetime)}
	if repository, ok := d.RepositoryAt(dir); ok {
		known = cached{expires: now.Add(repositoryLifetime), config: repository.CommonDir + "/config"}
		known.read, _ = os.Lstat(known.config)
		known.targets = d.runsFrom(repository, dir)
	}
	if d.Err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.cache) >= maxCached {
			clear(s.cache)
		}
		s.cache[dir] = known
	}
	return known.targets
}

// Remember records which folders are at these paths now. Call it before any Disk is used.
func (s *Source) Remember(dirs []string) {
	s.folders = map[string]string{}
	for _, dir := range dirs {
		s.folders[dir], _ = fileid.Of(dir)
	}
}

// WasAt reports whether dir is the folder that was at the path original when the sandbox started.
func (d *Disk) WasAt(dir, original string) bool {
	was := d.source.folders[original]
	if was == "" {
		return false
	}
	id, _ := fileid.Of(dir)
	return id == was
}

// WasUserRoot reports whether a sandbox moved or removed a repository of the user's that had this root.
func (d *Disk) WasUserRoot(dir string) bool { return d.isMarked(ledger.UserRoot, dir) }

// Lends reports whether another repository borrows the objects of the git directory at this path.
func (d *Disk) Lends(gitDir string) bool { return d.isMarked(ledger.Lender, gitDir) }

// isMarked accepts another spelling only where the file system does, since a folder with a mark counts as checked.
func (d *Disk) isMarked(mark ledger.Mark, dir string) bool {
	loosely, exactly := d.Marked(mark, dir)
	return exactly || loosely && d.FoldsCase(path.Dir(dir))
}
