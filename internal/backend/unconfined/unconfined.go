// Package unconfined is the back end of the mode danger-full-access, which runs a command as an ordinary process.
// The proxy variables are set, but nothing enforces them.
//
// If the command is told to end, so is all that it started. If it ends by itself, a daemon that it started keeps running, as outside lnk.
package unconfined

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/child"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
)

// warning says what running unconfined means.
const warning = "there is no sandbox: the command can do all that you can, and the proxy variables are set but not enforced"

// Backend implements backend.Backend.
type Backend struct {
	// Home, if set, is the command's HOME. It is created if it is missing.
	Home string
}

// Check implements backend.Backend.
func (Backend) Check(*oci.Config) (backend.Report, error) {
	return backend.Report{Backend: backend.Unconfined, Gaps: []backend.Gap{{ID: backend.GapUnconfined, Text: warning}}}, nil
}

// Create implements backend.Backend.
func (b Backend) Create(config *oci.Config, run backend.Run) (backend.Instance, error) {
	if len(config.Command()) == 0 {
		return nil, errNoExec()
	}
	run.Notice.Printf(notice.Unconfined, "warning: %s", warning)
	box := &instance{HostFiles: backend.HostFiles(filepath.Join(run.Dir, "files")), config: config}
	box.env = append(os.Environ(), config.Runtime.Process.Env...)
	if b.Home != "" {
		box.env = append(box.env, "HOME="+b.Home)
		if err := os.MkdirAll(b.Home, 0o700); err != nil {
			return nil, store.Unwritable(err)
		}
	}
	var err error
	if box.network.Proxy, err = backend.ListenOnHost(0); err != nil {
		return nil, err
	}
	return box, nil
}

type instance struct {
	backend.HostFiles
	config  *oci.Config
	env     []string
	network backend.Network
	command *child.Command
	process atomic.Pointer[process]
}

func (box *instance) Network() backend.Network { return box.network }

func errNoExec() error {
	return fault.New(fault.Refused, "with the mode danger-full-access there is no sandbox for further commands to join").Fix("run them directly, or use another mode")
}

func (*instance) Exec(backend.Command) (*os.File, error) { return nil, errNoExec() }

func (*instance) FlushEvents() {}

func (box *instance) Terminate() {
	if p := box.process.Load(); p != nil {
		p.Terminate()
	}
}

func (box *instance) Kill() {
	if p := box.process.Load(); p != nil {
		p.Kill()
	}
}

// Ended is never closed, since there is always a main command to wait for.
func (*instance) Ended() <-chan struct{} { return nil }

func (box *instance) Start(c backend.Command) (backend.Process, error) {
	args := box.config.Command()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Dir = slices.Clone(box.env), box.config.Runtime.Process.Cwd
	for name, value := range c.SandboxEnv {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Streams[0], c.Streams[1], c.Streams[2]
	var err error
	switch box.command, err = child.StartCommand(cmd); {
	case err == nil:
		box.process.Store(&process{command: box.command, abandonOutput: c.AbandonOutput})
		return box.process.Load(), nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.NotFound, "%s was not found", args[0])
	case fault.KindOf(err) == "":
		return nil, fault.New(fault.NotAllowed, "%s can't be started: %s", args[0], strings.TrimPrefix(err.Error(), "fork/exec "))
	}
	return nil, err
}

// Close is called after the output has been copied. Until then, a child that keeps the output open can still be killed.
func (box *instance) Close() error {
	if box.command != nil {
		box.command.Release()
	}
	box.network.Close()
	return nil
}
