//go:build linux

package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/oci"
)

// StartBroker prepares the file broker for an OpCreate. It serves once the init has sent it the listener.
// o has the options that depend on the back end.
func StartBroker(o broker.Options, request proc.Message, init, supervisor *proc.Conn) (*broker.Broker, error) {
	runFolder, err := os.OpenRoot(request.Dir)
	if err != nil {
		return nil, err
	}
	o.Ledger, o.Journal, o.StateFolders, o.Undo = request.Broker.Ledger, request.Dir, request.Broker.StateFolders, request.Broker.Undo
	o.Current = func() (*oci.Config, error) {
		text, err := runFolder.ReadFile(oci.ConfigName)
		if err != nil {
			return nil, err
		}
		return oci.Decode(text)
	}
	o.Report = func(e event.Event) {
		_ = supervisor.Send(proc.Message{Op: proc.OpEvent, RunnerFields: proc.RunnerFields{Event: &e}})
	}
	o.Ask = func(q event.Question) {
		_ = supervisor.Send(proc.Message{Op: proc.OpQuestion, RunnerFields: proc.RunnerFields{Question: &q}})
	}
	b, err := broker.New(o)
	if err != nil {
		return nil, err
	}
	go func() {
		switch m, err := init.Expect(proc.OpListener); {
		case err == nil:
			b.Serve(seccomp.Listener{FD: m.FDs[0], Interruptible: m.Interruptible}, m.Programs)
		// At EOF the init has failed, and says why.
		case !errors.Is(err, io.EOF):
			_ = supervisor.Send(proc.Failed(fmt.Errorf("starting the file broker: %w", err)))
			_ = unix.Kill(o.InitPID, unix.SIGKILL)
		}
	}()
	return b, nil
}

// WarmUp makes encoding/json build its caches for the large types now, which takes milliseconds.
func WarmUp() {
	_, _ = oci.Decode([]byte("{}"))
	_, _ = json.Marshal(oci.Policy{})
	_, _ = json.Marshal(proc.Message{})
}

// WaitFor returns when the init has ended, and reports whether its status was 0.
func WaitFor(init int) (succeeded bool) {
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(init, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return err == nil && status == 0
		}
	}
}
