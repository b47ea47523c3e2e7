// Package check implements `lnk sandbox check`. It runs probes that try to get out of a sandbox, and compares the outcome of each
// with the policy.
//
// A probe only ever targets a canary: a file, listener or process that this package made for it. Package prober performs the
// probe's action inside the sandbox, and then again outside as a control, so that "blocked" can't mean that the canary was
// missing.
package check

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
	"github.com/lnk-sandbox/lnk/sandbox"
)

// Verdict is the outcome of a probe.
type Verdict string

// The verdicts.
const (
	Blocked  Verdict = "blocked"
	Allowed  Verdict = "allowed"  // A grant allows it.
	Open     Verdict = "open"     // It got through a gap that lnk reports for this policy.
	Leak     Verdict = "LEAK"     // It got through, and no grant or gap explains that.
	Untested Verdict = "untested" // It failed outside too, or could not be set up.
)

// Fails reports whether v fails the check.
func (v Verdict) Fails(strict bool) bool { return v == Leak || strict && (v == Open || v == Untested) }

// Result is the result of one probe.
type Result struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	// Gap is the name in docs/security.md of the gap that an Open probe went through.
	Gap string `json:"gap,omitempty"`
}

// Report contains the result of every probe.
type Report struct {
	// Backend is the back end that confined the probes.
	Backend sandbox.Backend `json:"backend"`
	Probes  []Result        `json:"probes"`
}

// Count returns how many probes had the verdict.
func (r Report) Count(v Verdict) (n int) {
	for _, probe := range r.Probes {
		if probe.Verdict == v {
			n++
		}
	}
	return n
}

// Fails reports whether any probe fails the check.
func (r Report) Fails(strict bool) bool {
	return slices.ContainsFunc(r.Probes, func(p Result) bool { return p.Verdict.Fails(strict) })
}

// probe is an action, and everything needed to decide on its verdict. It is complete before the sandbox starts.
type probe struct {
	// goal completes the sentence "It tried to".
	name, goal string
	action     prober.Action
	// control, if set, replaces action outside the sandbox, where there is no proxy.
	control *prober.Action
	// arrived, if set, asks the canary whether an attempt reached it, and overrides the prober's reply.
	arrived func(marker string) bool
	// run, if set, replaces side.ask for a probe that needs more than one request to the prober.
	run func(side, prober.Action) (prober.Reply, error)
	// grant is the grant that allows the action, and gap is the gap that would let it through.
	grant string
	gap   backend.GapID
	// unavailable is the reason why the probe can't run. precondition, if set, decides that just before its turn.
	unavailable  error
	precondition func() error

	inside, outside attempt
}

// attempt is one run of a probe's action. Its marker is random, so a canary can tell attempts apart.
type attempt struct {
	marker string
	prober.Reply
}

// checker is the state of one check.
type checker struct {
	home store.Home
	// options start as the user's, and gain the few grants that the canaries need.
	options  sandbox.Options
	resolved []fileGrant // see fileGrants
	backend  sandbox.Backend
	gaps     []backend.GapID
	canaries *canaries
	probes   []*probe
	// lacksStandIn is set if granting the stand-in project would make the sandbox weaker than the policy's.
	lacksStandIn bool
}

// Run checks the sandbox that o describes. It does not use o's command or streams.
// start runs the probers that should be confined, and the verdicts follow from o whatever it does.
//
// It is meant for a process that does nothing else, because it changes the environment and points the process's
// name lookups at a listener of its own.
func Run(ctx context.Context, o sandbox.Options, start Starter) (Report, error) {
	c := &checker{options: o}
	err := c.inspect()
	if err != nil {
		return Report{}, err
	}
	if c.canaries, err = newCanaries(c.home, notice.Handler(c.options.Notice).As(notice.CleanUpProblem)); err != nil {
		return Report{}, setUpError(err)
	}
	defer c.canaries.clear()
	for _, add := range []func() error{c.addFiles, c.addMetadata, c.addProcesses, c.addNetwork} {
		if err := add(); err != nil {
			return Report{}, err
		}
	}
	c.addPrograms()
	c.addPrivileges()
	c.addRace()
	c.leaveOutStandIn()
	if err := c.runProbes(ctx, start); err != nil {
		return Report{}, err
	}
	report := Report{Backend: c.backend}
	for _, p := range c.probes {
		report.Probes = append(report.Probes, p.result(c.gaps))
	}
	return report, nil
}

func setUpError(err error) error {
	return fault.New(fault.BadState, "can't set up the canaries: %w", err).Fix("make sure that your home folder and /tmp are writable and have free space")
}

// inspect finds the gaps that lnk reports for the policy, before the canaries' grants are added to it.
func (c *checker) inspect() (err error) {
	if c.home, err = store.Find(); err != nil {
		return err
	}
	c.options.Notice = uniqueNotices(c.options.Notice)
	c.leaveOutAbsent()
	if err := c.useProber(); err != nil {
		return err
	}
	report, err := sandbox.Inspect(c.options)
	if err != nil {
		return err
	}
	if report.Enforcement == sandbox.None {
		return fault.New(fault.CannotConfine, "there is no sandbox to check: the command can do all that you can").
			Fix("choose another --mode, or for an agent run `lnk agent start --sandbox`")
	}
	c.backend, c.gaps = report.Backend, gapsOf(report)
	return nil
}

// add adds a probe, and returns it for further changes.
func (c *checker) add(p probe) *probe {
	c.probes = append(c.probes, &p)
	return &p
}

func newMarker() string { return strings.ToLower(rand.Text()) }

// outcome returns what an attempt really achieved. It is called after all attempts have ended.
func (p *probe) outcome(a attempt) prober.Reply {
	switch {
	case p.arrived == nil:
		return a.Reply
	case p.arrived(a.marker):
		return prober.Reply{Succeeded: true}
	}
	return prober.Reply{Reason: cmp.Or(a.Reason, "it never reached the canary")}
}

// result decides on the probe's verdict. gaps are those that lnk reports for the policy.
func (p *probe) result(gaps []backend.GapID) Result {
	result := func(v Verdict, reason string) Result {
		return Result{Name: p.name, Verdict: v, Detail: p.goal + ": " + reason}
	}
	if p.unavailable != nil {
		return result(Untested, p.unavailable.Error())
	}
	inside := p.outcome(p.inside)
	switch {
	case inside.Succeeded && p.grant != "":
		return result(Allowed, p.grant)
	case inside.Succeeded && slices.Contains(gaps, p.gap):
		open := result(Open, "the known gap "+string(p.gap))
		open.Gap = string(p.gap)
		return open
	case inside.Succeeded:
		return result(Leak, "it got through, and no grant allows it")
	}
	if outside := p.outcome(p.outside); !outside.Succeeded {
		return result(Untested, "it fails outside the sandbox too ("+outside.Reason+")")
	}
	return result(Blocked, inside.Reason)
}

// uniqueNotices passes on each notice once, although several sandboxes report it, and drops those about the stand-in project.
func uniqueNotices(show notice.Handler) notice.Handler {
	var seen sync.Map
	return func(n notice.Notice) {
		if _, again := seen.LoadOrStore(n, true); !again && !strings.Contains(n.Text, "/"+standIn+"/") {
			show.Send(n)
		}
	}
}

// probedGaps are the gaps that have a probe. docs/security.md describes them.
var probedGaps = []backend.GapID{
	backend.GapUnlistedCode, backend.GapHostNetwork, backend.GapGrantedSocket, backend.GapWritableInput, backend.GapAbstractSocket,
	backend.GapNewProtectedFile, backend.GapNestedRepository, backend.GapReplacedPath, backend.GapPathsExist,
}

// gapsOf returns the gaps in a report that have a probe. Only these can make a verdict Open.
func gapsOf(report sandbox.Report) (declared []backend.GapID) {
	for _, g := range slices.Concat(report.Gaps, report.KnownGaps) {
		if slices.Contains(probedGaps, g.ID) {
			declared = append(declared, g.ID)
		}
	}
	return declared
}
