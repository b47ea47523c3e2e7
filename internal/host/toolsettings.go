package host

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/toolsettings"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// addToolSettings gives package managers and build tools the same settings inside as they have outside.
func (s *surveyor) addToolSettings() {
	if !s.Spec.Files.Toolchains {
		return
	}
	s.settingsSources = map[string]bool{}
	settings := toolsettings.Collect(toolsettings.Machine{
		Home: string(s.User), Project: s.Project, Dir: s.Dir, Environ: os.Environ(), Mac: s.OS == spec.MacOS,
		ReadFile: s.readSettings, Program: s.realProgram, PlaceStore: s.storePlacer(),
		CanRead:  func(path string) bool { return s.grantedAt(path) != oci.None },
		CanWrite: func(path string) bool { return s.grantedAt(path) == oci.Write },
	})
	for _, problem := range settings.Problems {
		untrusted, _ := errors.AsType[untrustedSymlinkError](problem)
		s.suggest(untrusted.flag, "%v", problem)
	}
	for _, name := range settings.LeftOutVariables {
		if _, isSet := s.Spec.Env.Set[name]; !isSet && !slices.Contains(s.Spec.Env.Pass, name) {
			s.suggest("--env "+sanitize.Word(name), "%s is not passed on, since it might contain a credential; to pass it on", name)
		}
	}
	env, files := s.Facts.Env, s.Facts.Root.Files
	for name, value := range settings.Env {
		if _, isSet := env[name]; !isSet {
			env[name] = value
		}
	}
	s.copyFromUVCache()
	maps.Copy(files, settings.RootFiles)
	if s.ownsHome() {
		for name, text := range settings.HomeFiles {
			files[filepath.Join(env["HOME"], name)] = text
		}
	}
	// For a persistent HOME, [Survey.SetUpHome] reports the omitted settings, and only when the file changes.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if leftOut := toolsettings.LeftOut(files[name]); leftOut != "" && !abspath.Within(name, cmp.Or(s.Facts.Files.PersistentHome, os.DevNull)) {
			s.notice("%s", leftOutNotice(strings.Replace(name, oci.ThrowawayHome, "~", 1), leftOut))
		}
	}
	for variable, files := range settings.CAFiles {
		s.passCAFiles(variable, files)
	}
	for _, file := range settings.WithCredentials {
		s.hideExposedSettings(file)
	}
}

// untrustedSymlinkError is the text of a notice, which flag completes.
type untrustedSymlinkError struct{ link, flag string }

func (e untrustedSymlinkError) Error() string {
	return "a sandbox could have created the symlink " + e.link + "; if you made it"
}

// readSettings reads a settings file. It follows no symlink that a sandbox could have pointed at another of the user's files.
func (s *surveyor) readSettings(path string) ([]byte, error) {
	s.noteSettingsSource(path, !s.isHidden(path))
	if _, err := os.Lstat(path); err != nil {
		// If the user can't search the folder, their tools can't read the file either.
		return nil, fs.ErrNotExist
	}
	found, err := s.resolve(path)
	if err != nil {
		return nil, err
	}
	if s.isConcealed(found.path) {
		s.noteSettingsSource(path, false)
		return nil, fs.ErrNotExist
	}
	if !found.exists() {
		return nil, fs.ErrNotExist
	}
	if link, untrusted := s.untrustedSymlink(found); untrusted && s.granted.At(found.path) == oci.None {
		return nil, untrustedSymlinkError{link, "--read " + sanitize.Word(found.path)}
	}
	text, err := store.ReadChecked(found.path, found.info, toolsettings.MaxSize)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return text, err
}

// noteSettingsSource leaves out pnpm's record of its store, whose path differs between the worktrees that share a HOME.
func (s *surveyor) noteSettingsSource(path string, isUsed bool) {
	if !abspath.Within(path, filepath.Join(s.Project, "node_modules")) {
		s.settingsSources[path] = isUsed
	}
}

func (c folderCache) realProgram(name string) string {
	path, err := exec.LookPath(name)
	if err != nil || !filepath.IsAbs(path) {
		return ""
	}
	found, _ := c.resolve(path)
	return found.path
}

// hideExposedSettings hides a file with credentials that is exposed as part of the system's folders or of a toolchain.
func (s *surveyor) hideExposedSettings(file string) {
	found, err := s.resolve(file)
	if err != nil || s.granted.At(found.path) != oci.None || !s.isVisible(found.path) {
		return
	}
	s.add(found.entry(oci.Hide))
	// Maven fails on global settings that it can't read, so it gets a folder that has none.
	if conf, isMaven := strings.CutSuffix(file, "/conf/settings.xml"); isMaven && s.OS == spec.Linux {
		const emptyConf = "/.lnk/maven"
		s.Facts.Root.Links[emptyConf+"/logging"] = conf + "/conf/logging"
		s.Facts.Env["MAVEN_OPTS"] = strings.TrimSpace(s.Facts.Env["MAVEN_OPTS"] + " -Dmaven.conf=" + emptyConf)
	}
}
