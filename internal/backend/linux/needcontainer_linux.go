package linux

import (
	"errors"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/container/diagnose"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/spec"
)

// NeedContainer refuses what only the container back end can do, unless that is the one that would be used. It is for
// slow work that precedes a sandbox, such as a pull. what is the subject of the error's sentence.
func NeedContainer(asked backend.Name, what string) error {
	if asked == backend.Landlock {
		return needsNamespaces(what, nil)
	}
	r, err := startContainerRunner(spec.NetworkHost)
	if errors.Is(err, diagnose.ErrNoNamespaces) {
		return needsNamespaces(what, err)
	} else if err != nil {
		return err
	}
	_ = r.control.Send(proc.Message{Op: proc.OpProbe})
	r.stop()
	return nil
}
