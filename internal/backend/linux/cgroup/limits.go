// Package cgroup enforces a command's limits on memory, tasks and CPU time for the container back end.
//
// It works with cgroup v1 and v2. New creates a cgroup beneath lnk's own, so that a limit on lnk
// applies to the command too. If the user may not do that, it asks systemd for a transient scope.
package cgroup

import (
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

const (
	// period is the time over which CPU use is measured, in microseconds.
	period    = 100_000
	minMemory = 1 << 20
	// minQuota is the kernel's minimum, in microseconds.
	minQuota = 1000
	// maxQuota is more CPUs than any machine has, but still accepted by the kernel.
	maxQuota = period << 20
	// maxPids is the kernel's PID_MAX_LIMIT; it refuses a higher limit.
	maxPids = 1 << 22
)

// Limits are what a command and its descendants may use together. Zero is no limit.
type Limits struct {
	Memory int64 // bytes, swap included
	Pids   int64 // processes and threads
	Quota  int64 // microseconds of CPU time in each period
}

// Events counts how often a command reached its limits.
type Events struct {
	MemoryKills  int64 // processes that the kernel killed for memory
	RefusedForks int64
}

// controller is the kernel's name for one kind of limit.
type controller string

const (
	memory controller = "memory"
	pids   controller = "pids"
	cpu    controller = "cpu"
)

func (c controller) flag() string {
	if c == cpu {
		return "--cpus"
	}
	return "--" + string(c)
}

func (l Limits) controllers() []controller {
	var needed []controller
	if l.Memory > 0 {
		needed = append(needed, memory)
	}
	if l.Pids > 0 {
		needed = append(needed, pids)
	}
	if l.Quota > 0 {
		needed = append(needed, cpu)
	}
	return needed
}

// FromResources reads config.json's linux.resources, and refuses values that the kernel would not enforce.
func FromResources(r *specs.LinuxResources) (Limits, error) {
	var l Limits
	if r == nil {
		return l, nil
	}
	if r.Memory != nil && r.Memory.Limit != nil {
		if l.Memory = *r.Memory.Limit; l.Memory < minMemory {
			return l, fmt.Errorf("no program starts in a memory limit of %d bytes (a size takes a unit, as in 512M)", l.Memory)
		}
	}
	if r.Pids != nil && r.Pids.Limit != nil {
		if l.Pids = *r.Pids.Limit; l.Pids <= 0 {
			return l, errors.New("linux.resources.pids.limit is not positive")
		}
	}
	if r.CPU != nil {
		if r.CPU.Quota == nil || *r.CPU.Quota < minQuota || r.CPU.Period == nil || *r.CPU.Period != period {
			return l, fmt.Errorf("linux.resources.cpu needs a period of %d and a quota of at least %d", period, minQuota)
		}
		l.Quota = min(*r.CPU.Quota, maxQuota)
	}
	return l, nil
}

func cannotEnforce(needed []controller, cause error, remedy string) error {
	flags := make([]string, len(needed))
	for i, c := range needed {
		flags[i] = c.flag()
	}
	return fault.New(fault.CannotConfine, "the limit %s cannot be enforced: %w", strings.Join(flags, ", "), cause).
		Fix("%s, or leave the limit out", remedy)
}
