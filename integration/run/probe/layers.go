//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// runWithoutLayer runs a command whose sandboxes lack one layer of the Landlock back end, although the kernel seems to have applied it.
func runWithoutLayer(layer string, command []string) error {
	const secondArgument = firstArgument + 8
	switch layer {
	case "landlock":
		return runFiltered(command, refuse(unix.SYS_LANDLOCK_RESTRICT_SELF, 0))
	case "deny-filter": // It is the only one that is for every thread.
		return runFiltered(command, []unix.SockFilter{
			load(callNumber), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_SECCOMP, Jf: 3},
			load(secondArgument), {Code: unix.BPF_JMP | unix.BPF_JSET, K: unix.SECCOMP_FILTER_FLAG_TSYNC, Jf: 1},
			answer(unix.SECCOMP_RET_ERRNO),
		})
	}
	return runTraced(command, unix.SYS_SECCOMP, func(pid int, args [6]uint64) (int64, error) {
		if args[0] != unix.SECCOMP_SET_MODE_FILTER || args[1]&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 {
			return 0, nil
		}
		return 0, removeTraps(pid, args[2], layer)
	})
}

// removeTraps takes a layer's calls out of the broker's filter, whose struct sock_fprog is at an address of the process.
func removeTraps(pid int, address uint64, layer string) error {
	var header [16]byte
	if err := transfer(unix.ProcessVMReadv, pid, address, header[:]); err != nil {
		return err
	}
	program, at := make([]unix.SockFilter, binary.NativeEndian.Uint16(header[:])), binary.NativeEndian.Uint64(header[8:])
	data := unsafe.Slice((*byte)(unsafe.Pointer(&program[0])), len(program)*unix.SizeofSockFilter)
	err := transfer(unix.ProcessVMReadv, pid, at, data)
	// After the load of the call's number, each call has one comparison, which jumps over its block.
	for i := 1; i < len(program)-1; i += 1 + int(program[i].Jf) {
		if layerOf(program[i].K) == layer {
			program[i].K = math.MaxUint32
		}
	}
	return errors.Join(err, transfer(unix.ProcessVMWritev, pid, at, data))
}

func layerOf(call uint32) string {
	switch {
	case slices.Contains([]uint32{
		unix.SYS_SOCKET, unix.SYS_SOCKETPAIR, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_CONNECT, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME,
		unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKOPT,
	}, call):
		return "socket-calls"
	case slices.Contains([]uint32{unix.SYS_KILL, unix.SYS_PRLIMIT64, unix.SYS_SETPRIORITY, unix.SYS_SHMAT, unix.SYS_SHMCTL}, call):
		return "process-calls"
	}
	return "file-calls"
}
