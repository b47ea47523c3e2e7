//go:build linux

// Package pid1 is the sandbox's init: it starts the command, forwards signals
// and reaps. When it exits, the kernel kills all that is left.
package pid1

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/box/confine"
	"github.com/lnk-sandbox/lnk/internal/box/seccomp"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/wire"
	"github.com/lnk-sandbox/lnk/oci"
)

// Supervised is the argument by which the runner says that descriptor 3 leads
// to a supervisor. Under another OCI runtime there is none.
const Supervised = "--supervised"

const supervisorFD = 3

type process struct {
	supervisor *wire.Conn // nil if there is none
	stage      *wire.Conn // to the command's process, until it execs
	pid, pidfd int
	// terminal and master are the sandbox's own pty, or -1.
	terminal, master int
}

// Main returns the exit status.
func Main() int {
	p := &process{pidfd: -1, terminal: -1, master: -1}
	if len(os.Args) > 2 && os.Args[2] == Supervised {
		p.supervisor = wire.Inherit(supervisorFD)
	}
	if err := p.start(); err != nil {
		if p.supervisor == nil {
			fmt.Fprintln(os.Stderr, "lnk:", plain.Line(err.Error()))
		}
		p.tell(wire.Failure(err))
		return fault.RunStatus(err)
	}
	p.tell(wire.Message{Op: wire.Started})
	go p.obey()
	status := p.reap()
	p.tell(wire.Message{Op: wire.Exited, Status: status})
	return status
}

func (p *process) tell(m wire.Message) {
	if p.supervisor != nil {
		_ = p.supervisor.Send(m)
	}
}

func (p *process) start() error {
	config, err := confine.ReadConfig()
	if err != nil {
		return err
	}
	launch, err := p.launch()
	if err != nil {
		return err
	}
	if err := p.spawn(config, launch); err != nil {
		return fmt.Errorf("starting the command's process: %w", err)
	}
	err = errors.Join(
		p.stage.Send(wire.Message{Op: wire.Launch, Env: launch.Env}),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		seccomp.Load(config.Runtime.Linux.Seccomp.Syscalls))
	if err != nil {
		return err
	}
	if p.supervisor != nil {
		ready := wire.Message{Op: wire.Ready, FDs: []int{p.pidfd}}
		if p.master >= 0 {
			ready.FDs = append(ready.FDs, p.master)
		}
		p.tell(ready)
		if _, err := p.supervisor.Expect(wire.Go); err != nil {
			return err
		}
	}
	_ = p.stage.Send(wire.Message{Op: wire.Go})
	// The socket closes when the exec succeeds.
	if _, err := p.stage.Expect(wire.Failed); !errors.Is(err, io.EOF) {
		return err
	}
	return p.stage.Close()
}

// launch returns the supervisor's Launch, with FDs as the three standard streams.
func (p *process) launch() (wire.Message, error) {
	if p.supervisor == nil {
		_, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
		return wire.Message{FDs: []int{0, 1, 2}, Foreground: err == nil}, nil
	}
	launch, err := p.supervisor.Expect(wire.Launch)
	if err == nil && launch.Terminal != [3]bool{} {
		err = p.openTerminal()
	}
	streams := make([]int, len(launch.Terminal))
	for i, isTerminal := range launch.Terminal {
		if streams[i] = p.terminal; !isTerminal && len(launch.FDs) > 0 {
			streams[i], launch.FDs = launch.FDs[0], launch.FDs[1:]
		}
	}
	launch.FDs = streams
	return launch, err
}

// openTerminal makes a pty of the sandbox's own, so that the user's never enters.
func (p *process) openTerminal() error {
	var err error
	if p.master, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err != nil {
		return os.NewSyscallError("open /dev/ptmx", err)
	}
	if err := unix.IoctlSetPointerInt(p.master, unix.TIOCSPTLCK, 0); err != nil {
		return os.NewSyscallError("unlockpt", err)
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(p.master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return os.NewSyscallError("open the terminal", errno)
	}
	p.terminal = int(peer)
	return os.NewSyscallError("take the terminal", unix.IoctlSetInt(p.terminal, unix.TIOCSCTTY, 0))
}

func (p *process) spawn(config *oci.Config, launch wire.Message) error {
	var child *os.File
	var err error
	if p.stage, child, err = wire.Pair(); err != nil {
		return err
	}
	defer child.Close()
	attributes := &syscall.SysProcAttr{Setpgid: true, Foreground: launch.Foreground, Ctty: launch.FDs[0], PidFD: &p.pidfd}
	if uid, gid := config.User(); uid != 0 {
		attributes.Cloneflags = unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: int(uid), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: int(gid), Size: 1}}
		// A new user namespace has a full bounding set, which takes this to empty.
		attributes.AmbientCaps = []uintptr{unix.CAP_SETPCAP}
	}
	streams := []uintptr{uintptr(launch.FDs[0]), uintptr(launch.FDs[1]), uintptr(launch.FDs[2]), child.Fd()}
	p.pid, err = syscall.ForkExec(oci.InitPath, []string{oci.InitPath, "confine"}, &syscall.ProcAttr{Files: streams, Sys: attributes})
	for _, fd := range launch.FDs {
		if fd > supervisorFD && fd != p.terminal {
			unix.Close(fd)
		}
	}
	return err
}

// obey follows the supervisor and ends with it. With none, it forwards signals.
func (p *process) obey() {
	if p.supervisor == nil {
		signals := make(chan os.Signal, 16)
		signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
		for received := range signals {
			if number, ok := received.(syscall.Signal); ok {
				_ = unix.Kill(p.pid, number)
			}
		}
	}
	for {
		m, err := p.supervisor.Receive()
		switch {
		case err != nil:
			os.Exit(128 + int(unix.SIGKILL))
		case m.Op == wire.Resume:
			if m.Foreground {
				_ = unix.IoctlSetPointerInt(p.terminal, unix.TIOCSPGRP, p.pid)
			}
			p.signal(unix.SIGCONT, true)
		case m.Op == wire.Signal:
			p.signal(m.Signal, m.Group)
		}
	}
}

func (p *process) signal(number syscall.Signal, group bool) {
	if !group || unix.Kill(-p.pid, number) != nil {
		_ = unix.Kill(p.pid, number)
	}
}

func (p *process) reap() int {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR), err == nil && pid != p.pid:
		case err != nil:
			return fault.RunStatus(err)
		case status.Stopped():
			p.tell(wire.Message{Op: wire.Stopped, Signal: status.StopSignal()})
		case status.Signaled():
			return 128 + int(status.Signal())
		default:
			return status.ExitStatus()
		}
	}
}
