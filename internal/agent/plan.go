package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// startupGrace is long enough for a harness to fail on a wrong argument or a missing file.
const startupGrace = 300 * time.Millisecond

// StartRequest is one `lnk agent start` or `lnk agent use`.
type StartRequest struct {
	Handle
	Change
	// Args are further arguments for the harness.
	Args []string
	// Explicit is set if the user named the agent, and did not get it by default.
	Explicit bool
	// Repository is the git repository in which the command runs, if any.
	Repository string
	Consent    Consent
	Notice     func(string)
	// RunInTerminal supervises an interactive harness in this process, and calls started once it runs.
	// newWarnings is set if the launch has warnings that the agent's last start did not have.
	RunInTerminal func(launch *Launch, newWarnings bool, started func()) error
}

// EarlyExitError means that a background harness ended as soon as it started. The user has been told why.
type EarlyExitError struct{ ExitStatus *int }

func (EarlyExitError) Error() string { return "the harness ended as soon as it started" }

// plan is a request that has been worked out in memory. Nothing is written or stopped until every check
// has passed and the user has consented.
type plan struct {
	StartRequest
	before   *Agent // with the settings that the agent has now
	status   Status
	isNew    bool
	draft    *draft
	launch   *Launch
	previous *Launch // with the harness that the agent is switched from, or nil
	// newSupervisor is set if the agent runs, and needs a key that its supervisor lacks and this process has.
	newSupervisor bool
}

// Start applies the change and starts the agent. One that runs in the background is reloaded where that is
// enough, and is otherwise replaced.
func (r StartRequest) Start(ctx context.Context) error {
	return r.withPlan(func(p *plan) error {
		if p.status.Active() && p.status.Interactive {
			return fault.New(fault.Refused, "%s is already running, in a terminal", p.Name).
				Fix("end it there or with `lnk agent stop%s`, or start another with --agent NAME", p.Flag())
		}
		starts := !p.status.Active() || p.status.State == Restarting || p.previous != nil || len(p.Args) > 0 || p.status.Undo != p.Undo || p.launch.Harness.Interactive
		if starts {
			if err := p.check(); err != nil {
				return err
			}
		}
		if err := p.confirmTakeover(); err != nil {
			return err
		}
		if err := p.commit(starts); err != nil {
			return err
		}
		if !starts && !p.newSupervisor {
			if outcome, err := p.reloadRunning(); err != nil || outcome != notRunning {
				return err
			}
		}
		return p.start(ctx)
	})
}

// Use applies the change, and with startIfStopped also starts a stopped agent. One that runs in the background
// keeps running, on its old harness if the new one would not start.
func (r StartRequest) Use(ctx context.Context, startIfStopped bool) error {
	return r.withPlan(func(p *plan) error {
		h := p.launch.Harness
		replaces := p.status.Active() && !p.status.Interactive && p.previous != nil
		canRunHere := !h.Interactive || p.Consent.hasTerminal()
		starts := replaces || startIfStopped && canRunHere && !p.status.Active()
		if starts {
			if err := p.check(); err != nil && !replaces {
				return fmt.Errorf("%w\nTo switch without starting it, add --no-start", err)
			} else if err != nil {
				return err
			}
		}
		if err := p.commit(starts); err != nil {
			return err
		}
		p.Notice(p.Name + " uses " + h.Name)
		later := fmt.Sprintf("`lnk agent start%s` starts it", p.Flag())
		switch {
		case p.status.Active() && !replaces && !p.newSupervisor:
			_, err := p.reloadRunning()
			return err
		case replaces && !canRunHere:
			p.Notice(h.Name + " needs a terminal, and there is none here; " + later)
			return p.StopAndCleanUp(p.Notice)
		case starts || p.newSupervisor:
			return p.start(ctx)
		}
		p.Notice(later)
		return nil
	})
}

// withPlan works out the request and passes it to run. A refused request leaves no new agent behind.
func (r StartRequest) withPlan(run func(*plan) error) (err error) {
	p := &plan{StartRequest: r, isNew: r.Name != Default && !r.exists()}
	if p.isNew {
		defer r.removeIfEmpty()
	}
	if p.status, err = r.Status(); err != nil {
		return err
	}
	if p.before, err = OpenSettings(r.Handle, nil); err != nil {
		return err
	}
	if r.Harness != "" {
		if _, err := p.before.Harness(r.Harness); err != nil {
			return err
		}
		r.Settings = append(r.Settings, Set(KeyHarness, r.Harness))
	}
	if p.draft, err = newDraft(r.Handle, r.Change, r.Notice); err != nil {
		return err
	}
	if p.launch, err = p.draft.Launch(""); err != nil {
		return err
	}
	if old := p.before.Config.Harness; old != p.launch.Harness.Name {
		if p.previous, err = p.draft.Launch(old); err != nil { // an agent may leave a broken harness
			p.previous = &Launch{Harness: &harness.Harness{Name: old}}
		}
	}
	if err := p.launch.CheckSandbox(); err != nil {
		return err
	}
	return run(p)
}

// check refuses a launch that would not start.
func (p *plan) check() error {
	err := p.launch.CheckStart(p.launch.Harness.Interactive && p.Consent.hasTerminal())
	if err == nil {
		return p.launch.CheckMachine()
	}
	if !p.launch.Harness.IsLink() || p.Harness != "" {
		return err
	}
	// The user has chosen no harness yet, and may not know of the others.
	for _, h := range harness.List(p.User) {
		if h.Installed && h.Name != harness.Link {
			return fmt.Errorf("%w\nOr use another harness: `lnk agent start --harness %s%s` runs one that is installed here", err, h.Name, p.Flag())
		}
	}
	return fmt.Errorf("%w\nOr use another harness: install one of `lnk agent harness list`, and name it with --harness", err)
}

// confirmTakeover asks before a start takes an agent away from other work, as when --agent was forgotten.
func (p *plan) confirmTakeover() error {
	old, next := p.before, p.draft
	moves := abspath.Follow(old.Home()) != abspath.Follow(next.Home())
	var change string
	switch {
	case p.status.Active() && (moves || p.previous != nil && !p.Explicit):
		change = fmt.Sprintf("%s is running %s in %s; this would end that, and run %s in %s",
			old.Name, old.Config.Harness, old.Home(), next.Config.Harness, next.Home())
	case moves && old.Config.Home != "" && !p.Explicit:
		change = fmt.Sprintf("%s works in %s; this would move it to %s, with its grants and chats", old.Name, old.Home(), next.Home())
	default:
		return nil
	}
	return p.Consent.confirmChange(change, "to leave "+old.Name+" as it is, start another agent with --agent NAME")
}

// commit asks for consent, checks the launch again with the answers, and only then writes anything.
func (p *plan) commit(starts bool) error {
	answers, err := p.Consent.Ask(p.launch, p.previous)
	if err != nil {
		return err
	}
	if p.launch, err = p.draft.LaunchWith("", answers); err != nil {
		return err
	}
	switch {
	case starts:
		err = p.check()
	case p.status.Active():
		err = p.checkRunning(answers)
	}
	if err != nil {
		return err
	}
	if starts || p.newSupervisor {
		err = p.Consent.commit(p.launch, answers)
	} else if err = harness.Record(p.User, p.launch.Harness.Name, answers); err == nil && p.Login != nil {
		err = p.launch.forgetLogin() // a running agent's supervisor has its own keys, and checks its login itself
	}
	if err != nil {
		return err
	}
	if err = p.draft.save(); err == nil && p.isNew {
		p.Notice(p.Name + " is a new agent")
	}
	return err
}

// checkRunning is check for a running agent, whose supervisor has a PATH and keys that this process may lack.
func (p *plan) checkRunning(answers harness.Answers) error {
	if err := p.launch.checkEnforceable(); err != nil {
		return err
	}
	err := p.draft.dryRun(p.draft.settings, p.draft.policy, answers)
	if fault.KindOf(err) == fault.MissingSecret && p.check() == nil {
		p.newSupervisor = true
		return nil
	}
	return err
}

func (p *plan) reloadRunning() (outcome, error) {
	result, err := p.reload(p.Notice)
	if result == unchanged || result == appliedLive {
		p.Notice(fmt.Sprintf("%s is already running %s", p.Name, p.launch.Harness.Name))
		p.draft.Notices(p.launch.extraGrants())
	}
	return result, err
}

// start runs the agent, after stopping it if it runs in the background.
func (p *plan) start(ctx context.Context) error {
	unlock, err := p.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	before, _ := p.Status()
	if before.Active() && before.State != Restarting {
		p.Notice(p.restartNotice(before))
	}
	if wasRunning, err := p.Stop(); err != nil {
		return err
	} else if wasRunning {
		p.ReportChanges(before.Session, time.Time{}, p.Notice)
	}
	p.draft.Notices(p.launch.Notices())
	home := p.draft.Home()
	if p.Repository != "" && p.Repository != string(p.User) && !abspath.Within(home, p.Repository) && !abspath.Within(p.Repository, home) {
		p.Notice("it does not work in this repository; for one that does, run `lnk agent start --agent NAME --home .` in " + p.Repository)
	}
	if p.launch.Harness.Interactive {
		isNew := func(warning string) bool { return !slices.Contains(p.status.Warnings, warning) }
		return p.RunInTerminal(p.launch, slices.ContainsFunc(p.launch.StartWarnings(), isNew) || p.launch.leavesOutMore(p.status), unlock)
	}
	if err := p.Spawn(p.Args, p.Notice); err != nil {
		return err
	}
	// An agent that another command has stopped has no exit status.
	status, _ := p.StatusAfter(startupGrace)
	if status.State == Restarting { // its supervisor's clock started a moment earlier
		if _, err := p.Stop(); err != nil {
			return err
		}
		status.State = Crashed
	}
	if status.State == Crashed || status.ExitStatus != nil {
		p.reportEarlyExit(ctx, status)
		return EarlyExitError{status.ExitStatus}
	}
	p.Notice(fmt.Sprintf("%[1]s runs %[2]s in the background (lnk agent logs%[3]s, lnk agent stop%[3]s)", p.Name, p.launch.Harness.Name, p.Flag()))
	return nil
}

func (p *plan) reportEarlyExit(ctx context.Context, status Status) {
	const lastLines = 10
	_ = p.ReadLog(ctx, lastLines, false, func(line string) error {
		_, err := fmt.Fprintln(p.Consent.Out, "  "+line)
		return err
	})
	p.Notice(fmt.Sprintf("%s ended as soon as it started: %s (lnk agent logs%s)", p.Name, status.Reason, p.Flag()))
	p.ReportChanges(status.Session, time.Time{}, p.Notice)
	if h := p.launch.Harness; status.State == Crashed && h.Source != "" && len(h.ProgramFolders) == 0 && slices.ContainsFunc(h.Command[1:], filepath.IsAbs) {
		p.Notice("its sandbox shows its program, and no file that an argument names; to show one, list it under program_folders in " + h.Source)
	}
}
