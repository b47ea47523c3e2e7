// Package backend defines how the supervisor confines commands. The back ends are in the packages below this one:
// linux for the container and Landlock back ends, seatbelt on macOS, and unconfined for a run with no sandbox.
//
// A back end takes every grant from config.json. The other values that it receives, such as streams and
// variables, grant nothing.
package backend

import (
	"os"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/child"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/oci"
)

// Backend enforces a config.json on one kind of system.
type Backend interface {
	// Check reports how fully the config would be enforced, or returns the error with which Create would refuse it.
	Check(*oci.Config) (Report, error)
	// Create sets up a sandbox in which no command runs yet.
	Create(*oci.Config, Run) (Instance, error)
}

// Run is what the supervisor provides for one sandbox.
type Run struct {
	// Dir is the run's folder, which contains config.json.
	Dir string
	// Lock marks the run as live. A back end keeps it open for as long as any of the sandbox's processes remain.
	Lock   *os.File
	Notice notice.Handler
	// Cancelled is closed if the sandbox is no longer wanted. It only shortens a start that can take long.
	Cancelled <-chan struct{}
	// WaitLast takes a wait that follows Close and the supervisor's own clean-up, and so overlaps with them.
	WaitLast func(wait func())
}

// TemporaryName is the folder in a run's folder that has the sandbox's temporary files.
const TemporaryName = "temporary"

// RemoveStage is the argument with which lnk-box removes such a folder, in the background.
const RemoveStage = "remove"

// Instance is a sandbox that has been created. Its methods may be called from any goroutine.
type Instance interface {
	Network() Network
	// FilePath returns where a command finds one of lnk's own files, given its path in a Linux sandbox's root.
	FilePath(name string) string
	// WriteFiles creates or replaces such files. The keys are paths in a Linux sandbox's root.
	WriteFiles(contents map[string]string) error

	// Start starts the main command, which is config.json's, and returns once it runs. The sandbox ends with it.
	Start(Command) (Process, error)
	// Exec starts a further command, and returns once it runs. The result is a socket on which the command's parent
	// speaks the protocol of package proc, so any process can take it over. What the command leaves running stays.
	Exec(Command) (*os.File, error)
	// FlushEvents returns once all that the file broker has refused so far is reported, and each limit that was reached.
	FlushEvents()

	// Terminate sends SIGTERM to every process, and ends the sandbox once they have exited. Kill ends it at once.
	Terminate()
	Kill()
	// Ended is closed when Terminate or Kill has taken effect, or when the sandbox has died.
	Ended() <-chan struct{}
	// Close returns when none of the sandbox's commands is left.
	Close() error
}

// Checkpointer records a sandbox's changes for undo. An Instance with a file broker is one.
type Checkpointer interface {
	// Checkpoint ends the record here, and begins the next.
	Checkpoint(undo.Mark) error
}

// PathFollower is an Instance whose grants may follow their paths, and not the files that were there at the start.
type PathFollower interface {
	FollowsPaths() bool
}

// Command describes a command to start.
type Command struct {
	// Args and Dir, an absolute path, are for Exec. The main command has those of config.json.
	Args []string
	Dir  string
	// ListedOnly applies [commands] to the program in Args too. Otherwise that program is allowed, since the user named it.
	ListedOnly bool
	// Streams are standard input, output and error.
	Streams [3]*os.File
	// Pipes are further descriptors for the command, by their numbers. Only a Linux sandbox passes them.
	Pipes map[int]*os.File
	// Terminal is set by package proc.
	Terminal Terminal
	// SandboxEnv adds to the variables of config.json, or replaces them, and is the same for every command.
	// Env does so for this command alone, and has no part in deciding what it may do.
	SandboxEnv, Env map[string]string
	// ProxyURL is empty in host mode. ProxyHasCA is set if the proxy terminates TLS for some hosts.
	ProxyURL   string
	ProxyHasCA bool
	// AbandonOutput stops waiting for the output streams to close, for a process that can't be killed.
	AbandonOutput func()
}

// The limits of Command.Pipes.
const (
	MaxPipes      = 32
	MaxPipeNumber = 255
)

// Terminal asks for a pty, which a confined command gets in place of the user's terminal. The zero value asks for none.
type Terminal struct {
	// Streams marks the standard streams that are the pty.
	Streams [3]bool
	// Foreground makes the command the pty's foreground job.
	Foreground bool
	// Attach takes over the pty's master side, before the command starts.
	Attach func(master *os.File) error
}

// Process is a running command. Its methods may be called from any goroutine.
type Process interface {
	// Signal signals the command. A signal that a terminal sends goes to the command's process group.
	Signal(syscall.Signal) error
	// Terminate sends SIGTERM to the command and all that it started, and Kill ends them at once.
	Terminate()
	Kill()
	// Print calls print while the user's terminal, which may be in raw mode, handles line feeds as usual.
	Print(print func())
	// Interject is as terminal.Relay.Interject. It returns false if the command has no terminal of its own.
	Interject(lines string) bool
	// Wait returns when the command has ended, and for the main command also all that it left
	// running. An error means that lnk had to end them.
	Wait() (Exit, error)
}

// Exit describes how a command ended.
type Exit struct {
	// Status is the command's exit status, or 128 plus the number of the signal that ended it.
	Status int
	// Duration is how long the command itself ran, or 0 if that is unknown.
	Duration  time.Duration
	Leftovers child.Leftovers
	// WithSandbox is set for a command from Exec that got SIGTERM because the sandbox was ending.
	WithSandbox bool
	// Interrupted is set if Ctrl-C on the command's own terminal ended it.
	Interrupted bool
	// DroppedInput is set if the user typed a line that the command did not read.
	DroppedInput bool
}

// The statuses of a command that ran past its timeout, and of one that was killed.
const (
	StatusTimedOut = 124
	StatusKilled   = 128 + int(syscall.SIGKILL)
)

// ErrEnded is the error of a request to a sandbox that has ended.
var ErrEnded error = fault.New(fault.NotRunning, "the sandbox has ended").Fix("start it again")
