package pid1

// #include <stdlib.h>
// #include "spawn.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/proc"
)

const (
	sessionLeaderName = C.SESSION_LEADER_NAME
	leaderResume      = C.LEADER_RESUME
)

func ignoreCrashSignals() { C.ignore_crash_signals() }

// spawnRequest is the Go side of a spawn_request, which spawn.h describes.
type spawnRequest struct {
	program, dir       string
	args, env          []string
	streams            [3]int
	pipes, pipeNumbers []int
	ruleset, terminal  int
	isMain, foreground bool
	// pause, if set, is called with the command's pid before it is executed.
	pause func(pid int) error
}

// spawned is a process that has executed its program.
type spawned struct {
	pid int
	// child is the init's own child: the command itself, or its session leader.
	child *childProcess
	// leader is the socket to that session leader, or nil.
	leader *os.File
}

// execveError is an error of execve itself, which is about the program.
type execveError struct{ syscall.Errno }

func (e execveError) Unwrap() error { return e.Errno }

// spawn starts a process from the confined thread.
func (p *initProcess) spawn(r spawnRequest) (s spawned, err error) {
	if slices.ContainsFunc(slices.Concat(r.args, r.env, []string{r.program, r.dir}), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return s, execveError{unix.EINVAL}
	}
	shellArgs := append([]string{"sh", r.program}, r.args[1:]...)
	request := C.struct_spawn_request{
		program: C.CString(r.program), dir: C.CString(r.dir), args: cStrings(r.args), env: cStrings(r.env), shell_args: cStrings(shellArgs),
		streams: [3]C.int{C.int(r.streams[0]), C.int(r.streams[1]), C.int(r.streams[2])}, ruleset: C.int(r.ruleset), leader: -1, terminal: C.int(r.terminal),
		foreground: C.bool(r.foreground), new_session: C.bool(!r.isMain), keeps_ignored_signals: C.bool(r.isMain), pause: r.pause != nil,
	}
	for i, number := range r.pipeNumbers[:min(len(r.pipeNumbers), C.MAX_PIPES)] {
		request.pipes[i], request.pipe_numbers[i] = C.int(r.pipes[i]), C.int(number)
		request.pipe_count++
	}
	defer func() {
		C.free(unsafe.Pointer(request.program))
		C.free(unsafe.Pointer(request.dir))
		freeStrings(request.args, len(r.args))
		freeStrings(request.shell_args, len(shellArgs))
		freeStrings(request.env, len(r.env))
	}()
	reports, childsEnd, err := packetPair()
	if err != nil {
		return s, err
	}
	defer reports.Close()
	request.report = C.int(childsEnd)
	if r.terminal >= 0 && !r.isMain {
		var leadersEnd int
		if s.leader, leadersEnd, err = packetPair(); err != nil {
			return s, errors.Join(err, unix.Close(childsEnd))
		}
		request.leader = C.int(leadersEnd)
	}
	p.confined.run(func() {
		s.child, err = p.children.start(s.leader != nil, func() (int, error) {
			pid := int(C.spawn(&request)) //nolint:gocritic // It is about the code that cgo generates.
			if pid < 0 {
				return 0, os.NewSyscallError("clone", syscall.Errno(-pid))
			}
			return pid, nil
		})
	})
	proc.CloseFDs([]int{childsEnd, int(request.leader)})
	if err == nil {
		s.pid, err = awaitExecve(reports, r, s.wake)
	}
	if err != nil && s.leader != nil {
		_ = s.leader.Close()
	}
	return s, err
}

// wake continues a command that has not been executed yet, in case another process has stopped it.
func (s spawned) wake() {
	if s.leader != nil {
		_, _ = s.leader.Write([]byte{C.LEADER_CONTINUE})
	} else {
		_ = unix.Kill(s.child.pid, unix.SIGCONT)
	}
}

// awaitExecve follows a child's reports, and returns the command's pid. It calls wake whenever the child is slow.
func awaitExecve(reports *os.File, r spawnRequest, wake func()) (pid int, err error) {
	const slow = 250 * time.Millisecond
	for {
		var report struct{ Step, Value int32 }
		_ = reports.SetReadDeadline(time.Now().Add(slow))
		if err := binary.Read(reports, binary.NativeEndian, &report); errors.Is(err, os.ErrDeadlineExceeded) {
			wake()
			continue
		} else if err != nil {
			if errors.Is(err, io.EOF) && pid > 0 {
				return pid, nil
			}
			return 0, errors.New("the command was killed while it started")
		}
		switch errno := syscall.Errno(report.Value); report.Step {
		case C.SPAWN_CHDIR:
			return 0, proc.DirError(r.dir, errno)
		case C.SPAWN_EXECVE:
			return 0, execveError{errno}
		case C.SPAWN_SET_UP:
			return 0, os.NewSyscallError("setting up the command", errno)
		}
		if pid = int(report.Value); r.pause != nil {
			if err := r.pause(pid); err != nil {
				return 0, err
			}
			_, _ = reports.Write([]byte{0})
		}
	}
}

// packetPair returns a socket that Go polls, and its other end, which blocks.
func packetPair() (own *os.File, other int, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "child"), fds[1], nil
}

// cStrings returns a list that ends with NULL.
func cStrings(texts []string) **C.char {
	list := (**C.char)(C.calloc(C.size_t(len(texts)+1), C.size_t(unsafe.Sizeof(uintptr(0)))))
	for i, text := range texts {
		unsafe.Slice(list, len(texts))[i] = C.CString(text)
	}
	return list
}

func freeStrings(list **C.char, count int) {
	for _, text := range unsafe.Slice(list, count) {
		C.free(unsafe.Pointer(text))
	}
	C.free(unsafe.Pointer(list))
}
