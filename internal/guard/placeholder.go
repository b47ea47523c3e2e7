package guard

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/state"
)

// The sticky bit marks a placeholder. mkdir sets it in the same step, so no
// kill can leave one that later runs don't know for theirs.
const placeholderMode = fs.ModeSticky | 0o755

// IsPlaceholder reports whether path is an empty folder that some run made.
func IsPlaceholder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && isMarked(info) && isEmpty(path)
}

func isMarked(info fs.FileInfo) bool {
	return info.IsDir() && info.Mode()&fs.ModeSticky != 0 && info.Mode().Perm()&0o022 == 0
}

func openFolder(path string) (*os.File, error) {
	// The final dot fails on anything but a folder, so a FIFO can't make this wait.
	return os.OpenFile(path+"/.", os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func isEmpty(path string) bool {
	dir, err := openFolder(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// holdPlaceholder makes the folder or shares another run's, until the result is closed.
func holdPlaceholder(path string) (*os.File, error) {
	const tries = 200
	var err error
	for range tries {
		if err = os.Mkdir(path, placeholderMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		var dir *os.File
		if dir, err = openFolder(path); err == nil {
			// A file system with no locks leaves a lost placeholder to the watch.
			if err = state.Flock(dir, state.Shared|state.Try); !errors.Is(err, state.ErrLocked) && state.IsAt(dir, path) {
				return dir, nil
			}
			_ = dir.Close()
		}
		// The last run to use it is removing it.
		time.Sleep(time.Millisecond)
	}
	return nil, errors.Join(err, fs.ErrNotExist)
}

// removePlaceholder leaves a folder that another run still holds at the deadline, or that the user has filled.
func removePlaceholder(path string, deadline time.Time) {
	dir, err := openFolder(path)
	if err != nil {
		return
	}
	defer dir.Close()
	for errors.Is(state.Flock(dir, state.Exclusive|state.Try), state.ErrLocked) {
		if time.Now().After(deadline) {
			return
		}
		time.Sleep(time.Millisecond)
	}
	if !state.IsAt(dir, path) {
		return
	}
	if info, err := dir.Stat(); syscall.Rmdir(path) != nil && err == nil && isMarked(info) {
		_ = dir.Chmod(info.Mode().Perm())
	}
}
