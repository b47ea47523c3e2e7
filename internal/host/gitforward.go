package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
	"github.com/lnk-sandbox/lnk/oci"
)

const (
	// gitVariables affect commits and checkouts, and contain no command or path.
	gitVariables = `GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE EMAIL
		GIT_DEFAULT_HASH GIT_DEFAULT_REF_FORMAT GIT_MERGE_AUTOEDIT GIT_TERMINAL_PROMPT GIT_ALLOW_PROTOCOL GIT_LFS_SKIP_SMUDGE`
	// failingHooksDir starts the name of each folder of hooks that fail, which replace hooks that the sandbox can't see.
	failingHooksDir = "/.lnk/refusing"
)

// forwardGitSettings returns the user's settings as git gets them inside, except for signing and the ignore and attributes files.
func (s *surveyor) forwardGitSettings() []conditionalSetting {
	for name := range strings.FieldsSeq(gitVariables) {
		if value, isSet := os.LookupEnv(name); isSet {
			s.Facts.Env[name] = strings.ToValidUTF8(value, "?")
		}
	}
	var forwarded []conditionalSetting
	for _, setting := range s.userGit.all {
		if name := setting.Name(); name != "core.attributesfile" && name != "core.excludesfile" {
			forwarded = append(forwarded, setting.with(s.forwardSetting(setting.Setting, setting.origin)...)...)
		}
	}
	if dir := os.Getenv("GIT_TEMPLATE_DIR"); dir != "" {
		template := s.forwardSetting(gitconfig.Setting{Section: "init", Key: "templatedir", Value: dir}, "")
		forwarded = append(forwarded, conditionalSetting{}.with(template...)...)
	}
	for _, setting := range gitSettingsFromEnv() {
		for _, setting := range s.forwardSetting(setting, "") {
			s.overrideGit(setting)
		}
	}
	return s.requireFilters(append(s.includeGrantedConfig(), forwarded...))
}

// includeGrantedConfig includes those of the user's config files that are granted and have something to add, ahead of the
// forwarded settings. If git read such a file as its global config, it would take precedence, although its includes and its paths
// from ~ lead nowhere inside.
func (s *surveyor) includeGrantedConfig() []conditionalSetting {
	var includes []conditionalSetting
	linked := s.homeSymlinks()
	isLinked := func(file string) bool {
		return slices.ContainsFunc(linked, func(name string) bool { return abspath.Within(file, s.expandHome("~/"+name)) })
	}
	for _, include := range s.userGit.reads {
		found, _ := s.resolve(include.origin)
		if s.grantedAt(found.path) != oci.None && (isLinked(include.origin) || s.gitCommandFiles[include.origin]) {
			include.Value = found.path
			includes = append(includes, include)
		}
	}
	own := filepath.Join(s.Facts.Env["HOME"], ".gitconfig")
	if isLinked(s.expandHome("~/.gitconfig")) {
		s.Facts.Env["GIT_CONFIG_GLOBAL"] = own + asideSuffix
	} else if isLinked(s.expandHome("~/.config/git/config")) {
		s.Facts.Env["GIT_CONFIG_GLOBAL"] = own
	}
	return includes
}

// gitSettingsFromEnv returns the settings that GIT_CONFIG_COUNT announces, which override a repository's.
func gitSettingsFromEnv() []gitconfig.Setting {
	var settings []gitconfig.Setting
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range count {
		name := os.Getenv("GIT_CONFIG_KEY_" + strconv.Itoa(i))
		first, last := strings.Index(name, "."), strings.LastIndex(name, ".")
		if first < 0 {
			break
		}
		settings = append(settings, gitconfig.Setting{
			Section: strings.ToLower(name[:first]), Subsection: name[min(first+1, last):last], Key: strings.ToLower(name[last+1:]),
			Value: os.Getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i)),
		})
	}
	return settings
}

// overrideGit passes a setting as `git -c` does.
func (s *surveyor) overrideGit(setting gitconfig.Setting) {
	const variable = "GIT_CONFIG_PARAMETERS"
	quoted := gitconfig.ShellWord(strings.ToValidUTF8(setting.FullName()+"="+setting.Value, "?"))
	s.Facts.Env[variable] = strings.TrimSpace(s.Facts.Env[variable] + " " + quoted)
}

// forwardSetting returns the settings that replace one of the user's inside. origin is its file, or "" for a variable.
func (s *surveyor) forwardSetting(setting gitconfig.Setting, origin string) []gitconfig.Setting {
	setting, kind := gitconfig.Classify(setting)
	isPath := filepath.IsAbs(s.expandHome(setting.Value))
	switch {
	case kind == gitconfig.StaysOutside, kind == gitconfig.Signing:
		return nil
	case kind == gitconfig.SecretPattern:
		if !s.readsFromOrigin(origin) && (origin == "" || s.userGit.forProject[origin]) {
			s.notice("a secrets.patterns of %s stays outside, since it looks like a credential, so git-secrets does not look for it inside; run `git secrets --scan` outside",
				cmp.Or(origin, "GIT_CONFIG_COUNT"))
		}
		return nil
	case kind == gitconfig.Command:
		return s.forwardCommand(setting, origin)
	case kind == gitconfig.Hooks && isPath:
		setting.Value = s.exposeHooks(setting, true, func(found resolved) bool { return s.mayExposeForGit(found, origin) })
	case kind == gitconfig.File && isPath:
		setting.Value = cmp.Or(s.exposeGitFile(setting.Name(), setting.Value).path, s.expandHome(setting.Value))
	}
	return []gitconfig.Setting{setting}
}

// readsFromOrigin reports whether a config file is granted. If it is, git will read the file itself, so that a credential in it
// stays out of config.json.
func (s *surveyor) readsFromOrigin(origin string) bool {
	if origin == "" {
		return false
	}
	found, _ := s.resolve(origin)
	if s.grantedAt(found.path) == oci.None {
		return false
	}
	s.gitCommandFiles[origin] = true
	return true
}

// howToUse returns the remedy for a command that stays outside. It never suggests a grant that would expose another credential.
func (s *surveyor) howToUse(command gitconfig.Setting, origin string) string {
	isOther := func(g conditionalSetting) bool {
		return g.origin == origin && g.FullName() != command.FullName() && g.MayBeCredential()
	}
	switch {
	case origin == "":
		return "pass its GIT_CONFIG variables with --env"
	case slices.ContainsFunc(s.userGit.all, isOther):
		return "so might other settings in " + origin + "; to use it, move it to a file of its own, name that file in include.path, and grant it with --read"
	}
	return "to use it, add --read " + sanitize.Word(origin)
}

// forwardCommand forwards a setting that is a command, and exposes the programs that it runs. If that isn't safe, the command is
// replaced by one that fails and prints the remedy.
func (s *surveyor) forwardCommand(setting gitconfig.Setting, origin string) []gitconfig.Setting {
	if setting.MayHoldCredential() {
		if s.readsFromOrigin(origin) {
			return nil
		}
		return []gitconfig.Setting{setting.Refusing("stays outside, since it might contain a credential; " + s.howToUse(setting, origin))}
	}
	var rewritten strings.Builder
	copied := 0
	for i, word := range gitconfig.Words(setting.Value) {
		written := word.Text
		path := written
		for _, home := range []string{"~/", "$HOME/", "${HOME}/"} {
			if rest, ok := strings.CutPrefix(written, home); ok {
				path = filepath.Join(string(s.User), rest)
			}
		}
		found, ok := s.existing(path)
		// Only the first word is sure to be a path. A later one outside the home is probably a pattern or a temporary file.
		if !filepath.IsAbs(path) || !ok || i > 0 && !strings.HasPrefix(path, string(s.User)+"/") {
			continue
		}
		isProgram := word.IsRun && found.info.Mode().IsRegular() && found.info.Mode()&0o111 != 0
		if isProgram && s.mayExposeForGit(found, origin) || s.isVisible(found.path) {
			s.exposeIfPresent(path)
		} else {
			return []gitconfig.Setting{setting.Refusing("needs a file that the sandbox can't see; " + s.howToExpose(found.path))}
		}
		if path != written && sanitize.Word(path) == path {
			rewritten.WriteString(setting.Value[copied:word.Start] + path)
			copied = word.Start + len(written)
		}
	}
	setting.Value = rewritten.String() + setting.Value[copied:]
	return []gitconfig.Setting{setting}
}

// mayExposeForGit reports whether the user certainly chose a program or folder that a setting names, and it is not a store of
// credentials. What is configured only for other repositories needs a grant.
func (s *surveyor) mayExposeForGit(found resolved, origin string) bool {
	_, untrusted := s.untrustedSymlink(found)
	return !untrusted && !s.isConcealed(found.path) && !NeedsExplicitGrant(s.User, found.path) &&
		(origin == "" || s.userGit.forProject[origin] && !SandboxCouldHaveWritten(s.User, origin))
}

func (s *surveyor) howToExpose(path string) string { return s.exposeRemedy(path).String() }

func (s *surveyor) exposeRemedy(path string) notice.Notice {
	if s.isConcealed(path) {
		return notice.Notice{Text: path + " is hidden, so run this command outside"}
	}
	return notice.Notice{Text: "to allow it", Flag: "--read " + sanitize.Word(path)}
}

// requireFilters adds the settings that make each filter required, under the same conditions as the filter itself.
func (s *surveyor) requireFilters(forwarded []conditionalSetting) []conditionalSetting {
	var defaults, required []conditionalSetting
	filters := slices.DeleteFunc(slices.Concat(forwarded, s.userGit.all), func(g conditionalSetting) bool { return g.Section != "filter" })
	for len(filters) > 0 {
		first := filters[0]
		var together []gitconfig.Setting
		filters = slices.DeleteFunc(filters, func(g conditionalSetting) bool {
			same := slices.Equal(g.conditions, first.conditions)
			if same {
				together = append(together, g.Setting)
			}
			return same
		})
		for _, added := range first.with(gitconfig.RequireFilters(together)...) {
			if added.Key == "required" {
				required = append(required, added)
			} else {
				defaults = append(defaults, added)
			}
		}
	}
	return slices.Concat(defaults, forwarded, required)
}
