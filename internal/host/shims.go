package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
)

// bypassShims replaces the shims of pyenv and similar managers on PATH with the versions that they would choose. A shim starts a
// dozen other programs, which a finite list of commands would refuse.
func (s *surveyor) bypassShims() {
	var dirs []string
	for _, dir := range filepath.SplitList(s.Facts.Env["PATH"]) {
		chosen := []string{dir}
		for tool, language := range map[string]string{"PYENV": "python", "RBENV": "ruby", "NODENV": "node", "GOENV": "go"} {
			if root := s.Facts.Env[tool+"_ROOT"]; root != "" && filepath.Clean(dir) == filepath.Join(root, "shims") {
				chosen = s.installed(root, s.chosenVersions(root, tool+"_VERSION", "."+language+"-version"))
			}
		}
		dirs = append(dirs, chosen...)
	}
	s.Facts.Env["PATH"] = strings.Join(dirs, ":")
}

// chosenVersions looks where the shims look: at the variable, then the nearest local file, then the global file.
func (s *surveyor) chosenVersions(root, variable, localFile string) []string {
	if value := cmp.Or(s.Spec.Env.Set[variable], os.Getenv(variable)); value != "" {
		return strings.Split(value, ":")
	}
	file := filepath.Join(root, "version")
	for dir := range abspath.Parents(filepath.Join(s.Dir, localFile)) {
		if exists(dir, localFile) {
			file = filepath.Join(dir, localFile)
			break
		}
	}
	// A symlink in the project could lead to any file, whose content a notice would then reveal.
	found, _ := s.resolve(file)
	if s.isRedirected(found) || s.isConcealed(found.path) {
		return nil
	}
	text, _ := store.ReadChecked(found.path, found.info, maxPointerSize)
	var versions []string
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
			versions = append(versions, words[0])
		}
	}
	const maxVersions = 16
	return versions[:min(len(versions), maxVersions)]
}

// installed returns the bin folder of each version. 3.12 stands for the newest 3.12.x.
func (s *surveyor) installed(root string, versions []string) []string {
	var dirs []string
	all, _ := os.ReadDir(filepath.Join(root, "versions"))
	for _, version := range versions {
		var names []string
		for _, entry := range all {
			if patch, ok := strings.CutPrefix(entry.Name(), version+"."); ok && strings.Trim(patch, "0123456789.") == "" {
				names = append(names, entry.Name())
			}
		}
		switch {
		case slices.ContainsFunc(all, func(e os.DirEntry) bool { return e.Name() == version }):
		case len(names) > 0:
			version = slices.MaxFunc(names, compareVersions)
		case version == "system":
			continue
		default:
			s.notice("version %q is chosen, but is not installed in %s; install it outside", version, root)
			continue
		}
		dirs = append(dirs, filepath.Join(root, "versions", version, "bin"))
	}
	return dirs
}

func compareVersions(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
}

// hidePipWrapper hides pyenv's wrapper around pip, which makes every install fail if it can't rewrite the shims.
func (s *surveyor) hidePipWrapper() {
	root := s.Facts.Env["PYENV_ROOT"]
	if root == "" {
		return
	}
	found, err := s.resolve(filepath.Join(root, "pyenv.d/exec/pip-rehash"))
	if err == nil && found.isDir() && s.granted.At(found.path) != oci.Write {
		s.add(found.entry(oci.Mask))
	}
}
