//go:build linux

// Package container is the runner of the container back end. It creates a sandbox with libcontainer, and then serves as its file broker.
//
// The supervisor starts it as PID 1 of new user, mount, pid, cgroup and (except in host mode) network namespaces,
// in which the sandbox's own namespaces are nested. So it needs no privilege to mount, leaves no mount on the host,
// and takes the whole sandbox with it, however early it is killed.
package container

import (
	"errors"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/runner"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/pidfile"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/container/rootfs"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Main returns the exit status.
func Main() int { return runner.Main(run) }

func run(supervisor *proc.Conn) error {
	// The runner's own /proc is about to cover it.
	hostProc, err := os.OpenRoot("/proc")
	if err != nil {
		return err
	}
	if err := mountProc(); err != nil {
		return err
	}
	hostNetwork := slices.Contains(os.Args, proc.HostNetwork)
	if err := mountOwnCgroup(); err != nil {
		return err
	}
	// Until here, the supervisor may fall back on the Landlock back end.
	_ = supervisor.Send(proc.Message{Op: proc.OpStarted})
	runner.WarmUp()
	request, err := supervisor.Receive()
	if errors.Is(err, io.EOF) {
		// The supervisor refused the sandbox after all.
		return nil
	} else if err != nil {
		return err
	}
	if request.Op == proc.OpProbe {
		network := openNetwork(!hostNetwork)
		return errors.Join(network.err, supervisor.Send(proc.Message{Op: proc.OpReady, Failure: network.ready.Failure}))
	}
	defer proc.CloseFDs(request.FDs) // An exit would release the run's lock only after a long teardown.
	dir, packages := request.Dir, loadPackages(request.PackagedCache)
	defer runtime.KeepAlive(packages)
	config, err := runner.ReadConfig(dir)
	if err != nil {
		return err
	}
	if (config.Policy.Network.Mode == spec.NetworkHost) != hostNetwork {
		return errors.New("the runner's network is not the one that config.json asks for")
	}
	defer runner.RemoveIfAbandoned(supervisor, dir)
	writable := newWritableRoot(config, dir)
	defer writable.removePlaceholders()
	defer killAll()
	startPIDsAt(request.FirstPIDs)
	var network network
	box, err := create(config, dir, request, writable, packages, func() { network = openNetwork(!hostNetwork) })
	if err != nil {
		return err
	}
	if err := errors.Join(box.container.Exec(), addInnerMounts(config, box.pid, !request.Broker.Off)); err != nil {
		return err
	}
	var files *broker.Broker
	if !request.Broker.Off {
		if files, err = startBroker(config, box, request, supervisor, pidfile.Host{Proc: hostProc}); err != nil {
			return err
		}
		defer func() {
			killAll()
			files.Finish()
		}()
	}
	if err := network.sendTo(supervisor); err != nil {
		return err
	}
	writeFiles := func(contents map[string]string) error { return rootfs.Write(box.root, oci.RootPolicy{Files: contents}) }
	if writable != nil {
		writeFiles = writable.writeFiles
	}
	ended := make(chan error, 2)
	go func() {
		ended <- runner.Sandbox{Broker: files, WriteFiles: writeFiles, Network: serveNetwork}.Serve(supervisor)
	}()
	go func() {
		box.succeeded.Store(runner.WaitFor(box.pid))
		ended <- nil
	}()
	if err = <-ended; box.succeeded.Load() {
		return err // Only a failure gets a hint.
	}
	if ports := refusedPorts(); len(ports) > 0 {
		_ = supervisor.Send(proc.Message{Op: proc.OpRefusedPorts, RunnerFields: proc.RunnerFields{Ports: ports}})
	}
	return err
}

func startBroker(config *oci.Config, box *sandbox, request proc.Message, supervisor *proc.Conn, host pidfile.Host) (*broker.Broker, error) {
	plan, err := landlock.For(config.Policy, landlock.ABI())
	if err != nil {
		return nil, err
	}
	fileRules := rules.New(config)
	return runner.StartBroker(broker.Options{
		Config: config, Rules: fileRules, Mode: broker.ModeOf(config, fileRules, plan, request.Broker.Trace), InitPID: box.pid, Deputy: deputy, Host: host,
	}, request, box.init, supervisor)
}

func serveNetwork(request proc.Message, reply *proc.Message) (err error) {
	switch request.Op {
	case proc.OpListen:
		reply.FDs, err = listenOnLoopback(request.Port)
	case proc.OpRedirect:
		err = redirectPorts(request.Ranges)
	case proc.OpRefusedPorts:
		if reply.Ports = refusedPorts(); len(reply.Ports) > 0 {
			forgetRefusedPorts()
		}
	case proc.OpDial:
		reply.FDs, err = streamSockets()
	}
	return err
}

// killAll ends every other process of this pid namespace, and waits until all are gone.
func killAll() {
	if os.Getpid() != 1 {
		return
	}
	_ = unix.Kill(-1, unix.SIGKILL)
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}
