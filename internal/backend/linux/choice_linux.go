package linux

import (
	"errors"
	"fmt"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/container/diagnose"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/spec"
)

// startRunner starts the runner of the back end that was asked for. By default that is the container's, unless this machine has no namespaces for it.
func startRunner(asked backend.Name, home store.Home, network spec.NetworkMode) (*runner, error) {
	if asked == backend.Landlock {
		if err := checkLandlock(home); err != nil {
			return nil, err
		}
		return startLandlockRunner()
	}
	r, noContainer := startContainerRunner(network)
	if asked == backend.Container || !errors.Is(noContainer, diagnose.ErrNoNamespaces) {
		return r, noContainer
	}
	if err := checkLandlock(home); err != nil {
		cause, remedy := split(noContainer)
		otherCause, _ := split(err)
		return nil, fault.New(fault.CannotConfine, "%s, and %s", cause, otherCause).Fix("%s", remedy)
	}
	r, err := startLandlockRunner()
	if err == nil {
		r.noContainer = noContainer
	}
	return r, err
}

// split returns an error's cause and its remedy.
func split(err error) (cause, remedy string) {
	failure := proc.Failed(err).Failure
	return failure.Cause, failure.Remedy
}

// checkLandlock returns why this machine can't have the Landlock back end, or nil.
func checkLandlock(home store.Home) error {
	machine, err := host.ReadMachine(home)
	if err != nil {
		return err
	}
	if machine.NoLandlockFile != "" {
		return fault.New(fault.Forbidden, "%s says landlock_backend = false", machine.NoLandlockFile).Fix("use the container back end")
	}
	cause := landlock.Unusable(landlock.ABI())
	if cause == nil {
		cause = seccomp.CanListenWithoutCapabilities()
	}
	if cause != nil {
		return fault.New(fault.CannotConfine, "the Landlock back end can't run here: %w", cause).Fix("use the container back end")
	}
	return nil
}

// fallback explains in one line why the sandbox has the Landlock back end although that was not asked for, or is empty.
func (r *runner) fallback() string {
	if r.noContainer == nil {
		return ""
	}
	const text = "there are no user namespaces here, so lnk uses its Landlock back end; for the full one, %s; --backend landlock or %s=landlock silences this"
	return fmt.Sprintf(text, diagnose.ShortRemedy(r.noContainer), backend.Variable)
}
