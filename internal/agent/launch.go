package agent

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/harness"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// Launch is the sandbox that one agent gets with one harness: the agent's grants,
// what the harness was allowed, its HOME, its program's files and its login.
type Launch struct {
	Agent   *Agent
	Harness *harness.Harness
	Needs   Needs
	Login   Login
	// Options lacks only a command and its streams. Its paths are absolute.
	Options sandbox.Options
	// ToolURLs are the MCP servers to put into the harness's settings, by name.
	ToolURLs map[string]string
	// OpenStdin, if set, makes the stdin of a harness that a Supervisor starts.
	OpenStdin func() (*os.File, error)

	program harness.Program
	missing error // why there is no program
	setup   harness.Setup
}

// Extension lets another part of lnk shape every agent's sandbox. Either
// function may be nil. Both also run for a mere report, so they start nothing.
type Extension struct {
	// Harness may change a harness as it is loaded, such as its Logins to suit the agent's model.
	Harness func(*Agent, *harness.Harness) error
	// Launch may change a launch, before the harness's settings are worked out.
	Launch func(*Launch) error
}

var extensions []Extension

// Extend adds an extension. It is for init functions.
func Extend(extension Extension) { extensions = append(extensions, extension) }

// Launch works out the agent's sandbox with the harness called name, or with its
// own for "". It needs no key, no program and no consent: what is lacking is
// left out, and [Launch.Check] says so. It makes the agent's folders.
func (a *Agent) Launch(name string) (*Launch, error) { return a.LaunchIf(name, nil) }

// LaunchIf is Launch as it will be once answers are recorded.
func (a *Agent) LaunchIf(name string, answers harness.Answers) (*Launch, error) {
	h, err := a.Harness(name)
	if err != nil {
		return nil, err
	}
	kept, err := harness.ReadAnswers(a.User, h.Name)
	if err != nil {
		return nil, err
	}
	maps.Copy(kept, answers)
	l := &Launch{Agent: a, Harness: h, Options: a.options(h)}
	steps := []func() error{
		func() error { return l.addGrants(kept) },
		l.addProgram,
		func() error { return l.addLogin(kept) },
		l.addTools,
		l.extend,
		l.addSetup,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if a.Config.NoSandbox {
		return l, l.unconfine()
	}
	return l, nil
}

// unconfine takes the sandbox away, and with it all that only a sandbox holds.
func (l *Launch) unconfine() error {
	grants := slices.DeleteFunc(l.Options.Spec.Grants(), func(g spec.Grant) bool {
		return needsSandbox(g) || g.Key == spec.KeyCommands
	})
	s, err := spec.Spec{}.With(append(grants, l.Agent.byLnk(spec.KeyCommands, string(spec.AnyCommand))...)...)
	s.Mode = spec.FullAccess
	l.Options.Spec = s
	return err
}

func needsSandbox(g spec.Grant) bool {
	return slices.Contains([]spec.Key{spec.KeyHide, spec.KeyProtect, spec.KeyImage, spec.KeyMemory, spec.KeyPids, spec.KeyCPUs}, g.Key)
}

func (a *Agent) options(h *harness.Harness) sandbox.Options {
	o := sandbox.Options{
		Name: RunName(a.Name, h.Name), Project: a.Home(), Dir: a.Home(), Home: a.HarnessHome(h.Name),
		Own: []string{a.Dir("Home"), a.HarnessHome(h.Name)},
		Env: map[string]string{"LNK_AGENT": a.Name, "LNK_HARNESS": h.Name}, Notice: a.Notice,
	}
	if h.Own() {
		o.Own = append(o.Own, a.Own())
	}
	// As links, these may lead into a folder that the sandbox writes.
	for _, path := range []string{a.PolicyPath(), a.ConfigPath(), h.Source} {
		if target := realPath(path); path != "" && exists(target) && !a.isLnksOwn(target) {
			o.PolicyFiles = append(o.PolicyFiles, target)
		}
	}
	return o
}

// RunName is the name of an agent's sandbox in `lnk sandbox list` and in the log.
func RunName(agent, harnessName string) string { return agent + "-" + harnessName }

func (l *Launch) addGrants(answers harness.Answers) error {
	a := l.Agent
	own, err := a.specFor(l.Harness)
	if err != nil {
		return err
	}
	if l.Needs, err = a.standings(l.Harness, own, answers); err != nil {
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
	return cmp.Or(err, os.MkdirAll(l.Options.Home, 0o700))
}

// Grant adds what the harness gets without being asked. purpose says what for, as in "its login".
func (l *Launch) Grant(purpose string, grants ...spec.Grant) (err error) {
	for i := range grants {
		grants[i].Origin = spec.Origin{Source: "harness " + l.Harness.Name + ", " + purpose}
	}
	l.Options.Spec, err = l.Options.Spec.With(grants...)
	return err
}

func (l *Launch) addProgram() error {
	writable := []string{realPath(l.Agent.Home()), realPath(l.Agent.User.Agents())}
	for _, path := range l.Options.Spec.Files.Write {
		writable = append(writable, realPath(string(path)))
	}
	l.program, l.missing = l.Harness.Find(l.Agent.User, writable)
	rest := os.Getenv("PATH")
	// An image replaces the system's folders, so only a program from outside them can come along.
	if l.Options.Spec.Image.Ref != "" && !l.Harness.Own() && !l.Agent.Config.NoSandbox {
		if rest = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"; len(l.program.Read) == 0 {
			l.program, l.missing = harness.Program{Path: l.Harness.Command[0]}, nil
		}
	}
	var grants []spec.Grant
	for _, path := range l.program.Read {
		grants = append(grants, spec.Grant{Key: spec.KeyRead, Value: path})
	}
	for _, path := range l.program.Hide {
		grants = append(grants, spec.Grant{Key: spec.KeyHide, Value: path})
	}
	if l.program.BinDir != "" {
		l.Options.Env["PATH"] = l.program.BinDir + string(os.PathListSeparator) + rest
	}
	return l.Grant("its program", grants...)
}

// addTools names the granted tools where the proxy's port is known before the start.
func (l *Launch) addTools() error {
	l.ToolURLs = map[string]string{}
	if s := l.Options.Spec; l.Agent.OS == spec.Linux && !l.Agent.Config.NoSandbox && s.Network.Mode != spec.NetworkHost {
		for _, name := range s.Tools.Names {
			l.ToolURLs[name] = "http://127.0.0.1:" + oci.ProxyPort.String() + "/tools/" + name
		}
	}
	return nil
}

func (l *Launch) extend() error {
	for _, extension := range extensions {
		if extension.Launch != nil {
			if err := extension.Launch(l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Launch) addSetup() (err error) {
	var risks []string
	for _, need := range l.Needs.That(Allowed) {
		if need.Risk != "" {
			risks = append(risks, need.Risk)
		}
	}
	l.setup, err = l.Harness.Configure(harness.Circumstances{
		Home: l.Options.Home, Folder: l.Options.Dir, Sandboxed: !l.Agent.Config.NoSandbox, Login: l.Login.Key, Risks: risks, Tools: l.ToolURLs,
	})
	maps.Copy(l.Options.Env, l.setup.Env)
	l.Options.Env["LNK_RISKS"] = strings.Join(risks, ",")
	return err
}

// CheckSandbox refuses a harness that can't run in a sandbox unless the agent
// has none, and an agent with none where this machine forbids that.
func (l *Launch) CheckSandbox() error {
	a := l.Agent
	if !a.Config.NoSandbox && l.Harness.Unsandboxed {
		return fault.New(fault.Refused, "%s can't run in a sandbox, and %s runs in one", l.Harness.Name, a.Name).
			Fix("if it may read and change all that you can: lnk agent start --no-sandbox --harness %s%s", l.Harness.Name, a.Flag())
	}
	if !a.Config.NoSandbox {
		return nil
	}
	machine, err := a.User.Machine()
	if err == nil && !machine.Unsandboxed {
		return fault.New(fault.Forbidden, "this machine refuses --no-sandbox: %s says unsandboxed = false", machine.File).
			Fix("run %s in its sandbox: lnk agent start --sandbox%s", a.Name, a.Flag())
	}
	return err
}

// Check refuses a harness that can't be started: one with no program, one that
// needs a risk which was denied, and, with no terminal to sign in on, one with no login.
func (l *Launch) Check(terminal bool) error {
	if err := cmp.Or(l.CheckSandbox(), l.missing); err != nil {
		return err
	}
	for _, need := range l.Needs.That(Denied).Required() {
		if need.Risk != "" && need.Risk != harness.KeyInside {
			return fault.New(fault.NeedsConsent, "%s can't run without %s, which you took back", l.Harness.Name, need).
				Fix("give it back with `%s`, or use another harness", HarnessCommand("allow", need, l.Harness.Name))
		}
	}
	if terminal {
		return nil
	}
	return l.CheckLogin()
}

// Installed reports whether the harness's program was found.
func (l *Launch) Installed() bool { return l.missing == nil }

// ForStart returns the options that run the harness, and writes its settings.
func (l *Launch) ForStart(words []string) (sandbox.Options, error) {
	return l.command("", l.Harness.StartArgs(l.setup, words))
}

// ForAsk returns the options that run one headless turn beside the agent.
func (l *Launch) ForAsk(prompt string, words []string) (sandbox.Options, error) {
	args, err := l.Harness.AskArgs(l.setup, words, prompt)
	if err != nil {
		return sandbox.Options{}, err
	}
	return l.command("-ask", args)
}

// ForRun returns the options that run any command the way the harness runs.
func (l *Launch) ForRun(args []string) (sandbox.Options, error) { return l.command("-run", args) }

func (l *Launch) command(suffix string, args []string) (sandbox.Options, error) {
	o := l.Options
	o.Name += suffix
	o.Args = slices.Clone(args)
	if len(args) > 0 && args[0] == l.Harness.Command[0] && l.missing == nil {
		o.Args[0] = l.program.Path
	}
	record := statePath(l.Agent.User, l.Agent.Name, "settings-"+l.Harness.Name+".json")
	return o, l.Harness.Write(l.setup, o.Home, record)
}

// Purpose says what for, if g is one that [Launch.Grant] added.
func (l *Launch) Purpose(g spec.Grant) (purpose string, ok bool) {
	return strings.CutPrefix(g.Origin.Source, "harness "+l.Harness.Name+", ")
}
