//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id         uint64
	pid, flags uint32
	_          [2]uint64 // the call's number, its architecture and its address
	args       [6]uint64
}

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// runWithLandlockABI runs a command on what seems to be a kernel with an older Landlock:
// it gives that version, and refuses a ruleset with anything that came later.
func runWithLandlockABI(abi int, command []string) error {
	listener, err := install([]unix.SockFilter{
		load(callNumber), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		answer(unix.SECCOMP_RET_USER_NOTIF),
	}, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if err != nil {
		return err
	}
	go func() {
		for {
			var call notification
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno == 0 {
				reply := olderKernel(abi, call)
				_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
			}
		}
	}()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	return err
}

func olderKernel(abi int, call notification) response {
	if call.args[2] == unix.LANDLOCK_CREATE_RULESET_VERSION {
		return response{id: call.id, value: int64(abi)}
	}
	var ruleset [24]byte
	local, remote := unix.Iovec{Base: &ruleset[0], Len: uint64(len(ruleset))}, unix.RemoteIovec{Base: uintptr(call.args[0]), Len: len(ruleset)}
	_, err := unix.ProcessVMReadv(int(call.pid), []unix.Iovec{local}, []unix.RemoteIovec{remote}, 0)
	files, network, scopes := binary.NativeEndian.Uint64(ruleset[:]), binary.NativeEndian.Uint64(ruleset[8:]), binary.NativeEndian.Uint64(ruleset[16:])
	fileRights := []int{1: 13, 14, 15, 15, 16, 16, 16, 16}[abi]
	if err != nil || files>>fileRights != 0 || network != 0 && abi < 4 || scopes != 0 && abi < 6 {
		return response{id: call.id, errno: -int32(unix.EINVAL)}
	}
	return response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
}
