package agent

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// Launch describes the sandbox that one agent gets with one harness. It combines the agent's grants, the needs that the
// harness was allowed, and the harness's HOME, program and login.
type Launch struct {
	Agent   *Agent
	Harness *harness.Harness
	Needs   Needs
	Login   Login
	// Options lacks only a command and its streams. Its paths are absolute.
	Options sandbox.Options
	// Hints are variables that only inform the harness. A change of them waits for its next start, and never causes one.
	Hints map[string]string
	// OpenStdin, if set, makes the stdin of a harness that a Supervisor starts.
	OpenStdin func() (*os.File, error)

	// restricted are the grants that the project and the user's defaults add, and restrictionNotices explain them.
	restricted         []spec.Grant
	restrictionNotices []string

	// folderNotices name the variables that keepOwnFolder left out.
	folderNotices []string

	// project is the policy that it has from its project, if any.
	project policy.Resolved

	answers harness.Answers
	program harness.Program
	missing error // why there is no program
	setup   harness.Setup

	lastLogin usedLogin
	rules     harness.UserRules
	rulesErr  error // why the user's rules can't be applied

	setupReport *setupReport // nil until bringUserSetup has run
}

// OpenLaunch reads the agent's files, and returns [Agent.Launch] of the harness called name.
func (h Handle) OpenLaunch(name string, notice func(string)) (*Launch, error) {
	a, err := Open(h, notice)
	if err != nil {
		return nil, err
	}
	return a.Launch(name)
}

// Launch works out the agent's sandbox with the harness called name, or with its
// own for "". It needs no key, no program and no consent: what is missing is
// left out, and [Launch.CheckStart] reports it. It creates the agent's folders.
func (a *Agent) Launch(name string) (*Launch, error) { return a.LaunchWith(name, nil) }

// LaunchWith is Launch as it will be once answers are recorded.
func (a *Agent) LaunchWith(name string, answers harness.Answers) (*Launch, error) {
	h, err := a.Harness(name)
	if err != nil {
		return nil, err
	}
	kept, err := harness.ReadAnswers(a.User, h.Name)
	if err != nil {
		return nil, err
	}
	maps.Copy(kept, answers)
	l := &Launch{Agent: a, Harness: h, Options: a.options(h), answers: kept}
	for _, step := range []func() error{
		l.addGrants, l.keepOwnFolder, l.useProjectFile, l.addProgram, l.addUserRules, l.addUserSetup, l.addLogin, l.setUpLink, l.addModelHosts, l.addSetup, l.unconfine, l.restrict,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// unconfine applies --no-sandbox, and removes the grants that only a sandbox can enforce.
func (l *Launch) unconfine() error {
	if !l.Agent.Config.NoSandbox {
		return nil
	}
	grants := slices.DeleteFunc(l.Options.Spec.Grants(), func(g spec.Grant) bool { return g.Key.NeedsSandbox() })
	s, err := spec.Spec{}.With(append(grants, l.Agent.impliedGrants(spec.KeyCommands, string(spec.AnyCommand))...)...)
	s.Mode = spec.FullAccess
	l.Options.Spec = s
	return err
}

func (a *Agent) options(h *harness.Harness) sandbox.Options {
	o := sandbox.Options{
		Name: runName(a.Name, h.Name), Agent: a.Name, Project: a.Home(), Dir: cmp.Or(a.visit.Dir, a.Home()), Home: a.HarnessHome(h.Name), NoEntrypoint: true,
		Own: []string{a.Dir("Home"), a.HarnessHome(h.Name)},
		Env: map[string]string{"LNK_AGENT": a.Name, "LNK_HARNESS": h.Name}, Notice: a.Advise(a.Notice),
		Undo: a.Undo, UndoLabels: a.undoLabels(), Approval: a.Config.Approval, Backend: cmp.Or(a.Backend, a.Config.Backend),
		Remember: func(grant spec.Grant) error {
			_, err := a.remember(grant)
			return err
		},
	}
	if h.IsLink() {
		o.Own = append(o.Own, a.DataDir())
		o.UndoLabels.NoSnapshot = true // Each of its tool calls has a sandbox that takes one.
	}
	o.PolicyFiles = a.policyFiles(h.Source)
	return o
}

// policyFiles returns the targets of the agent's files and of harnessFile, where they are symlinks to places that a sandbox
// might write. The sandbox keeps those read-only.
func (a *Agent) policyFiles(harnessFile string) (files []string) {
	for _, path := range []string{harnessFile, a.PolicyPath(), a.configPath()} {
		if target := abspath.Follow(path); path != "" && exists(target) && !a.isStatePath(target) {
			files = append(files, target)
		}
	}
	return files
}

// runName is the name of an agent's sandbox in `lnk sandbox list` and in the log.
func runName(agent, harnessName string) string { return agent + "-" + harnessName }

func (l *Launch) addGrants() error {
	a := l.Agent
	own, err := a.specFor(l.Harness)
	if err != nil {
		return err
	}
	if l.Needs, err = a.needsOf(l.Harness, own, l.answers); err != nil {
		return err
	}
	if l.Options.Spec, err = a.withNeeds(own, l.Needs); err != nil {
		return err
	}
	if a.Config.NoSandbox { // it keeps its proxy
		grants := slices.DeleteFunc(l.Options.Spec.Grants(), func(g spec.Grant) bool { return isHostMode(g) || isEveryPort(g) })
		l.Options.Spec, err = spec.Spec{}.With(grants...)
	}
	if port := a.Config.ModelPort; err == nil && port != 0 {
		err = l.Grant("its model", spec.Grant{Key: spec.KeyPorts, Value: strconv.Itoa(int(port))})
	}
	return cmp.Or(err, cantWrite(a.Name, os.MkdirAll(l.Options.Home, 0o700)))
}

// Grant adds grants that the harness gets without consent. purpose is shown to the user, as in "its login".
func (l *Launch) Grant(purpose string, grants ...spec.Grant) (err error) {
	for i := range grants {
		grants[i].Origin = spec.Origin{Source: "harness " + l.Harness.Name + ", " + purpose}
	}
	l.Options.Spec, err = l.Options.Spec.With(grants...)
	return err
}

const programPurpose = "its program"

func (l *Launch) addProgram() error {
	a := l.Agent
	writable := []string{abspath.Follow(a.Home()), abspath.Follow(a.User.Agents())}
	for _, path := range l.Options.Spec.Files.Write {
		writable = append(writable, abspath.Follow(string(path)))
	}
	l.program, l.missing = l.Harness.Find(l.Agent.User, writable)
	rest := os.Getenv("PATH")
	// An image replaces the system's folders, so only a program from outside them can come along.
	if l.Options.Spec.Image.IsSet() && !l.Harness.IsLink() && !l.Agent.Config.NoSandbox {
		if rest = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"; len(l.program.Read) == 0 {
			l.program, l.missing = harness.Program{Path: l.Harness.Command[0]}, nil
		}
	}
	if l.program.BinDir != "" {
		l.Options.Env["PATH"] = l.program.BinDir + string(os.PathListSeparator) + rest
	}
	return l.Grant(programPurpose, slices.Concat(a.impliedGrants(spec.KeyRead, l.program.Read...), a.impliedGrants(spec.KeyHide, l.program.Hide...))...)
}

// applies reports whether a grant of the agent's applies to the launch's harness.
func (l *Launch) applies(g spec.Grant) bool { return l.Harness.IsLink() || appliesToAnyHarness(g) }

func (l *Launch) onHostNetwork() bool { return l.Options.Spec.Network.Mode == spec.NetworkHost }

func (l *Launch) hasOwnLoopback() bool {
	return l.Agent.OS == spec.Linux && !l.Agent.Config.NoSandbox && !l.onHostNetwork()
}

// toolURLs names the granted tools. On a shared loopback the proxy's port and password
// change with each run, so a harness goes through HTTP_PROXY, which has both.
func (l *Launch) toolURLs() map[string]string {
	urls, proxy := map[string]string{}, oci.ProxyName
	if l.hasOwnLoopback() {
		proxy = "127.0.0.1:" + oci.ProxyPort.String()
	}
	if !l.onHostNetwork() {
		for _, name := range l.Options.Spec.Tools.Names {
			urls[name] = "http://" + proxy + "/tools/" + name
		}
	}
	return urls
}

func (l *Launch) setUpLink() error {
	if !l.Harness.IsLink() || l.Agent.SetUpLink == nil {
		return nil
	}
	return l.Agent.SetUpLink(l)
}

func (l *Launch) addSetup() (err error) {
	var risks []string
	for _, need := range l.Needs.In(Allowed) {
		if need.Risk != "" {
			risks = append(risks, need.Risk)
		}
	}
	l.setup, err = l.Harness.Configure(harness.SetupInput{
		Home: l.Options.Home, Folder: l.Agent.Home(), Sandboxed: !l.Agent.Config.NoSandbox,
		OwnHome: l.Agent.Config.Home == "" && !l.Agent.Config.CopiedHome, UserRules: l.rules,
		Login: l.Login.Key, Placeholder: l.Login.placeholder, Risks: risks, Tools: l.toolURLs(),
	})
	maps.Copy(l.Options.Env, l.setup.Env)
	l.Options.Env["LNK_RISKS"] = strings.Join(risks, ",")
	return err
}

// purpose returns the purpose of a grant that [Launch.Grant] added.
func (l *Launch) purpose(g spec.Grant) (purpose string, ok bool) {
	return strings.CutPrefix(g.Origin.Source, "harness "+l.Harness.Name+", ")
}
