package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/base/sibling"
)

// boxProcess is a process of lnk-box. Package os/exec would delay it by two milliseconds, since that first starts another process to test pidfds.
type boxProcess struct {
	pid int
	// stderr is a pipe that is read only at the end. It never blocks, so what does not fit is dropped.
	stderr int
}

// boxExit is how a boxProcess ended.
type boxExit struct {
	status syscall.WaitStatus
	stderr string
}

// startBox starts args[0], with the sockets as its descriptors from 3 on.
func startBox(args []string, attributes *syscall.SysProcAttr, sockets ...*os.File) (none boxProcess, _ error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return none, &fs.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	defer unix.Close(null)
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return none, os.NewSyscallError("pipe2", err)
	}
	defer unix.Close(pipe[1])
	files := []uintptr{uintptr(null), uintptr(null), uintptr(pipe[1])}
	for _, socket := range sockets {
		files = append(files, socket.Fd())
	}
	pid, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{Dir: "/", Env: []string{sibling.Env()}, Files: files, Sys: attributes})
	if err != nil {
		_ = unix.Close(pipe[0])
		return none, &fs.PathError{Op: "fork/exec", Path: args[0], Err: err}
	}
	return boxProcess{pid, pipe[0]}, nil
}

// kill may be called only before wait, which frees the pid.
func (p boxProcess) kill() { _ = unix.Kill(p.pid, unix.SIGKILL) }

func (p boxProcess) wait() (exit boxExit) {
	defer unix.Close(p.stderr)
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		_, err = syscall.Wait4(p.pid, &exit.status, 0, nil)
	}
	var text [2000]byte
	length, _ := unix.Read(p.stderr, text[:])
	exit.stderr = string(text[:max(length, 0)])
	return exit
}

func (e boxExit) String() string {
	if e.status.Signaled() {
		return "signal: " + e.status.Signal().String()
	}
	return fmt.Sprint("exit status ", e.status.ExitStatus())
}
