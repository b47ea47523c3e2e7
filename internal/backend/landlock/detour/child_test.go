//go:build linux

package detour

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

const (
	sceneVariable  = "DETOUR_TEST_SCENE"
	newProgramName = "new-program"
	childMask      = 1<<(unix.SIGUSR1-1) | 1<<(unix.SIGWINCH-1)
)

// scene is the call that a child makes.
type scene struct {
	Call         uint32
	IsMainThread bool
	// IsInterrupted lets the tracer's interrupt end the wait, so that the kernel prepares to restart the call.
	// Before a fix in Linux 6.18, that happens with any listener whose answer comes before the caller has woken.
	IsInterrupted bool
}

func (s scene) encode() string {
	text, _ := json.Marshal(s)
	return string(text)
}

// report is the state of the child's thread after the call.
type report struct {
	Errno        unix.Errno
	IsNewProgram bool
	Folder       string
	Mask         uint64
}

func (r report) String() string {
	return fmt.Sprintf("errno %d, new program %t, folder %s, mask %#x", r.Errno, r.IsNewProgram, r.Folder, r.Mask)
}

// Only a lock that is taken during initialization keeps TestMain on the main thread.
var _ = func() bool { runtime.LockOSThread(); return true }()

func TestMain(m *testing.M) {
	var s scene
	switch {
	case os.Args[0] == newProgramName:
		exitWith(report{IsNewProgram: true})
	case json.Unmarshal([]byte(os.Getenv(sceneVariable)), &s) != nil:
		m.Run()
	case s.IsMainThread:
		s.play()
	default:
		go s.play()
		select {}
	}
}

// play prints the number of its listener, and makes the call with a path that does not exist.
func (s scene) play() {
	runtime.LockOSThread()
	// With the runtime's own signal blocked, nothing but the tracer interrupts the wait.
	check(unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{childMask | preemption}}, nil))
	fmt.Println(s.listen())
	path, err := unix.BytePtrFromString("/no-such-path")
	check(err)
	argv, err := syscall.SlicePtrFromStrings([]string{newProgramName})
	check(err)
	envp := []*byte{nil}
	_, _, errno := unix.Syscall6(uintptr(s.Call), uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(&argv[0])), uintptr(unsafe.Pointer(&envp[0])), 0x44, 0x55, 0x66)
	exitWith(report{Errno: errno})
}

const preemption = 1 << (unix.SIGURG - 1)

func (s scene) listen() int {
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	filter, err := seccomp.CompileTraps([]seccomp.Trap{{Call: s.Call}})
	check(err)
	if !s.IsInterrupted {
		listener, err := filter.Listen()
		check(err)
		return listener.FD
	}
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	check(errorOf(0, 0, errno))
	return int(fd)
}

func exitWith(r report) {
	var mask unix.Sigset_t
	check(unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask))
	folder, err := unix.Getwd()
	check(err)
	r.Folder, r.Mask = folder, mask.Val[0]&^preemption // A new program's runtime unblocks that one.
	fmt.Println(r)
	os.Exit(0)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
