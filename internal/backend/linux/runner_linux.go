package linux

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/container/diagnose"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/spec"
)

// runner is the supervisor's handle on the runner process.
type runner struct {
	// name is that of its back end. noContainer is why it is not the container's, unless the user asked for that.
	name        backend.Name
	noContainer error
	process     boxProcess
	// exit may be read once stop has returned.
	exit boxExit
	// control leads to the runner, and init to the init that it starts.
	control, init *proc.Conn
	// replies carries OpReady and then each OpReply. It and ended close when the runner has ended.
	replies    chan proc.Message
	ended      chan struct{}
	requesting sync.Mutex
	receiving  sync.Once
	stopping   sync.Once
	// err is the runner's own error. It may be read once replies has closed.
	err error
	// lastRefused are the ports that it reported at its end. They may be read once ended has closed.
	lastRefused []spec.Port
}

// startContainerRunner returns once the runner has found its namespaces usable.
func startContainerRunner(network spec.NetworkMode) (*runner, error) {
	attributes := &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWCGROUP,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	args := []string{"run"}
	if network == spec.NetworkHost {
		args = append(args, proc.HostNetwork)
	} else {
		attributes.Cloneflags |= syscall.CLONE_NEWNET
	}
	r, err := newRunner(backend.Container, args, attributes, func(start func() error) error {
		if err := start(); err != nil {
			return diagnose.Namespaces(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if _, err := r.control.Expect(proc.OpStarted); errors.Is(err, io.EOF) {
		return nil, r.startError(err)
	} else if err != nil {
		r.stop()
		return nil, diagnose.FirstMounts(err)
	}
	return r, nil
}

func startLandlockRunner() (*runner, error) {
	return newRunner(backend.Landlock, []string{proc.LandlockStage}, &syscall.SysProcAttr{Setsid: true}, func(start func() error) error {
		switch err := landlock.StartIsolated(start); {
		case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.ENOEXEC):
			return diagnose.NotAProgram(err)
		case err != nil:
			return diagnose.Runner(fmt.Errorf("%s can't be started: %w", sibling.Box, err))
		}
		return nil
	})
}

// newRunner starts the process by passing a function to call.
func newRunner(name backend.Name, args []string, attributes *syscall.SysProcAttr, call func(start func() error) error) (*runner, error) {
	program, err := sibling.Box.Path()
	if err != nil {
		return nil, err
	}
	r := &runner{name: name, replies: make(chan proc.Message, 1), ended: make(chan struct{})}
	var controlEnd, initEnd *os.File
	if r.control, controlEnd, err = proc.Pair(); err != nil {
		return nil, err
	}
	defer controlEnd.Close()
	if r.init, initEnd, err = proc.Pair(); err != nil {
		return nil, errors.Join(err, r.control.Close())
	}
	defer initEnd.Close()
	err = call(func() (err error) {
		r.process, err = startBox(append([]string{program}, args...), attributes, controlEnd, initEnd)
		return err
	})
	if err != nil {
		_, _ = r.control.Close(), r.init.Close()
		return nil, err
	}
	return r, nil
}

// receive reads the runner's messages until it ends, and passes those of the file broker to fromBroker.
// A second call only waits for the first.
func (r *runner) receive(fromBroker func(proc.Message)) {
	r.receiving.Do(func() {
		defer close(r.ended)
		defer close(r.replies)
		for {
			m, err := r.control.Receive()
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil && m.Op == proc.OpReply:
				r.replies <- proc.Failed(err)
			case err != nil && m.Op == proc.OpConnection: // There is no descriptor left for it, and its client sees it close.
			case err != nil:
				r.err = diagnose.Runner(err)
				r.control.HangUp()
			case m.Op == proc.OpEvent, m.Op == proc.OpQuestion, m.Op == proc.OpConnection:
				fromBroker(m)
			case m.Op == proc.OpRefusedPorts:
				r.lastRefused = m.Ports
			case m.Op == proc.OpFailed:
				r.err = diagnose.Runner(m.Err())
			default:
				r.replies <- m
			}
		}
	})
}

func (r *runner) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (r *runner) request(op proc.Op, fields proc.RunnerFields) (fds []int, err error) {
	reply, err := r.exchange(proc.Message{Op: op, RunnerFields: fields})
	return reply.FDs, err
}

func (r *runner) exchange(request proc.Message) (none proc.Message, _ error) {
	r.requesting.Lock()
	defer r.requesting.Unlock()
	if err := r.control.Send(request); err != nil {
		return none, err
	}
	reply, ok := <-r.replies
	switch {
	case !ok:
		return none, backend.ErrEnded
	case reply.Failure != nil:
		return none, reply.Failure
	}
	return reply, nil
}

// stop hangs up, at which the runner kills the sandbox and sends its last reports. It returns when the runner has ended.
func (r *runner) stop() {
	r.stopping.Do(func() {
		r.control.HangUp()
		r.receive(func(m proc.Message) { proc.CloseFDs(m.FDs) })
		r.exit = r.process.wait()
		// An init that could not set itself up has left the reason.
		if m, _ := r.init.Receive(); r.err == nil && m.Op == proc.OpFailed {
			r.err = diagnose.Runner(m.Err())
		}
		_, _ = r.control.Close(), r.init.Close()
	})
}

// crash stops the runner, and returns an error if it has crashed, which would explain why a command has failed.
func (r *runner) crash() error {
	// As PID 1, a Go program also ends with this status after a fatal signal, but then prints nothing.
	const panicked = 2
	if r.stop(); r.exit.status.ExitStatus() != panicked || r.exit.stderr == "" {
		return nil
	}
	return fault.New(fault.CannotConfine, "%s has crashed, which ended the sandbox: %s", sibling.Box, r.exit.stderr).Fix("please report this")
}

// startError stops the runner, and explains the error with which the start of the sandbox or of its command failed.
func (r *runner) startError(err error) error {
	r.stop()
	switch {
	case !errors.Is(err, io.EOF) && fault.KindOf(err) == fault.CannotConfine:
		return diagnose.Runner(err)
	case !errors.Is(err, io.EOF):
		return err
	case r.err != nil:
		return r.err
	}
	output, _, _ := strings.Cut(r.exit.stderr, "\n")
	return fault.New(fault.CannotConfine, "%s ended early (%s) %s", sibling.Box, r.exit, output).
		Fix("`lnk doctor` tests everything that lnk needs")
}
