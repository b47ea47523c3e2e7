package sandbox

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/supervisor"
	"github.com/lnk-sandbox/lnk/internal/supervisor/plan"
	"github.com/lnk-sandbox/lnk/macos"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// withPlan renders the sandbox that Start would run, and passes it to use.
func withPlan[T any](o *Options, use func(*plan.Plan) (T, error)) (result T, err error) {
	resolved, err := o.resolve()
	if err != nil {
		return result, err
	}
	resolved.request.CheckImages = o.checkImages
	p, err := plan.New(context.Background(), resolved.request)
	if err != nil {
		return result, err
	}
	defer p.Close()
	return use(p)
}

// Render returns the config.json that Start would run. It starts nothing.
func Render(o Options) (*oci.Config, error) {
	return withPlan(&o, func(p *plan.Plan) (*oci.Config, error) { return p.Config, nil })
}

// RenderSeatbelt returns the profile that Start would use on a Mac with this
// machine's files, with sample values for the run's folder and the proxy's port.
func RenderSeatbelt(o Options) (*macos.Profile, error) {
	o.OS = spec.MacOS
	return withPlan(&o, func(p *plan.Plan) (*macos.Profile, error) {
		return supervisor.Seatbelt(p, o.supervisorOptions(nil)).SampleProfile(p.Config)
	})
}

// WriteBundle writes a bundle into dir, which Options.Bundle or another OCI runtime
// can run. It also creates the folders of lnk's own that the bundle mounts.
func WriteBundle(o Options, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	// The command must not be able to rewrite the policy of the next run.
	o.PolicyFiles = append(slices.Clone(o.PolicyFiles), filepath.Join(dir, oci.ConfigName), filepath.Join(dir, oci.RootName))
	_, err = withPlan(&o, func(p *plan.Plan) (*oci.Config, error) { return p.Config, p.WriteBundle(dir) })
	return err
}

// Enforcement says how much of a policy is enforced.
type Enforcement string

// The degrees of enforcement.
const (
	Full    Enforcement = "full"
	Partial Enforcement = "partial"
	None    Enforcement = "none"
)

// Gap is a part of a policy that is not enforced. Its field ID is a stable name, such as
// "host-network", and its field Text is a sentence for the user. Its JSON form is that text.
type Gap = backend.Gap

// Report says how fully a sandbox would be enforced.
type Report struct {
	Enforcement Enforcement `json:"enforcement"`
	// Backend is the one that would be used. Fallback says why, with the remedy, if that is not the first choice and was not asked for.
	Backend  Backend `json:"backend,omitempty"`
	Fallback string  `json:"fallback,omitempty"`
	// Gaps are the parts of the policy that this system can't enforce.
	Gaps []Gap `json:"gaps"`
	// KnownGaps are the limits that such a policy has on any machine.
	KnownGaps []Gap `json:"known_gaps"`
	// Fields accounts for each field of config.json, on macOS.
	Fields []macos.Field `json:"fields,omitempty"`
}

// Inspect reports on the sandbox that Start would run. If Start would refuse it, Inspect returns
// that error, along with any Fields. It tests the kernel, but runs no command.
func Inspect(o Options) (Report, error) {
	o.checkImages = supervisor.ImagesCheck(o.Backend)
	return withPlan(&o, func(p *plan.Plan) (Report, error) {
		checked, err := supervisor.Check(p, o.supervisorOptions(nil))
		report := Report{Enforcement: Full, Backend: checked.Backend, Fallback: checked.Fallback, Gaps: append([]Gap{}, checked.Gaps...), KnownGaps: append([]Gap{}, checked.KnownGaps...)}
		isUnconfined := p.Config.Policy.Process.Unconfined
		if p.OS == spec.MacOS && !isUnconfined {
			report.Fields, _ = macos.Fields(p.Config) // Check has returned the same error.
		}
		if err == nil && isUnconfined {
			report.Enforcement = None
		} else if len(report.Gaps) > 0 {
			report.Enforcement = Partial
		}
		return report, err
	})
}
