//go:build linux

// Package trap is the interface between the file broker and the packages that serve a sandbox's other system calls.
// With no namespaces, calls on sockets and on processes need a decision too, and a process has only one seccomp listener.
package trap

import (
	"errors"

	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// Trap is a rule of the filter. Serve is nil if the filter itself answers, or if another rule has the call's handler.
type Trap struct {
	seccomp.Trap
	Serve Handler
}

// Handler returns the call's result, or an errno, or one of the errors below. A system call has one handler.
type Handler func(Caller) (int, error)

// ErrPassToKernel lets the kernel make the call. Until then, the caller can change its memory and its descriptors,
// so this is safe only if the arguments themselves are enough to allow the call.
var ErrPassToKernel = errors.New("the kernel is to make the call")

// ErrReplied says that the caller has its reply, or is gone.
var ErrReplied = errors.New("the caller has its reply, or is gone")

// ErrRetryLater has the handler run again after a while, unless a signal interrupts the caller's wait.
var ErrRetryLater = errors.New("the call must be tried again later")

// Serving returns a trap that sends a call to a handler.
func Serving(number uint32, when seccomp.Condition, serve Handler) Trap {
	return Trap{seccomp.Trap{Call: number, When: when}, serve}
}

// Caller is a thread of the sandbox that waits in a system call. It is valid until the handler returns.
type Caller interface {
	// Thread returns its ID, and Process that of its process.
	Thread() int
	Process() int
	// Arg returns an argument, and Int returns one as a C int.
	Arg(index int) uint64
	Int(index int) int
	Read(address uint64, size int) ([]byte, error)
	Write(address uint64, data []byte) error

	// Explain tells the user why this back end can't serve the call, and what to do instead.
	Explain(text string)

	// SocketAt returns the inode of the socket that is one of its descriptors.
	SocketAt(fd int) (uint64, error)
	// Give copies a descriptor into it, and returns its number there.
	Give(fd int, closeOnExec bool) (int, error)
	// BindToPath binds a Unix socket to one of its paths, if the rules allow that. It returns an O_PATH descriptor of the new file.
	BindToPath(socket int, name string) (int, error)
	// OpenSocketFile returns an O_PATH descriptor of the socket at one of its paths, and whether config.json grants that socket.
	OpenSocketFile(name string) (fd int, isGranted bool, err error)
}
