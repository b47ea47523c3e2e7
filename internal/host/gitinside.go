package host

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/pathpattern"
	"github.com/lnk-sandbox/lnk/internal/base/protected"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// gitIgnorePath is the file inside that combines the user's ignore patterns with lnk's.
const gitIgnorePath = "/.lnk/gitignore"

// addGitConfig gives git the same settings inside as it has outside. They become git's system config, so that a repository's own
// settings still take precedence.
func (s *surveyor) addGitConfig() {
	var settings []conditionalSetting
	set := func(section, key, value string) {
		settings = append(settings, conditionalSetting{Setting: gitconfig.Setting{Section: section, Key: key, Value: value}})
	}
	if s.WithImage {
		set("include", "path", systemGitConfig)
	}
	// Seatbelt protects all of .git/info, where gc would write.
	if s.OS == spec.MacOS {
		set("repack", "updateServerInfo", "false")
	}
	// gc would assume that a worktree which it can't see was deleted.
	set("gc", "worktreePruneExpire", "never")
	if s.Spec.Files.Toolchains {
		settings = append(settings, s.forwardGitSettings()...)
		for _, setting := range s.coreFileSettings("attributesfile", "git/attributes") {
			if setting.Value = s.exposeGitFile(setting.Name(), setting.Value).path; setting.Value != "" || len(setting.conditions) > 0 {
				settings = append(settings, setting)
			}
		}
	}
	settings = append(settings, s.ignoreSettings()...)
	repository := s.readRepositoryGit()
	s.guardRepositoryHooks(repository)
	s.writeGitConfig(append(settings, s.signingSettings(repository)...))
	s.Facts.Env["GIT_CONFIG_SYSTEM"] = oci.GitConfigPath
}

// ignoreSettings returns each value that core.excludesFile can take, with lnk's patterns added to the user's.
func (s *surveyor) ignoreSettings() []conditionalSetting {
	var settings []conditionalSetting
	patterns := s.ignoredPatterns()
	for i, setting := range s.coreFileSettings("excludesfile", "git/ignore") {
		var file resolved
		if s.Spec.Files.Toolchains {
			file = s.exposeGitFile(setting.Name(), setting.Value)
		} else if i > 0 {
			break
		}
		if setting.Value = file.path; patterns != "" && s.OS == spec.Linux {
			if setting.Value = gitIgnorePath; i > 0 {
				setting.Value += "-" + strconv.Itoa(i)
			}
			ignored, _ := store.ReadChecked(file.path, file.info, gitconfig.MaxSize)
			s.Facts.Root.Files[setting.Value] = strings.ToValidUTF8(string(ignored), "?") + "\n" + patterns
		}
		if setting.Value != "" || i > 0 {
			settings = append(settings, setting)
		}
	}
	return settings
}

// coreFileSettings returns the values that a file setting in [core] can take. The first is unconditional, and may be git's
// default.
func (s *surveyor) coreFileSettings(key, defaultFile string) []conditionalSetting {
	settings := s.userGit.candidates("core." + key)
	if len(settings) == 0 || len(settings[0].conditions) > 0 {
		setting := gitconfig.Setting{Section: "core", Key: key, Value: filepath.Join(s.configHome(), defaultFile)}
		return append([]conditionalSetting{{Setting: setting}}, settings...)
	}
	return settings
}

// exposeGitFile exposes the user's file that a setting names. It returns the zero value if the file stays outside.
func (s *surveyor) exposeGitFile(setting, value string) resolved {
	path := s.absolute(s.Project, value)
	found, err := s.resolve(path)
	if err != nil || !found.isFile() || s.isConcealed(found.path) {
		return resolved{}
	}
	if s.granted.At(found.path) == oci.None && !namedForGit(found.path) {
		if i := slices.IndexFunc(s.userGit.files, func(file string) bool { return SandboxCouldHaveWritten(s.User, file) }); i >= 0 {
			s.suggest("--read "+sanitize.Word(found.path),
				"git's %s, %s, is not visible inside, since a sandbox could have written %s; if you chose it", setting, path, s.userGit.files[i])
			return resolved{}
		}
	}
	s.exposeIfPresent(path)
	if s.isRedirected(found) {
		return resolved{}
	}
	return found
}

// namedForGit reports whether a file's name shows that it is one of git's lists and not, say, a private key. Such a file is
// exposed even for users who edit their dot files in a sandbox.
func namedForGit(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.ContainsFunc(strings.Fields("ignore exclude attributes gitmessage mailmap allowed_signers"), func(word string) bool { return strings.Contains(name, word) })
}

func (s *surveyor) configHome() string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return dir
	}
	return s.expandHome("~/.config")
}

// ignoredPatterns makes git ignore the project's hidden files, which it can't read. Otherwise `git add -A`, `git stash -u` and
// `git clean -d` would fail on them. The last two would also fail on an untracked policy file, which no sandbox may remove.
func (s *surveyor) ignoredPatterns() string {
	var lines []string
	escapeGlob := strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?").Replace
	escape := func(name string) string { return strings.ReplaceAll(escapeGlob(name), "*", `\*`) }
	ignore := func(dir, glob string) {
		if abspath.Within(s.Project, dir) && strings.HasPrefix(glob, pathpattern.AnyDepth+"/") {
			dir = s.Project
		}
		if abspath.Within(dir, s.Project) {
			folder, name := path.Split(escape(strings.TrimPrefix(dir, s.Project)) + "/" + glob)
			for _, form := range append(pathpattern.Backups(name), name) {
				lines = append(lines, folder+form+"\n")
			}
		}
	}
	for _, e := range s.Facts.Entries {
		if e.Access == oci.Hide {
			ignore(filepath.Dir(e.Path), escape(filepath.Base(e.Path)))
		}
	}
	for _, pattern := range s.Facts.Files.HidePatterns {
		ignore(pattern.Dir, escapeGlob(pattern.Glob))
	}
	if s.granted.At(s.Project) == oci.Write && exists(s.Project, protected.PolicyFile) && !s.unprotected[filepath.Join(s.Project, protected.PolicyFile)] {
		lines = append(lines, "/"+protected.PolicyFile+"\n")
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// writeGitConfig adds the sandbox's git config. Conditional settings go in files of their own, so that git evaluates the
// conditions in each repository and on each branch.
func (s *surveyor) writeGitConfig(settings []conditionalSetting) {
	count := 0
	var render func(settings []conditionalSetting, depth int) string
	render = func(settings []conditionalSetting, depth int) string {
		var text strings.Builder
		for len(settings) > 0 {
			first, length := settings[0], 1
			if len(first.conditions) > depth {
				condition := first.conditions[depth]
				for length < len(settings) && len(settings[length].conditions) > depth && settings[length].conditions[depth] == condition {
					length++
				}
				count++
				file := oci.GitConfigPath + "-" + strconv.Itoa(count)
				s.Facts.Root.Files[file] = render(settings[:length], depth+1)
				first.Setting = gitconfig.Setting{Section: "includeIf", Subsection: condition, Key: "path", Value: file}
			}
			text.WriteString(first.String())
			settings = settings[length:]
		}
		return text.String()
	}
	s.Facts.Root.Files[oci.GitConfigPath] = render(settings, 0)
}
