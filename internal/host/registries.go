package host

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/toolsettings"
	"github.com/lnk-sandbox/lnk/spec"
)

// TrustedToolSettings returns the part of the user's tool settings that is fit to derive grants from. That leaves out
// the files in and above the project, and any that a sandbox could have written.
func TrustedToolSettings(home store.Home, project string) toolsettings.Settings {
	return toolsettings.Collect(toolsettings.Machine{
		Home: string(home), Project: "/", Dir: project, Environ: os.Environ(), Mac: OS() == spec.MacOS,
		ReadFile: func(path string) ([]byte, error) {
			if _, err := os.Lstat(path); err != nil || UntrustedFolder(home, project, path) != "" {
				return nil, fs.ErrNotExist
			}
			return store.ReadFile(path, toolsettings.MaxSize)
		},
		Program: folderCache(nil).realProgram, CanRead: nowhere, CanWrite: nowhere,
	})
}

// ProjectToolSettings returns the settings at a project's root that have the same name as those in a home, such as .npmrc.
func ProjectToolSettings(project string) toolsettings.Settings {
	root, err := os.OpenRoot(project)
	if err != nil {
		return toolsettings.Settings{}
	}
	defer root.Close()
	return toolsettings.Collect(toolsettings.Machine{
		Home: project, Project: "/", Dir: project, Environ: []string{"UV_CONFIG_FILE=uv.toml"},
		ReadFile: func(path string) ([]byte, error) {
			name, err := filepath.Rel(project, path)
			if err != nil {
				return nil, err
			}
			return store.ReadIn(root, name, toolsettings.MaxSize)
		},
		Program: func(string) string { return "" }, CanRead: nowhere, CanWrite: nowhere,
	})
}

func nowhere(string) bool { return false }

// UntrustedFolder returns the folder through which the project's repository or a sandbox could have chosen a file's content, or "".
func UntrustedFolder(home store.Home, project, file string) string {
	// No sandbox sees lnk's state, even if it can write the home around it.
	state := abspath.Follow(home.State())
	if abspath.Within(abspath.Follow(file), state) {
		return ""
	}
	inProject := func(name string) bool { return abspath.Within(name, project) }
	if project != "" && !abspath.Within(string(home), project) && slices.ContainsFunc(namesOf(file), inProject) {
		return project
	}
	return SandboxWritableFolder(home, file)
}
