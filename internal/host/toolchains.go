package host

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
)

// manager is a version or package manager that keeps toolchains in the home. It finds them through HOME, unless a variable gives
// their location.
type manager struct {
	// A PATH entry inside the folder onPath exposes the paths in the list needs. Both are relative to the home.
	onPath, needs string
	// variable, if there is one, gives the location of the first path in needs.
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

// prefixParts are what a program in PREFIX/bin may need from PREFIX. They don't include etc or dot files, where tokens are kept.
const prefixParts = "lib lib64 libexec boot include share release pyvenv.cfg conda-meta"

// tokenFiles returns the files where a manager's tools keep logins, as patterns relative to the folder that its variable names.
func tokenFiles(variable string) string {
	switch variable {
	case "RUSTUP_HOME": // often also CARGO_HOME
		return "credentials credentials.toml config.toml"
	case "ASDF_DATA_DIR", "MISE_DATA_DIR":
		return "installs/rust/*/credentials.toml installs/node*/*/etc/npmrc installs/python/*/pip.conf"
	case "PYENV_ROOT":
		return "versions/*/pip.conf"
	case "NODENV_ROOT":
		return "versions/*/etc/npmrc"
	case "VOLTA_HOME":
		return "tools/image/node/*/etc/npmrc"
	}
	return ""
}

// versionVariables choose among the installed versions, and prefixVariables name the chosen version's folder.
const (
	versionVariables = "RUSTUP_TOOLCHAIN PYENV_VERSION RBENV_VERSION NODENV_VERSION GOENV_VERSION GOTOOLCHAIN ELAN_TOOLCHAIN CONDA_DEFAULT_ENV"
	prefixVariables  = "JAVA_HOME GOROOT VIRTUAL_ENV CONDA_PREFIX"
)

// installDirs are where package managers put programs, under HOME.
const installDirs = ".local/bin .cargo/bin go/bin"

// addToolchains exposes, read-only, the programs in the user's home that are on PATH, along with the files that they need.
func (s *surveyor) addToolchains() {
	if !s.Spec.Files.Toolchains || s.WithImage {
		return
	}
	var paths []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		paths = append(paths, s.toolchainOf(dir)...)
	}
	done := map[string]bool{}
	for _, path := range append(paths, s.passToolchainVariables()...) {
		if !done[path] {
			done[path] = true
			s.exposeIfPresent(path)
			if filepath.Base(path) == "conda-meta" {
				s.hideTokens(path, "state") // the environment's variables
			}
		}
	}
	for _, m := range managers() {
		if dir := s.Facts.Env[m.variable]; done[dir] {
			s.hideTokens(dir, tokenFiles(m.variable))
		}
	}
	if local := s.expandHome("~/.local"); done[local+"/lib"] {
		s.addUserPackages(local)
	}
	if !s.Spec.Commands.Any() {
		s.bypassShims()
	}
	s.hidePipWrapper()
	// These come last, so that nothing that a sandbox installs can shadow another program.
	if env := s.Facts.Env; env["HOME"] != oci.ThrowawayHome {
		for dir := range strings.FieldsSeq(installDirs) {
			env["PATH"] += ":" + filepath.Join(env["HOME"], dir)
		}
	}
}

// hideTokens hides the files in dir that match the patterns, except those that the user has granted.
func (s *surveyor) hideTokens(dir, patterns string) {
	for pattern := range strings.FieldsSeq(patterns) {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			found, err := s.resolve(filepath.Join(dir, name))
			if err == nil && found.isFile() && s.granted.At(found.path) == oci.None {
				s.add(found.entry(oci.Hide))
			}
		}
	}
}

// passToolchainVariables passes on the variables that select a toolchain, and returns the paths to expose for them.
func (s *surveyor) passToolchainVariables() []string {
	var paths []string
	versions, prefixes := strings.Fields(versionVariables), strings.Fields(prefixVariables)
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		perTool := (strings.HasPrefix(name, "ASDF_") || strings.HasPrefix(name, "MISE_")) && strings.HasSuffix(name, "_VERSION")
		switch {
		case perTool || slices.Contains(versions, name):
		case !filepath.IsAbs(value):
			continue
		case slices.Contains(prefixes, name):
			paths = append(paths, s.toolchainOf(filepath.Join(value, "bin"))...)
		case !slices.ContainsFunc(managers(), func(m manager) bool { return m.variable == name }):
			continue
		default:
			if found, err := s.resolve(value); err == nil && strings.HasPrefix(found.path, string(s.User)+"/") {
				paths = append(paths, value)
			}
		}
		s.Facts.Env[name] = value
	}
	return paths
}

// addUserPackages lets Python find what `pip install --user` put in base. A persistent HOME gets a .pth file rather than a
// variable, so that pip can still install into that HOME.
func (s *surveyor) addUserPackages(base string) {
	versions, _ := os.ReadDir(filepath.Join(base, "lib"))
	for _, version := range versions {
		site := filepath.Join("lib", version.Name(), "site-packages")
		switch home := s.Facts.Env["HOME"]; {
		case !exists(base, site), home == string(s.User):
		case home == oci.ThrowawayHome:
			s.Facts.Env["PYTHONUSERBASE"] = base
		default:
			s.homeFiles[filepath.Join(".local", site, "lnk-outside.pth")] = "import site; site.addsitedir(" + strconv.QuoteToASCII(filepath.Join(base, site)) + ")\n"
		}
	}
}

// toolchainOf returns the paths that the programs in a PATH entry need.
func (s *surveyor) toolchainOf(dir string) []string {
	home := string(s.User)
	found, err := s.resolve(dir)
	if err != nil || !filepath.IsAbs(dir) || !found.isDir() || abspath.Within(home, found.path) {
		return nil
	}
	dir = filepath.Clean(dir)
	// $HOME may be a symlink to the home, and a PATH entry may use either name.
	rest, inHome := strings.CutPrefix(dir, filepath.Clean(os.Getenv("HOME"))+"/")
	if !inHome {
		rest, inHome = strings.CutPrefix(found.path, home+"/")
	}
	if !inHome {
		return nil
	}
	for _, m := range managers() {
		if abspath.Within(rest, m.onPath) {
			return append(s.useManager(m), dir)
		}
	}
	if dir == filepath.Clean(os.Getenv("PNPM_HOME")) {
		return besidePNPMStore(dir)
	}
	prefix := filepath.Dir(found.path)
	if _, untrusted := s.untrustedSymlink(found); untrusted || filepath.Base(found.path) != "bin" || prefix == home || filepath.Base(prefix) == ".local" {
		return []string{dir}
	}
	if exists(prefix, "go.env") && exists(prefix, "pkg/tool") {
		return []string{prefix, dir}
	}
	paths, parts := []string{dir}, prefixParts
	// In a git checkout, these folders could contain another project's secrets.
	if !exists(prefix, ".git") {
		parts += " conf ssl"
	}
	for part := range strings.FieldsSeq(parts) {
		paths = append(paths, filepath.Join(prefix, part))
	}
	return paths
}

// useManager sets a manager's variable, and returns the paths that it needs.
func (s *surveyor) useManager(m manager) []string {
	var paths []string
	for name := range strings.FieldsSeq(m.needs) {
		paths = append(paths, filepath.Join(string(s.User), name))
	}
	if m.variable != "" && s.Facts.Env[m.variable] == "" {
		s.Facts.Env[m.variable] = paths[0]
	}
	return paths
}
