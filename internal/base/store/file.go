package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/bytesize"
)

// WriteFile atomically and durably replaces path with a file that only the user can read,
// and creates its folder if needed. A symlink at path is replaced, not followed.
func WriteFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := makeFolder(dir); err != nil {
		return err
	}
	if err := replace(nil, path, data); err != nil {
		return err
	}
	syncFolder(dir)
	return nil
}

// WriteIn is WriteFile for a folder that a sandbox can write. No symlink leads out of root, and
// a FIFO at name is replaced too. It syncs the file, but not the folder.
func WriteIn(root *os.Root, name string, data []byte) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	// renameio puts its temporary file at the top of the root, which may be on another mount.
	dir, err := root.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	return replace(dir, filepath.Base(name), data)
}

// IsTemporary reports whether name is that of a file that a killed WriteFile left behind:
// a dot, the target's name, and a random 63-bit number.
func IsTemporary(name string) bool {
	const minDigits = 15
	return strings.HasPrefix(name, ".") && len(name)-len(strings.TrimRight(name, "0123456789")) >= minDigits
}

// makeFolder is os.MkdirAll for folders that must outlive a crash.
func makeFolder(dir string) error {
	var parents []string
	for missing := dir; missing != filepath.Dir(missing); missing = filepath.Dir(missing) {
		if _, err := os.Lstat(missing); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		parents = append(parents, filepath.Dir(missing))
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, parent := range parents {
		syncFolder(parent)
	}
	return nil
}

// syncFolder makes a change to the names in dir durable. It ignores errors: some file
// systems can't sync a folder, and the change itself has already been made.
func syncFolder(dir string) {
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// WriteFileNoSync replaces path atomically, but not durably. It is for the files of a run,
// which need not survive a crash of the machine, and must not slow down a start.
func WriteFileNoSync(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// ReadFile reads a regular file of at most limit bytes. It never waits on a FIFO.
func ReadFile(path string, limit int64) ([]byte, error) { return read(os.OpenFile, path, nil, limit) }

// ReadChecked is ReadFile for a file whose info the caller has checked.
// It fails if a symlink or another file has taken its place since.
func ReadChecked(path string, checked os.FileInfo, limit int64) ([]byte, error) {
	return read(os.OpenFile, path, func(info os.FileInfo) bool { return os.SameFile(info, checked) }, limit)
}

// ReadIn is ReadFile for a folder that a sandbox can write. No symlink leads out of root.
func ReadIn(root *os.Root, name string, limit int64) ([]byte, error) {
	return read(root.OpenFile, name, nil, limit)
}

func read(open func(string, int, os.FileMode) (*os.File, error), path string, isExpected func(os.FileInfo) bool, limit int64) ([]byte, error) {
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if isExpected != nil && !isExpected(info) {
		return nil, fmt.Errorf("%s was replaced while lnk was reading it", path)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file.Name())
	}
	data := bytes.NewBuffer(make([]byte, 0, min(info.Size(), limit)+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, limit+1))
	if size > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %s", file.Name(), bytesize.Format(limit))
	}
	return data.Bytes(), err
}

// RemoveTree is os.RemoveAll that also removes read-only folders, such as Go's module cache.
// It follows no symlink out of dir.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	_ = fs.WalkDir(parent.FS(), filepath.Base(dir), func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = parent.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
