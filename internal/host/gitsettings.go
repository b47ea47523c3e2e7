package host

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/gitconfig"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
)

// gitSettings is what some config files say, with all that they may include.
type gitSettings struct {
	// values holds every value of a name, since conditions are not judged.
	values map[string][]string
	// sure holds the last value of a name that no condition guards.
	sure     map[string]string
	included []string
}

func (s *surveyor) readUserGit() gitSettings {
	if file := os.Getenv("GIT_CONFIG_GLOBAL"); filepath.IsAbs(file) {
		return s.readGit(file)
	}
	return s.readGit(filepath.Join(s.configHome(), "git/config"), s.expandHome("~/.gitconfig"))
}

func (s *surveyor) readGit(files ...string) gitSettings {
	settings := gitSettings{values: map[string][]string{}, sure: map[string]string{}}
	for _, file := range files {
		s.readGitFile(&settings, file, true)
	}
	return settings
}

func (s *surveyor) readGitFile(into *gitSettings, file string, applies bool) {
	const mostIncludes = 100
	text, err := state.ReadFile(file, gitconfig.MaxSize)
	if err != nil {
		return
	}
	settings, err := gitconfig.Parse(text)
	if err != nil {
		s.notice("%s:%v: a hooks folder or included file that it names after that is not protected; add --protect for it", file, err)
	}
	for _, setting := range settings {
		name := setting.Name()
		if name != "include.path" && name != "includeif.path" {
			into.values[name] = append(into.values[name], setting.Value)
			if applies {
				into.sure[name] = setting.Value
			}
		} else if path := s.expandHome(setting.Value); len(into.included) < mostIncludes {
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(file), path)
			}
			into.included = append(into.included, path)
			s.readGitFile(into, path, applies && (name == "include.path" || s.inGitDir(setting.Subsection)))
		}
	}
}

// inGitDir judges the common form of includeIf, "gitdir:FOLDER/", by which
// people keep one identity for work and another for the rest.
func (s *surveyor) inGitDir(condition string) bool {
	_, dir, ok := strings.Cut(condition, ":")
	if !ok || !strings.HasPrefix(condition, "gitdir") {
		return false
	}
	found, err := resolve(s.expandHome(strings.TrimSuffix(dir, "**")))
	return err == nil && oci.Within(filepath.Join(s.Project, ".git"), found.path)
}

func (s *surveyor) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(string(s.User), rest)
	}
	return path
}
