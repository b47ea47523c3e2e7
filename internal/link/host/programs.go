package host

import (
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/spec"
)

// installedPrograms lists the programs in [commands] that are installed.
func installedPrograms(home store.Home, grants spec.Spec) []string {
	var names []string
	for _, command := range grants.Commands.Allow {
		if command == spec.AnyCommand || findProgram(home, grants, string(command)) != "" {
			names = append(names, string(command))
		}
	}
	return names
}

// findProgram looks in the system's folders, and then among the toolchains of PATH: never in a folder that a sandbox could write.
func findProgram(home store.Home, grants spec.Spec, name string) string {
	if grants.Image.IsSet() { // only the sandbox can look there
		return name
	}
	paths := []string{name}
	if !filepath.IsAbs(name) {
		paths = []string{"/usr/local/bin/" + name, "/usr/bin/" + name, "/bin/" + name}
		if runtime.GOOS == "darwin" {
			paths = append(paths, "/opt/homebrew/bin/"+name)
		}
	}
	for _, path := range paths {
		if _, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	if grants.Files.Toolchains && !filepath.IsAbs(name) {
		path, _ := host.FindTrustedProgram(home, name) // "" where there is none
		return path
	}
	return ""
}

// resolveProgram returns the path to start for program. A sandbox always allows its first program, so [commands] is enforced here.
func resolveProgram(home store.Home, grants spec.Spec, program string) (string, error) {
	if grants.Commands.Any() {
		return program, nil
	}
	for _, command := range grants.Commands.Allow {
		path := findProgram(home, grants, string(command))
		if path != "" && (program == string(command) || program == path || program == filepath.Base(path)) {
			return path, nil
		}
		if program == string(command) {
			return "", fault.New(fault.NotFound, "%s is neither in the system's folders nor among your toolchains", sanitize.Word(program)).
				Fix("your owner can install it, or name its whole path with `lnk agent allow --command PATH`")
		}
	}
	return "", fault.New(fault.Refused, "%s is not among the programs that you may start", sanitize.Word(program)).
		Fix("your owner can add it with `lnk agent allow --command %s`", sanitize.Word(program))
}
