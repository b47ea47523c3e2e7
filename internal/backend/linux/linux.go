// Package linux is the supervisor's side of the two Linux back ends. It starts the runner of one, a process of lnk-box, which starts the init:
//
//   - The container back end's runner (package container) creates namespaces and mounts with libcontainer, and then serves as the file broker.
//   - The Landlock back end's runner (package landlock/box) needs no namespace. Its broker stands in for them.
//   - The init (package pid1) applies seccomp and Landlock, and is the command's parent.
package linux

import (
	"context"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/cgroup"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/undo/recorder"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Backend implements backend.Backend.
type Backend struct {
	Home store.Home
	// Asked is the back end that the user has asked for.
	Asked backend.Name
	// Trace has the file broker also report the reads and program starts that fail for lack of a grant.
	Trace bool
	// Files receives what the file broker reports. Create needs it.
	Files FileObserver
	// Undo, if set, has the file broker record the sandbox's changes.
	Undo *recorder.Settings
	// CgroupsFile is the file in the run's folder that lists its cgroups, so that they can be removed after a crash.
	CgroupsFile string
	// Prestarted is optional.
	Prestarted *Prestarted
}

// FileObserver is the supervisor's side of the file broker.
type FileObserver interface {
	// StartedTracing is called if Backend.Trace takes effect.
	StartedTracing()
	Record(event.Event)
	// ApproveCheckout returns nil if git may change the protected files in the question.
	ApproveCheckout(context.Context, event.Question) error
}

// Check implements backend.Backend. Only on Linux can it test the kernel.
func (b Backend) Check(config *oci.Config) (backend.Report, error) {
	if err := config.CheckKeys("Linux", handledKeys); err != nil {
		return backend.Report{}, err
	}
	if err := checkDevices(config); err != nil {
		return backend.Report{}, err
	}
	limits, err := limitsOf(config)
	if err == nil {
		err = cgroup.Check(limits)
	}
	if err != nil {
		return backend.Report{}, err
	}
	report, err := b.testKernel(config)
	report.KnownGaps = append(knownGaps(config.Policy), deviceGaps(config)...)
	return report, err
}

func knownGaps(policy oci.Policy) []backend.Gap {
	var gaps []backend.Gap
	if !policy.Commands.Any() {
		const text = "an allowed interpreter, the loader (ld.so PROGRAM) or a memfd can run code that [commands] does not list"
		gaps = append(gaps, backend.Gap{ID: backend.GapUnlistedCode, Text: text})
	}
	if policy.Network.Mode == spec.NetworkHost {
		gaps = append(gaps, backend.HostNetwork)
	}
	for _, grant := range (spec.Spec{Network: policy.Network, Files: spec.Files{ListParents: policy.Files.ListParents}}).Grants() {
		if grant.Key.MacOnly() {
			gaps = append(gaps, backend.Gap{ID: backend.GapMacOnlyKey, Text: grant.Flag() + " opens nothing on Linux; only a Mac needs it"})
		}
	}
	return gaps
}

// limitsOf returns the limits on memory, tasks and CPU time. It refuses a policy under which the command could lift them.
func limitsOf(config *oci.Config) (cgroup.Limits, error) {
	const cgroupFolder = "/sys/fs/cgroup"
	limits, err := cgroup.FromResources(config.Runtime.Linux.Resources)
	if err != nil {
		return limits, fault.New(fault.InvalidSpec, "%w", err).Fix("raise that limit, or leave it out")
	}
	for _, mount := range config.Runtime.Mounts {
		overlaps := abspath.Within(mount.Source, cgroupFolder) || abspath.Within(cgroupFolder, mount.Source)
		if limits != (cgroup.Limits{}) && mount.Type == "bind" && overlaps && oci.MountAccess(mount) == oci.Write {
			return limits, fault.New(fault.CannotConfine, "a command that may write %s could lift its own limits", mount.Source).
				Fix("grant it with --read")
		}
	}
	return limits, nil
}
