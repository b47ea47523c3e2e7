package host

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// credentialPaths are the well-known places for credentials in a home.
var credentialPaths = []string{
	".aws", ".azure", ".cargo/credentials.toml", ".claude", ".codex", ".config/gcloud", ".config/gh", ".docker", ".git-credentials",
	".gnupg", ".kube", ".local/share/keyrings", ".mozilla", ".netrc", ".npmrc", ".password-store", ".pypirc", ".ssh",
}

// CredentialPaths returns the well-known places for credentials in the user's home.
func CredentialPaths(home store.Home) []string {
	paths := make([]string, len(credentialPaths))
	for i, name := range credentialPaths {
		paths[i] = filepath.Join(string(home), name)
	}
	return paths
}

// NeedsExplicitGrant reports whether dir contains the user's home or their credentials. Such a folder is never granted as the
// project; the user has to name it.
func NeedsExplicitGrant(home store.Home, dir string) bool {
	return abspath.Within(string(home), dir) || slices.ContainsFunc(credentialPaths, func(name string) bool {
		place := filepath.Join(string(home), name)
		// Some agents keep their worktrees next to their login.
		return abspath.Within(place, dir) && exists(place, "") || abspath.Within(dir, place) && !exists(dir, ".git")
	})
}

// MayNeedExplicitGrant reports whether [NeedsExplicitGrant] is true of dir on some machine. It does not look at this one.
func MayNeedExplicitGrant(home store.Home, dir string) bool {
	return slices.ContainsFunc(credentialPaths, func(name string) bool {
		place := filepath.Join(string(home), name)
		return abspath.Within(place, dir) || abspath.Within(dir, place)
	})
}

// SkipsGrant reports whether g is a mode's grant of a project that [NeedsExplicitGrant]. Its path must be absolute.
func SkipsGrant(home store.Home, g spec.Grant) bool {
	return g.IsFromMode() && NeedsExplicitGrant(home, g.Value)
}

// warnOfSkippedProject is silent if the user has granted the folder in some other way.
func (s *surveyor) warnOfSkippedProject(g spec.Grant) {
	if s.granted.At(g.Value) != oci.None {
		return
	}
	why := "credentials"
	if abspath.Within(string(s.User), g.Value) {
		why = "your home"
	}
	s.notice("%s contains %s, so it is not taken as a project, and no project is granted; change to a project's folder, or grant it with %s", g.Value, why, g)
}

// warnOfCredentials lists the credentials that are exposed by a grant of a folder above them, which is rarely intended.
func (s *surveyor) warnOfCredentials() {
	var flags string
	for _, name := range credentialPaths {
		place := filepath.Join(string(s.User), name)
		if _, named := s.granted[place]; named || s.granted.At(place) == oci.None {
			continue
		}
		if found, ok := s.existing(place); ok && !s.isHidden(found.path) {
			flags += " --hide " + sanitize.Word("~/"+name)
		}
	}
	what := "a folder of your home"
	if s.granted.At(string(s.User)) != oci.None {
		what = "your whole home"
	}
	if flags != "" {
		s.suggest(strings.TrimSpace(flags), "%s is granted, and with it credentials; to keep them out", what)
	}
}
