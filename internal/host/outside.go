package host

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/state"
)

// MayBePlanted reports whether a sandbox could have written the file at path, or a link to it.
func MayBePlanted(home state.Home, path string) bool {
	target, err := filepath.EvalSymlinks(path)
	dir, dirErr := filepath.EvalSymlinks(filepath.Dir(path))
	return wasWritable(home, path) || err == nil && wasWritable(home, target) ||
		dirErr == nil && wasWritable(home, filepath.Join(dir, filepath.Base(path)))
}

// OutsidePath is PATH for a program that runs outside: it has no folder that a sandbox could have written.
func OutsidePath(home state.Home) []string {
	return slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || MayBePlanted(home, filepath.Join(dir, "program"))
	})
}

// OutsideProgram finds a program on OutsidePath.
func OutsideProgram(home state.Home, name string) (string, error) {
	for _, dir := range OutsidePath(home) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !MayBePlanted(home, path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH, in a folder that no sandbox writes", name)
}
