package layout

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/lnk-sandbox/lnk/internal/state"
)

// Lock is a held file lock. The kernel drops it when its process dies.
type Lock struct{ file *os.File }

// Release drops the lock.
func (l *Lock) Release() { _ = l.file.Close() }

// Acquire locks the file at path, which it makes if need be. If it has to wait
// it first calls waiting, unless that is nil.
func Acquire(ctx context.Context, path string, mode state.LockMode, waiting func()) (*Lock, error) {
	for {
		lock, err := try(path, os.O_CREATE, mode)
		if !errors.Is(err, state.ErrLocked) {
			return lock, err
		}
		if waiting != nil {
			waiting()
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Try locks an existing file, or fails with state.ErrLocked.
func Try(path string, mode state.LockMode) (*Lock, error) { return try(path, 0, mode) }

func try(path string, flag int, mode state.LockMode) (*Lock, error) {
	// NFS grants an exclusive lock only on a file that is open for writing.
	if mode == state.Exclusive {
		flag |= os.O_RDWR
	}
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err = state.Flock(file, mode|state.Try); err == nil && !state.IsAt(file, path) {
		err = state.ErrLocked // it was deleted between its opening and its locking
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Lock{file}, nil
}
