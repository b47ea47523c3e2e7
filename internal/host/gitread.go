package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
)

const systemGitConfig = "/etc/gitconfig"

// gitSettings is the content of some git config files and of everything that they may include.
type gitSettings struct {
	// values has every value of each name, whatever condition guards it.
	values map[string][]string
	// effective are the settings that apply to the project, in order.
	effective []gitconfig.Setting
	// all lists the settings under any condition, in order. reads has an include.path setting for each file that was read.
	all, reads []conditionalSetting
	// forProject marks the files that apply to the project, on one branch or another.
	forProject map[string]bool
	// problems describe the files that exist but can't be read.
	problems []string
	// files are the files that were read, and included are the files that they include, whether or not those exist.
	files, included []string
}

// last returns the value that a name has in the project.
func (g gitSettings) last(name string) string {
	for _, setting := range slices.Backward(g.effective) {
		if setting.Name() == name && setting.Subsection == "" {
			return setting.Value
		}
	}
	return ""
}

func (s *surveyor) readUserGit() gitSettings {
	var files []string
	if os.Getenv("GIT_CONFIG_NOSYSTEM") == "" {
		files = append(files, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), systemGitConfig))
	}
	if file := os.Getenv("GIT_CONFIG_GLOBAL"); file != "" {
		files = append(files, file)
	} else {
		files = append(files, filepath.Join(s.configHome(), "git/config"), s.expandHome("~/.gitconfig"))
	}
	settings := s.readGit(slices.DeleteFunc(files, func(file string) bool { return !filepath.IsAbs(file) })...)
	for _, problem := range settings.problems {
		s.notice("%s", problem)
	}
	return settings
}

func (s *surveyor) readGit(files ...string) gitSettings {
	settings := gitSettings{values: map[string][]string{}, forProject: map[string]bool{}}
	for _, file := range files {
		s.readGitFile(&settings, file, gitScope{applies: true, onSomeBranch: true})
	}
	return settings
}

// gitScope says when a config file is read.
type gitScope struct {
	conditions []string
	// applies is set if it is read in the project as it is now, and onSomeBranch if it would be read on some branch.
	applies, onSomeBranch bool
}

func (s *surveyor) readGitFile(into *gitSettings, file string, scope gitScope) {
	const maxIncludes = 100
	text, err := store.ReadFile(file, gitconfig.MaxSize)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && file != os.DevNull {
			into.problems = append(into.problems, fmt.Sprintf("the settings in %s don't apply inside: %v", file, err))
		}
		return
	}
	into.files = append(into.files, file)
	into.reads = append(into.reads, conditionalSetting{gitconfig.Setting{Section: "include", Key: "path", Value: file}, file, scope.conditions})
	into.forProject[file] = into.forProject[file] || scope.onSomeBranch
	settings, err := gitconfig.Parse(text)
	if err != nil {
		s.notice("%s:%v: the settings after that don't apply inside, and a hooks folder or included file that they name is not protected; fix that line", file, err)
	}
	for _, setting := range settings {
		name := setting.Name()
		if name != "include.path" && name != "includeif.path" {
			into.values[name] = append(into.values[name], setting.Value)
			into.all = append(into.all, conditionalSetting{setting, file, scope.conditions})
			if scope.applies {
				into.effective = append(into.effective, setting)
			}
		} else if len(into.included) < maxIncludes {
			path := s.absolute(filepath.Dir(file), setting.Value)
			into.included = append(into.included, path)
			if name == "include.path" {
				s.readGitFile(into, path, scope)
			} else {
				s.readGitFile(into, path, s.narrowScope(scope, setting.Subsection, file))
			}
		}
	}
}

// narrowScope adds the condition of an includeIf in file, rewritten so that it means the same from any file and with any HOME.
func (s *surveyor) narrowScope(scope gitScope, condition, file string) gitScope {
	matches := s.conditionMatches(condition, file)
	switch kind, pattern, _ := strings.Cut(condition, ":"); kind {
	case "gitdir", "gitdir/i":
		if strings.HasSuffix(pattern, "/") {
			pattern += "**"
		}
		condition = kind + ":" + s.gitDirPattern(pattern, file)
	case "hasconfig":
		if cleaned := gitconfig.PatternWithoutLogin(condition); cleaned != condition {
			s.notice("an includeIf in %s has a login in its URL, which stays outside, so inside it matches any login", file)
			condition = cleaned
		}
	}
	return gitScope{
		conditions:   append(slices.Clip(scope.conditions), condition),
		applies:      scope.applies && matches,
		onSomeBranch: scope.onSomeBranch && (matches || strings.HasPrefix(condition, "onbranch:")),
	}
}

// conditionMatches evaluates the condition of an includeIf in file. People use these to keep a separate identity for work.
func (s *surveyor) conditionMatches(condition, file string) bool {
	gitDir := s.gitDir()
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") && kind != "hasconfig" {
		pattern += "**"
	}
	switch kind {
	case "gitdir":
		return gitconfig.Match(s.gitDirPattern(pattern, file), gitDir)
	case "gitdir/i":
		return gitconfig.Match(strings.ToLower(s.gitDirPattern(pattern, file)), strings.ToLower(gitDir))
	case "onbranch":
		head, _ := store.ReadFile(filepath.Join(gitDir, "HEAD"), maxPointerSize)
		return gitconfig.Match("ref: refs/heads/"+pattern, strings.TrimSpace(string(head)))
	case "hasconfig":
		text, _ := store.ReadFile(filepath.Join(s.commonGitDir(), "config"), gitconfig.MaxSize)
		settings, _ := gitconfig.Parse(text)
		url, ok := strings.CutPrefix(pattern, "remote.*.url:")
		return ok && slices.ContainsFunc(settings, func(s gitconfig.Setting) bool { return s.Name() == "remote.url" && gitconfig.Match(url, s.Value) })
	}
	return false
}

func (s *surveyor) gitDirPattern(pattern, file string) string {
	if strings.HasPrefix(pattern, "./") {
		config, _ := s.resolve(file)
		pattern = filepath.Join(filepath.Dir(config.path), pattern)
	}
	if pattern = s.expandHome(pattern); !filepath.IsAbs(pattern) {
		return "**/" + pattern
	}
	// The pattern's first folders may be symlinks, whereas the project's path is real.
	found, _ := s.resolve(pattern)
	return found.path
}

// conditionalSetting is a setting, the file that it is in, and the includeIf conditions that lead there, outermost first.
type conditionalSetting struct {
	gitconfig.Setting
	origin     string
	conditions []string
}

// with returns other settings with the same origin and conditions.
func (g conditionalSetting) with(settings ...gitconfig.Setting) []conditionalSetting {
	var conditional []conditionalSetting
	for _, setting := range settings {
		conditional = append(conditional, conditionalSetting{setting, g.origin, g.conditions})
	}
	return conditional
}

func (g conditionalSetting) is(name string) bool { return g.Name() == name && g.Subsection == "" }

// candidates returns the settings of a name that could be the last one that git reads, and so take effect.
func (g gitSettings) candidates(name string) []conditionalSetting {
	var settings []conditionalSetting
	for _, setting := range g.all {
		if !setting.is(name) {
			continue
		}
		if len(setting.conditions) == 0 {
			settings = nil
		}
		settings = append(settings, setting)
	}
	return settings
}

// readRepositoryGit returns the settings of the project's repository.
func (s *surveyor) readRepositoryGit() gitSettings {
	settings := s.readGit(filepath.Join(s.commonGitDir(), "config"))
	for _, file := range settings.included {
		if found, ok := s.existing(file); ok && !s.isVisible(found.path) {
			remedy := s.exposeRemedy(found.path)
			s.suggest(remedy.Flag, "the repository's git config includes %s, which the sandbox can't see; %s", file, remedy.Text)
		}
	}
	return settings
}
