package undo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/undo/tree"
)

// FolderName is the store's folder in lnk's state. It ends in the version of its layout.
const FolderName = "undo-v1"

// Limits bound the store.
type Limits struct {
	// Keep is how long a record stays after its last change.
	Keep time.Duration
	// MaxSize is the most bytes in the store.
	MaxSize int64
	// MaxFileSize is the size of the largest file that is copied. It does not apply to a hard link or a clone.
	MaxFileSize int64
}

// DefaultLimits returns the limits that apply unless the user sets others.
func DefaultLimits() Limits {
	return Limits{Keep: 7 * 24 * time.Hour, MaxSize: 5 << 30, MaxFileSize: 256 << 20}
}

// Store is the folder of all records of a user's. Any number of processes may use it at once.
type Store struct {
	dir    string
	files  *tree.Tree
	limits Limits

	mu     sync.Mutex
	opened []*os.File
}

// Open returns the store in dir, which it creates if it is missing.
func Open(dir string, limits Limits) (*Store, error) {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, store.Unwritable(err)
	}
	files := tree.New(dir)
	files.Widen(nil) // A file that was saved by a hard link has kept its mode.
	return &Store{dir: dir, files: files, limits: limits}, nil
}

// Dir returns the real path of the store.
func (s *Store) Dir() string { return s.dir }

// Limits returns those with which the store was opened.
func (s *Store) Limits() Limits { return s.limits }

// Close closes the contents of the records that were read.
func (s *Store) Close() error {
	for _, file := range s.opened {
		_ = file.Close()
	}
	return s.files.Close()
}

func (s *Store) openContents(dir string) (*contentFolder, error) {
	small, err := os.Open(path.Join(dir, contentsName))
	if err != nil {
		return nil, err
	}
	s.closeLater(small)
	return &contentFolder{store: s.files, dir: dir, small: small}, nil
}

func (s *Store) closeLater(file *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = append(s.opened, file)
}

// Lock waits until no other undo is in progress, and keeps records from being removed until unlock is called.
func (s *Store) Lock() (unlock func(), err error) {
	unlock, err = store.Lock(path.Join(s.dir, lockName))
	return unlock, store.Unwritable(err)
}

func recordID(run string, number int) RecordID { return RecordID(fmt.Sprintf("%s.%d", run, number)) }

func (s *Store) recordIDs() (ids []RecordID, err error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if entry.IsDir() && strings.Contains(entry.Name(), ".") {
			ids = append(ids, RecordID(entry.Name()))
		}
	}
	return ids, err
}

// Records returns all records, ordered by their last change. It leaves out
// one that is damaged, but fails on one that a later lnk wrote.
func (s *Store) Records() ([]*Record, error) {
	ids, err := s.recordIDs()
	if err != nil {
		return nil, fault.New(fault.BadState, "%w", err).Fix("fix the folder's permissions")
	}
	var records []*Record
	for _, id := range ids {
		record, err := s.Record(id)
		if errors.Is(err, fault.ErrNewerVersion) {
			return nil, err
		} else if err == nil {
			records = append(records, record)
		}
	}
	sortByLastChange(records)
	return records, nil
}

func sortByLastChange(records []*Record) {
	slices.SortFunc(records, func(a, b *Record) int {
		if a.Header.Run == b.Header.Run && a.Header.Last.Equal(b.Header.Last) {
			return cmp.Or(len(a.ID)-len(b.ID), cmp.Compare(a.ID, b.ID))
		}
		return a.Header.Last.Compare(b.Header.Last)
	})
}
