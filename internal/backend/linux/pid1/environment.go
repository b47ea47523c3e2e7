//go:build linux

package pid1

import (
	"path/filepath"
	"strings"
)

// environment is a command's variables, each as NAME=VALUE.
type environment []string

// newEnvironment keeps the last value of each name, in the place of its first.
func newEnvironment(variables []string) (env environment) {
	index := map[string]int{}
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if at, ok := index[name]; ok {
			env[at] = variable
		} else {
			index[name], env = len(env), append(env, variable)
		}
	}
	return env
}

func (env environment) get(name string) string {
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// inDir does not clean the path, since ".." after a symlink is the kernel's to resolve.
func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}
