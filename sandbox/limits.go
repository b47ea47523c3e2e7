package sandbox

import "github.com/lnk-sandbox/lnk/internal/fault"

// checkLimits refuses limits on memory, tasks and CPU time.
func (p *plan) checkLimits() error {
	if p.config.Runtime.Linux.Resources == nil {
		return nil
	}
	return fault.New(fault.CannotConfine, "this lnk holds no limit on memory, pids or cpus").Fix("leave them out of [limits]")
}

// holdLimits runs before the sandbox's first process starts. The function that
// it returns, unless nil, gets the pid of the command's process before its exec.
func (s *Sandbox) holdLimits() (func(pid int) error, error) {
	return nil, s.plan.checkLimits()
}
