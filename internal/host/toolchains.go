package host

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/lnk-sandbox/lnk/oci"
)

// manager is a tool that keeps toolchains in the home, and finds them through
// HOME unless a variable says where they are.
type manager struct {
	// onPath is the folder that a PATH entry lies in, and shows are what it
	// needs; both are relative to the home.
	onPath, shows string
	// variable, if any, names the first of shows.
	variable string
}

func managers() []manager {
	return []manager{
		{".pyenv", ".pyenv", "PYENV_ROOT"},
		{".rbenv", ".rbenv", "RBENV_ROOT"},
		{".nodenv", ".nodenv", "NODENV_ROOT"},
		{".goenv", ".goenv", "GOENV_ROOT"},
		{".asdf", ".asdf", "ASDF_DATA_DIR"},
		{".volta", ".volta", "VOLTA_HOME"},
		{".elan", ".elan", "ELAN_HOME"},
		{".ghcup", ".ghcup", ""},
		{".sdkman", ".sdkman/candidates", ""},
		{".cargo", ".rustup .cargo/bin", "RUSTUP_HOME"},
		{".local/share/mise", ".local/share/mise", "MISE_DATA_DIR"},
		{".local/bin", ".local/bin .local/lib .local/pipx/venvs .local/pipx/shared .local/share/pipx .local/share/uv/tools .local/share/uv/python", ""},
		{".bun", ".bun/bin .bun/install/global", ""},
		{"go/bin", "go/bin", ""},
		{"bin", "bin", ""},
	}
}

// prefixParts are what a program in PREFIX/bin may need of PREFIX. Its etc and
// dot files, where tokens are kept, are not among them.
const prefixParts = "lib lib64 libexec include share conf release ssl pyvenv.cfg conda-meta"

func (s *surveyor) addToolchains() {
	if !s.Spec.Files.Toolchains {
		return
	}
	if s.WithImage {
		return
	}
	done := map[string]bool{}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		for _, path := range s.toolchainOf(filepath.Clean(dir)) {
			if !done[path] {
				done[path] = true
				s.showIfThere(path)
			}
		}
	}
}

// toolchainOf returns the paths that the programs in a PATH entry need.
func (s *surveyor) toolchainOf(dir string) []string {
	home := string(s.User)
	found, err := resolve(dir)
	if err != nil || !found.isDir() || oci.Within(home, found.path) {
		return nil
	}
	// HOME may reach the home by a link, and PATH may be written either way.
	rest, inHome := strings.CutPrefix(dir, filepath.Clean(os.Getenv("HOME"))+"/")
	if !inHome {
		rest, inHome = strings.CutPrefix(found.path, home+"/")
	}
	if !inHome {
		return nil
	}
	for _, m := range managers() {
		if oci.Within(rest, m.onPath) {
			return append(s.managed(m), dir)
		}
	}
	prefix := filepath.Dir(found.path)
	if _, planted := s.plantedLink(found); planted || filepath.Base(found.path) != "bin" || prefix == home || filepath.Base(prefix) == ".local" {
		return []string{dir}
	}
	if exists(prefix, "go.env") && exists(prefix, "pkg/tool") {
		return []string{prefix, dir}
	}
	paths := []string{dir}
	for part := range strings.FieldsSeq(prefixParts) {
		paths = append(paths, filepath.Join(prefix, part))
	}
	return paths
}

func (s *surveyor) managed(m manager) []string {
	var paths []string
	for name := range strings.FieldsSeq(m.shows) {
		paths = append(paths, filepath.Join(string(s.User), name))
	}
	if m.variable != "" {
		s.Facts.Env[m.variable] = paths[0]
	}
	return paths
}
