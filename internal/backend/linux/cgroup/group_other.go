//go:build !linux

package cgroup

import "errors"

// Check refuses every limit, because only Linux has cgroups.
func Check(l Limits) error {
	if needed := l.controllers(); len(needed) > 0 {
		return cannotEnforce(needed, errors.New("only Linux has cgroups"), "run it on Linux")
	}
	return nil
}

// Sweep has nothing to remove on this system.
func Sweep(string) error { return nil }
