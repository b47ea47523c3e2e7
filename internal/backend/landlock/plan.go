package landlock

import (
	"errors"
	"fmt"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// The first ABI levels with each thing that lnk uses.
const (
	abiRefer    = 2
	abiTruncate = 3
	abiNetwork  = 4
	abiScopes   = 6
	abiSockets  = 9
)

// Plan is what to restrict. The sandbox's init applies it, and the back end reports its gaps.
type Plan struct {
	// Programs enforces [commands].
	Programs bool
	// Writes and Truncates confine writes to the free areas. With no broker, they only keep standard input from being reopened for writing.
	Writes, Truncates bool
	// Renames allows moves between folders, which Landlock otherwise forbids once it restricts files at all.
	Renames bool
	// Sockets closes the host's Unix sockets in granted folders.
	Sockets bool
	// Scopes closes the host's abstract Unix sockets, and signals to the init.
	Scopes bool
	// Alone is set for the Landlock back end, where a command may open no file itself. TCP then refuses its every bind and connect too.
	Alone, TCP bool
	// Gaps say what the policy asks for that this plan lacks.
	Gaps []backend.Gap
	// GapsWithoutBroker are further gaps, which the file broker closes where there is one.
	GapsWithoutBroker []backend.Gap
}

// Unusable returns why a kernel with this ABI level can't have the Landlock back end, or nil.
func Unusable(abi int) error {
	switch {
	case abi == 0:
		return errors.New("this kernel offers no Landlock")
	case abi < abiRefer:
		return fmt.Errorf("this kernel has Landlock ABI %d, which forbids moving a file between folders; Linux 5.19 has ABI %d", abi, abiRefer)
	}
	return nil
}

// Alone returns the plan of the Landlock back end. The broker stands in for each right that an older kernel lacks, so it has no gaps.
func Alone(policy oci.Policy, abi int) Plan {
	return Plan{
		Alone: true, Programs: !policy.Commands.Any(), Writes: true, Renames: true,
		Truncates: abi >= abiTruncate, TCP: abi >= abiNetwork, Scopes: abi >= abiScopes, Sockets: abi >= abiSockets,
	}
}

// For returns the container back end's plan for a kernel whose ABI level is abi; 0 is no Landlock.
func For(policy oci.Policy, abi int) (Plan, error) {
	plan := Plan{Programs: !policy.Commands.Any(), Scopes: abi >= abiScopes}
	if plan.Programs && abi == 0 {
		return plan, fault.New(fault.CannotConfine, "[commands] lists the programs that may start, which needs Landlock, and this kernel offers none").
			Fix(`use Linux 5.13 or later with landlock in its lsm= list, or allow every program with --command '*' (allow = ["*"])`)
	}
	// Any restriction of files also forbids mounting, and at the first level renaming across folders.
	files := plan.Programs || abi >= abiRefer && !policy.Commands.UserNamespaces
	plan.Writes, plan.Truncates = files, files && abi >= abiTruncate
	plan.Renames, plan.Sockets = files && abi >= abiRefer, files && abi >= abiSockets

	why := func(needed int) string {
		switch {
		case abi == 0:
			return "this kernel offers no Landlock"
		case abi >= needed:
			return "user_namespaces turns Landlock's file rules off, since they forbid mounting"
		}
		return fmt.Sprintf("that needs Landlock ABI %d, and this kernel has %d", needed, abi)
	}
	gap := func(list *[]backend.Gap, id backend.GapID, text string, needed int) {
		*list = append(*list, backend.Gap{ID: id, Text: text + ": " + why(needed)})
	}
	if !plan.Sockets {
		gap(&plan.Gaps, backend.GapGrantedSocket, "a Unix socket of the host in a granted folder can be connected to", abiSockets)
	}
	if !plan.Truncates {
		gap(&plan.GapsWithoutBroker, backend.GapWritableInput, "a file given as standard input can be changed", abiTruncate)
	}
	if files && !plan.Renames {
		gap(&plan.GapsWithoutBroker, backend.GapNoRename, "a file can't be renamed or linked from one folder to another", abiRefer)
	}
	if !plan.Scopes && policy.Network.Mode == spec.NetworkHost {
		gap(&plan.Gaps, backend.GapAbstractSocket, "the host's abstract Unix sockets, such as X11's, can be connected to", abiScopes)
	}
	return plan, nil
}
