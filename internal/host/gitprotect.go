package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/protected"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// maxGitDirs limits the number of submodules and worktrees in a sandbox's repositories.
const maxGitDirs = 2000

// maxPointerSize limits the size of git's one-line files, such as HEAD and a worktree's .git.
const maxPointerSize = 8192

// Project returns the root of the repository that contains the real folder dir, or dir itself if there is none. A repository that
// contains the user's home doesn't count.
func Project(home store.Home, dir string) string {
	for root := dir; !abspath.Within(string(home), root); root = filepath.Dir(root) {
		// A damaged repository counts too. Otherwise a sandbox could make the surrounding repository the project.
		if !exists(root, ".git") {
			continue
		}
		// In a folder that everyone can write, such as /tmp, anyone could have created the .git.
		if parent, err := os.Stat(root); err == nil && (root == dir || parent.Mode()&fs.ModeSticky == 0) {
			return root
		}
	}
	return dir
}

func isGitDir(dir string) bool { return exists(dir, "HEAD") && exists(dir, "objects") }

// readPointer resolves the path that one of git's one-line files names, and reports whether it exists.
func readPointer(dir, name, prefix string) (resolved, bool) {
	text, err := store.ReadFile(filepath.Join(dir, name), maxPointerSize)
	target, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if err != nil || !ok {
		return resolved{}, false
	}
	found, err := resolveIn(dir, target)
	return found, err == nil && found.exists()
}

// gitDir returns the folder of the project's HEAD and index, which may not exist.
func (s *surveyor) gitDir() string {
	if own, ok := readPointer(s.Project, ".git", "gitdir: "); ok {
		return own.path
	}
	return filepath.Join(s.Project, ".git")
}

// commonGitDir returns the folder of the project's git config and hooks, which linked worktrees share.
func (s *surveyor) commonGitDir() string {
	if common, ok := readPointer(s.gitDir(), "commondir", ""); ok {
		return common.path
	}
	return s.gitDir()
}

// grantGitDir lets a linked worktree or a submodule reach its repository, which is outside the project. The repository must point
// back to the project, because a sandbox could have written the project's .git file.
func (s *surveyor) grantGitDir() {
	access := s.granted.At(s.Project)
	own, ok := readPointer(s.Project, ".git", "gitdir: ")
	if !ok || access == oci.None {
		return
	}
	repository := own.path
	back, ok := readPointer(own.path, "gitdir", "")
	if parent := filepath.Dir(own.path); ok && filepath.Base(parent) == "worktrees" {
		repository, ok = filepath.Dir(parent), back.path == filepath.Join(s.Project, ".git")
	} else {
		ok = s.worktreeOf(own.path) == s.Project
	}
	if !ok || !isGitDir(repository) || s.isPrivateState(repository) {
		if s.granted.At(own.path) == oci.None {
			s.suggest("--write "+sanitize.Word(own.path),
				"%s/.git names %s, which does not point back to it, so git won't work inside; if it is this project's", s.Project, own.path)
		}
		return
	}
	s.add(oci.Entry{Path: repository, Access: access, Kind: oci.Folder})
	s.exposeSymlinks(own)
	s.linkedRepository = repository
	if s.granted.At(repository) != oci.Write {
		s.granted[repository] = access
	}
}

// worktreeOf returns the real folder that a git folder's core.worktree names.
func (s *surveyor) worktreeOf(gitDir string) string {
	for _, path := range s.readGit(filepath.Join(gitDir, "config")).values["core.worktree"] {
		if found, err := s.resolveIn(gitDir, path); err == nil {
			return found.path
		}
	}
	return ""
}

// protectRepository protects the repository at the root of a writable folder, in any of git's layouts, or one that is created
// there later.
func (s *surveyor) protectRepository(root string) error {
	dotGit, err := s.resolveIn(root, ".git")
	if err != nil || s.unprotected[dotGit.path] {
		return err
	}
	// If the folder has a HEAD, git may take it for a bare repository and read its config.
	if !exists(root, "HEAD") {
		s.add(oci.Entry{Path: filepath.Join(root, "HEAD"), Access: oci.Protect, Missing: true, BuiltIn: true})
	} else if isGitDir(root) {
		s.addRepository(root)
		if err := s.protectGitDir(root, root); err != nil {
			return err
		}
	} else if err := s.protect(root, "objects", false); err != nil {
		return err
	}
	s.protectSymlinks(dotGit)
	switch {
	case !dotGit.exists():
		s.Facts.Files.NewRepositories = append(s.Facts.Files.NewRepositories, dotGit.path)
		return nil
	case dotGit.isDir():
		s.addRepository(dotGit.path)
		return s.protectGitDir(dotGit.path, root)
	}
	s.add(dotGit.entry(oci.Protect))
	own, ok := readPointer(root, ".git", "gitdir: ")
	if !ok {
		return nil
	}
	s.protectSymlinks(own)
	s.addRepository(own.path)
	if parent := filepath.Dir(own.path); filepath.Base(parent) == "worktrees" {
		s.addRepository(filepath.Dir(parent))
		return s.protectGitDir(filepath.Dir(parent), root)
	}
	return s.protectGitDir(own.path, root)
}

// addRepository lists a git folder that the sandbox may not move or replace.
func (s *surveyor) addRepository(gitDir string) {
	s.Facts.Files.Repositories = append(s.Facts.Files.Repositories, gitDir)
}

// protectGlobalHooks lists the user's relative core.hooksPath values, which git looks for in every repository.
func (s *surveyor) protectGlobalHooks() {
	for _, hooks := range s.userGit.values["core.hookspath"] {
		if hooks = filepath.Clean(s.expandHome(hooks)); filepath.IsLocal(hooks) && hooks != "." {
			s.Facts.Files.HooksPaths = append(s.Facts.Files.HooksPaths, hooks)
		}
	}
}

// protectGitDir protects everything in a git folder that can make git run a program or read settings from elsewhere. worktree is
// the folder where its hooks run.
func (s *surveyor) protectGitDir(dir, worktree string) error {
	if s.gitDirs[dir] {
		return nil
	}
	s.gitDirs[dir] = true
	var errs []error
	for _, p := range protected.Always() {
		if name, ok := strings.CutPrefix(p.Path, ".git/"); ok && !p.InPart {
			errs = append(errs, s.protect(dir, name, p.Folder))
		}
	}
	errs = append(errs, s.protectSymlinkedHooks(dir, "hooks"), s.protectSettings(worktree, s.userGit, s.readGit(filepath.Join(dir, "config"), filepath.Join(dir, "config.worktree"))))
	return errors.Join(append(errs,
		s.eachFolder(dir, "worktrees", s.protectWorktree),
		s.eachFolder(dir, "modules", s.protectSubmodule))...)
}

func (s *surveyor) protectSettings(worktree string, all ...gitSettings) error {
	var errs []error
	for _, settings := range all {
		for _, file := range settings.included {
			errs = append(errs, s.protect("/", file, false))
		}
		for _, hooks := range settings.values["core.hookspath"] {
			if worktree != "" && hooks != "" {
				errs = append(errs, s.protect(worktree, s.expandHome(hooks), true), s.protectSymlinkedHooks(worktree, s.expandHome(hooks)))
			}
		}
	}
	return errors.Join(errs...)
}

// protectSymlinkedHooks protects the scripts that the symlinks in a hooks folder point to.
func (s *surveyor) protectSymlinkedHooks(dir, name string) error {
	folder, err := s.resolveIn(dir, name)
	if err != nil || !folder.isDir() || s.unprotected[folder.path] {
		return err
	}
	hooks, _ := os.ReadDir(folder.path)
	for _, hook := range hooks {
		if hook.Type() == fs.ModeSymlink && !strings.Contains(hook.Name(), ".") {
			err = errors.Join(err, s.protect(folder.path, hook.Name(), false))
		}
	}
	return err
}

func (s *surveyor) eachFolder(dir, name string, visit func(string) error) error {
	parent, err := s.resolveIn(dir, name)
	if err != nil || !parent.isDir() || s.unprotected[parent.path] {
		return err
	}
	s.protectSymlinks(parent)
	children, err := os.ReadDir(parent.path)
	if err != nil {
		return err
	}
	for _, child := range children {
		if s.visited++; s.visited > maxGitDirs {
			return fmt.Errorf("%s contains more than %d worktrees and submodules", dir, maxGitDirs)
		}
		found, err := s.resolveIn(parent.path, child.Name())
		if err == nil && found.isDir() {
			s.protectSymlinks(found)
			err = visit(found.path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *surveyor) protectWorktree(dir string) error {
	worktree := ""
	if pointer, ok := readPointer(dir, "gitdir", ""); ok && !pointer.isDir() {
		s.addBuiltIn(pointer.entry(oci.Protect))
		worktree = filepath.Dir(pointer.path)
		s.worktrees = append(s.worktrees, linkedWorktree{dir, pointer})
	}
	return errors.Join(
		s.protect(dir, "commondir", false), s.protect(dir, "gitdir", false), s.protect(dir, "config.worktree", false),
		s.protectSettings(worktree, s.readGit(filepath.Join(dir, "config.worktree"))),
		s.eachFolder(dir, "modules", s.protectSubmodule))
}

// protectSubmodule descends until it finds a git folder, because a submodule's name may contain slashes.
func (s *surveyor) protectSubmodule(dir string) error {
	if !exists(dir, "config") && !exists(dir, "HEAD") {
		return s.eachFolder(dir, ".", s.protectSubmodule)
	}
	worktree := s.worktreeOf(dir)
	if pointer, err := s.resolveIn(worktree, ".git"); worktree != "" && err == nil && pointer.exists() && !pointer.isDir() {
		s.addBuiltIn(pointer.entry(oci.Protect))
	}
	return s.protectGitDir(dir, worktree)
}

// linkedWorktree is a worktree's folder in the repository, and the .git file in its checkout.
type linkedWorktree struct {
	gitDir  string
	pointer resolved
}

// keepWorktrees makes git see that the checkouts outside the sandbox exist. Otherwise `git worktree prune` would assume that they
// were deleted, and delete their index and HEAD.
func (s *surveyor) keepWorktrees() {
	for _, w := range s.worktrees {
		checkout, name := filepath.Split(w.pointer.path)
		switch own, _ := readPointer(checkout, name, "gitdir: "); {
		case s.granted.At(w.gitDir) != oci.Write || name != ".git":
		case s.isHidden(w.pointer.path), len(w.pointer.symlinks) > 0 && s.granted.At(w.pointer.path) == oci.None,
			s.OS == spec.MacOS && (own.path != w.gitDir || s.isPrivateState(w.pointer.path)):
			s.add(oci.Entry{Path: w.gitDir, Access: oci.Protect, Kind: oci.Folder})
		case s.OS == spec.Linux:
			s.add(w.pointer.entry(oci.Stub))
		case s.granted.At(w.pointer.path) == oci.None:
			// macOS can't mount a stub. The real file contains only a path that the sandbox already knows.
			s.add(w.pointer.entry(oci.Read))
		}
	}
}
