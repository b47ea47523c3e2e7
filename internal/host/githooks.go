package host

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
	"github.com/lnk-sandbox/lnk/oci"
)

// guardRepositoryHooks makes git fail where it would silently skip one of the repository's hooks that is outside the grants.
func (s *surveyor) guardRepositoryHooks(repository gitSettings) {
	hooks := repository.last("core.hookspath")
	if hooks == "" && s.userGit.last("core.hookspath") != "" || s.granted.At(s.Project) == oci.None {
		return
	}
	setting := gitconfig.Setting{Section: "core", Key: "hookspath", Value: cmp.Or(hooks, filepath.Join(s.commonGitDir(), "hooks"))}
	setting.Value = s.absolute(s.Project, setting.Value)
	// A repository is not trusted to choose what is exposed, and what the user hides is meant to be missing.
	found, _ := s.resolve(setting.Value)
	if s.isConcealed(found.path) {
		return
	}
	if inside := s.exposeHooks(setting, false, func(resolved) bool { return false }); strings.HasPrefix(inside, failingHooksDir) {
		setting.Value = inside
		s.overrideGit(setting)
	} else if name, inHome := strings.CutPrefix(hooks, "~/"); inHome && found.exists() {
		s.alsoInHome = append(s.alsoInHome, filepath.Join(string(s.User), name))
	}
}

// exposeHooks returns the value that core.hooksPath or init.templateDir has inside. git silently skips a hook that it can't find,
// so if one can't be exposed, the value is a folder of hooks that fail.
func (s *surveyor) exposeHooks(setting gitconfig.Setting, isGlobal bool, mayExpose func(resolved) bool) string {
	path := s.expandHome(setting.Value)
	found, err := s.resolve(path)
	if err != nil || !found.isDir() {
		return path
	}
	hooksDir, standIn := found.path, failingHooksDir+"-"+digest(found.path)[:8]
	if setting.Section == "init" {
		hooksDir = filepath.Join(hooksDir, "hooks")
	}
	needed, hooks := []resolved{found}, []string{}
	entries, _ := os.ReadDir(hooksDir)
	for _, entry := range entries {
		if strings.Contains(entry.Name(), ".") { // No hook has such a name, and git's samples do.
			continue
		}
		if hook, ok := s.existing(filepath.Join(hooksDir, entry.Name())); ok && !hook.isDir() && hook.info.Mode()&0o111 != 0 {
			needed, hooks = append(needed, hook), append(hooks, entry.Name())
		}
	}
	missing := slices.IndexFunc(needed, func(r resolved) bool { return !s.isVisible(r.path) && !mayExpose(r) })
	refusals := map[string]string{}
	if missing < 0 {
		for _, r := range needed {
			if !s.isVisible(r.path) {
				s.exposeIfPresent(r.path)
			}
			s.exposeSymlinks(r)
		}
		for i, name := range hooks {
			if !isGlobal {
				break
			}
			if remedy := s.hookRemedy(needed[i+1], found.path); remedy != "" {
				refusals[name] = "your git hook " + name + " names a path that the sandbox can't see under that name; " + remedy
			}
		}
		if len(refusals) == 0 {
			return found.path
		}
	}
	for _, name := range hooks {
		command := "exec " + gitconfig.ShellWord(filepath.Join(hooksDir, name)) + ` "$@"`
		if missing >= 0 {
			command = gitconfig.FailingCommand("git's hooks need a path that the sandbox can't see; " + s.howToExpose(needed[missing].path))
		} else if refusal, fails := refusals[name]; fails {
			command = gitconfig.FailingCommand(refusal)
		}
		s.Facts.Root.Files[standIn+"/hooks/"+name] = "#!/bin/sh\n" + command + "\n"
	}
	if setting.Section == "init" {
		return standIn
	}
	return standIn + "/hooks"
}

// hookRemedy finds the first path in the home that a hook's script mentions but would not find inside, and returns how to expose
// it, or "". Scripts often test for such a path and succeed without it, so they would accept what they reject outside.
func (s *surveyor) hookRemedy(hook resolved, folder string) string {
	const maxScriptSize = 64 << 10
	script, err := store.ReadChecked(hook.path, hook.info, maxScriptSize)
	if err != nil || bytes.IndexByte(script, 0) >= 0 {
		return ""
	}
	home := string(s.User)
	// A name in quotes may have spaces.
	start := `(~|\$HOME|\$\{HOME\}|` + regexp.QuoteMeta(strings.ToValidUTF8(home, "?")) + `)`
	mention := regexp.MustCompile(`["']` + start + `/([^"'$:\n]+)["']|` + start + `"?/([^\s"'$:;&|()<>,}` + "`" + `]+)`)
	for line := range strings.Lines(string(script)) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, match := range mention.FindAllStringSubmatch(line, -1) {
			name := match[2] + match[4]
			if !exists(home, name) {
				name, _, _ = strings.Cut(name, " ")
			}
			path := filepath.Join(home, name)
			found, ok := s.existing(path)
			switch {
			case !ok || !strings.HasPrefix(path, home+"/"):
			case s.isConcealed(found.path):
				return s.howToExpose(found.path)
			case !s.isVisible(found.path):
				return s.howToExpose(path)
			case match[1]+match[3] == home:
				s.exposeSymlinks(found)
			case s.isUnderOwnHome(path), found.isDir() && strings.Contains(line, "PATH="): // a toolchain's folder is on PATH already
			case abspath.Within(found.path, folder) && s.ownsHome():
				s.exposeSymlinks(found)
				s.alsoInHome = append(s.alsoInHome, path)
			default:
				return s.howToExpose(path)
			}
		}
	}
	return ""
}

// isUnderOwnHome reports whether a path in the user's home can be reached by the same name from the sandbox's HOME.
func (s *surveyor) isUnderOwnHome(path string) bool {
	return s.Facts.Env["HOME"] == string(s.User) ||
		slices.ContainsFunc(s.homeSymlinks(), func(name string) bool { return abspath.Within(path, s.expandHome("~/"+name)) })
}
