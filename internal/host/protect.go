package host

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/pathpattern"
	"github.com/lnk-sandbox/lnk/internal/base/protected"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// gitEntries are the protected names in any git folder. Many of them exist only while git needs them.
const gitEntries = "config config.worktree commondir gitdir hooks info remotes branches rebase-merge rebase-apply sequencer"

// NamesProtectedPath reports whether path is one of those that are protected unless a write grant names them exactly.
func NamesProtectedPath(path string) bool {
	dir := filepath.Dir(path)
	if slices.Contains(strings.Fields(gitEntries), filepath.Base(path)) && (strings.HasSuffix(dir, ".git") || isGitDir(dir) || exists(dir, "commondir")) {
		return true
	}
	return filepath.Base(path) == ".git" || slices.ContainsFunc(protected.Always(), func(p protected.Entry) bool {
		return strings.HasSuffix(path, "/"+p.Path)
	})
}

// addProtections makes read-only what git, editors and lnk would later run or obey, and applies the spec's hide and protect
// lists.
func (s *surveyor) addProtections() error {
	s.grantGitDir()
	s.protectGlobalHooks()
	s.Facts.Files.Opened = slices.Collect(maps.Keys(s.unprotected))
	// If the user also grants the HOME, or a folder around it, it is protected like any other writable folder.
	if s.granted.At(s.Facts.Files.PersistentHome) == oci.Write && !s.inStateFolder(s.Facts.Files.PersistentHome) || s.granted[s.Facts.Files.PersistentHome] == oci.Write {
		s.Facts.Files.PersistentHome = ""
	}
	// The project is protected even if only parts of it are writable.
	roots := []string{s.Project}
	for _, path := range slices.Sorted(maps.Keys(s.granted)) {
		if s.granted[path] == oci.Write && path != s.Project && !NamesProtectedPath(path) && path != s.linkedRepository {
			roots = append(roots, path)
		}
	}
	for _, root := range roots {
		if err := s.protectRoot(root); err != nil {
			return fault.New(fault.CannotConfine, "can't protect what git and editors run from %s: %w", root, err).Fix("fix or remove that path")
		}
	}
	for _, path := range slices.Concat(s.PolicyFiles, Binaries()) {
		found, err := s.resolve(path)
		if err != nil {
			return err
		}
		s.protectSymlinks(found)
		s.add(found.entry(oci.Protect))
	}
	for _, g := range s.Spec.Grants() {
		if !g.Key.RestrictsPath() {
			continue
		}
		if err := s.restrict(g); err != nil {
			return refuse(g, "name another path", "%v", err)
		}
	}
	return nil
}

// restrict applies one entry of the hide or protect list.
func (s *surveyor) restrict(g spec.Grant) error {
	pattern, isPattern := pathpattern.Split(g.Value, s.Project, s.Dir, string(s.User))
	s.warnOfTypo(g, isPattern)
	// A sandbox can name a folder **. Where the current folder's name could be a wildcard, both readings therefore apply.
	if other, ok := pathpattern.Split(g.Value, s.Project, string(s.User)); ok && other != pattern {
		if err := s.restrictAs(g, other, true); err != nil {
			return err
		}
	}
	return s.restrictAs(g, pattern, isPattern)
}

func (s *surveyor) restrictAs(g spec.Grant, pattern oci.Pattern, isPattern bool) error {
	found, err := s.resolve(cmp.Or(pattern.Dir, g.Value))
	if err != nil {
		return err
	}
	if abspath.Within(found.path, "/proc") || abspath.Within(found.path, "/dev") && s.granted.At(found.path) == oci.None {
		return fmt.Errorf("the sandbox has its own %s, which can't be hidden or protected", found.path)
	}
	s.protectSymlinks(found)
	pattern.Dir = found.path
	switch files := &s.Facts.Files; {
	case isPattern && g.Key == spec.KeyHide:
		files.HidePatterns = append(files.HidePatterns, pattern)
	case isPattern:
		files.ProtectPatterns = append(files.ProtectPatterns, pattern)
	case g.Key == spec.KeyHide:
		s.add(found.entry(oci.Hide))
		if root := &s.Facts.Root; root.Packaged && abspath.Within(found.path, "/etc") {
			root.PackagedExcept = append(root.PackagedExcept, found.path)
		}
		// An editor that saves through a symlink may replace the symlink itself with the new content.
		if dir, err := s.resolve(filepath.Dir(g.Value)); err == nil && filepath.Join(dir.path, filepath.Base(g.Value)) != found.path && !found.isDir() {
			files.HidePatterns = append(files.HidePatterns, oci.Pattern{Dir: dir.path, Glob: filepath.Base(g.Value)})
		}
	default:
		s.add(found.entry(oci.Protect))
	}
	return nil
}

func (s *surveyor) protectRoot(root string) error {
	// A missing root is a team's folder that is about to be created, or a folder on another system.
	if found, err := s.resolve(root); err != nil || found.exists() && !found.isDir() {
		return err
	}
	for _, p := range protected.Always() {
		if !strings.HasPrefix(p.Path, ".git/") {
			if err := s.protect(root, p.Path, p.Folder); err != nil {
				return err
			}
		}
	}
	return s.protectRepository(root)
}

// protect makes a path read-only, unless a write grant names it exactly. A relative name starts at the real folder dir.
func (s *surveyor) protect(dir, name string, folder bool) error {
	found, err := s.resolveIn(dir, name)
	if err != nil || s.unprotected[found.path] {
		return err
	}
	entry := found.entry(oci.Protect)
	if folder && !found.exists() {
		entry.Kind = oci.Folder
	}
	s.protectSymlinks(found)
	s.addBuiltIn(entry)
	return nil
}

func (s *surveyor) addBuiltIn(entry oci.Entry) {
	entry.BuiltIn = true
	s.add(entry)
}
