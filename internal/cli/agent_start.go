package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/harness"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/sandbox"
)

func init() {
	registerAgentCommand(newAgentStartCommand)
	registerAgentCommand(newAgentUseCommand)
}

const (
	yesUsage = "allow what the harness needs without asking; never an optional risk, and never --no-sandbox"
	// keepPolicy is the value of a --sandbox that is given no file.
	keepPolicy = "the one it has"
)

// startPlan is a start or a switch that has been checked, and has changed nothing yet.
type startPlan struct {
	cmd      *cobra.Command
	draft    *agent.Draft
	launch   *agent.Launch
	previous *agent.Launch // with the harness that it leaves, if it leaves one
	status   agent.Status
}

func planStart(cmd *cobra.Command, change agent.Change, harnessName string) (*startPlan, error) {
	handle, err := agentHandle(cmd)
	if err != nil {
		return nil, err
	}
	plan := &startPlan{cmd: cmd}
	if plan.status, err = handle.Status(); err != nil {
		return nil, err
	}
	before, err := agent.OpenSettings(handle.User, handle.Name, nil)
	if err != nil {
		return nil, err
	}
	if harnessName != "" {
		if _, err := before.Harness(harnessName); err != nil {
			return nil, err
		}
		change.Settings = append(change.Settings, agent.Set("harness", harnessName))
	}
	if plan.draft, err = agent.NewDraft(handle.User, handle.Name, change, notifier(cmd)); err != nil {
		return nil, err
	}
	if plan.launch, err = plan.draft.Launch(""); err != nil {
		return nil, err
	}
	if old := before.Config.Harness; old != plan.launch.Harness.Name {
		if plan.previous, err = plan.draft.Launch(old); err != nil { // a broken harness can be left
			plan.previous = &agent.Launch{Harness: &harness.Harness{Name: old}}
		}
	}
	return plan, plan.launch.CheckSandbox()
}

// check refuses what would not start, so that nothing is asked, written or stopped in vain.
func (p *startPlan) check() error {
	if err := p.launch.Check(p.launch.Harness.Interactive && hasTerminal()); err != nil {
		return p.withNextStep(err)
	}
	return p.checkPolicy()
}

// checkPolicy is the part of check that holds for a running agent too, whose
// supervisor has a PATH and keys that this shell may lack.
func (p *startPlan) checkPolicy() error {
	options := p.launch.Options
	options.Notice = nil // the start will say them
	_, err := sandbox.Inspect(options)
	return err
}

// withNextStep names the other harnesses to one who has chosen none yet.
func (p *startPlan) withNextStep(err error) error {
	if !p.launch.Harness.Own() || p.cmd.Flags().Changed("harness") {
		return err
	}
	next := "install one of `lnk agent harness list`, and name it with --harness"
	for _, h := range listHarnesses(p.draft.User) {
		if h.Installed && h.Name != harness.Link {
			next = fmt.Sprintf("`lnk agent start --harness %s%s` runs one that is installed here", h.Name, p.draft.Flag())
			break
		}
	}
	return fmt.Errorf("%w\nOr use another harness: %s", err, next)
}

// commit asks consent, and only then writes anything.
func (p *startPlan) commit(yes, mustStart bool) error {
	answers, err := agentConsent(p.cmd, yes).Ask(p.launch, p.previous)
	if err != nil {
		return err
	}
	if p.launch, err = p.draft.LaunchIf("", answers); err != nil {
		return err
	}
	switch {
	case mustStart:
		err = p.check()
	case p.status.Live():
		err = p.checkPolicy()
	}
	if err != nil {
		return err
	}
	if err := harness.Record(p.draft.User, p.launch.Harness.Name, answers); err != nil {
		return err
	}
	return p.draft.Save()
}

// start runs the agent, in the place of one that runs in the background.
func (p *startPlan) start(words []string) error {
	handle := p.draft.Handle()
	unlock, err := handle.Exclusively()
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := handle.Stop(); err != nil {
		return err
	}
	p.announce()
	if p.launch.Harness.Interactive {
		return superviseInTerminal(p.cmd, handle, words, unlock)
	}
	if err := handle.Spawn(words, p.draft.Notice); err != nil {
		return err
	}
	p.draft.Notice(fmt.Sprintf("%[1]s runs %[2]s in the background (lnk agent logs%[3]s, lnk agent stop%[3]s)",
		handle.Name, p.launch.Harness.Name, p.draft.Flag()))
	return nil
}

func (p *startPlan) announce() {
	for _, notice := range p.launch.Notices() {
		p.draft.Notice(notice)
	}
	here, err := findWorkplace()
	if err != nil || here.project == string(here.home) || oci.Within(p.draft.Home(), here.project) {
		return
	}
	if _, err := os.Lstat(filepath.Join(here.project, ".git")); err == nil && !oci.Within(here.project, p.draft.Home()) {
		p.draft.Notice("it does not work in this repository; for one that does, run `lnk agent start --agent NAME --home .` in " + here.project)
	}
}

func hasTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd()))
}

func agentConsent(cmd *cobra.Command, yes bool) agent.Consent {
	consent := agent.Consent{Out: cmd.ErrOrStderr(), Yes: yes}
	if hasTerminal() {
		consent.In, consent.DiscardTyped = os.Stdin, func() error { return agent.DiscardTyped(os.Stdin) }
	}
	return consent
}

func newAgentStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "start [--sandbox [FILE]] [-- WORD...]", Short: "Start an agent in its sandbox",
		Long: "Start an agent in its sandbox. --harness, --home, --sandbox and --no-sandbox are remembered.\n" +
			"The words after -- go to the harness, for this start only.",
		Example: "  lnk agent start --harness claude --agent web --home .\n  lnk agent start --sandbox sandbox.toml",
	}
	runsACommand(cmd)
	flags := cmd.Flags()
	harnessName := addHarnessFlag(cmd, "switch it to the harness `NAME`")
	flags.String("sandbox", "", "run it in its sandbox; with a `FILE`, make that its sandbox file")
	flags.Lookup("sandbox").NoOptDefVal = keepPolicy
	flags.String("sandbox-file", "", "the same as --sandbox `FILE`")
	flags.Bool("no-sandbox", false, "run it with no sandbox, until a start with --sandbox")
	flags.String("home", "", "make `DIR` its files folder, all of which it may change")
	yes := flags.BoolP("yes", "y", false, yesUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, words := splitAtDash(cmd, args)
		change, err := startChange(cmd, files)
		if err != nil {
			return err
		}
		plan, err := planStart(cmd, change, *harnessName)
		if err != nil {
			return err
		}
		if plan.status.Live() && plan.status.Interactive {
			return fault.New(fault.Refused, "%s is already running, in a terminal", plan.draft.Name).
				Fix("end it there or with `lnk agent stop%s`, or start another with --agent NAME", plan.draft.Flag())
		}
		keep := plan.status.Live() && plan.previous == nil && len(words) == 0 && !plan.launch.Harness.Interactive
		if !keep {
			if err := plan.check(); err != nil {
				return err
			}
		}
		if err := plan.commit(*yes, !keep); err != nil {
			return err
		}
		if keep {
			if outcome, err := plan.reload(); err != nil || outcome != agent.NotRunning {
				return err
			}
		}
		return plan.start(words)
	}
	return cmd
}

func (p *startPlan) reload() (agent.Outcome, error) {
	outcome, err := reloadAgent(p.cmd, p.draft.Handle())
	if outcome == agent.Unchanged || outcome == agent.Live {
		p.draft.Notice(fmt.Sprintf("%s is already running %s", p.draft.Name, p.launch.Harness.Name))
		for _, line := range p.launch.Beyond() {
			p.draft.Notice(line)
		}
	}
	return outcome, err
}

// startChange reads start's flags. files are its arguments: the FILE of `--sandbox FILE`.
func startChange(cmd *cobra.Command, files []string) (agent.Change, error) {
	var change agent.Change
	flags := cmd.Flags()
	sandboxed := flags.Changed("sandbox") || flags.Changed("sandbox-file")
	if len(files) > 0 && !flags.Changed("sandbox") {
		return change, usageError(cmd, "%q is no flag; words for the harness go after --", files[0])
	}
	for _, name := range []string{"sandbox", "sandbox-file", "home", "harness"} {
		value, _ := flags.GetString(name)
		switch {
		case !flags.Changed(name) || value == keepPolicy:
		case value == "":
			return change, usageError(cmd, "--%s is empty", name)
		case strings.HasPrefix(name, "sandbox"):
			files = append(files, value)
		}
	}
	noSandbox, _ := flags.GetBool("no-sandbox")
	switch {
	case len(files) > 1 || len(files) == 1 && files[0] == "":
		return change, usageError(cmd, "--sandbox takes one file")
	case sandboxed && noSandbox:
		return change, usageError(cmd, "--sandbox and --no-sandbox contradict each other")
	case sandboxed || noSandbox:
		change.Settings = []agent.Setting{agent.Set("no_sandbox", noSandbox)}
	}
	change.Policy = cmp.Or(files...)
	change.Home, _ = flags.GetString("home")
	return change, nil
}

// useSettings lets other files give `lnk agent use` a setting. Each adds its
// flags, and returns what reads them.
var useSettings []func(*cobra.Command) func() ([]agent.Setting, error)

func newAgentUseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "use", Short: "Switch an agent to another harness or model", Args: cobra.NoArgs,
		Long:    "Switch an agent to another harness or model. It shows what the harness needs that the agent has not,\nasks, and starts it.",
		Example: "  lnk agent use --harness openclaw",
	}
	harnessName := addHarnessFlag(cmd, "the harness's `NAME`")
	yes := cmd.Flags().BoolP("yes", "y", false, yesUsage)
	noStart := cmd.Flags().Bool("no-start", false, "leave a stopped agent stopped")
	port := cmd.Flags().Uint16("model-port", 0, "the `PORT` of a model on this machine, opened for the harness alone; 0 for none")
	var readers []func() ([]agent.Setting, error)
	for _, add := range useSettings {
		readers = append(readers, add(cmd))
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var change agent.Change
		for _, read := range readers {
			settings, err := read()
			if err != nil {
				return err
			}
			change.Settings = append(change.Settings, settings...)
		}
		if cmd.Flags().Changed("model-port") {
			change.Settings = append(change.Settings, agent.Set("model_port", int(*port)))
		}
		if len(change.Settings) == 0 && *harnessName == "" {
			return usageError(cmd, "name what to use, as in --harness claude")
		}
		plan, err := planStart(cmd, change, *harnessName)
		if err != nil {
			return err
		}
		return plan.use(*yes, *harnessName != "" && !*noStart)
	}
	return cmd
}

// use switches the agent. One that runs in the background goes on running, on
// its old harness if the new one would not start.
func (p *startPlan) use(yes, start bool) error {
	replaces := p.status.Live() && !p.status.Interactive && p.previous != nil
	if replaces {
		if err := p.check(); err != nil {
			return err
		}
	}
	if err := p.commit(yes, replaces); err != nil {
		return err
	}
	a, h := p.draft, p.launch.Harness
	a.Notice(a.Name + " uses " + h.Name)
	later := fmt.Sprintf("`lnk agent start%s` starts it", a.Flag())
	switch canHoldTerminal := !h.Interactive || hasTerminal(); {
	case p.status.Live() && !replaces:
		_, err := p.reload()
		return err
	case replaces && !canHoldTerminal:
		a.Notice(h.Name + " holds a terminal, and there is none here; " + later)
		return stopAgent(p.cmd, a.Handle())
	case replaces:
		return p.start(nil)
	case !start || !canHoldTerminal:
		a.Notice(later)
		return nil
	}
	if err := p.check(); err != nil {
		a.Notice("it is not started: " + err.Error())
		return nil
	}
	return p.start(nil)
}
