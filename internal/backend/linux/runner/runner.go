//go:build linux

// Package runner has what the runners of both Linux back ends do: start the file broker, and answer the supervisor.
package runner

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
)

// The descriptors that the supervisor passes. The second is for the init.
const (
	supervisorFD = 3
	InitFD       = 4
)

// Main calls run with the connection to the supervisor, reports its error there, and returns the exit status.
func Main(run func(supervisor *proc.Conn) error) int {
	supervisor := proc.Inherit(supervisorFD)
	err := sibling.Box.Check()
	if err == nil {
		err = run(supervisor)
	}
	if err != nil {
		_ = supervisor.Send(proc.Failed(err))
		return 1
	}
	// The supervisor can clean up while the kernel takes this process apart.
	supervisor.HangUp()
	return 0
}

// ReadConfig reads the config.json in a run's folder.
func ReadConfig(dir string) (*oci.Config, error) {
	text, err := os.ReadFile(filepath.Join(dir, oci.ConfigName))
	if err != nil {
		return nil, err
	}
	return oci.Decode(text)
}

// Sandbox is what a runner serves.
type Sandbox struct {
	// Broker is nil if there is none.
	Broker     *broker.Broker
	WriteFiles func(map[string]string) error
	// Network answers the requests about the sandbox's loopback.
	Network func(request proc.Message, reply *proc.Message) error
}

// Serve answers the supervisor until it is gone.
func (s Sandbox) Serve(supervisor *proc.Conn) error {
	for {
		request, err := supervisor.Receive()
		if errors.Is(err, io.EOF) {
			// The supervisor hangs up to stop the runner.
			return nil
		} else if err != nil {
			return err
		}
		reply := proc.Message{Op: proc.OpReply}
		switch request.Op {
		case proc.OpAnswer:
			s.Broker.Answer(request.QuestionID, request.Approved)
			continue
		case proc.OpFlush:
			if s.Broker != nil {
				s.Broker.Flush()
			}
		case proc.OpCheckpoint:
			if s.Broker != nil {
				err = s.Broker.Checkpoint(request.Mark)
			}
		case proc.OpWriteFiles:
			var contents map[string]string
			if contents, err = request.TakeFiles(); err == nil {
				err = s.WriteFiles(contents)
			}
		default:
			err = s.Network(request, &reply)
		}
		if err != nil {
			reply.Failure = proc.Failed(err).Failure
		}
		_ = supervisor.Send(reply)
		proc.CloseFDs(reply.FDs)
	}
}

// RemoveIfAbandoned removes a run's temporary files if its supervisor was killed, and so can't.
func RemoveIfAbandoned(supervisor *proc.Conn, runDir string) {
	if supervisor.IsAbandoned() {
		_ = store.RemoveTree(filepath.Join(runDir, backend.TemporaryName)) // The next run removes what is left.
	}
}
