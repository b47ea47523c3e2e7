package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/protected"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
)

const (
	maxPointerSize = 8192
	// maxIncludeDepth is git's own limit.
	maxIncludeDepth = 10
	maxConfigFiles  = 64
)

// Repository is where git keeps a work tree's state. The two differ for a linked worktree.
type Repository struct{ GitDir, CommonDir string }

// Absolute returns the clean path that name has when it is read in the folder dir.
func Absolute(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// read fails the decision if a file can't be opened, which a sandbox could cause with a mode or a lease.
func (d *Disk) read(name string, limit int64) ([]byte, error) {
	text, err := d.readFile(name, limit)
	if _, ok := errors.AsType[syscall.Errno](err); ok {
		d.fail(err)
	}
	return text, err
}

// readFile does not even open what is not a regular file. A sandbox may have chosen the path, and opening a device can have effects.
func (d *Disk) readFile(name string, limit int64) ([]byte, error) {
	if view := d.source.View; view != nil {
		file, err := view.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return store.ReadFile(fmt.Sprint("/proc/self/fd/", file.Fd()), limit)
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return store.ReadFile(name, limit)
}

// follow returns the real path that a one-line file names, or "".
func (d *Disk) follow(dir, name, prefix string) string {
	text, err := d.read(path.Join(dir, name), maxPointerSize)
	target, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if err != nil || !ok || target == "" {
		return ""
	}
	return abspath.Follow(Absolute(dir, target))
}

// RepositoryOf returns the repository whose git directory is gitDir.
func (d *Disk) RepositoryOf(gitDir string) Repository {
	if common := d.follow(gitDir, "commondir", ""); common != "" {
		return Repository{gitDir, common}
	}
	return Repository{gitDir, gitDir}
}

// RepositoryAt returns the repository of which dir is the work tree's root, or the git directory.
func (d *Disk) RepositoryAt(dir string) (Repository, bool) {
	gitDir := path.Join(dir, ".git")
	switch d.Kind(gitDir) {
	case rules.Missing:
		if gitDir = dir; d.Kind(path.Join(dir, "HEAD")) == rules.Missing {
			return Repository{}, false
		}
	case rules.File:
		gitDir = d.follow(dir, ".git", "gitdir: ")
	case rules.Symlink:
		gitDir = abspath.Follow(gitDir)
	default:
	}
	if gitDir == "" {
		return Repository{}, false
	}
	return d.RepositoryOf(gitDir), true
}

// ConfigFile is one of the files that git reads for a repository.
type ConfigFile struct {
	Path string
	Text []byte
}

// ConfigFiles returns a repository's own config files, and those that they include, whether or not they exist.
func (d *Disk) ConfigFiles(r Repository) []ConfigFile {
	var files []ConfigFile
	var add func(name string, depth int)
	add = func(name string, depth int) {
		if depth > maxIncludeDepth || len(files) >= maxConfigFiles {
			return
		}
		text, err := d.readFile(name, gitconfig.MaxSize)
		// An included file may be hidden. Its mode is protected along with it.
		if err != nil && (depth == 0 || !errors.Is(err, fs.ErrPermission)) {
			text, _ = d.read(name, gitconfig.MaxSize)
		}
		files = append(files, ConfigFile{name, text})
		_, includes, _ := gitconfig.Referenced(text)
		for _, include := range includes {
			if !strings.HasPrefix(include, "~") {
				add(Absolute(path.Dir(name), include), depth+1)
			}
		}
	}
	add(path.Join(r.CommonDir, "config"), 0)
	add(path.Join(r.GitDir, "config.worktree"), 0)
	return files
}

// HooksPaths returns the values of core.hooksPath, as they are written.
func (d *Disk) HooksPaths(r Repository) []string {
	var all []string
	for _, file := range d.ConfigFiles(r) {
		hooksPaths, _, _ := gitconfig.Referenced(file.Text)
		all = append(all, hooksPaths...)
	}
	return slices.DeleteFunc(all, func(name string) bool { return name == "" || name == "/dev/null" || name[0] == '~' })
}

// runsFrom gives a path that lies in dir relative to it, so that the answer is still true when dir is moved.
func (d *Disk) runsFrom(r Repository, dir string) []string {
	var targets []string
	add := func(name string) {
		for _, target := range slices.Compact([]string{name, abspath.Follow(name)}) {
			targets = append(targets, strings.TrimPrefix(target, dir+"/"))
		}
	}
	for _, file := range d.ConfigFiles(r) {
		if file.Path != path.Join(r.CommonDir, "config") && file.Path != path.Join(r.GitDir, "config.worktree") {
			add(file.Path)
		}
	}
	folders := []string{path.Join(r.CommonDir, "hooks")}
	for _, hooks := range d.HooksPaths(r) {
		folders = append(folders, Absolute(dir, hooks))
		if add(Absolute(dir, hooks)); path.IsAbs(hooks) {
			targets = append(targets, path.Clean(hooks))
		}
	}
	for _, symlink := range symlinkedHooks(folders) {
		add(abspath.Follow(symlink))
	}
	for _, name := range []string{"hooks", "config"} {
		if symlink := path.Join(r.CommonDir, name); isSymlink(symlink) {
			add(abspath.Follow(symlink))
		}
	}
	if dir != r.GitDir && !d.MadeBySandbox(path.Join(dir, ".git")) {
		for _, entry := range protected.Always() {
			if symlink := path.Join(dir, entry.Path); protected.IsToolName(path.Base(entry.Path)) && isSymlink(symlink) {
				add(abspath.Follow(symlink))
			}
		}
	}
	return targets
}

func isSymlink(name string) bool {
	_, err := os.Readlink(name)
	return err == nil
}

func symlinkedHooks(folders []string) []string {
	var symlinks []string
	for _, folder := range folders {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			continue
		}
		hooks, _ := os.ReadDir(folder)
		for _, hook := range hooks {
			if hook.Type() == fs.ModeSymlink && !strings.Contains(hook.Name(), ".") {
				symlinks = append(symlinks, path.Join(folder, hook.Name()))
			}
		}
	}
	return symlinks
}

// DependsOnPlace reports whether a git directory names paths relative to itself or to its work tree.
func (d *Disk) DependsOnPlace(gitDir string) bool {
	r := Repository{gitDir, gitDir}
	isRelative := func(name string) bool { return name != "" && name[0] != '~' && !filepath.IsAbs(name) }
	for _, file := range d.ConfigFiles(r) {
		hooksPaths, includes, workTree := gitconfig.Referenced(file.Text)
		if slices.ContainsFunc(slices.Concat(hooksPaths, includes, []string{workTree}), isRelative) {
			return true
		}
	}
	if d.Kind(path.Join(gitDir, "commondir")) != rules.Missing || len(symlinkedHooks([]string{path.Join(gitDir, "hooks")})) > 0 {
		return true
	}
	return len(d.List(path.Join(gitDir, "modules"))) > 0 || isSymlink(path.Join(gitDir, "hooks")) || isSymlink(path.Join(gitDir, "config"))
}

// WorktreeOf returns the .git file that a linked worktree's git directory points back to, or "".
func (d *Disk) WorktreeOf(gitDir string) string { return d.follow(gitDir, "gitdir", "") }
