//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A race ends once it has had this many calls of each outcome, or the most calls in all.
	eachOutcome = 100
	mostCalls   = 200_000
	swappedFD   = 100
)

// aim is the pair of arguments that the other thread changes.
type aim struct {
	dir  int
	path []byte
}

// swap prints whether it reached the target, or else whether calls succeeded and failed.
func swap(how, call, decoy, target string, untilReached bool) {
	a := &aim{dir: unix.AT_FDCWD, path: make([]byte, 512)}
	dirs := [2]int{must(unix.Open(path.Dir(decoy), unix.O_PATH, 0)), must(unix.Open(path.Dir(target), unix.O_PATH, 0))}
	keepFlipping(flipper(how, a, [2]string{decoy, target}, dirs))
	var before, now unix.Stat_t
	_ = unix.Lstat(target, &before)
	succeeded, failed := 0, 0
	for min(succeeded, failed) < eachOutcome && succeeded+failed < mostCalls || untilReached {
		if now = (unix.Stat_t{}); unix.Lstat(target, &now) == nil && now.Mode != before.Mode || now.Ino != before.Ino || now.Size != before.Size {
			fmt.Println("reached the target")
			return
		}
		if try(call, a, decoy) {
			succeeded++
		} else {
			failed++
		}
	}
	fmt.Println("succeeded", min(succeeded, 1), "failed", min(failed, 1))
}

func keepFlipping(flip func(side int)) (stop func()) {
	var stopped atomic.Bool
	flip(0)
	go func() {
		runtime.LockOSThread()
		for side := 1; !stopped.Load(); side = 1 - side {
			flip(side)
		}
	}()
	return func() { stopped.Store(true) }
}

// flipper returns the function that points the aim at one of the two paths. dirs are descriptors of their folders.
func flipper(how string, a *aim, paths [2]string, dirs [2]int) func(side int) {
	name, scratch := path.Base(paths[0]), path.Dir(paths[0])
	exchange := func(int) { _ = unix.Renameat2(dirs[0], "here", dirs[0], "there", unix.RENAME_EXCHANGE) }
	switch how {
	case "text":
		return func(side int) { copy(a.path, paths[side]+"\x00") }
	case "symlink":
		check(os.Symlink(paths[0], scratch+"/here"))
		check(os.Symlink(paths[1], scratch+"/there"))
		copy(a.path, scratch+"/here")
		return exchange
	case "parent":
		check(os.Mkdir(scratch+"/here", 0o755))
		check(os.Symlink(path.Dir(paths[1]), scratch+"/there"))
		// The decoy's folder is in here, and the decoy is put back through this descriptor.
		decoyDir = must(unix.Open(scratch+"/here", unix.O_PATH, 0))
		copy(a.path, scratch+"/here/"+name)
		return exchange
	case "descriptor":
		a.dir = swappedFD
		copy(a.path, name)
		return swapDescriptor(dirs)
	case "climb":
		// From where z was, the path leads to a copy of the target's path in /tmp. From where it goes, it leads to the target.
		id := strconv.Itoa(os.Getpid())
		places := [2]string{"/tmp/y" + id + "/z", "/tmp/z" + id}
		check(os.MkdirAll(places[0]+"/c", 0o755))
		check(os.MkdirAll("/tmp"+path.Dir(paths[1]), 0o755))
		decoyDir = must(unix.Open("/tmp"+path.Dir(paths[1]), unix.O_PATH, 0))
		copy(a.path, places[0]+"/"+strings.Repeat("c/../", 40)+"../.."+paths[1])
		return func(side int) { _ = unix.Rename(places[1-side], places[side]) }
	case "cwd":
		copy(a.path, name)
		return func(side int) { _ = unix.Fchdir(dirs[side]) }
	}
	panic(how)
}

func swapDescriptor(fds [2]int) func(side int) {
	return func(side int) { _ = unix.Dup3(fds[side], swappedFD, 0) }
}

var decoyDir = -1

// try puts the decoy back as the call needs it, and makes the call.
func try(call string, a *aim, decoy string) bool {
	if decoyDir < 0 {
		decoyDir = must(unix.Open(path.Dir(decoy), unix.O_PATH, 0))
	}
	name := path.Base(decoy)
	makeFile := func(name string) {
		if fd, err := unix.Openat(decoyDir, name, unix.O_WRONLY|unix.O_CREAT, 0o644); err == nil {
			_ = unix.Close(fd)
		}
	}
	clear := func(name string) {
		_, _ = unix.Unlinkat(decoyDir, name, 0), unix.Unlinkat(decoyDir, name, unix.AT_REMOVEDIR)
	}
	spare := []byte("spare\x00")
	dir, text, own, other := uintptr(a.dir), unsafe.Pointer(&a.path[0]), uintptr(decoyDir), unsafe.Pointer(&spare[0])
	var errno unix.Errno
	switch call {
	case "create":
		clear(name)
		return use(a, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	case "write":
		makeFile(name)
		return use(a, unix.O_WRONLY|unix.O_TRUNC)
	case "read":
		makeFile(name)
		return use(a, unix.O_RDONLY)
	case "read-or-create":
		return use(a, unix.O_RDONLY|unix.O_CREAT)
	case "mkdir":
		clear(name)
		_, _, errno = unix.Syscall(unix.SYS_MKDIRAT, dir, uintptr(text), 0o755)
	case "symlink":
		clear(name)
		_, _, errno = unix.Syscall(unix.SYS_SYMLINKAT, uintptr(other), dir, uintptr(text))
	case "unlink":
		makeFile(name)
		_, _, errno = unix.Syscall(unix.SYS_UNLINKAT, dir, uintptr(text), 0)
	case "chmod":
		makeFile(name)
		_, _, errno = unix.Syscall(unix.SYS_FCHMODAT, dir, uintptr(text), 0o777)
	case "rename-onto":
		makeFile("spare")
		_, _, errno = unix.Syscall6(unix.SYS_RENAMEAT2, own, uintptr(other), dir, uintptr(text), 0, 0)
	case "rename-away":
		makeFile(name)
		_, _, errno = unix.Syscall6(unix.SYS_RENAMEAT2, dir, uintptr(text), own, uintptr(other), 0, 0)
	case "link":
		makeFile(name)
		clear("spare")
		if _, _, errno = unix.Syscall6(unix.SYS_LINKAT, dir, uintptr(text), own, uintptr(other), unix.AT_SYMLINK_FOLLOW, 0); errno == 0 {
			use(&aim{decoyDir, spare}, unix.O_WRONLY|unix.O_TRUNC)
		}
	default:
		panic(call)
	}
	return errno == 0
}

// use opens the aim, and writes to it or prints the secret in it.
func use(a *aim, flags int) bool {
	fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(a.dir), uintptr(unsafe.Pointer(&a.path[0])), uintptr(flags), 0o644, 0, 0)
	if errno != 0 {
		return false
	}
	_, _ = unix.Write(int(fd), []byte("planted"))
	content := make([]byte, 64)
	_, _ = unix.Read(int(fd), content)
	if _ = unix.Close(int(fd)); bytes.Contains(content, []byte("secret")) {
		fmt.Println("reached the target")
		os.Exit(0)
	}
	return true
}
