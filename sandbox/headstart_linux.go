package sandbox

import "github.com/lnk-sandbox/lnk/spec"

// headStart starts the runner while the spec is still being rendered, which
// hides the time that it takes to start. It confines nothing until it gets Run.
type headStart struct {
	done   chan struct{}
	runner *runner
	err    error
}

// newHeadStart returns nil for a sandbox whose runner can't start before its plan.
func newHeadStart(o Options) *headStart {
	limits := o.Spec.Limits
	if limits.Timeout = 0; o.Bundle != "" || o.Spec.Mode == spec.FullAccess || limits != (spec.Limits{}) {
		return nil
	}
	h := &headStart{done: make(chan struct{})}
	go func() {
		defer close(h.done)
		h.runner, h.err = startRunner(o.Spec.Network.Mode != spec.NetworkHost)
	}()
	return h
}

func (h *headStart) take(ownNetwork bool) (*runner, error) {
	if h == nil {
		return startRunner(ownNetwork)
	}
	<-h.done
	taken := h.runner
	h.runner = nil
	return taken, h.err
}

// abandon ends a runner that nobody took.
func (h *headStart) abandon() {
	if h == nil {
		return
	}
	if r, _ := h.take(false); r != nil {
		r.finish()
	}
}
