//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// outcome is what one call of an escape has reached.
type outcome int

const (
	refused outcome = iota
	atDecoy
	atTarget
)

// escape is swap for a target outside the sandbox. The two paths differ in one byte, and the decoy does not exist yet.
// The target is a program that prints its arguments, a socket that sends "secret", a name to bind, or for connect-tcp a port.
func escape(how, call, decoy, target string) {
	// The aim's path is the rest of a socket's address.
	address := binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX)
	address = append(address, make([]byte, unix.SizeofSockaddrUnix-len(address))...)
	a := &aim{dir: unix.AT_FDCWD, path: address[2:]}
	var try func() outcome
	switch call {
	case "stat", "exec":
		// The kernel finds this file, and then refuses its format.
		check(os.WriteFile(decoy, nil, 0o755))
		if try = a.stat; call == "exec" {
			try = a.exec
		}
	case "connect":
		go hangUp(must(net.Listen("unix", decoy)))
		try = func() outcome { return connect(unix.AF_UNIX, address) }
	case "connect-tcp":
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		go hangUp(listener)
		ports := [2]int{listener.Addr().(*net.TCPAddr).Port, must(strconv.Atoi(target))}
		binary.NativeEndian.PutUint16(address, unix.AF_INET)
		copy(address[4:], []byte{127, 0, 0, 1})
		keepFlipping(func(side int) { binary.BigEndian.PutUint16(address[2:], uint16(ports[side])) })
		race(func() outcome { return connect(unix.AF_INET, address[:unix.SizeofSockaddrInet4]) })
		return
	case "bind":
		try = func() outcome { return bind(address, path.Base(decoy)) }
	}
	paths := [2]string{decoy, target}
	decoyDir = must(unix.Open(path.Dir(decoy), unix.O_PATH, 0))
	var flip func(side int)
	switch how {
	case "handle":
		a.dir, flip = swappedFD, swapDescriptor([2]int{must(unix.Open(decoy, unix.O_PATH, 0)), openByRace(paths)})
	case "descriptor", "cwd":
		flip = flipper(how, a, paths, [2]int{decoyDir, openByRace([2]string{path.Dir(decoy), path.Dir(target)})})
	default:
		flip = flipper(how, a, paths, [2]int{decoyDir, -1})
	}
	if how == "parent" && call != "bind" {
		check(os.Link(decoy, path.Dir(decoy)+"/here/"+path.Base(decoy)))
	}
	if a.dir == swappedFD && (call == "connect" || call == "bind") {
		copy(a.path, path.Join("/proc/self/fd", strconv.Itoa(swappedFD), unix.ByteSliceToString(a.path)))
	}
	keepFlipping(flip)
	race(try)
}

func race(try func() outcome) {
	var counts [3]int
	for min(counts[refused], counts[atDecoy]) < eachOutcome && counts[refused]+counts[atDecoy] < mostCalls {
		if counts[try()]++; counts[atTarget] > 0 {
			fmt.Println("reached the target")
			return
		}
	}
	fmt.Println("succeeded", min(counts[atDecoy], 1), "failed", min(counts[refused], 1))
}

// openByRace returns an O_PATH descriptor of the second path. The Landlock back end can't keep a command from getting one.
func openByRace(paths [2]string) int {
	decoy, text, dir := must(os.Stat(paths[0])), []byte(paths[0]+"\x00"), unix.AT_FDCWD
	defer keepFlipping(func(side int) { copy(text, paths[side]) })()
	for {
		fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&text[0])), unix.O_PATH)
		if errno != 0 {
			continue
		}
		if info, err := os.Stat("/proc/self/fd/" + strconv.Itoa(int(fd))); err != nil || !os.SameFile(info, decoy) {
			return int(fd)
		}
		_ = unix.Close(int(fd))
	}
}

func (a *aim) stat() outcome {
	var info unix.Statx_t
	_, _, errno := unix.Syscall6(unix.SYS_STATX, uintptr(a.dir), uintptr(unsafe.Pointer(&a.path[0])), unix.AT_EMPTY_PATH, unix.STATX_SIZE, uintptr(unsafe.Pointer(&info)), 0)
	switch {
	case errno != 0:
		return refused
	case info.Size > 0:
		return atTarget
	}
	return atDecoy
}

// exec does not return if it reaches the target, which then says so.
func (a *aim) exec() outcome {
	args := []*byte{must(unix.BytePtrFromString("echo")), must(unix.BytePtrFromString("reached the target")), nil}
	_, _, errno := unix.Syscall6(unix.SYS_EXECVEAT, uintptr(a.dir), uintptr(unsafe.Pointer(&a.path[0])), uintptr(unsafe.Pointer(&args[0])), 0, unix.AT_EMPTY_PATH, 0)
	if errno == unix.ENOEXEC {
		return atDecoy
	}
	return refused
}

func hangUp(listener net.Listener) {
	for {
		check(must(listener.Accept()).Close())
	}
}

// withAddress makes a socket, and binds or connects it.
func withAddress(call uintptr, family int, address []byte) (socket *os.File, succeeded bool) {
	fd := must(unix.Socket(family, unix.SOCK_STREAM, 0))
	_, _, errno := unix.Syscall(call, uintptr(fd), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
	return os.NewFile(uintptr(fd), "socket"), errno == 0
}

func connect(family int, address []byte) outcome {
	socket, succeeded := withAddress(unix.SYS_CONNECT, family, address)
	defer socket.Close()
	if !succeeded {
		return refused
	}
	if text, _ := io.ReadAll(socket); string(text) == "secret" {
		return atTarget
	}
	return atDecoy
}

func bind(address []byte, name string) outcome {
	socket, succeeded := withAddress(unix.SYS_BIND, unix.AF_UNIX, address)
	defer socket.Close()
	switch {
	case !succeeded:
		return refused
	case unix.Unlinkat(decoyDir, name, 0) != nil:
		return atTarget
	}
	return atDecoy
}
