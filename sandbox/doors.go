package sandbox

import (
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/proxy"
)

// Doors are the options of the ways out that are opened on purpose.
type Doors struct{}

// checkDoors refuses tools and pages.
func (p *plan) checkDoors() error {
	if policy := p.config.Policy; len(policy.Tools.Names)+len(policy.Browser.Hosts) == 0 {
		return nil
	}
	return fault.New(fault.CannotConfine, "this lnk serves no tools and opens no pages").Fix("leave [tools] and [browser] out")
}

// openDoors runs before the proxy is made, unless the sandbox has the host's network.
func (s *Sandbox) openDoors(_ *proxy.Config, _ *launch) error { return nil }
