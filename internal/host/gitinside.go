package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/gitconfig"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Where git finds lnk's settings for it, inside.
const (
	gitConfigPath = "/.lnk/gitconfig"
	gitIgnorePath = "/.lnk/gitignore"
)

// addGitConfig has git do inside what it does outside. It does so at the
// system's level, so that a repository's own settings still win.
func (s *surveyor) addGitConfig() {
	var text strings.Builder
	set := func(section, key, value string) {
		text.WriteString(gitconfig.Setting{Section: section, Key: key, Value: value}.String())
	}
	if s.WithImage {
		set("include", "path", systemGitConfig)
	}
	// gc would write in the protected .git/info, and take a worktree that it can't see for a deleted one.
	set("repack", "updateServerInfo", "false")
	set("gc", "worktreePruneExpire", "never")
	var ignoreFile resolved
	if s.Spec.Files.Toolchains {
		for _, setting := range gitconfig.Carried(s.userGit.inForce) {
			text.WriteString(setting.String())
		}
		if file := s.showGitFile("core.attributesfile", "git/attributes"); file.exists() {
			set("core", "attributesFile", file.path)
		}
		ignoreFile = s.showGitFile("core.excludesfile", "git/ignore")
	}
	if patterns := s.ignoredPatterns(); patterns != "" && s.OS == spec.Linux {
		ignored, _ := state.ReadSame(ignoreFile.path, ignoreFile.info, gitconfig.MaxSize)
		s.Facts.Root.Files[gitIgnorePath] = strings.ToValidUTF8(string(ignored), "?") + "\n" + patterns
		ignoreFile.path = gitIgnorePath
	}
	if ignoreFile.path != "" {
		set("core", "excludesFile", ignoreFile.path)
	}
	s.Facts.Root.Files[gitConfigPath] = text.String()
	s.Facts.Env["GIT_CONFIG_SYSTEM"] = gitConfigPath
}

// showGitFile shows the user's file that a setting names, and returns it if it shows.
func (s *surveyor) showGitFile(setting, usual string) resolved {
	path := s.expandHome(cmp.Or(s.userGit.last(setting), filepath.Join(s.configHome(), usual)))
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Project, path)
	}
	found, err := resolve(path)
	if err != nil || !found.exists() || !found.info.Mode().IsRegular() || s.isClosed(found.path) {
		return resolved{}
	}
	if s.granted.At(found.path) == oci.None && !namedForGit(found.path) {
		if i := slices.IndexFunc(s.userGit.files, func(file string) bool { return MayBePlanted(s.User, file) }); i >= 0 {
			s.notice("git's %s, %s, is not shown, since a sandbox could have written %s; if you chose it, add --read %s",
				setting, path, s.userGit.files[i], plain.Word(found.path))
			return resolved{}
		}
	}
	s.showIfThere(path)
	if _, planted := s.plantedLink(found); planted && s.granted.At(found.path) == oci.None {
		return resolved{}
	}
	return found
}

// namedForGit tells a list of patterns from a key, for those who work on their dot files in a sandbox.
func namedForGit(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return strings.Contains(name, "ignore") || strings.Contains(name, "exclude") || strings.Contains(name, "attributes")
}

func (s *surveyor) configHome() string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return dir
	}
	return s.expandHome("~/.config")
}

// ignoredPatterns has git ignore the project's placeholders and hidden files. Otherwise
// `git add -A`, `git stash -u` and `git clean -d` would fail on them.
func (s *surveyor) ignoredPatterns() string {
	var patterns []string
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")
	for _, e := range s.Facts.Entries {
		name, inProject := strings.CutPrefix(e.Path, s.Project+"/")
		if inProject && e.Missing && (e.Kind == oci.Folder || e.Access == oci.Hide) && s.granted.At(e.Path) == oci.Write {
			patterns = append(patterns, "/"+literal.Replace(name)+"/\n")
		} else if inProject && !e.Missing && e.Access == oci.Hide && e.Kind != oci.Folder {
			patterns = append(patterns, "/"+literal.Replace(name)+"\n")
		}
	}
	slices.Sort(patterns)
	return strings.Join(patterns, "")
}
