//go:build linux

// Command probe makes the system calls that tests need and a shell lacks. It exits 1 if the call fails.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	if err := probe(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "probe %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func probe(name string, args []string) error {
	switch name {
	case "connect": // NETWORK ADDRESS: print what the server sends
		conn, err := net.Dial(args[0], args[1])
		if err == nil {
			_, err = io.Copy(os.Stdout, conn)
		}
		return err
	case "socket": // FAMILY: make one, and connect it to nothing
		family, err := strconv.Atoi(args[0])
		if err == nil {
			_, err = unix.Socket(family, unix.SOCK_STREAM, 0)
		}
		return err
	case "type": // TEXT: push a line into the terminal's input
		for _, char := range []byte(args[0] + "\n") {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&char))); errno != 0 {
				return errno
			}
		}
		return nil
	case "trace": // PID
		pid, err := strconv.Atoi(args[0])
		if err == nil {
			err = unix.PtraceSeize(pid)
		}
		return err
	case "setcap": // FILE: give it CAP_NET_BIND_SERVICE
		return unix.Setxattr(args[0], "security.capability", append([]byte{1, 0, 0, 2, 0, 4}, make([]byte, 14)...), 0)
	case "create-setuid": // FILE
		_, err := unix.Open(args[0], unix.O_CREAT|unix.O_WRONLY, unix.S_ISUID|0o755)
		return err
	case "openat2-setuid": // FILE
		_, err := unix.Openat2(unix.AT_FDCWD, args[0], &unix.OpenHow{Flags: unix.O_CREAT | unix.O_WRONLY, Mode: unix.S_ISUID | 0o755})
		return err
	case "openat2-beneath": // FOLDER FILE: open the file from the folder, as GNU tar does
		dir, err := unix.Openat2(unix.AT_FDCWD, args[0], &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY, Resolve: unix.RESOLVE_BENEATH})
		if err == nil {
			_, err = unix.Openat2(dir, args[1], &unix.OpenHow{Resolve: unix.RESOLVE_BENEATH})
		}
		return err
	case "without-landlock": // COMMAND...
		return runFiltered(args, refuse(unix.SYS_LANDLOCK_CREATE_RULESET, unix.ENOSYS))
	case "with-landlock-abi": // LEVEL COMMAND...
		abi, err := strconv.Atoi(args[0])
		if err == nil {
			err = runWithLandlockABI(abi, args[1:])
		}
		return err
	case "without-layer": // LAYER COMMAND...
		return runWithoutLayer(args[0], args[1:])
	case "truncate": // FILE
		return unix.Truncate(args[0], 0)
	case "rename": // OLD NEW: unlike mv, with no copy to fall back on
		return unix.Rename(args[0], args[1])
	case "exchange": // PATH PATH
		return unix.Renameat2(unix.AT_FDCWD, args[0], unix.AT_FDCWD, args[1], unix.RENAME_EXCHANGE)
	case "without-listener": // COMMAND...
		return runWithListenerTaken(args)
	case "without-user-namespaces": // COMMAND...
		filter := append(refuse(unix.SYS_CLONE3, unix.ENOSYS), refuseNewUser(unix.SYS_CLONE)...)
		return runFiltered(args, append(filter, refuseNewUser(unix.SYS_UNSHARE)...))
	}
	return os.ErrInvalid
}

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	callNumber    = 0
	firstArgument = 16
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func answer(action uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_RET, K: action} }

func refuse(call uint32, errno syscall.Errno) []unix.SockFilter {
	return []unix.SockFilter{
		load(callNumber), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
		answer(unix.SECCOMP_RET_ERRNO | uint32(errno)),
	}
}

func refuseNewUser(call uint32) []unix.SockFilter {
	return []unix.SockFilter{
		load(callNumber), {Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 3},
		load(firstArgument), {Code: unix.BPF_JMP | unix.BPF_JSET, K: unix.CLONE_NEWUSER, Jf: 1},
		answer(unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)),
	}
}

// runFiltered becomes the command, on what seems to be a kernel that lacks something.
func runFiltered(command []string, filter []unix.SockFilter) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	if _, err := install(filter, 0); err != nil {
		return err
	}
	return unix.Exec(path, command, os.Environ())
}

// runWithListenerTaken runs a command under a filter that has a listener already. The kernel allows only one.
func runWithListenerTaken(command []string) error {
	if _, err := install(nil, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER); err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	return err
}

// install filters this thread, and what it starts. Other calls are allowed.
func install(filter []unix.SockFilter, flags uintptr) (listener uintptr, err error) {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	filter = append(filter, answer(unix.SECCOMP_RET_ALLOW))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return listener, nil
}
