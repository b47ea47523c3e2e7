//go:build linux

package broker

import (
	"cmp"
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
)

// decide applies the rules to a resolved path. If the file is reached only through a descriptor (see fileClass), that one's access mode decides.
func (c *call) decide(op rules.Op, p *resolvedPath) (rules.Decision, error) {
	noRuleApplies := rules.Decision{Action: rules.Allow, Rule: rules.Private}
	switch descriptorAllows := op == rules.Read && p.readable || op != rules.Read && p.writable; {
	case p.class == commandOwned, p.class != named && descriptorAllows:
		return noRuleApplies, nil
	case p.class == descriptorOnly:
		return noRuleApplies, unix.EACCES
	case p.class == unlinked:
		return noRuleApplies, cmp.Or(c.decideUnlinked(op, p), c.checkMount(op, p))
	}
	var d rules.Decision
	err := c.askRules(func() { d = c.Rules.Decide(op, p.path, c.disk()) })
	if d.Action == rules.Allow && op.Creates() && c.climbsOutOfGrant(d, p) {
		d = rules.Decision{Action: rules.Refuse, Rule: rules.AboveGrant, Path: p.path, Anchor: path.Dir(p.path)}
	}
	if !op.OnlyReads() {
		d = c.decideInRoot(op, d, p)
	}
	if err == nil && d.Action != rules.Refuse {
		err = c.checkMount(op, p)
	}
	return d, err
}

// decideUnlinked decides by the path that a file had before it was unlinked. It may be a hidden file that was saved again, or have other names.
func (c *call) decideUnlinked(op rules.Op, p *resolvedPath) error {
	if p.stat() == nil && p.info.Nlink == 0 {
		op = rules.Read
	}
	d := rules.Decision{Rule: rules.Hidden}
	if p.path != "" {
		if err := c.askRules(func() { d = c.Rules.Decide(op, p.path, c.disk()) }); err != nil {
			return err
		}
	}
	if d.Rule == rules.Hidden && c.Mode.ChecksReads || op != rules.Read && (d.Action != rules.Allow || p.path == "") {
		return unix.EACCES
	}
	return nil
}

// askRules asks the rules. If a folder's mode kept them from looking into it, it asks again with CAP_DAC_READ_SEARCH.
func (c *call) askRules(ask func()) error {
	if ask(); errors.Is(c.disk().Err, unix.EACCES) {
		c.cachedDisk = nil
		c.withReadSearch(ask)
	}
	return c.diskError()
}

// diskError fails a call whose decision rests on a folder that could not be looked into.
func (c *call) diskError() error {
	if c.disk().Err != nil {
		return unix.EACCES
	}
	return nil
}

// climbsOutOfGrant reports whether a path went up from a folder of the host into
// a private one, such as the /tmp above a project, where the file would be lost.
func (c *call) climbsOutOfGrant(d rules.Decision, p *resolvedPath) bool {
	return d.Rule == rules.Private && p.climbedFrom != "" && c.Rules.IsAboveGrant(path.Dir(p.path)) && p.isAbsent() &&
		c.Rules.Decide(rules.Read, p.climbedFrom, rules.EmptyDisk{}).Rule != rules.Private
}

// canPassToKernel reports whether an allowed change is in a free area, such as the sandbox's own /tmp.
// Landlock lets the caller write only there, so it gains nothing by changing the path afterwards.
func (c *call) canPassToKernel(d rules.Decision, p *resolvedPath) bool {
	return c.Mode.LandlockBacked && !c.neverPassToKernel && d.Action == rules.Allow && (p.class == commandOwned || p.class == named && c.Rules.IsFree(p.path))
}

// refuse reports a refusal to the supervisor, and returns the error that a mount would have given.
func (c *call) refuse(op rules.Op, d rules.Decision, detail string) error {
	// Git ignores a write that fails during a checkout, so the broker must fail the whole checkout.
	if op != rules.Read {
		c.failCheckout(d)
	}
	c.report(event.Event{Kind: event.Refused, Op: op, Path: d.Path, Rule: d.Rule, Anchor: d.Anchor, Detail: detail})
	switch {
	case d.Rule == rules.Hidden, d.Rule == rules.NeedsRoot:
		return unix.EACCES
	case op == rules.HardLink:
		// Programs then copy the file.
		return unix.EXDEV
	}
	return unix.EROFS
}

// reportUnresolved passes on the error of a path that could not be resolved, and reports it if the policy is the cause.
func (c *call) reportUnresolved(op rules.Op, err error) error {
	if c.unresolved == "" || !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EACCES) {
		return err
	}
	d := c.Rules.Decide(op, c.unresolved, rules.EmptyDisk{})
	isUnseen := d.Rule == rules.NotGranted || d.Rule == rules.AboveGrant || op.OnlyReads() && (d.Rule == rules.Private || d.Rule == rules.PersistentHome)
	// Making the missing folder would be refused too. Git does make it, and may then be allowed to.
	isProtected := op.Creates() && d.Action >= rules.Checkout && (d.Rule == rules.ToolFile || d.Rule == rules.Protected) && c.callerName() != "git" &&
		c.disk().Kind(path.Dir(d.Path)) == rules.Missing
	if isProtected || d.Rule == rules.Hidden && errors.Is(err, unix.EACCES) || isUnseen && (!op.OnlyReads() || c.Mode.Traces) {
		c.report(event.Event{Kind: event.Refused, Op: op, Path: d.Path, Rule: d.Rule, Anchor: d.Anchor})
	}
	return err
}

// notFound is reportUnresolved for a path whose folder exists, and whose file does not.
func (c *call) notFound(op rules.Op, p *resolvedPath) error {
	if p.class == named {
		c.unresolved = p.path
	}
	return c.reportUnresolved(op, unix.ENOENT)
}
