package linux

import "github.com/lnk-sandbox/lnk/spec"

// Prestarted is a runner that starts while the policy is still being rendered, which hides
// its start-up time. It confines nothing until Create uses it.
type Prestarted struct {
	done   chan struct{}
	runner *runner
	err    error
}

// Prestart starts a runner for a policy. It returns nil if the policy needs none, or has limits, whose cgroup must be made first.
func (b Backend) Prestart(policy spec.Spec) *Prestarted {
	if policy.Mode == spec.FullAccess || policy.Limits != (spec.Limits{Timeout: policy.Limits.Timeout}) {
		return nil
	}
	p := &Prestarted{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.runner, p.err = startRunner(b.Asked, b.Home, policy.Network.Mode)
	}()
	return p
}

// takeRunner returns the runner that was prestarted, or starts one.
func (b Backend) takeRunner(network spec.NetworkMode) (*runner, error) {
	if b.Prestarted == nil {
		return startRunner(b.Asked, b.Home, network)
	}
	return b.Prestarted.take()
}

func (p *Prestarted) take() (*runner, error) {
	<-p.done
	taken := p.runner
	p.runner = nil
	return taken, p.err
}

// Discard ends the runner, unless Create has used it.
func (p *Prestarted) Discard() {
	if p == nil {
		return
	}
	if r, _ := p.take(); r != nil {
		r.stop()
	}
}
