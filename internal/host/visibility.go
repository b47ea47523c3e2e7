package host

import (
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/pathpattern"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// grantedAt returns the access that the user's grants give to the place that a path resolves to.
func (s *surveyor) grantedAt(path string) oci.Access {
	if !filepath.IsAbs(path) || s.granted.At(path) == oci.None || s.isConcealed(path) {
		return oci.None
	}
	found, err := s.resolve(path)
	if err != nil || s.isConcealed(found.path) {
		return oci.None
	}
	return s.granted.At(found.path)
}

func (s *surveyor) isHidden(path string) bool {
	matches := func(pattern oci.Pattern) bool {
		matched, _ := pattern.Compile().Match(pathpattern.Names(path))
		return matched > 0
	}
	return slices.ContainsFunc(s.Facts.Files.HidePatterns, matches) ||
		slices.ContainsFunc(s.Facts.Entries, func(e oci.Entry) bool { return e.Access == oci.Hide && abspath.Within(path, e.Path) })
}

// isConcealed reports whether path stays invisible whatever is granted.
func (s *surveyor) isConcealed(path string) bool { return s.isPrivateState(path) || s.isHidden(path) }

// isGrantedOrSystem reports whether path is inside a grant or one of the system's folders.
func (s *surveyor) isGrantedOrSystem(path string) bool {
	return s.granted.At(path) != oci.None || !abspath.Within(path, string(s.User)) &&
		slices.ContainsFunc(s.Facts.Entries, func(e oci.Entry) bool { return e.Access == oci.Read && abspath.Within(path, e.Path) })
}

// isVisible reports whether the sandbox can read path: through a grant, the system's folders or a toolchain.
func (s *surveyor) isVisible(path string) bool {
	exposes := func(e oci.Entry) bool {
		containsHome := e.Path != string(s.User) && abspath.Within(string(s.User), e.Path)
		return e.Access == oci.Read && abspath.Within(path, e.Path) && (!containsHome || !abspath.Within(path, string(s.User)))
	}
	// The Seatbelt profile allows these without an entry.
	onMac := s.OS == spec.MacOS && slices.ContainsFunc([]string{"/bin", "/usr", "/opt", "/nix"}, func(dir string) bool { return abspath.Within(path, dir) })
	return !s.isConcealed(path) && (s.granted.At(path) != oci.None || onMac || slices.ContainsFunc(s.Facts.Entries, exposes))
}
