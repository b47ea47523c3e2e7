package supervisor

import (
	"errors"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/linux"
	"github.com/lnk-sandbox/lnk/internal/backend/seatbelt"
	"github.com/lnk-sandbox/lnk/internal/backend/unconfined"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/supervisor/mcp"
	"github.com/lnk-sandbox/lnk/internal/supervisor/plan"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/spec"
)

// chooseBackend returns the back end for a plan. onLinux has the fields of that back end which only a real run needs.
func chooseBackend(p *plan.Plan, options Options, onLinux linux.Backend) backend.Backend {
	switch {
	case p.Config.Policy.Process.Unconfined:
		return unconfined.Backend{Home: p.Home}
	case p.OS == spec.MacOS:
		return Seatbelt(p, options)
	}
	onLinux.Home, onLinux.Asked, onLinux.Trace, onLinux.CgroupsFile = p.User, options.Backend, options.Trace, runs.CgroupsName
	return onLinux
}

// Seatbelt returns the macOS back end for a plan.
func Seatbelt(p *plan.Plan, options Options) seatbelt.Backend {
	return seatbelt.Backend{Home: p.User, PATH: passedVariables(p, options)["PATH"]}
}

// Check reports how fully a plan would be enforced, or returns the error with which Create would refuse it.
func Check(p *plan.Plan, options Options) (_ backend.Report, err error) {
	if options.Backend, err = backend.Choose(options.Backend); err != nil {
		return backend.Report{}, err
	}
	if err := checkPolicy(p, options); err != nil {
		return backend.Report{}, err
	}
	return chooseBackend(p, options, linux.Backend{}).Check(p.Config)
}

// ImagesCheck returns the plan.Request.CheckImages of a sandbox for which this back end was asked.
func ImagesCheck(asked backend.Name) func() error {
	return func() error {
		chosen, err := backend.Choose(asked)
		if err != nil {
			return err
		}
		return linux.NeedContainer(chosen, "an image")
	}
}

// checkPolicy refuses what the supervisor itself can't provide, whatever the back end.
func checkPolicy(p *plan.Plan, options Options) error {
	policy := p.Config.Policy
	machine, err := host.ReadMachine(p.User)
	switch {
	case err != nil:
		return err
	case policy.Process.Unconfined && options.Undo != nil && options.Undo.IsAskedFor:
		return fault.New(fault.CannotConfine, "--undo needs a sandbox, since it records the changes to writable grants").Fix("leave it out, or use a sandbox")
	case policy.Process.Unconfined:
		if err := errors.Join(machine.AllowUnsandboxed(), checkUnconfined(p.Spec)); err != nil {
			return err
		}
	case p.OS != spec.Linux && options.Backend != backend.Auto:
		return fault.New(fault.Usage, "the back end %s is for Linux", options.Backend).Fix("leave out --backend and %s", backend.Variable)
	case policy.Network.Mode == spec.NetworkHost && len(policy.Secrets) > 0:
		return fault.New(fault.CannotConfine, "[secrets] needs the proxy, which host mode does not use").
			Fix("use --network-mode proxy, or pass the value in with --env NAME")
	}
	for _, name := range grantedTools(policy, options) {
		if _, err := mcp.Load(p.User, name); err != nil {
			return err
		}
	}
	return refuseTokenVariables(p)
}

// checkUnconfined refuses the grants that only a sandbox can enforce.
func checkUnconfined(policy spec.Spec) error {
	for _, grant := range policy.Grants() {
		if grant.NeedsSandbox() {
			return fault.New(fault.CannotConfine, "%s can't be enforced with no sandbox", grant).Fix("leave it out, or use a sandbox")
		}
	}
	return nil
}
