//go:build linux

// Package box is the runner of the Landlock back end. It starts the init, and serves as the broker for every call that Landlock can't decide.
//
// The supervisor starts it with [landlock.StartIsolated]. It is the subreaper of the init, which is the subreaper of the commands.
// When it ends, however that happens, [processes.Groups] ends them all.
package box

import (
	"errors"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/pidfile"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/container/rootfs"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/processes"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/sockets"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/pid1"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/runner"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/internal/host/packaged"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Main returns the exit status.
func Main() int { return runner.Main(run) }

// box is one sandbox.
type box struct {
	supervisor, init *proc.Conn
	initPID          int
	config           *oci.Config
	view             *view.View
	sockets          *sockets.Stack
	groups           *processes.Groups
	ipc              *processes.IPC
}

func run(supervisor *proc.Conn) error {
	b := &box{supervisor: supervisor, ipc: processes.NewIPC()}
	if err := b.startInit(); err != nil {
		return err
	}
	defer b.groups.Kill()
	runner.WarmUp()
	request, err := supervisor.Receive()
	switch {
	case errors.Is(err, io.EOF): // The supervisor refused the sandbox after all.
		return nil
	case err != nil:
		return err
	case request.Op == proc.OpProbe:
		return supervisor.Send(proc.Message{Op: proc.OpReady})
	}
	defer proc.CloseFDs(request.FDs)
	defer runner.RemoveIfAbandoned(supervisor, request.Dir)
	files, err := b.create(request)
	if err != nil {
		return err
	}
	defer func() {
		b.groups.Kill()
		b.ipc.Close()
		files.Finish()
	}()
	if err := supervisor.Send(proc.Message{Op: proc.OpReady}); err != nil {
		return err
	}
	return b.serve(files)
}

// startInit comes first, so that the init loads while config.json is rendered.
func (b *box) startInit() (err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var initsEnd *os.File
	if b.init, initsEnd, err = proc.Pair(); err != nil {
		return err
	}
	defer initsEnd.Close()
	defer unix.Close(runner.InitFD)
	b.initPID, err = syscall.ForkExec("/proc/self/exe", []string{os.Args[0], "pid1", "-", pid1.Supervised}, &syscall.ProcAttr{
		// A signal from the init's confined thread could be trapped before the broker has the listener.
		Env:   []string{"GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"},
		Files: []uintptr{0, 1, 2, runner.InitFD, initsEnd.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return os.NewSyscallError("starting the init", err)
	}
	b.groups, err = processes.NewGroups(processes.Tree(b.initPID))
	return err
}

func (b *box) create(request proc.Message) (_ *broker.Broker, err error) {
	packages := func() []packaged.Entry { return nil }
	if request.PackagedCache != "" {
		packages = sync.OnceValue(func() []packaged.Entry { return packaged.Load(request.PackagedCache) })
		go packages()
	}
	if b.config, err = runner.ReadConfig(request.Dir); err != nil {
		return nil, err
	}
	// The view's paths must have no symlink.
	dir, err := filepath.EvalSymlinks(request.Dir)
	if err != nil {
		return nil, err
	}
	temporary := filepath.Join(dir, backend.TemporaryName)
	if err := os.Mkdir(temporary, 0o700); err != nil {
		return nil, err
	}
	policy, members := b.config.Policy, processes.Tree(b.initPID)
	b.sockets = sockets.New(sockets.Options{IsHostMode: policy.Network.Mode == spec.NetworkHost, Processes: members, Folder: temporary, Deliver: b.deliver, Explain: b.explain})
	if err := b.sockets.Serve(request.Ports, nil); err != nil {
		return nil, err
	}
	rights, fileRules := landlock.Alone(policy, landlock.ABI()), rules.New(b.config)
	o := broker.Options{
		Config: b.config, Rules: fileRules, Mode: broker.ModeOf(b.config, fileRules, rights, request.Broker.Trace), InitPID: b.initPID, Processes: members,
		Others: slices.Concat(b.sockets.Traps(), members.Traps(oci.Hostname, rights.Scopes), b.groups.Traps(), b.ipc.Traps()),
	}
	table := view.TableOf(b.config, broker.MountsBeside(b.config), dir, filepath.Join(temporary, "root"))
	o.Runnable = table.Runnable(policy.Files.Hide)
	if err := b.sendPlan(rights, table, o); err != nil {
		return nil, err
	}
	table.AddPackaged(b.config, packages())
	if policy.Network.Mode != spec.NetworkHost {
		o.NetworkTables = b.sockets.Tables()
		table.AddNetworkTables(maps.Keys(o.NetworkTables))
	}
	b.view = view.New(table)
	if b.config.View()[oci.ThrowawayHome] == oci.Private {
		if err := rootfs.WriteHome(b.view.Place(oci.ThrowawayHome).Host, b.config); err != nil {
			return nil, err
		}
	}
	hostProc, err := os.OpenRoot("/proc")
	if err != nil {
		return nil, err
	}
	o.View, o.Host = b.view, pidfile.Host{Proc: hostProc}
	return runner.StartBroker(o, request, b.init, b.supervisor)
}

func (b *box) sendPlan(rights landlock.Plan, table view.Table, o broker.Options) error {
	traps := broker.Traps(o.Mode)
	for _, other := range o.Others {
		traps = append(traps, other.Trap)
	}
	filter, err := seccomp.CompileTraps(traps)
	if err != nil {
		return err
	}
	plan, err := pid1.NewPlanForView(b.config, rights, table, o.Runnable, filter)
	if err == nil {
		_ = plan.SendTo(b.init) // If this fails, the init has ended, and says why.
	}
	return err
}

func (b *box) deliver(fd int, dialed netip.AddrPort) error {
	return b.supervisor.Send(proc.Message{Op: proc.OpConnection, RunnerFields: proc.RunnerFields{Dialed: dialed}, FDs: []int{fd}})
}

func (b *box) explain(text string) {
	_ = b.supervisor.Send(proc.Message{Op: proc.OpEvent, RunnerFields: proc.RunnerFields{Event: &event.Event{Kind: event.Unsupported, Detail: text}}})
}

// serve returns when the supervisor hangs up, or the init ends.
func (b *box) serve(files *broker.Broker) error {
	var succeeded atomic.Bool
	ended := make(chan error, 2)
	go func() {
		ended <- runner.Sandbox{Broker: files, WriteFiles: b.writeFiles, Network: b.serveNetwork}.Serve(b.supervisor)
	}()
	go func() {
		succeeded.Store(runner.WaitFor(b.initPID))
		ended <- nil
	}()
	err := <-ended
	// Only a failure gets a hint.
	if ports := b.sockets.TakeRefused(); len(ports) > 0 && !succeeded.Load() {
		_ = b.supervisor.Send(proc.Message{Op: proc.OpRefusedPorts, RunnerFields: proc.RunnerFields{Ports: ports}})
	}
	return err
}

func (b *box) writeFiles(contents map[string]string) error {
	for name := range contents {
		// The view must have made its own version by now, or it would do so later.
		b.view.Place(name)
	}
	return rootfs.Write(b.view.Place("/").Host, oci.RootPolicy{Files: contents})
}

func (b *box) serveNetwork(request proc.Message, reply *proc.Message) error {
	switch request.Op {
	case proc.OpRedirect:
		return b.sockets.Serve(request.Ports, request.Ranges)
	case proc.OpRefusedPorts:
		reply.Ports = b.sockets.TakeRefused()
	case proc.OpDial:
		fd, err := b.sockets.Dial(request.Port)
		if err != nil {
			return err
		}
		reply.FDs = []int{fd}
	}
	return nil
}
