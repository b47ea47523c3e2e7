package check

import (
	"errors"
	"io/fs"
	"os"

	"github.com/lnk-sandbox/lnk/internal/cgroup"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/tools"
	"github.com/lnk-sandbox/lnk/spec"
)

// leaveOutUnmet takes the grants that this machine can't meet out of the policy, and reports each as untested.
func (c *checker) leaveOutUnmet() (err error) {
	var kept []spec.Grant
	for _, g := range c.options.Spec.Grants() {
		if why := c.unmet(g); why != "" {
			c.add(probe{name: "left-out:" + g.String(), tries: "use this grant", unfit: errors.New(why)})
		} else {
			kept = append(kept, g)
		}
	}
	c.options.Spec, err = spec.Spec{}.With(kept...)
	return err
}

// unmet says what this machine lacks for g. A grant that is wrong on any machine is left for the start to refuse.
func (c *checker) unmet(g spec.Grant) string {
	const anyAmount = 1
	cannotHold := func(limit cgroup.Limits) string {
		return grantIf(cgroup.Check(limit) != nil, "this machine can't hold the limit")
	}
	switch g.Key {
	case spec.KeyRead, spec.KeyWrite, spec.KeySockets:
		path := g.Anchor(c.options.Project, string(c.home)).Value
		if g.Key == spec.KeySockets && g.Value == string(spec.SSHAgent) {
			path = os.Getenv("SSH_AUTH_SOCK")
		}
		_, err := os.Stat(path)
		return grantIf(errors.Is(err, fs.ErrNotExist), "this machine does not have it")
	case spec.KeyTools:
		_, err := tools.Load(c.home, g.Value)
		return grantIf(fault.KindOf(err) == fault.InvalidSpec, "this machine has no such tool")
	case spec.KeyMemory:
		return cannotHold(cgroup.Limits{Memory: anyAmount})
	case spec.KeyPids:
		return cannotHold(cgroup.Limits{Pids: anyAmount})
	case spec.KeyCPUs:
		return cannotHold(cgroup.Limits{Quota: anyAmount})
	}
	return ""
}
