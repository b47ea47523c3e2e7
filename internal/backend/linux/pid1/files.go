//go:build linux

package pid1

import (
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
)

// files finds files as the commands see them. In a container the init sees the same, and view is nil.
type files struct{ view *view.View }

// realPath returns a path without its symlinks.
func (f files) realPath(name string) (string, error) {
	if f.view == nil {
		return filepath.EvalSymlinks(name)
	}
	return f.view.Resolve(name)
}

// ownPath returns the path by which the init, and the kernel, reach a file.
func (f files) ownPath(name string) (string, error) {
	if f.view == nil {
		return name, nil
	}
	real, err := f.view.Resolve(name)
	if err != nil {
		return "", err
	}
	return f.view.Place(real).Host, nil
}

// ownPaths leaves out the files that don't exist.
func (f files) ownPaths(names []string) (paths []string) {
	for _, name := range names {
		if f.view == nil {
			paths = append(paths, name)
		} else if real, _ := f.view.Resolve(name); real == name {
			paths = append(paths, f.view.Place(real).Host)
		}
	}
	return paths
}

func (f files) stat(name string) (fs.FileInfo, error) {
	own, err := f.ownPath(name)
	if err != nil {
		return nil, err
	}
	return os.Stat(own)
}

func (f files) open(name string) (*os.File, error) {
	if f.view == nil {
		return os.Open(name)
	}
	return f.view.Open(name)
}

// list returns the paths of a folder's entries.
func (f files) list(dir string) (paths []string) {
	if f.view != nil {
		f.view.Fill(dir)
	}
	folder, err := f.open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

func (f files) checkExecutable(name string) error {
	own, err := f.ownPath(name)
	if err == nil {
		_, err = exec.LookPath(own)
	}
	return err
}

// isReadOnly reports whether a folder is on a read-only mount.
func (f files) isReadOnly(dir string) bool {
	if !filepath.IsAbs(dir) {
		return false
	}
	if f.view != nil {
		real, err := f.view.Resolve(dir)
		return err == nil && !f.view.Place(real).Mount.Writable
	}
	var info unix.Statfs_t
	return unix.Statfs(dir, &info) == nil && info.Flags&unix.ST_RDONLY != 0
}

const headSize = 4096

func (f files) head(name string) []byte {
	file, err := f.open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, headSize))
	return text
}

// lookPath is exec.LookPath for a command with these variables that starts in dir. The result may be relative to dir.
func (f files) lookPath(name, dir string, env environment) (string, error) {
	if strings.Contains(name, "/") {
		return name, f.checkExecutable(inDir(dir, name))
	}
	for _, folder := range filepath.SplitList(env.get("PATH")) {
		if program := filepath.Join(folder, name); f.checkExecutable(inDir(dir, program)) == nil {
			return program, nil
		}
	}
	return "", exec.ErrNotFound
}

// forKernel gives a request the host's paths where the kernel needs them. The broker does that for every
// later program, but it can't read the memory of the init's own child.
func (f files) forKernel(r spawnRequest) (_ spawnRequest, err error) {
	if f.view == nil {
		return r, nil
	}
	dir := r.dir
	if r.dir, err = f.ownPath(dir); err != nil {
		return r, err
	}
	// isReached reports whether the kernel would find the file that the view has.
	isReached := func(name string) bool {
		inView, err := f.stat(inDir(dir, name))
		onHost, hostErr := os.Stat(inDir(r.dir, name))
		return err == nil && hostErr == nil && os.SameFile(inView, onHost)
	}
	if shebang := view.Shebang(f.head(inDir(dir, r.program))); shebang != nil && !isReached(shebang[0]) {
		r.program, r.args = shebang[0], append(append(shebang, r.program), r.args[1:]...)
	}
	if !isReached(r.program) {
		if r.program, err = f.ownPath(inDir(dir, r.program)); err != nil {
			return r, execveError{unix.ENOENT}
		}
	}
	return r, nil
}
