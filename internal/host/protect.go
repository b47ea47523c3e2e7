package host

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/abspath"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/guard"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/protected"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// namesProtectedPath reports whether a write of path opens one that is always protected.
func namesProtectedPath(path string) bool {
	return filepath.Base(path) == ".git" || slices.ContainsFunc(protected.Always(), func(p protected.Entry) bool {
		return strings.HasSuffix(path, "/"+p.Path)
	})
}

func (s *surveyor) addProtections() error {
	s.grantGitDir()
	// The project counts even if only parts of it are written.
	roots := []string{s.Project}
	for _, path := range slices.Sorted(maps.Keys(s.granted)) {
		if s.granted[path] == oci.Write && path != s.Project && !namesProtectedPath(path) && path != s.linkedRepository {
			roots = append(roots, path)
		}
	}
	for _, root := range roots {
		if err := s.protectRoot(root); err != nil {
			return fault.New(fault.CannotConfine, "can't protect what git and editors run from %s: %w", root, err).Fix("mend or remove that path")
		}
	}
	for _, path := range slices.Concat(s.PolicyFiles, Binaries()) {
		found, err := resolve(path)
		if err != nil {
			return err
		}
		s.pinLinks(found)
		s.add(found.entry(oci.Protect))
	}
	for _, g := range s.Spec.Grants() {
		if g.Key != spec.KeyHide && g.Key != spec.KeyProtect {
			continue
		}
		if err := s.checkLiteral(g); err != nil {
			return err
		}
		if err := s.restrict(g); err != nil {
			return refuse(g, "name another path", "%v", err)
		}
	}
	return nil
}

// checkLiteral catches a pattern, which would restrict nothing. Brackets, braces and commas are common in real names too.
func (s *surveyor) checkLiteral(g spec.Grant) error {
	const remedy = "name each file, or the folder that holds them"
	var missing string
	for path := g.Value; strings.ContainsAny(path, "*?[{,") && !exists(path, ""); path = filepath.Dir(path) {
		missing += filepath.Base(path)
	}
	if strings.ContainsAny(missing, "*?") {
		return refuse(g, remedy, "%s does not exist, and paths are literal, never patterns", g.Value)
	} else if strings.ContainsAny(missing, "[{,") {
		s.notice("%s holds for that very name, which does not exist; if it is meant as a pattern or a list, %s", g, remedy)
	} else if meant := s.meantBy(g.Value); meant != "" {
		s.notice("%s holds for that very path, which does not exist, and not for %s; if you meant that, name it", g, plain.Word(meant))
	}
	return nil
}

// meantBy returns the path that a missing one is a likely slip for, or "": one with a
// stray space, from the project's root as in .gitignore, or from $HOME as in a shell.
func (s *surveyor) meantBy(path string) string {
	if exists(path, "") {
		return ""
	}
	likely := []string{filepath.Join(filepath.Dir(path), strings.TrimSpace(filepath.Base(path))), filepath.Join(s.Project, path)}
	if _, rest, ok := strings.Cut(path, "/$HOME/"); ok {
		likely = append(likely, filepath.Join(string(s.User), rest))
	}
	if i := slices.IndexFunc(likely, func(path string) bool { return exists(path, "") }); i >= 0 {
		return likely[i]
	}
	return ""
}

func (s *surveyor) restrict(g spec.Grant) error {
	found, err := resolve(g.Value)
	if err != nil {
		return err
	}
	if abspath.Within(found.path, "/proc") || abspath.Within(found.path, "/dev") && s.granted.At(found.path) == oci.None {
		return fmt.Errorf("%s is the sandbox's own, and can't be hidden or protected", found.path)
	}
	entry := found.entry(oci.Protect)
	if g.Key == spec.KeyHide {
		entry.Access = oci.Hide
	}
	if found.exists() && guard.IsPlaceholder(found.path) {
		entry.Missing = true
	}
	s.pinLinks(found)
	s.add(entry)
	return nil
}

func (s *surveyor) isHidden(path string) bool {
	return slices.ContainsFunc(s.Facts.Entries, func(e oci.Entry) bool { return e.Access == oci.Hide && abspath.Within(path, e.Path) })
}

// isClosed reports whether no grant shows path.
func (s *surveyor) isClosed(path string) bool { return s.isSealed(path) || s.isHidden(path) }

func (s *surveyor) protectRoot(root string) error {
	// A missing one is a team's folder that is about to be made, or another system's.
	if found, err := resolve(root); err != nil || found.exists() && !found.isDir() {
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

// protect makes name, in the real folder dir, read-only unless a write opens it.
func (s *surveyor) protect(dir, name string, folder bool) error {
	found, err := resolveIn(dir, name)
	if err != nil || s.opened[found.path] {
		return err
	}
	entry := found.entry(oci.Protect)
	if folder && (!found.exists() || found.info.Mode()&fs.ModeSticky != 0 && guard.IsPlaceholder(found.path)) {
		entry.Kind, entry.Missing = oci.Folder, true
	}
	s.pinLinks(found)
	s.add(entry)
	return nil
}
