//go:build linux || darwin

package seatbelt

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/child"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// The descriptors of the keeper and the entry stage, after the standard three.
const (
	parentFD = 3
	// extraFD is the run's lock for the keeper, and the command's standard error for the entry stage.
	extraFD = 4
)

func errInternalCommand() error {
	return fault.New(fault.Usage, "only lnk itself runs this").Fix("use `lnk sandbox run`")
}

// Keep runs the keeper, which is the command's parent outside the sandbox.
func Keep() error {
	// It ends every process in its session, so that session must be its own.
	if session, _ := unix.Getsid(0); session != os.Getpid() || os.Getenv(sibling.VersionVariable) == "" {
		return errInternalCommand()
	}
	// Its terminal hangs up when the supervisor dies, which is when the keeper is needed.
	child.SurviveTerminalSignals()
	supervisor := proc.Inherit(parentFD)
	m, err := supervisor.Expect(proc.OpExec)
	if err != nil {
		return err
	}
	owner := proc.Inherit(m.FDs[0])
	if m, err = owner.Expect(proc.OpLaunch); err != nil {
		return err
	}
	k := &keeper{launch: m.Launch, members: child.MembersOf(os.Getpid(), m.Launch.Mark), terminated: make(chan struct{}), killed: make(chan struct{})}
	k.run(supervisor, owner)
	return nil
}

// keeper is the parent of one command, and stays for as long as any process of that command does.
type keeper struct {
	launch   proc.Launch
	command  proc.Child
	members  child.Members
	isEnding atomic.Bool
	// These close at the supervisor's OpTerminate, and when the supervisor is gone.
	terminated, killed chan struct{}
}

func (k *keeper) run(supervisor, owner *proc.Conn) {
	command := &k.command
	if command.Tree = k.members; !k.launch.IsMain {
		// Without the mark this is only the command's session, so its daemons outlive a kill.
		command.Tree, command.KeepsLeftovers = child.MembersOf(os.Getpid(), ""), true
		command.SandboxIsEnding = &k.isEnding
	}
	command.Resume = command.ResumeOn(slices.Index(k.launch.Terminal[:], true))
	err := errors.Join(sibling.Lnk.Check(), closeOnExec())
	if err == nil {
		err = startConfined(command, k.launch)
	}
	if err != nil {
		_ = owner.Send(proc.Failed(err))
		k.members.Kill()
		return
	}
	k.releaseStreams()
	command.Owner = owner
	go k.obey(supervisor)
	command.Supervise()
	if !k.launch.IsMain {
		_ = owner.Close()
		k.awaitLeftovers()
	}
	k.members.Kill()
	select {
	case <-k.killed:
	default:
		if !k.launch.IsMain {
			return
		}
	}
	// The sandbox is ending, and its supervisor may have died.
	for _, dir := range k.launch.Scratch {
		_ = store.RemoveTree(string(dir))
	}
}

// releaseStreams closes the keeper's copies of the command's pipes, whose readers wait for that.
func (k *keeper) releaseStreams() {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	for fd, isTerminal := range k.launch.Terminal {
		if !isTerminal {
			_ = unix.Dup2(int(null.Fd()), fd)
		}
	}
}

// obey carries out the supervisor's requests to end the sandbox.
func (k *keeper) obey(supervisor *proc.Conn) {
	terminate := sync.OnceFunc(func() {
		k.isEnding.Store(true)
		close(k.terminated)
		k.members.Terminate()
		// An interactive shell ignores SIGTERM, and ends when its terminal does.
		if !k.launch.IsMain && k.launch.Terminal != [3]bool{} {
			_ = unix.Kill(-k.command.PID, unix.SIGHUP)
		}
	})
	for {
		if _, err := supervisor.Expect(proc.OpTerminate); err != nil {
			break
		}
		terminate()
	}
	close(k.killed)
	if !k.launch.IsMain {
		// Its client then reports that the sandbox has ended, as on Linux, and not the status of the kill.
		k.command.Owner.HangUp()
	}
	k.members.Kill()
}

func (k *keeper) awaitLeftovers() {
	// Each look reads the whole process table, so it is frequent only while the sandbox ends.
	interval, terminated := 5*time.Second, k.terminated
	for !k.members.IsEmpty() {
		select {
		case <-time.After(interval):
		case <-terminated:
			interval, terminated = 10*time.Millisecond, nil
		case <-k.killed:
			return
		}
	}
}

// closeOnExec keeps every descriptor but the standard three from the command, including those
// that lnk itself inherited. Seatbelt does not check files that are already open.
func closeOnExec() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
	return err
}

// startConfined starts sandbox-exec, and returns when the entry stage has executed the command.
func startConfined(command *proc.Child, launch proc.Launch) error {
	stage, stagesEnd, err := proc.Pair()
	if err != nil {
		return err
	}
	defer stage.Close()
	launcherOutput, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer launcherOutput.Close()
	args := proc.Convert[string](launch.Launcher)
	command.PID, err = syscall.ForkExec(args[0], args, &syscall.ProcAttr{
		Files: []uintptr{0, 1, stderr.Fd(), stagesEnd.Fd(), 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: launch.Foreground, Ctty: max(slices.Index(launch.Terminal[:], true), 0)},
	})
	_, _ = stagesEnd.Close(), stderr.Close()
	if err != nil {
		return fault.New(fault.CannotConfine, "%s can't be started: %w", args[0], err).Fix("lnk needs it to confine on macOS; see docs/macos.md")
	}
	command.NextStatus = proc.StatusOf(command.PID)
	// This lets a background job hand the terminal over. If it came sooner, the command would inherit it.
	signal.Ignore(unix.SIGTTOU)
	go func() { _ = stage.Send(proc.Message{Op: proc.OpLaunch, Launch: launch}) }()
	output := make(chan string, 1)
	go func() {
		const maxOutput = 4096
		text, _ := io.ReadAll(io.LimitReader(launcherOutput, maxOutput))
		_, _ = io.Copy(io.Discard, launcherOutput)
		output <- strings.TrimSpace(string(text))
	}()
	if _, err := stage.Expect(proc.OpStarted); err != nil {
		return launcherError(command.Wait(), <-output)
	}
	// The socket closes when the exec succeeds.
	m, _ := stage.Receive()
	return m.Err()
}

// launcherError explains why sandbox-exec ended before the entry stage ran. Its output is the only evidence.
func launcherError(status int, output string) error {
	const statusBadProfile = 65
	const reportIt = "please report this, with the output of `lnk sandbox render --format seatbelt`"
	switch {
	case strings.Contains(output, "sandbox_apply"):
		return fault.New(fault.CannotConfine, "%s", output).Fix("Seatbelt sandboxes don't nest, so run lnk outside the one that it is in")
	case strings.Contains(output, "exceeds maximum"):
		return fault.New(fault.CannotConfine, "the profile is too large for Seatbelt: %s", output).
			Fix("grant, hide or protect a few folders in place of many paths")
	case status == statusBadProfile:
		return fault.New(fault.CannotConfine, "this macOS rejects lnk's profile: %s", output).Fix(reportIt)
	}
	return fault.New(fault.CannotConfine, "sandbox-exec ended with status %d before the command started: %s", status, output).Fix(reportIt)
}
