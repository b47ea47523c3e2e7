//go:build linux

// Package seccomp compiles and installs the two seccomp filters of a Linux sandbox, without libseccomp.
// The init calls [Filter.Load] for the deny rules of config.json, and [Filter.Listen] for the system calls that the
// file broker decides on. The broker receives those calls through a [Listener].
package seccomp

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Filter is a compiled BPF program, as the kernel reads it.
type Filter []byte

// Compile returns the filter for Load. A call that no rule denies is allowed, unless it is
// newer than the rules or uses another ABI (32-bit or x32), whose numbers the rules don't cover.
func Compile(rules []specs.LinuxSyscall) (Filter, error) { return encode(compileRules(rules)) }

// CompileTraps returns the filter for Listen. It relies on that of Compile to refuse other ABIs.
func CompileTraps(traps []Trap) (Filter, error) { return encode(compileTraps(traps)) }

func encode(program []unix.SockFilter, err error) (Filter, error) {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(program))), len(program)*unix.SizeofSockFilter), err
}

// Load filters every thread of this process, and every process that it starts.
func (f Filter) Load() error {
	_, err := f.install(unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH)
	return err
}

// Listen filters the calling thread, and every process that it starts.
func (f Filter) Listen() (Listener, error) {
	fd, err := f.install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	interruptible := errors.Is(err, unix.EINVAL) // The second flag needs Linux 5.19.
	if interruptible {
		fd, err = f.install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	return Listener{FD: fd, Interruptible: interruptible}, err
}

func (f Filter) install(flags uintptr) (fd int, err error) {
	// Without SPEC_ALLOW, kernels before 5.16 slow the whole process down.
	flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	filter := unix.SockFprog{Len: uint16(len(f) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(f)))}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return -1, os.NewSyscallError("seccomp", errno)
	}
	return int(result), nil
}

// CanListen returns the reason why a child of this process could not use a listener, or nil if it could.
func CanListen() error { return canListen("3") }

// CanListenWithoutCapabilities is CanListen for a broker that has no user namespace, and so no capability over its callers.
func CanListenWithoutCapabilities() error { return canListen("2") }

// canListen takes the lowest of Yama's scopes that keeps the broker from reading a caller's memory.
func canListen(forbiddingScope string) error {
	action := uint32(unix.SECCOMP_RET_USER_NOTIF)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action))); errno != 0 {
		return errors.New("this kernel has no seccomp notifications")
	}
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if scope := strings.TrimSpace(string(text)); scope >= forbiddingScope {
		return fmt.Errorf("kernel.yama.ptrace_scope is %s, which forbids reading the arguments of a call", scope)
	}
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err == nil && mode == unix.SECCOMP_MODE_DISABLED {
		return nil
	}
	result := make(chan error)
	go tryOnSpareThread(result)
	return <-result
}

// tryOnSpareThread installs an empty filter on a thread that then exits, since a filter can't be removed.
func tryOnSpareThread(result chan<- error) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// The main thread never ends, so keep it busy while another thread makes the attempt.
		defer runtime.UnlockOSThread()
		other := make(chan error)
		go tryOnSpareThread(other)
		result <- <-other
		return
	}
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	empty, _ := CompileTraps(nil)
	listener, err := empty.Listen()
	switch {
	case errors.Is(err, unix.EBUSY):
		err = errors.New("lnk runs under another program's seccomp listener, and the kernel allows only one")
	case err != nil:
		err = fmt.Errorf("a seccomp listener can't be made (%w)", err)
	default:
		_ = unix.Close(listener.FD)
	}
	result <- err
}
