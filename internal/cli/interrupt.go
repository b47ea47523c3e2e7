package cli

import (
	"syscall"

	"github.com/lnk-sandbox/lnk/sandbox"
)

const statusInterrupted = 128 + int(syscall.SIGINT)

// ending is how a sandbox in the foreground ended.
type ending struct {
	sandbox.Result
	// signalled is set if lnk itself got a SIGINT.
	signalled bool
}

// interruptError is the status of a command that the user has interrupted.
type interruptError struct {
	// unseen is set if the Ctrl-C went to the sandbox's terminal, and so past the rest of lnk's job.
	unseen bool
}

func (e interruptError) Error() string { return e.Unwrap().Error() }
func (interruptError) Unwrap() error   { return exitStatus(statusInterrupted) }

// status takes the user's word for an interrupt, never the command's alone.
func (e ending) status() error {
	if e.Interrupted || e.signalled && e.Status == statusInterrupted {
		return interruptError{unseen: e.Interrupted}
	}
	return exitStatus(e.Status)
}
