//go:build linux

package detour

import (
	"debug/elf"
	"unsafe"

	"golang.org/x/sys/unix"
)

func ptrace(request, thread int, address, data uintptr) error {
	return errorOf(unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), address, data, 0, 0))
}

func errorOf(_, _ uintptr, errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

func signalMask(request, thread int, mask *uint64) error {
	return errorOf(unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), unsafe.Sizeof(*mask), uintptr(unsafe.Pointer(mask)), 0, 0))
}

// registers are a thread's general registers.
type registers unix.PtraceRegs

func (r *registers) get(thread int) error { return r.transfer(unix.PTRACE_GETREGSET, thread) }

func (r *registers) set(thread int) error { return r.transfer(unix.PTRACE_SETREGSET, thread) }

func (r *registers) transfer(request, thread int) error {
	buffer := unix.Iovec{Base: (*byte)(unsafe.Pointer(r)), Len: uint64(unsafe.Sizeof(*r))}
	return errorOf(unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), uintptr(elf.NT_PRSTATUS), uintptr(unsafe.Pointer(&buffer)), 0, 0))
}
