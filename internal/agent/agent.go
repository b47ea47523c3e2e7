// Package agent manages named agents. An agent is a folder with settings (agent.toml) and grants (sandbox.toml). A harness,
// such as Claude Code, is the program that runs it. The command line calls this package, which calls package sandbox.
//
// A start has four steps:
//
//   - [Open] reads the agent's files.
//   - [Agent.Launch] works out the sandbox that the agent gets with a harness (launch.go).
//   - [StartRequest.Start] checks that launch, asks for [Consent], and saves the changes (plan.go).
//   - A [Supervisor] runs the harness, and applies later changes to the files (supervisor.go and reload.go).
//
// `lnk claude` and its like are a [Visit], which first picks or makes the agent of the current project (bond.go).
package agent

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// Default is the agent of a command that names none.
const Default = "main"

const policyName = "sandbox.toml"

// The folders that an agent's sandbox file can name directly. The first two are in Home, and the rest in the data folder.
const (
	Work         = "work"
	Memory       = "memory"
	Instructions = "instructions"
	Skills       = "skills"
	Chats        = "chats"
)

// Handle names an agent, and reaches its supervisor. It reads none of the agent's files, so an agent with a
// broken file can still be listed and stopped.
type Handle struct {
	User store.Home
	Name string
	// SetUpLink completes a launch of Link Harness, whose package is above this one. It also runs for a report,
	// so it starts nothing. It may be nil in a Handle from which Link Harness is never launched.
	SetUpLink func(*Launch) error
	// Undo says whether the changes of the sandboxes that are launched from this handle are recorded.
	Undo sandbox.UndoMode
	// Backend, if set, takes the place of the agent's own setting.
	Backend sandbox.Backend

	// session is set by a supervisor, so that its launches share one. Any other launch is a session of its own.
	session string
	// visit is set by a [Visit].
	visit visit
}

// Named returns the handle of another agent of the same user.
func (h Handle) Named(name string) Handle {
	h.Name = name
	return h
}

// Agent is one agent, with its files as they were when it was opened.
type Agent struct {
	Handle
	Config Config
	// OS is the system whose tables apply: this one, unless a report is for another.
	OS spec.OS
	// Notice prints a notice for the user. It is never nil.
	Notice func(string)

	policy *spec.File
	stored bool // false while the agent has no sandbox file, and default.toml is used
	// defaults is default.toml, if it was read.
	defaults *spec.File
	// choosesLogin is set while the user chooses a login, so that the last one does not count.
	choosesLogin bool
	// fromProject is the project's policy, as it was when it last became part of a spec.
	fromProject policy.Resolved
}

// Open reads an agent's settings and grants. An agent that was never used gets the defaults, and nothing is created for it. A
// sandbox file in the older format is migrated. notice may be nil.
func Open(h Handle, notice func(string)) (*Agent, error) {
	a, err := OpenSettings(h, notice)
	if err != nil {
		return nil, err
	}
	err = a.readPolicy()
	if errors.Is(err, errOlderFormat) {
		err = a.locked(func() error { return nil })
	}
	return a, err
}

// OpenSettings is Open without the grants, for an agent whose sandbox file is
// about to be replaced.
func OpenSettings(h Handle, notice func(string)) (*Agent, error) {
	if err := store.CheckName("agent", h.Name); err != nil {
		return nil, err
	}
	if notice == nil {
		notice = func(string) {}
	}
	a := &Agent{Handle: h, OS: host.OS(), Notice: notice}
	return a, a.readConfig()
}

// Orphans lists the agents that still run although their folder was deleted.
func Orphans(user store.Home) (names []string) {
	entries, _ := os.ReadDir(user.State("agents")) // missing until the first start
	for _, entry := range entries {
		if h := (Handle{User: user, Name: entry.Name()}); !exists(h.Dir()) && h.runs() {
			names = append(names, h.Name)
		}
	}
	return names
}

func (h Handle) runs() bool {
	status, err := h.Status()
	return err == nil && status.Active()
}

// Notices prints each of lines as a notice.
func (a *Agent) Notices(lines []string) { printAll(a.Notice, lines) }

func printAll(notice func(string), lines []string) {
	for _, line := range lines {
		notice(line)
	}
}

// Dir is a path in ~/Link/Agents/NAME.
func (h Handle) Dir(elem ...string) string { return h.User.Agents(h.Name, filepath.Join(elem...)) }

// Home is the folder that the agent works in. It is neither the user's home nor the harness's HOME.
func (a *Agent) Home() string {
	if a.Config.Home != "" {
		return string(spec.Path(a.Config.Home).Anchor(a.Dir(), string(a.User)))
	}
	return a.Dir("Home")
}

// DataDir is a path in the agent's data folder, which contains Instructions, Skills and Chats. Only Link Harness sees it.
func (a *Agent) DataDir(elem ...string) string { return a.Dir("Agent", filepath.Join(elem...)) }

// HarnessHome is the HOME of the harness called name when it runs this agent.
func (a *Agent) HarnessHome(name string) string { return a.Dir("Harnesses", name) }

// PolicyPath is the agent's sandbox file.
func (a *Agent) PolicyPath() string { return a.Dir("Config", policyName) }

// Harness loads the harness called name, or the agent's own for "".
func (a *Agent) Harness(name string) (*harness.Harness, error) {
	h, err := harness.LoadFor(a.User, cmp.Or(name, a.visit.Harness, a.Config.Harness), a.OS)
	if err != nil {
		return nil, err
	}
	if model := a.Config.Model; h.IsLink() && model != "" { // only the key of that model's provider is of use
		h.Logins = slices.DeleteFunc(h.Logins, func(login harness.Login) bool { return login.Variable != model.Maker().KeyVariable() })
	}
	return h, a.CheckNotMoving()
}

// makeFolders creates the folders that an agent has from its first use. It creates nothing in a Home that the user chose.
func (a *Agent) makeFolders() error {
	folders := []string{a.Dir("Config"), a.DataDir(Instructions), a.DataDir(Skills), a.DataDir(Chats)}
	if a.Config.Home == "" {
		folders = append(folders, a.Home())
	}
	if !exists(a.Dir()) {
		if err := a.checkNotMoved(); err != nil {
			return err
		}
	}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return cantWrite(a.Name, err)
		}
	}
	if err := a.makeNotesFolder(); err != nil {
		return cantWrite(a.Name, err)
	}
	if a.Config.Home == "" {
		// A harness may have put something else under these names, which is no error.
		_ = os.Mkdir(filepath.Join(a.Home(), Work), 0o700)
		_ = os.Mkdir(filepath.Join(a.Home(), Memory), 0o700)
	}
	return nil
}

// locked locks the agent's files, reads them again, and runs edit.
func (a *Agent) locked(edit func() error) error {
	unlock, err := a.lockFiles()
	if err != nil {
		return err
	}
	defer unlock()
	if err := a.readConfig(); err != nil {
		return err
	}
	if err = a.readPolicy(); errors.Is(err, errOlderFormat) {
		err = a.migrate()
	}
	if err != nil {
		return err
	}
	return edit()
}

// lockFiles makes every other edit wait, and removes the temporary files that a killed edit left.
func (a *Agent) lockFiles() (unlock func(), err error) {
	if unlock, err = store.Lock(a.statePath("edit.lock")); err != nil {
		return nil, cantWrite(a.Name, err)
	}
	entries, _ := os.ReadDir(a.Dir("Config"))
	for _, entry := range entries {
		if store.IsTemporary(entry.Name()) && strings.Contains(entry.Name(), ".toml") {
			_ = os.Remove(a.Dir("Config", entry.Name()))
		}
	}
	return unlock, nil
}

func cantWrite(name string, err error) error {
	if err == nil {
		return nil
	}
	remedy := "make that a folder that you can write"
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		remedy = "make room on that disk"
	}
	return fault.New(fault.BadState, "can't write the files of %s: %w", name, err).Fix("%s, and try again", remedy)
}

// statePath is a file of the agent's in lnk's state folder, which no sandbox sees.
func (h Handle) statePath(file string) string { return h.User.State("agents", h.Name, file) }

// Owning returns the name of the agent whose sandbox file path is, if it is one's.
func Owning(user store.Home, path string) (name string, ok bool) {
	inRealFolder := filepath.Join(abspath.Follow(filepath.Dir(path)), filepath.Base(path))
	names, _ := Names(user)
	for _, name := range names {
		own := filepath.Join(abspath.Follow(user.Agents(name, "Config")), policyName)
		if own == inRealFolder || own == abspath.Follow(path) {
			return name, true
		}
	}
	return "", false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
