//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// interception sees a thread's call before the kernel does. It returns the result that the call is to have, or 0 to keep the kernel's.
type interception func(pid int, args [6]uint64) (int64, error)

// runTraced runs a command, and intercepts one of its calls. It uses ptrace, since the file broker needs the only seccomp listener.
// To reach the memory of an init, it needs the init to be in a user namespace below its own.
func runTraced(command []string, call uint32, change interception) error {
	if _, err := install([]unix.SockFilter{
		load(callNumber), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
		answer(unix.SECCOMP_RET_TRACE),
	}, 0); err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	const options = unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL |
		unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACEEXEC
	results := map[int]int64{}
	for first := true; ; first = false {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if err == nil && first {
			err = unix.PtraceSetOptions(pid, options)
		}
		switch {
		case err != nil:
			return err
		case status.Stopped():
			// A thread that is killed meanwhile is no failure.
			if err := resume(pid, status, change, results); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		case pid == cmd.Process.Pid:
			os.Exit(status.ExitStatus())
		}
	}
}

// resume lets a stopped thread go on. results has, by thread, what its call is to return in the end.
func resume(pid int, status unix.WaitStatus, change interception, results map[int]int64) error {
	const endOfCall = unix.SIGTRAP | 0x80
	switch signal := status.StopSignal(); {
	case status.TrapCause() == unix.PTRACE_EVENT_SECCOMP:
		// This is the kernel's ptrace_syscall_info.
		var call struct {
			_    [4]uint64
			args [6]uint64
		}
		if err := ptrace(unix.PTRACE_GET_SYSCALL_INFO, pid, unsafe.Sizeof(call), unsafe.Pointer(&call)); err != nil {
			return err
		}
		result, err := change(pid, call.args)
		if err != nil || result == 0 {
			return errors.Join(err, unix.PtraceCont(pid, 0))
		}
		results[pid] = result
		return unix.PtraceSyscall(pid, 0)
	case status.TrapCause() == unix.PTRACE_EVENT_EXEC && needsOtherTracer(pid):
		return unix.PtraceDetach(pid)
	case signal == endOfCall:
		return errors.Join(setResult(pid, results[pid]), unix.PtraceCont(pid, 0))
	case signal == unix.SIGTRAP, signal == unix.SIGSTOP:
		return unix.PtraceCont(pid, 0)
	default:
		return unix.PtraceCont(pid, int(signal))
	}
}

// needsOtherTracer reports whether a process is a sandbox's command, which its broker may trace, or a check's witness, which a probe does.
func needsOtherTracer(pid int) bool {
	read := func(pid any, name string) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%v/%s", pid, name))
		return string(text)
	}
	hasArgument := func(pid any, word string) bool {
		return slices.Contains(strings.Split(read(pid, "cmdline"), "\x00"), word)
	}
	_, parent, _ := strings.Cut(read(pid, "status"), "\nPPid:\t")
	parent, _, _ = strings.Cut(parent, "\n")
	return hasArgument(parent, "pid1") || hasArgument(pid, "probe-witness")
}

// access is unix.ProcessVMReadv or unix.ProcessVMWritev.
type access func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error)

func transfer(how access, pid int, address uint64, data []byte) error {
	_, err := how(pid, []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	return err
}

func setResult(pid int, result int64) error {
	var registers [64]int64
	set := unix.Iovec{Base: (*byte)(unsafe.Pointer(&registers)), Len: uint64(unsafe.Sizeof(registers))}
	if err := ptrace(unix.PTRACE_GETREGSET, pid, unix.NT_PRSTATUS, unsafe.Pointer(&set)); err != nil {
		return err
	}
	registers[map[string]int{"amd64": 10, "arm64": 0}[runtime.GOARCH]] = result // rax or x0
	return ptrace(unix.PTRACE_SETREGSET, pid, unix.NT_PRSTATUS, unsafe.Pointer(&set))
}

func ptrace(request, pid int, address uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), address, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}
