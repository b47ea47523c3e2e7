//go:build linux

// Package pid1 is the init of a Linux sandbox. It drops its privileges and loads the seccomp filter. It then starts each command
// under Landlock, and supervises it through package proc. When it exits, the kernel kills every process that is left.
// In the Landlock back end it is a subreaper, and not PID 1, so the runner does that.
package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
)

// Supervised is the argument, in place of "--" and the command, by which the runner says that descriptors 3 and 4
// lead to the supervisor and to the runner. Under another OCI runtime there is neither.
const Supervised = "--supervised"

const (
	supervisorFD = 3
	runnerFD     = 4
	timeoutGrace = 3 * time.Second
)

type initProcess struct {
	plan  Plan
	files files
	// These are nil under another runtime.
	supervisor, runner *proc.Conn
	children           *children

	timing     sync.Once
	confining  sync.Once
	confineErr error
	confined   confinedThread
	forwarding sync.Once
	listing    sync.Once
	listed     []string

	mainPID  atomic.Int64
	isEnding atomic.Bool
	// execs counts the other commands, from their launch until their exit has been reported.
	execs atomic.Int64
	// terminalJobs has the pids of those that have a terminal.
	terminalJobs sync.Map
}

// Main runs the init, and returns its exit status.
func Main() int {
	p := &initProcess{children: newChildren()}
	if len(os.Args) <= 3 || os.Args[3] != Supervised {
		return p.runAlone()
	}
	p.supervisor, p.runner = proc.Inherit(supervisorFD), proc.Inherit(runnerFD)
	if err := p.setUp(); err != nil {
		_ = p.supervisor.Send(proc.Failed(err))
		return fault.ExitStatus(err)
	}
	for {
		switch m, err := p.supervisor.Receive(); {
		case errors.Is(err, io.EOF):
			return backend.StatusKilled
		case err != nil: // The init is out of descriptors, and the command's owner sees its socket close.
		case m.Op == proc.OpExec:
			go p.serveCommand(proc.Inherit(m.FDs[0]))
		case m.Op == proc.OpTerminate:
			go p.end()
		case m.Op == proc.OpPrepare:
			reply := proc.Message{Op: proc.OpReady}
			var traced []string
			if p.plan.Image.Writable {
				// The broker keeps these as they are, so the first command must not find others.
				traced = p.listedPrograms(newEnvironment(p.plan.Env))
			} else if p.plan.Landlock.Programs {
				traced = p.files.listedPrograms(p.plan.Commands, newEnvironment(p.plan.Env), false)
			}
			if err := p.prepare(traced); err != nil {
				reply = proc.Failed(err)
			}
			_ = p.supervisor.Send(reply)
		}
	}
}

// runAlone runs the main command on the init's own streams, under another runtime.
func (p *initProcess) runAlone() int {
	c := &command{initProcess: p, launch: proc.Launch{IsMain: true}, streams: [3]int{0, 1, 2}, terminal: -1}
	if _, err := unix.IoctlGetInt(0, unix.TIOCGPGRP); err == nil {
		c.terminal, c.launch.Foreground = 0, true
	}
	err := p.setUp()
	if err == nil {
		err = c.start()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lnk:", sanitize.Line(err.Error()))
		return fault.ExitStatus(err)
	}
	exit := c.child.Supervise()
	if text := exit.Leftovers.Notice(); text != "" {
		fmt.Fprintln(os.Stderr, "lnk:", text)
	}
	return exit.Status
}

// setUp applies the restrictions that bind the init as well as the commands.
func (p *initProcess) setUp() (err error) {
	if p.runner == nil {
		p.plan, err = readPlan()
	} else {
		p.plan, err = receivePlan(p.runner)
	}
	if err != nil {
		return err
	}
	err = errors.Join(checkUser(p.plan.UID, p.plan.Image.BuildStep),
		// A command can then neither trace the init nor reach its descriptors.
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if p.plan.View != nil {
		p.files.view, err = view.New(*p.plan.View), errors.Join(err, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	}
	ignoreCrashSignals()
	for _, filter := range p.plan.Filters {
		err = errors.Join(err, filter.Load())
	}
	if err == nil && p.plan.Landlock.Alone && !p.plan.Landlock.Programs {
		// There are no mounts and no list of programs to wait for. The first request gets the error.
		_ = p.confine(nil)
	}
	return err
}

// prepare does what must wait until all mounts are in place, which the supervisor's first request implies.
func (p *initProcess) prepare(programs []string) error {
	if timeout := p.plan.Timeout; timeout > 0 {
		// The supervisor ends the sandbox more gently, but it may be suspended.
		p.timing.Do(func() { time.AfterFunc(timeout+timeoutGrace, func() { os.Exit(backend.StatusTimedOut) }) })
	}
	return p.confine(programs)
}

func (p *initProcess) confine(programs []string) error {
	p.confining.Do(func() { p.confineErr = p.startConfinedThread(programs) })
	return p.confineErr
}

// listedPrograms returns what [commands] allows, or nil if every program may start. The first command's launch
// fixes that, so no command can change where a listed name leads.
func (p *initProcess) listedPrograms(sandboxEnv environment) []string {
	p.listing.Do(func() {
		if p.plan.Landlock.Programs {
			p.listed = p.files.listedPrograms(p.plan.Commands, sandboxEnv, p.plan.Image.Writable)
		}
	})
	return p.listed
}

// end asks every process to end, and exits when they have. The supervisor limits how long that may take.
func (p *initProcess) end() {
	all := namespace{p}
	all.Terminate()
	// The exit of a main command ends the init, after it has been reported.
	for p.mainPID.Load() == 0 {
		if all.IsEmpty() {
			os.Exit(0)
		}
		time.Sleep(time.Millisecond)
	}
}

// forwardSignals passes on the signals that another runtime, or a command, sends to PID 1, to the main command.
func (p *initProcess) forwardSignals() {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	for received := range signals {
		if number, ok := received.(syscall.Signal); ok && p.mainPID.Load() > 0 {
			_ = unix.Kill(int(p.mainPID.Load()), number)
		}
	}
}
