package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/gitconfig"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Where git finds lnk's settings for it, inside.
const (
	gitConfigPath = "/.lnk/gitconfig"
	gitIgnorePath = "/.lnk/gitignore"
)

// addGitConfig gives git the user's identity and ignore file. It does so at the
// system's level, so that a repository's own settings still win.
func (s *surveyor) addGitConfig() {
	var text, ignored string
	if s.Spec.Files.Toolchains {
		for _, key := range []string{"name", "email"} {
			if value, ok := s.userGit.sure["user."+key]; ok {
				text += "[user]\n\t" + key + " = " + gitconfig.Quote(value) + "\n"
			}
		}
		ignored = s.userIgnores()
	}
	if s.OS == spec.Linux {
		if ignored += s.placeholderPatterns(); ignored != "" {
			s.Facts.Root.Files[gitIgnorePath] = ignored
			text += "[core]\n\texcludesFile = " + gitIgnorePath + "\n"
		}
	}
	if text != "" {
		s.Facts.Root.Files[gitConfigPath] = text
		s.Facts.Env["GIT_CONFIG_SYSTEM"] = gitConfigPath
	}
}

func (s *surveyor) userIgnores() string {
	file := s.expandHome(cmp.Or(s.userGit.sure["core.excludesfile"], filepath.Join(s.configHome(), "git/ignore")))
	found, err := resolveIn(s.Dir, file)
	if _, planted := s.plantedLink(found); err != nil || planted || !found.exists() {
		return ""
	}
	text, _ := state.ReadFile(found.path, 1<<20)
	return strings.ToValidUTF8(string(text), "?") + "\n"
}

func (s *surveyor) configHome() string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return dir
	}
	return s.expandHome("~/.config")
}

// placeholderPatterns has git ignore the project's placeholders. Otherwise
// `git stash -u` and `git clean -d` would try to remove them, and fail.
func (s *surveyor) placeholderPatterns() string {
	var patterns []string
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")
	for _, e := range s.Facts.Entries {
		name, inProject := strings.CutPrefix(e.Path, s.Project+"/")
		if inProject && e.Missing && (e.Kind == oci.Folder || e.Access == oci.Hide) && s.granted.At(e.Path) == oci.Write {
			patterns = append(patterns, "/"+literal.Replace(name)+"/\n")
		}
	}
	slices.Sort(patterns)
	return strings.Join(patterns, "")
}
