package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/agent/worktree"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// Visit is one `lnk claude`, `lnk codex` or the like: a harness that runs in the foreground, where the user is, as the
// agent of that project. Its Handle has no Name unless the user gave one.
type Visit struct {
	Handle
	Change
	Here policy.Location
	// Worktree names a branch with a checkout of its own, or is "".
	Worktree string
	// Grants are for this visit only. Their paths are absolute.
	Grants  []spec.Grant
	Consent Consent
	Notice  func(string)
	// StoreSecret asks for a secret on the terminal and stores it, and RunOnTerminal runs a sandbox there. They serve the first login.
	StoreSecret   func(name string) error
	RunOnTerminal func(context.Context, sandbox.Options) error
}

// visit is what a Visit adds to every launch from a Handle. It is never stored.
type visit struct {
	Harness string
	Dir     string // where the harness starts
	Grants  []spec.Grant
}

// Arrival is a visit that is ready to run.
type Arrival struct {
	*Launch
	// IsBeside is set if the agent is running already, so that this sandbox is one more beside its own.
	IsBeside bool
	// Started lets other starts of the agent go on. Call it once the harness runs, or has failed to.
	Started func()
	// HasNewWarnings is set if the launch has a warning that the agent's last start did not have.
	HasNewWarnings bool
	// Farewell are the notices for when the harness has ended.
	Farewell []string
}

// Arrive picks or makes the agent, asks for a login and for consent, and prints what the harness gets.
// A visit that is refused leaves no new agent behind.
func (v Visit) Arrive(ctx context.Context) (*Arrival, error) {
	if err := worktree.CheckName(v.Worktree); v.Worktree != "" && err != nil {
		return nil, err
	}
	place, err := v.place()
	if err != nil {
		return nil, err
	}
	if place.isNew {
		defer v.Named(place.name).removeIfEmpty()
	}
	answers, err := v.ask(ctx, place)
	if err != nil {
		return nil, err
	}
	if place, err = v.settle(ctx); err != nil {
		return nil, err
	}
	a, err := Open(v.handleFor(place), v.Notice)
	if err != nil {
		return nil, err
	}
	a.choosesLogin = v.Login != nil
	launch, err := a.LaunchWith("", answers)
	if err == nil {
		err = v.Consent.commit(launch, answers)
	}
	if err != nil {
		return nil, err
	}
	unlock, err := a.Lock()
	if err != nil {
		return nil, err
	}
	status, err := a.Status()
	if err != nil {
		unlock()
		return nil, err
	}
	a.Notices(v.notices(launch, place, status))
	isNew := func(warning string) bool { return !slices.Contains(status.Warnings, warning) }
	return &Arrival{launch, status.Active(), unlock, slices.ContainsFunc(launch.StartWarnings(), isNew) || launch.leavesOutMore(status), v.farewell(launch, place)}, nil
}

// handleFor returns the agent's handle, with the folder that matches the one in which the user is.
func (v *Visit) handleFor(p placement) Handle {
	h := v.Named(p.name)
	h.visit = visit{Harness: v.Harness, Grants: v.Grants}
	from := p.home
	if !abspath.Within(v.Here.Dir, from) {
		from = v.Here.Root
	}
	dir := filepath.Join(p.home, strings.TrimPrefix(v.Here.Dir, from))
	if info, err := os.Stat(dir); p.home != "" && err == nil && info.IsDir() && abspath.Follow(dir) == dir {
		h.visit.Dir = dir
	}
	return h
}

// draftFor returns the agent as the visit will store it.
func (v *Visit) draftFor(p placement) (*draft, error) {
	h, change := v.handleFor(p), Change{Settings: slices.Clone(v.Settings), Login: v.Login}
	if p.isNew {
		change.Settings = append(change.Settings, Set(KeyProjectPolicy, true))
	}
	if p.isNew || p.bond.Root != p.was.Root {
		change.Home = p.home
	}
	// An agent that the user set up keeps its harness, and so does one that is running.
	if p.bond.Version != 0 && !h.runs() {
		change.Settings = append(change.Settings, Set(KeyHarness, v.Harness))
	}
	return newDraft(h, change, v.Notice)
}

// ask checks the launch in memory, and asks the user what it needs.
func (v *Visit) ask(ctx context.Context, p placement) (harness.Answers, error) {
	if p.bond.Worktree != "" && (!exists(p.home) || p.bond.Root != p.was.Root) { // the checkout is not ready yet
		p.home, p.was.Root = p.bond.Root, ""
	}
	launchWith := func(answers harness.Answers) (*Launch, error) {
		d, err := v.draftFor(p)
		if err != nil {
			return nil, err
		}
		return d.LaunchWith("", answers)
	}
	launch, err := launchWith(nil)
	if err == nil {
		err = cmp.Or(launch.CheckSandbox(), launch.missing)
	}
	if err == nil {
		err = v.guideLogin(ctx, launch)
	}
	if err == nil {
		launch, err = launchWith(nil)
	}
	if err != nil {
		return nil, err
	}
	answers, err := v.Consent.Ask(launch, nil)
	if err == nil && len(answers) > 0 {
		launch, err = launchWith(answers)
	}
	if err != nil {
		return nil, err
	}
	return answers, cmp.Or(launch.CheckStart(v.Consent.hasTerminal()), launch.CheckMachine())
}

// settle stores the agent, and makes its worktree. It picks the agent again, since another visit may have made it meanwhile.
func (v *Visit) settle(ctx context.Context) (placement, error) {
	unlock, err := store.Lock(v.User.State("agents", ".place.lock"))
	if err != nil {
		return placement{}, store.Unwritable(err)
	}
	defer unlock()
	p, err := v.place()
	if err == nil && v.Worktree != "" {
		err = v.makeWorktree(ctx, &p)
	}
	if err != nil {
		return p, err
	}
	d, err := v.draftFor(p)
	if err == nil && p.isNew && p.bond.Worktree != "" {
		err = d.copyProjectsAgent(p.bond.Root)
	}
	if err == nil {
		err = d.save()
	}
	if err == nil && p.bond != p.was {
		err = cantWrite(p.name, store.WriteRecord(d.bondPath(), p.bond))
	}
	if err == nil && p.was.Root != "" && p.was.Root != p.bond.Root && p.bond.Worktree == "" { // a worktree stays where it is
		p.chatNotices = d.bringChats(p.was.Root, p.bond.Root)
	}
	return p, err
}

// makeWorktree gives the placement its checkout, or makes sure that the one it has still works.
func (v *Visit) makeWorktree(ctx context.Context, p *placement) (err error) {
	tree := worktree.Worktree{User: v.User, Repository: p.bond.Root, Branch: p.bond.Worktree, Dir: p.bond.Checkout}
	if tree.Dir == "" {
		tree.Dir = tree.ChooseDir(p.name)
	}
	if err = tree.Ensure(ctx, v.Consent.hasTerminal(), v.Notice); err == nil {
		p.bond.Checkout, p.home = tree.Dir, tree.Dir
	}
	return err
}

// copyProjectsAgent starts a worktree's agent with the grants and the choices of the agent that a visit would pick in its repository.
func (d *draft) copyProjectsAgent(root string) error {
	project, err := policy.Open(d.User, root)
	if err != nil {
		return err
	}
	found := candidates(residents(d.User), agentsOf(project, ""))
	if len(found) != 1 {
		return nil
	}
	other, err := Open(Handle{User: d.User, Name: found[0].name}, d.Notice)
	if err != nil {
		return err
	}
	config := other.Config
	inherited := []Setting{Set(KeyApproval, string(config.Approval)), Set(KeyLogin, string(config.Login)), Set(KeyNoSetup, config.NoSetup)}
	if config.Backend != "" {
		inherited = append(inherited, Set(KeyBackend, string(config.Backend)))
	}
	d.settings = slices.Concat(inherited, d.settings, []Setting{Set(KeyProjectPolicy, config.ProjectPolicy)})
	d.policy, d.newPolicy = other.policy, other.stored
	return nil
}

// notices say which agent the visit runs, and what it gets.
func (v *Visit) notices(l *Launch, p placement, status Status) []string {
	a := l.Agent
	which := "the agent " + a.Name
	if p.isNew {
		which = "the new agent " + a.Name
	}
	lines := []string{fmt.Sprintf("%s runs as %s, in %s", v.Harness, which, a.Home())}
	switch {
	case p.home == "":
		lines = append(lines, v.Here.Root+" is never taken as a project, so it is not granted; to work on files of yours, change to their folder")
	case p.was.Root != "" && p.was.Root != p.bond.Root:
		lines = slices.Concat(lines, []string{"its project has moved here from " + p.was.Root}, p.chatNotices)
	case !a.Config.ProjectPolicy:
		lines = append(lines, fmt.Sprintf("%s has grants of its own, and the project's policy only restricts it (lnk agent show --permissions%s)", a.Name, a.Flag()))
	}
	if status.Active() {
		lines = append(lines, fmt.Sprintf("%s is running %s already, so this is a second sandbox on the same files, which `lnk agent stop`, `allow` and `deny` don't reach; "+
			"--worktree NAME gives it a checkout of its own", a.Name, cmp.Or(status.Harness, "a harness")))
	}
	return slices.Concat(lines, l.reachNotice(), l.harnessNotices(), l.TurnNotices())
}

// reachNotice says how to open more, if the harness reaches only its model.
func (l *Launch) reachNotice() []string {
	isGranted := func(g spec.Grant) bool {
		_, forHarness := l.purpose(g)
		return !forHarness && (g.Key == spec.KeyHosts || g.Key == spec.KeyRequests || g.Key == spec.KeyTCP)
	}
	if l.onHostNetwork() || l.Options.Approval == policy.ApprovalAsk || slices.ContainsFunc(l.Options.Spec.Grants(), isGranted) {
		return nil
	}
	line := fmt.Sprintf("it reaches only its model; `lnk agent allow --internet-host HOST%s` opens a host", l.Agent.Flag())
	if config := l.Agent.Config; config.ProjectPolicy && config.Home != "" && l.project.UntrustedFile == "" && len(l.project.TrustedFiles) == 0 {
		line += ", and `lnk sandbox init` proposes a policy"
	}
	return []string{line}
}
