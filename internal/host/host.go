// Package host works out what a spec means on this machine: where its paths really lead, what git and the toolchains need, and
// what must stay protected. [Gather] does this survey. Its result is the input of package oci, which renders config.json without
// looking at the disk.
//
// A sandbox or a repository can leave a symlink in any folder that it can write. The package therefore records those folders, and
// never follows such a symlink to a place that is not granted.
package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Request describes the sandbox to survey the machine for. Its paths are absolute.
type Request struct {
	Spec spec.Spec
	OS   spec.OS
	User store.Home
	// Project is the project's root, and Dir is the current folder. Neither contains a symlink.
	Project, Dir string
	// ProjectKey distinguishes the project from earlier ones at the same path.
	ProjectKey string
	Args       []string
	// Home is the command's HOME. If it is empty, the spec's mode chooses one.
	Home string
	// SharedHome, if set, is another project's persistent HOME, which takes the place of this one's.
	SharedHome string
	// TemporaryHome overrules the mode's choice of a persistent HOME.
	TemporaryHome bool
	// Own lists the folders of lnk's state that the spec may grant, such as an agent's own files.
	Own []string
	// PolicyFiles stay read-only whatever is granted.
	PolicyFiles []string
	// Untrusted is the Origin.Source of grants that came with a repository.
	Untrusted string
	// WithImage leaves out the system's folders and the user's toolchains.
	WithImage bool
}

// Survey is what Gather found.
type Survey struct {
	Facts oci.Facts
	// Notices tell the user what was left out, or grants more than it seems to.
	Notices []notice.Notice

	// grants are the user's grants of paths, and writes are the writable ones among them.
	grants, writes []pathGrant
	// folders are the folders of lnk's that must exist before the sandbox starts.
	folders []string
	// homeFiles are the files to create in the persistent HOME, by their paths in it.
	homeFiles map[string]string
	// needsNSSModule is set if the persistent HOME must point Chromium at the run's CA.
	needsNSSModule bool
	// isHomeNamed is set if the request has chosen the HOME.
	isHomeNamed bool
	// settingsSources are the files that the tools' settings come from, whether or not they exist. Each is false if the policy keeps it out.
	settingsSources map[string]bool
}

// Prepare creates lnk's own folders, and the files that the sandbox's HOME starts with.
func (s Survey) Prepare() error {
	for _, dir := range s.folders {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if s.needsNSSModule {
		writeNSSModule(s.Facts.Env["HOME"])
	}
	if len(s.homeFiles) == 0 {
		return nil
	}
	home, err := os.OpenRoot(s.Facts.Env["HOME"])
	if err != nil {
		return err
	}
	defer home.Close()
	// The HOME belongs to the sandbox, so whatever it has put in the way stays.
	for name, text := range s.homeFiles {
		_ = home.MkdirAll(filepath.Dir(name), 0o700)
		if file, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, err = file.WriteString(text)
			if errors.Join(err, file.Close()) != nil {
				_ = home.Remove(name)
			}
		}
	}
	return nil
}

// OverriddenWrites returns a notice for each write grant that has no effect in c, because its path is protected.
func (s Survey) OverriddenWrites(c *oci.Config) []string {
	var notices []string
	view := c.View()
	for _, g := range s.writes {
		if access := view.At(g.path); access == oci.Protect || access == oci.Read {
			top := g.path
			for dir := range abspath.Parents(g.path) {
				if slices.ContainsFunc(s.Facts.Entries, func(e oci.Entry) bool { return e.Access == oci.Protect && e.Path == dir }) {
					top = dir
				}
			}
			notices = append(notices, fmt.Sprintf("%s stays read-only, since %s is protected; a --write that names it exactly makes it writable, unless --protect names it too", g.Grant, top))
		}
	}
	return notices
}

// surveyor is the state of one call to Gather. Each step adds to the Survey.
type surveyor struct {
	Request
	Survey
	folderCache
	// granted maps each path that the user's grants resolve to onto its access.
	granted oci.View
	// unprotected are the paths that a trusted write grant names exactly, which lifts their built-in protection.
	unprotected map[string]bool
	// stateFolders are the real paths of [StateFolders].
	stateFolders []string
	// skippedProject is the mode's grant of the project, if [SkipsGrant] left it out.
	skippedProject *spec.Grant
	// gitDirs are the git folders that are already protected, and visited counts the folders searched for more.
	gitDirs map[string]bool
	visited int
	// linkedRepository is the git folder that is granted because the project's .git file points to it.
	linkedRepository string
	worktrees        []linkedWorktree
	// userGit is the user's own git configuration.
	userGit gitSettings
	// gitCommandFiles are the user's granted git config files that have a command which might contain a credential.
	gitCommandFiles map[string]bool
	// alsoInHome are paths that are not grants, but that programs in the sandbox look for under its HOME.
	alsoInHome []string
}

// Gather surveys the machine and changes nothing. Its cost depends on the number of grants, never on the size of a folder.
func Gather(r Request) (Survey, error) {
	s := &surveyor{Request: r, folderCache: folderCache{}, granted: oci.View{}, unprotected: map[string]bool{}, gitDirs: map[string]bool{}}
	s.Facts = oci.Facts{
		OS: r.OS, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Args: r.Args, Dir: r.Dir, Env: map[string]string{},
	}
	if r.Spec.Mode == spec.FullAccess {
		return s.Survey, nil
	}
	s.Facts.Root = oci.RootPolicy{Links: map[string]string{}, Files: map[string]string{}}
	s.homeFiles, s.gitCommandFiles = map[string]string{}, map[string]bool{}
	s.userGit = s.readUserGit()
	for _, step := range []func() error{s.sealStateFolders, s.addHome, s.addGrants, s.addSystem, s.addDevices, s.addProtections} {
		if err := step(); err != nil {
			return Survey{}, err
		}
	}
	s.addEnvironment()
	s.adaptToRoot()
	s.passCertificates()
	s.keepWorktrees()
	s.addToolchains()
	s.addToolSettings()
	s.addGitConfig()
	s.symlinkGrantsIntoHome()
	s.addNSSModule()
	s.warnOfMissingCommands()
	s.warnOfCredentials()
	s.warnOfWritableGitDirs()
	s.warnOfOtherUsersFolders()
	s.warnOfTrackedHiddenFiles()
	return s.Survey, nil
}

func (s *surveyor) add(entry oci.Entry) { s.Facts.Entries = append(s.Facts.Entries, entry) }

func (s *surveyor) notice(format string, args ...any) { s.suggest("", format, args...) }

// suggest adds a notice that ends with the flag to add. An agent shows the command that grants it instead.
func (s *surveyor) suggest(flag, format string, args ...any) {
	if n := (notice.Notice{ID: notice.Survey, Text: fmt.Sprintf(format, args...), Flag: flag}); !slices.Contains(s.Notices, n) {
		s.Notices = append(s.Notices, n)
	}
}

// StateFolders returns the folders of lnk's state, which no sandbox may see. Their paths may contain symlinks.
func StateFolders(home store.Home) []string {
	return []string{home.State(), home.Agents(), home.Sandboxes()}
}

func (s *surveyor) sealStateFolders() error {
	for _, dir := range StateFolders(s.User) {
		found, err := s.resolve(dir)
		if err != nil {
			return fault.New(fault.BadState, "lnk's folder %s: %w", dir, err).Fix("make it a folder that you own")
		}
		s.stateFolders = append(s.stateFolders, found.path)
		s.add(oci.Entry{Path: found.path, Access: oci.Seal, Kind: oci.Folder})
		s.protectSymlinks(found)
	}
	return nil
}

func (s *surveyor) inStateFolder(path string) bool {
	return slices.ContainsFunc(s.stateFolders, func(dir string) bool { return abspath.Within(path, dir) })
}

// isPrivateState reports whether path is part of lnk's state, and not in one of the folders that the spec may grant.
func (s *surveyor) isPrivateState(path string) bool {
	return s.inStateFolder(path) && !slices.ContainsFunc(s.Own, func(own string) bool {
		found, err := s.resolve(own)
		return err == nil && abspath.Within(path, found.path)
	})
}

// Binaries returns the real paths of lnk's programs.
func Binaries() []string {
	var paths []string
	for _, program := range sibling.All {
		if path, err := program.Path(); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
