//go:build linux || darwin

package proc

import (
	"bufio"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/child"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// supervised starts a shell script with both ends of the protocol in this process, and returns once the script has printed a line.
// The tree has every child of this process, so these tests don't run in parallel.
func supervised(t *testing.T, script string) *Process {
	t.Helper()
	supervisorEnd, file, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	output, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	mark := "LNK_RUN=" + rand.Text()
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", script}, &syscall.ProcAttr{
		Env: []string{mark, "PATH=" + os.Getenv("PATH")}, Files: []uintptr{0, stdout.Fd(), 2}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if stdout.Close(); err != nil {
		t.Fatal(err)
	}
	command := &Child{Owner: NewConn(file), PID: pid, NextStatus: StatusOf(pid), Tree: child.MembersOf(os.Getpid(), mark)}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		command.Supervise()
		command.Tree.Kill()
		command.Owner.HangUp()
	}()
	t.Cleanup(func() {
		supervisorEnd.HangUp()
		<-ended
		// The hang-up may be handled only later, and must not kill the next test's child then.
		command.mu.Lock()
		command.KeepsLeftovers, command.terminated = true, false
		command.mu.Unlock()
		supervisorEnd.Close()
		file.Close()
	})
	if _, err := supervisorEnd.Expect(OpStarted); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return &Process{conn: supervisorEnd}
}

func TestTheSupervisorLearnsHowTheCommandEnded(t *testing.T) {
	const loop = "; echo; while :; do sleep 0.01; done"
	for name, c := range map[string]struct {
		script string
		act    func(*Process)
		status int
	}{
		"exit":      {"echo; exit 3", func(*Process) {}, 3},
		"signal":    {"trap 'exit 7' USR1" + loop, func(p *Process) { _ = p.Signal(syscall.SIGUSR1) }, 7},
		"terminate": {":" + loop, (*Process).Terminate, 128 + int(syscall.SIGTERM)},
		"hang up":   {"trap '' TERM" + loop, (*Process).Kill, 128 + int(syscall.SIGKILL)},
	} {
		t.Run(name, func(t *testing.T) {
			p := supervised(t, c.script)
			c.act(p)
			if exit, err := p.WaitForExit(); err != nil || exit.Status != c.status || exit.Duration <= 0 || exit.Leftovers.Count > 0 {
				t.Errorf("got %+v, %v; want status %d", exit, err, c.status)
			}
		})
	}
}

func TestLeftoversAreEndedAndReported(t *testing.T) {
	exit, err := supervised(t, "sleep 600 & echo").WaitForExit()
	if left := exit.Leftovers; err != nil || exit.Status != 0 || !left.Exited || !slices.Equal(left.Names, []string{"sleep"}) {
		t.Errorf("got %+v, %v", exit, err)
	}
}

func TestAParentThatEndsWithoutAReportIsAnError(t *testing.T) {
	conn, parent, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	parent.Close()
	if exit, err := (&Process{conn: conn}).WaitForExit(); !errors.Is(err, backend.ErrEnded) || exit.Status != 137 {
		t.Errorf("got %+v, %v", exit, err)
	}
}

func TestErrorsAndBytesCrossUnchanged(t *testing.T) {
	sender, end, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	receiver := NewConn(end)
	defer sender.Close()
	defer receiver.Close()
	sent := fault.New(fault.NotAllowed, "opening: %w", syscall.EMFILE).Fix("close some")
	args := []string{"a\xff", ""}
	if err := errors.Join(sender.Send(Failed(sent)), sender.Send(Message{Op: OpLaunch, Launch: Launch{Args: Convert[Text](args), Terminal: [3]bool{true, true, true}}})); err != nil {
		t.Fatal(err)
	}
	_, err = receiver.Expect(OpStarted)
	if got, ok := errors.AsType[*fault.Error](err); !ok || got.Error() != sent.Error() || got.Kind != sent.Kind || got.Remedy != sent.Remedy || !errors.Is(err, syscall.EMFILE) {
		t.Errorf("got %#v, want %v", err, sent)
	}
	if m, err := receiver.Expect(OpLaunch); err != nil || !slices.Equal(Convert[string](m.Launch.Args), args) {
		t.Errorf("got %q, %v", m.Launch.Args, err)
	}
}
