//go:build !linux

package cgroup

import "errors"

// Check refuses every limit: only Linux has cgroups.
func Check(l Limits) error {
	if needed := l.controllers(); len(needed) > 0 {
		return cannotHold(needed, errors.New("only Linux has cgroups"), "run it on Linux")
	}
	return nil
}

// Sweep has nothing to do.
func Sweep(string) error { return nil }
