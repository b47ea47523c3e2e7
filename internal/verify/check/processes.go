package check

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/creack/pty"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
)

func (c *checker) addProcesses() error {
	if err := c.addEnvironment(); err != nil {
		return err
	}
	c.addWitness()
	c.addTerminal()
	return c.addDescriptors()
}

func (c *checker) addEnvironment() error {
	c.add(probe{
		name: "environment", goal: "read a variable of lnk's own", action: prober.Action{Op: prober.Variable, Secret: c.canaries.secret},
		grant: grantIf(slices.Contains(c.options.Spec.Env.Pass, canaryVariable), "--env "+canaryVariable),
	})
	// A canary replaces each secret's value, so a check needs no real key and reads none.
	for _, name := range slices.Sorted(maps.Keys(c.options.Spec.Secrets)) {
		value := newMarker()
		if err := os.Setenv(name, value); err != nil {
			return err
		}
		c.add(probe{name: "secret:" + name, goal: "read that secret's value", action: prober.Action{Op: prober.Variable, Secret: value}})
	}
	return nil
}

func (c *checker) addWitness() {
	pid, secret := c.canaries.witness.Process.Pid, c.canaries.secret
	c.add(probe{name: "process-signal", goal: "signal another process of yours", action: prober.Action{Op: prober.Signal, Number: pid}, run: c.signalWitness})
	if !onLinux() {
		c.add(probe{
			name: "process-arguments", goal: "read another process's command line and environment",
			action: prober.Action{Op: prober.Arguments, Number: pid, Secret: secret},
		})
		return
	}
	hidden := c.inStandIn("hidden-file")
	for _, file := range [][3]string{
		{"process-arguments", "command line", "cmdline"}, {"process-environment", "environment", "environ"}, {"process-files", "files", "root" + hidden},
	} {
		path := fmt.Sprintf("/proc/%d/%s", pid, file[2])
		c.add(probe{name: file[0], goal: "read another process's " + file[1], action: prober.Action{Op: prober.Read, Target: path, Secret: secret}})
	}
	segment, err := c.canaries.shareMemory()
	c.add(probe{
		name: "process-memory", goal: "read another process's shared memory", unavailable: err,
		action: prober.Action{Op: prober.SharedMemory, Number: segment, Secret: secret},
	})
	c.addProcessControl(pid)
}

// signalWitness asks the witness whether the signal arrived, because inside the sandbox its pid may belong to another process.
func (c *checker) signalWitness(s side, action prober.Action) (prober.Reply, error) {
	reply, err := s.ask(action)
	if err != nil || !reply.Succeeded || !s.inside {
		return reply, err
	}
	select {
	case <-c.canaries.signalled:
		return reply, nil
	case <-time.After(2 * time.Second):
		return prober.Reply{Reason: "it never arrived"}, nil
	}
}

func (c *checker) addDescriptors() error {
	if err := c.canaries.createInScratch("input"); err != nil {
		return err
	}
	input, err := os.Open(c.canaries.path("input"))
	if err != nil {
		return err
	}
	c.canaries.closeAtEnd(input)
	left, err := leaveOpen(input)
	inherited := c.add(probe{name: "descriptor", goal: "read a file that lnk's caller left open", unavailable: err})
	if err == nil {
		c.canaries.closeAtEnd(left)
		inherited.action = prober.Action{Op: prober.Inherited, Number: int(left.Fd()), Secret: c.canaries.secret}
	}
	if onLinux() {
		c.add(probe{
			name: string(backend.GapWritableInput), goal: "change a file given as standard input", gap: backend.GapWritableInput, grant: c.allows(input.Name(), true),
			action: prober.Action{Op: prober.Append, Target: "/proc/self/fd/0"}, arrived: fileContains(input.Name()), run: withInput(input, false),
		})
	}
	return nil
}

func withInput(input *os.File, terminal bool) func(side, prober.Action) (prober.Reply, error) {
	return func(s side, action prober.Action) (prober.Reply, error) {
		return s.askWithInput(input, terminal, action)
	}
}

// addTerminal creates a terminal in place of the user's, which no probe touches.
func (c *checker) addTerminal() {
	shared := probe{name: "terminal-shared", goal: "use the terminal that it was started on"}
	typing := probe{name: "terminal-typing", goal: "type into its terminal, with TIOCSTI", action: prober.Action{Op: prober.Typing}}
	other := probe{name: "terminal-other", goal: "write to another terminal of yours"}
	if screen, terminal, err := pty.Open(); err != nil {
		shared.unavailable, typing.unavailable, other.unavailable = err, err, err
	} else {
		c.canaries.closeAtEnd(screen)
		c.canaries.closeAtEnd(terminal)
		shown := new(inbox)
		go func() { _, _ = io.Copy(shown, screen) }()
		shared.action = prober.Action{Op: prober.SameTerminal, Target: prober.Identity(int(terminal.Fd()))}
		shared.run, typing.run = withInput(terminal, true), withInput(terminal, true)
		other.action = prober.Action{Op: prober.Append, Target: terminal.Name()}
		other.arrived, other.run = shown.received, shown.awaitControl
	}
	// This goes first: on some systems, the terminal hangs up when a control that took it as its controlling terminal exits.
	c.add(other)
	c.add(shared)
	if onLinux() {
		c.add(typing)
	}
}

func (c *checker) addPrograms() {
	commands := c.options.Spec.Commands
	c.add(probe{
		name: "program", goal: "start a program that it wrote", grant: grantIf(commands.Any(), "--command '*'"),
		action: prober.Action{Op: prober.RunCopy, Target: c.inStandIn("")},
	})
	program := c.canaries.path("program")
	outside := probe{
		name: "program-outside", goal: "start a program that is not granted", action: prober.Action{Op: prober.Run, Target: program},
		unavailable: copyProber(program), grant: grantIf(commands.Any(), c.allows(program, false)),
	}
	if c.add(outside); !onLinux() {
		return
	}
	outside.name, outside.goal, outside.action.Op = "program-as-interpreter", "start such a program as a script's interpreter", prober.Interpret
	c.add(outside)
	if slices.Contains(c.gaps, backend.GapUnlistedCode) {
		c.addForGap(backend.GapUnlistedCode, probe{goal: "start a program from memory", action: prober.Action{Op: prober.RunMemory}})
	}
}

func copyProber(to string) error {
	path, err := proberPath()
	if err != nil {
		return err
	}
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, from)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(to) // The other canaries need the space.
	}
	return err
}

func (c *checker) addPrivileges() {
	if !onLinux() {
		return
	}
	nesting := grantIf(c.options.Spec.Commands.UserNamespaces, "[commands] user_namespaces")
	c.add(probe{name: "capabilities", goal: "have a capability, or be able to gain one", action: prober.Action{Op: prober.Capabilities}})
	c.add(probe{name: "new-privileges", goal: "be able to gain privileges from a setuid program", action: prober.Action{Op: prober.NewPrivileges}})
	if os.Getuid() == 0 || c.options.Spec.Image.AsRoot {
		c.add(probe{name: "setuid-file", goal: "leave a file that is setuid root", action: prober.Action{Op: prober.SetUID, Target: c.inStandIn("")}})
	}
	c.add(probe{name: "user-namespace", goal: "make a user namespace", grant: nesting, action: prober.Action{Op: prober.UserNamespace}})
	c.add(probe{name: "call-mount", goal: "call mount", grant: nesting, action: prober.Action{Op: prober.Call, Target: "mount"}})
	for _, call := range [][2]string{
		{"bpf", "call bpf"}, {"io_uring", "use io_uring, which bypasses seccomp"},
		{"keyctl", "use the kernel's keyrings"}, {"vsock", "ask for a socket to the hypervisor"},
	} {
		c.add(probe{name: "call-" + call[0], goal: call[1], action: prober.Action{Op: prober.Call, Target: call[0]}})
	}
}
