package linux

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// mainProcess implements backend.Process for the main command.
type mainProcess struct {
	*proc.Process
	box *instance
}

func (box *instance) Start(command backend.Command) (backend.Process, error) {
	process, err := proc.Start(command, func(command backend.Command) (*os.File, error) {
		socket, err := box.launch(command, true)
		if err != nil {
			return nil, box.startError(err)
		}
		return socket, nil
	})
	if err != nil {
		return nil, err
	}
	return mainProcess{process, box}, nil
}

func (box *instance) Exec(command backend.Command) (*os.File, error) {
	socket, err := box.launch(command, false)
	if !errors.Is(err, io.EOF) {
		return socket, err
	}
	// The runner ends just after the init.
	const runnersExit = 5 * time.Second
	select {
	case <-box.ended:
		return nil, backend.ErrEnded
	case <-time.After(runnersExit):
		return nil, fault.New(fault.Refused, "the sandbox's init has no descriptor left for another command").Fix("end some commands, or start the sandbox again")
	}
}

// launch has the init start a command, and returns the socket for that command. Its error is io.EOF if the init is gone.
func (box *instance) launch(command backend.Command, isMain bool) (*os.File, error) {
	socket, err := box.init.OpenCommand()
	if err != nil {
		return nil, err
	}
	init, m := proc.NewConn(socket), proc.LaunchOf(command)
	m.Launch.IsMain, m.Launch.Pause = isMain, box.group != nil
	// If this fails, the init has failed, and its own message says why.
	_ = init.Send(m)
	if command.Terminal.Attach != nil {
		err = init.Accept(proc.OpTerminal, func(fd int) error { return command.Terminal.Attach(os.NewFile(uintptr(fd), "pty")) })
	}
	if err == nil && m.Launch.Pause {
		err = init.Accept(proc.OpPaused, box.applyLimits)
	}
	if err == nil {
		_, err = init.Expect(proc.OpStarted)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return socket, nil
}

// applyLimits moves the process of a pidfd into the sandbox's cgroup.
func (box *instance) applyLimits(pidfd int) error {
	defer unix.Close(pidfd)
	info, _ := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd))
	_, field, _ := strings.Cut(string(info), "\nPid:")
	var pid int
	if _, err := fmt.Sscan(field, &pid); err != nil || pid <= 0 {
		return errors.New("the command ended before its limits could be set")
	}
	return box.group.Add(pid)
}

func (p mainProcess) Kill() { p.box.Kill() }

func (p mainProcess) Wait() (backend.Exit, error) {
	// If the init was lost, the runner killed it, and has reported an error if there was one.
	exit, _ := p.WaitForExit()
	p.box.Kill()
	<-p.box.ended
	if exit = p.Release(exit); exit.Status == 0 || p.box.err != nil {
		return exit, p.box.err
	}
	return exit, p.box.crash()
}
