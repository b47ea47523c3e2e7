//go:build linux

package lab

import (
	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// StartOnTerminal starts the command on a new terminal of 24 rows and 80 columns, which is its controlling terminal and
// each of its three streams that is not set. Lines that it shows end in "\r\n", and what is typed is echoed.
func (c *Cmd) StartOnTerminal() *Process {
	c.m.t.Helper()
	terminal, device, err := pty.Open()
	c.m.Must(err)
	defer device.Close()
	c.m.t.Cleanup(func() { _ = terminal.Close() })
	c.m.Must(c.m.chown(device.Name()))

	p := &Process{cmd: c, t: c.m.t, done: make(chan struct{}), input: terminal, terminal: terminal}
	p.Resize(24, 80)
	c.SysProcAttr.Setctty = true
	if c.Stderr == nil {
		c.Stderr, c.SysProcAttr.Ctty = device, 2
	}
	if c.Stdout == nil {
		c.Stdout, c.SysProcAttr.Ctty = device, 1
	}
	if c.Stdin == nil {
		c.Stdin, c.SysProcAttr.Ctty = device, 0
	}
	p.record(&p.stdout, terminal)
	p.start()
	return p
}

// Resize sets the size of the command's terminal.
func (p *Process) Resize(rows, columns uint16) *Process {
	p.t.Helper()
	p.cmd.m.Must(pty.Setsize(p.terminal, &pty.Winsize{Rows: rows, Cols: columns}))
	return p
}

// Modes returns the settings of the command's terminal.
func (p *Process) Modes() unix.Termios {
	p.t.Helper()
	modes, err := unix.IoctlGetTermios(int(p.terminal.Fd()), unix.TCGETS)
	p.cmd.m.Must(err)
	return *modes
}
