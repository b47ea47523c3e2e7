//go:build linux || darwin

package proc

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// Op says what a Message is.
type Op string

// OpExec carries the socket of one command. The supervisor sends the far end to the
// command's parent, and for a client's command then passes the near end to that client.
const OpExec Op = "exec"

// From a command's owner to its parent.
const (
	// OpLaunch carries Launch, and on Linux the standard streams that are not terminals.
	OpLaunch Op = "launch"
	// OpProceed answers OpTerminal and OpPaused.
	OpProceed Op = "proceed"
	// OpSignal sends Signal to the command or, with Group, to its process group.
	// With Foreground, that group first becomes its terminal's foreground job.
	OpSignal Op = "signal"
	// OpTerminate sends SIGTERM to the command and all that it started. On the
	// supervisor's own socket, it means every process, and the parent then ends.
	OpTerminate Op = "terminate"
)

// From a command's parent to its owner.
const (
	// OpTerminal carries the master side of a pty that was made inside the sandbox.
	OpTerminal Op = "terminal"
	// OpPaused carries a pidfd of a command that was launched with Pause.
	OpPaused  Op = "paused"
	OpStarted Op = "started"
	// OpStopped says that Signal has stopped the command.
	OpStopped Op = "stopped"
	// OpExited carries Exit. With HasLeftovers, other processes remain, and OpLeftovers follows with each change.
	OpExited    Op = "exited"
	OpLeftovers Op = "leftovers"
)

// OpFailed carries Failure, in any direction.
const OpFailed Op = "failed"

// Message has the fields of every Op.
type Message struct {
	Op           Op
	Launch       Launch         `json:",omitzero"`
	Signal       syscall.Signal `json:",omitzero"`
	Group        bool           `json:",omitzero"`
	Foreground   bool           `json:",omitzero"`
	Exit         backend.Exit   `json:",omitzero"`
	HasLeftovers bool           `json:",omitzero"`
	Failure      *RemoteError   `json:",omitzero"`
	RunnerFields

	// Payload is sent as it is.
	Payload []byte `json:"-"`
	// FDs are copied to the receiver, who must close them.
	FDs []int `json:"-"`
}

// Launch describes how to start a command.
type Launch struct {
	// IsMain is set for the command of config.json, with which the sandbox ends.
	IsMain bool
	// Args, Dir and ListedOnly are as in backend.Command.
	Args       []Text
	Dir        Text
	ListedOnly bool
	// CallerDir is the folder of a client, in which its command starts if the sandbox has that folder.
	CallerDir Text
	// StaleOK is set by a client that accepts a stale sandbox.
	StaleOK bool `json:",omitzero"`
	// On Linux these are as in backend.Command. On macOS, Env is the whole environment.
	SandboxEnv, Env []Text
	// Pipes are the numbers that the command gives to the descriptors which follow its streams.
	Pipes []int `json:",omitzero"`
	// Terminal marks the standard streams that are the sandbox's own pty.
	Terminal [3]bool
	// Foreground makes the command that pty's foreground job.
	Foreground bool
	// Pause, on Linux, stops the command before its first instruction, so that its limits can be set.
	Pause bool

	// The rest is for macOS. Launcher is sandbox-exec with its arguments.
	Launcher []Text
	// Mark is a variable in Env by which the sandbox's daemons are recognised.
	Mark string
	// Scratch lists the folders to remove when the sandbox has ended.
	Scratch []Text
}

// Text is a string that survives JSON even if it is not UTF-8, as arguments, variables and paths need not be.
type Text []byte

// Convert converts between strings and Texts.
func Convert[To, From string | Text](from []From) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = To(from[i])
	}
	return to
}

// RemoteError is an error on its way to another process. It keeps the error's kind, remedy and errno.
type RemoteError struct {
	Kind          fault.Kind
	Cause, Remedy string
	Errno         syscall.Errno
}

func (f *RemoteError) Error() string { return f.Cause }

// Is matches the errno of the original error.
func (f *RemoteError) Is(target error) bool { return f.Errno != 0 && errors.Is(f.Errno, target) }

// Failed returns the message that reports err.
func Failed(err error) Message {
	f := &RemoteError{Kind: fault.KindOf(err), Cause: err.Error()}
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Remedy != "" {
		f.Cause, f.Remedy = strings.Replace(f.Cause, "; "+known.Remedy, "", 1), known.Remedy
	}
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	return Message{Op: OpFailed, Failure: f}
}

// Err returns the error that the message carries, or nil.
func (m Message) Err() error {
	if m.Failure == nil {
		return nil
	}
	return fault.New(cmp.Or(m.Failure.Kind, fault.CannotConfine), "%w", m.Failure).Fix("%s", m.Failure.Remedy)
}

// requiredFDs is how many descriptors the receiver of the message may rely on.
func (m Message) requiredFDs() int {
	switch m.Op {
	case OpCreate, OpConnection, OpExec, OpListener, OpTerminal, OpPaused, OpWriteFiles:
		return 1
	case OpLaunch:
		if len(m.Launch.Launcher) > 0 {
			return 0 // The keeper inherits the streams.
		}
		return len(slices.DeleteFunc(m.Launch.Terminal[:], func(isTerminal bool) bool { return isTerminal })) + len(m.Launch.Pipes)
	}
	return len(m.Sockets)
}
