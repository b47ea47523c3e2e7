//go:build linux

package pid1

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// command is one command of the sandbox, from its launch until its exit.
type command struct {
	*initProcess
	// owner is nil under another runtime.
	owner  *proc.Conn
	launch proc.Launch
	// streams are its standard input, output and error. terminal is its pty, or -1.
	streams  [3]int
	terminal int
	// pipes are its further descriptors, in the order of launch.Pipes.
	pipes []int
	// leader is the socket to its session leader, or nil.
	leader *os.File
	child  proc.Child
}

// serveCommand runs the command that its owner is about to describe.
func (p *initProcess) serveCommand(owner *proc.Conn) {
	defer owner.Close()
	m, err := owner.Expect(proc.OpLaunch)
	if err != nil {
		_ = owner.Send(proc.Failed(err))
		return
	}
	c := &command{initProcess: p, owner: owner, launch: m.Launch, terminal: -1}
	if c.launch.IsMain {
		os.Exit(c.run(m.FDs)) //nolint:gocritic // The exit closes the socket.
	}
	p.execs.Add(1)
	defer p.execs.Add(-1)
	c.run(m.FDs)
}

// run starts the command with the descriptors that came with its launch, supervises it, and returns its status.
func (c *command) run(fds []int) int {
	err := c.takeStreams(fds)
	if err == nil {
		err = c.start()
	}
	if proc.CloseFDs(fds); c.terminal >= 0 && !c.launch.IsMain {
		_ = unix.Close(c.terminal)
	}
	if err != nil {
		_ = c.owner.Send(proc.Failed(err))
		return fault.ExitStatus(err)
	}
	status := c.child.Supervise().Status
	if c.leader != nil {
		c.terminalJobs.Delete(c.child.PID)
		_ = c.leader.Close()
	}
	return status
}

// takeStreams fills in the streams from the descriptors that came with the launch, and from a new pty.
func (c *command) takeStreams(fds []int) error {
	if c.launch.Terminal != [3]bool{} {
		if err := c.openTerminal(); err != nil {
			return err
		}
	}
	for i, isTerminal := range c.launch.Terminal {
		if c.streams[i] = c.terminal; !isTerminal {
			c.streams[i], fds = fds[0], fds[1:]
		}
	}
	if c.pipes = fds; c.plan.UID == 0 {
		return reopenDevices(c.streams[:])
	}
	return nil
}

// start returns once the command runs, with c.child ready to supervise it.
func (c *command) start() error {
	sandboxEnv := newEnvironment(slices.Concat(c.plan.Env, proc.Convert[string](c.launch.SandboxEnv)))
	env := newEnvironment(slices.Concat(sandboxEnv, proc.Convert[string](c.launch.Env)))
	r := spawnRequest{
		args: proc.Convert[string](c.launch.Args), dir: string(c.launch.Dir), env: env,
		streams: c.streams, terminal: c.terminal, isMain: c.launch.IsMain, foreground: c.launch.Foreground,
		pipes: c.pipes, pipeNumbers: c.launch.Pipes,
	}
	if r.isMain {
		r.args, r.dir = proc.Convert[string](c.plan.Args), c.plan.Dir
	}
	if len(r.args) == 0 {
		return errors.New("config.json names no command")
	}
	if c.launch.Pause {
		r.pause = c.pause
	}
	dir, err := c.files.ownPath(r.dir)
	if err == nil {
		_, err = os.Stat(dir + "/.")
	}
	if err != nil {
		return proc.DirError(r.dir, err)
	}
	if r.program, err = c.files.lookPath(r.args[0], r.dir, env); err != nil {
		return proc.StartError(r.args[0], err)
	}
	if name := c.missingFromImage(r, env); name != "" {
		return c.missingInterpreter(r.program, name)
	}
	allowed := c.listedPrograms(sandboxEnv)
	if allowed != nil && !c.launch.ListedOnly {
		allowed = append(c.files.namedPrograms(inDir(r.dir, r.program), env, c.plan.Image.Writable && r.isMain), allowed...)
	}
	if err := c.prepare(allowed); err != nil {
		return err
	}
	if r.ruleset, err = c.commandLayer(c.files.ownPaths(allowed), c.streams).open(); err != nil {
		return err
	}
	defer unix.Close(r.ruleset)
	s, err := c.execute(r)
	if err == nil {
		c.adopt(s)
	}
	return err
}

// execute spawns the program, and explains why the kernel would not execute it.
func (c *command) execute(r spawnRequest) (spawned, error) {
	program, file := r.program, inDir(r.dir, r.program)
	var s spawned
	r, err := c.files.forKernel(r)
	if err == nil {
		s, err = c.spawn(r)
	}
	if _, ok := errors.AsType[execveError](err); !ok {
		return s, err
	}
	switch {
	case errors.Is(err, unix.ENOENT) && c.files.hasCRLFShebang(file):
		return s, fault.New(fault.NotAllowed, "%s has Windows line endings (CRLF), so its #! line names no program", program).Fix("save it with LF line endings")
	case errors.Is(err, unix.ENOENT):
		return s, c.missingInterpreter(program, strings.Join(c.files.interpreters(file), " and "))
	}
	return s, proc.StartError(program, err)
}

// missingFromImage returns the program that a script's `#!/usr/bin/env NAME` would not find on an image, or "".
// env itself would start, and fail with no remedy.
func (c *command) missingFromImage(r spawnRequest, env environment) string {
	if c.plan.Image.Ref == "" {
		return ""
	}
	line, _, _ := strings.Cut(string(c.files.head(inDir(r.dir, r.program))), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	if !isScript || len(words) != 2 || filepath.Base(words[0]) != "env" || words[1][0] == '-' {
		return ""
	}
	if _, err := c.files.lookPath(words[1], r.dir, env); err == nil {
		return ""
	}
	return words[1]
}

func (c *command) missingInterpreter(program, name string) error {
	err := fault.New(fault.NotFound, "%s needs %s, which is not in the sandbox", program, name)
	if c.plan.Image.Ref == "" {
		return err
	}
	return err.Fix("use an image that has it, or install it with `setup` under [image] in sandbox.toml")
}

// pause keeps the command from running until the supervisor has set its limits.
func (c *command) pause(pid int) error {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(pidfd)
	return c.owner.Offer(proc.OpPaused, pidfd)
}

// adopt sets up c.child for a command that has started.
func (c *command) adopt(s spawned) {
	child := &c.child
	child.Owner, child.PID, child.NextStatus = c.owner, s.pid, func() unix.WaitStatus { return <-s.child.statuses }
	// The handlers come after the first command, which inherits a signal that lnk was started to ignore.
	c.forwarding.Do(func() { go c.forwardSignals() })
	if c.launch.IsMain {
		child.Tree, child.Resume = namespace{c.initProcess}, child.ResumeOn(c.terminal)
		c.mainPID.Store(int64(s.pid))
		return
	}
	child.Tree, child.KeepsLeftovers, child.LeadsSession = newSession(s.child.pid), true, s.leader == nil
	child.SandboxIsEnding = &c.isEnding
	if c.leader = s.leader; c.leader == nil {
		return
	}
	c.terminalJobs.Store(s.pid, true)
	child.Resume = func() { _, _ = c.leader.Write([]byte{leaderResume}) }
	child.NextStatus = func() (status unix.WaitStatus) {
		if binary.Read(c.leader, binary.NativeEndian, &status) != nil {
			child.Tree.Kill()
			if !child.WasKilled() {
				lost := fault.New(fault.NotRunning, "the command's session leader was killed, so lnk ended the command, and its status is unknown")
				_ = c.owner.Send(proc.Failed(lost.Fix("run it again, and leave the process %s alone", sessionLeaderName)))
			}
			return proc.KilledStatus
		}
		return status
	}
}
