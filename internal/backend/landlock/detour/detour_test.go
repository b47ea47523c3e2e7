//go:build linux

package detour

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// caller is a child that waits in a trapped call.
type caller struct {
	seccomp.Notification
	t        *testing.T
	scene    scene
	listener seccomp.Listener
	output   *bufio.Reader
}

func startCaller(t *testing.T, s scene) *caller {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Dir = []string{sceneVariable + "=" + s.encode()}, "/"
	cmd.Stdin, cmd.Stderr = os.Stdin, os.Stderr
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	// Waiting any earlier would take the tracee's stops from the detour.
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })

	c := &caller{t: t, scene: s, output: bufio.NewReader(output)}
	var number int
	_, err = fmt.Fscanln(c.output, &number)
	must(t, err)
	process, err := unix.PidfdOpen(cmd.Process.Pid, 0)
	must(t, err)
	defer unix.Close(process)
	c.listener.FD, err = unix.PidfdGetfd(process, number, 0)
	if errors.Is(err, unix.EPERM) && os.Getenv("CI") != "true" {
		t.Skip("this test needs pidfd_getfd, which a container's default seccomp profile forbids")
	}
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(c.listener.FD) })
	must(t, c.receive(&c.Notification))
	if isMain := int(c.Thread) == cmd.Process.Pid; isMain != s.IsMainThread {
		t.Fatalf("thread %d of process %d made the call", c.Thread, cmd.Process.Pid)
	}
	return c
}

func (c *caller) receive(n *seccomp.Notification) error {
	for {
		if err := c.listener.Receive(n); !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
}

// redirect repeats the call with another path, and returns the registers with which the thread goes on.
func (c *caller) redirect(path string) (r registers) {
	c.t.Helper()
	done := make(chan struct{})
	must(c.t, Start(Call{
		Thread: int(c.Thread), Number: uint64(c.Call.Number), Next: c.Call.Address, Size: len(path) + 1, IsExec: c.scene.Call == unix.SYS_EXECVE,
		Change: func(address uint64) ([]byte, [6]uint64) {
			return append([]byte(path), 0), [6]uint64{address, c.Call.Args[1], c.Call.Args[2]}
		},
		Release: func() {
			if !c.scene.IsInterrupted {
				_ = c.listener.Return(c.ID, 0, unix.ENOMSG)
			}
		},
		// There is nothing to read if an exec has given the thread another ID.
		Done: func() { _ = r.get(int(c.Thread)); close(done) },
	}))
	// The new call is trapped too.
	for {
		select {
		case <-done:
			return r
		default:
		}
		polled := []unix.PollFd{{Fd: int32(c.listener.FD), Events: unix.POLLIN}}
		_, _ = unix.Poll(polled, 5)
		var repeated seccomp.Notification
		if polled[0].Revents&unix.POLLIN != 0 && c.listener.Receive(&repeated) == nil {
			_ = c.listener.Continue(repeated.ID)
		}
	}
}

func (c *caller) wantReport(want report) {
	c.t.Helper()
	got, err := io.ReadAll(c.output)
	must(c.t, err)
	if got := strings.TrimSpace(string(got)); got != want.String() {
		c.t.Errorf("the child reports %q, want %q", got, want)
	}
}

func (c *caller) wantIntact(r registers) {
	c.t.Helper()
	if got := r.asCall(c.Call); got != c.Call {
		c.t.Errorf("the registers have %#x, want %#x", got, c.Call)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func forEachCaller(t *testing.T, call uint32, test func(*testing.T, *caller)) {
	for name, s := range map[string]scene{
		"main thread":              {Call: call, IsMainThread: true},
		"other thread":             {Call: call},
		"main thread interrupted":  {Call: call, IsMainThread: true, IsInterrupted: true},
		"other thread interrupted": {Call: call, IsInterrupted: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, startCaller(t, s)) })
	}
}

func TestChdirReachesTheOtherFolder(t *testing.T) {
	forEachCaller(t, unix.SYS_CHDIR, func(t *testing.T, c *caller) {
		folder, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		c.wantIntact(c.redirect(folder))
		c.wantReport(report{Folder: folder, Mask: childMask})
	})
}

func TestExecStartsTheOtherProgram(t *testing.T) {
	forEachCaller(t, unix.SYS_EXECVE, func(_ *testing.T, c *caller) {
		c.redirect(os.Args[0])
		c.wantReport(report{IsNewProgram: true, Folder: "/", Mask: childMask})
	})
}

func TestFailedCallChangesNothing(t *testing.T) {
	for name, call := range map[string]uint32{"chdir": unix.SYS_CHDIR, "execve": unix.SYS_EXECVE} {
		t.Run(name, func(t *testing.T) {
			forEachCaller(t, call, func(_ *testing.T, c *caller) {
				c.wantIntact(c.redirect(os.Args[0] + "/below-a-file"))
				c.wantReport(report{Errno: unix.ENOTDIR, Folder: "/", Mask: childMask})
			})
		})
	}
}

func TestTracedThreadIsLeftAlone(t *testing.T) {
	c := startCaller(t, scene{Call: unix.SYS_CHDIR})
	seized := make(chan error)
	tried := make(chan struct{})
	go func() {
		runtime.LockOSThread() // The end of this thread detaches the debugger.
		seized <- unix.PtraceSeize(int(c.Thread))
		<-tried
	}()
	must(t, <-seized)
	unexpected := func() { t.Error("Start called a function") }
	err := Start(Call{Thread: int(c.Thread), Release: unexpected, Done: unexpected})
	close(tried)
	if !errors.Is(err, unix.EPERM) {
		t.Fatalf("Start returned %v, want EPERM", err)
	}
	must(t, c.listener.Continue(c.ID))
	c.wantReport(report{Errno: unix.ENOENT, Folder: "/", Mask: childMask})
}
