//go:build linux

package container

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/runner"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/container/rootfs"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/pid1"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
)

// sandbox is the container that libcontainer has created.
type sandbox struct {
	container *libcontainer.Container
	pid       int
	// root is where generated files are written.
	root string
	// init carries the plan to the init, and the seccomp listener back.
	init *proc.Conn
	// succeeded is set once the init has ended with status 0.
	succeeded atomic.Bool
}

// create makes the container, whose init then waits for Exec. It runs meanwhile in a goroutine while libcontainer
// starts, which is the longest step and uses only one processor.
func create(config *oci.Config, dir string, request proc.Message, writable *writableRoot, packages *packages, meanwhile func()) (*sandbox, error) {
	// Relative paths in a config start at its bundle.
	if err := os.Chdir(dir); err != nil {
		return nil, err
	}
	scratch, umask := filepath.Join(dir, "scratch"), unix.Umask(0o022)
	root, err := buildRoot(config, scratch, writable)
	if err != nil {
		return nil, err
	}
	mounts := config.Runtime.Mounts
	if !request.Broker.Off {
		mounts = broker.MountsBeside(config)
	}
	if err := packages.mount(config, mounts, root); err != nil {
		return nil, fmt.Errorf("mounting the packages' files: %w", err)
	}
	if err := bindAll(keepOnDisk(mounts, filepath.Join(dir, backend.TemporaryName)), scratch, root); err != nil {
		return nil, err
	}
	if err := rootfs.WriteHome(root+oci.ThrowawayHome, config); err != nil {
		return nil, err
	}
	settings, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		CgroupName: "lnk", Spec: nested(config.Runtime, root, writable == nil), NoNewKeyring: true, RootlessEUID: true, RootlessCgroups: true,
	})
	if err != nil {
		return nil, err
	}
	settings.Cgroups.Devices = nil
	settings.Networks = nil
	if config.Policy.Image.BuildStep {
		umask = 0o022
	}
	settings.Umask = new(uint32(umask))
	container, err := libcontainer.Create(filepath.Join(scratch, "state"), "lnk", settings)
	if err != nil {
		return nil, err
	}
	toSupervisor := os.NewFile(runner.InitFD, "init")
	defer toSupervisor.Close()
	toInit, toBroker, err := proc.Pair()
	if err != nil {
		return nil, err
	}
	defer toBroker.Close()
	process := &libcontainer.Process{
		Init: true, Args: append(config.Runtime.Process.Args[:3:3], pid1.Supervised), Env: []string{"HOME=/", "GOMAXPROCS=1"}, Cwd: "/",
		ExtraFiles: []*os.File{toSupervisor, toBroker}, Stderr: os.Stderr,
	}
	// Extra threads would only slow down the start of libcontainer's init and of lnk's.
	_ = os.Setenv("GOMAXPROCS", "1")
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() { packages.copyRest(config, root) })
	planned := make(chan error, 1)
	go func() {
		meanwhile()
		_, _ = json.Marshal(libcontainer.State{}) // As in runner.WarmUp.
		plan, err := pid1.NewPlan(config, request.Broker)
		planned <- err
		if err == nil {
			_ = plan.SendTo(toInit) // If this fails, the init has ended.
		}
	}()
	if err := errors.Join(container.Start(process), <-planned); err != nil {
		return nil, err
	}
	pid, err := process.Pid()
	// libcontainer gives its init every processor, whatever taskset said.
	var processors unix.CPUSet
	if unix.SchedGetaffinity(0, &processors) == nil {
		_ = unix.SchedSetaffinity(pid, &processors)
	}
	return &sandbox{container: container, pid: pid, root: cmp.Or(packages.bareRoot, root), init: toInit}, err
}

// nested restates a runtime spec as seen from the runner's namespaces.
func nested(runtime specs.Spec, root string, isReadOnly bool) *specs.Spec {
	linux := *runtime.Linux
	runtime.Linux, runtime.Root = &linux, &specs.Root{Path: root, Readonly: isReadOnly}
	// The user is root here already.
	linux.UIDMappings, linux.GIDMappings = []specs.LinuxIDMapping{{Size: 1}}, []specs.LinuxIDMapping{{Size: 1}}
	// The runner's network namespace is the sandbox's, so the sandbox can't reconfigure it.
	linux.Namespaces = slices.DeleteFunc(slices.Clone(linux.Namespaces), func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace })
	// The init loads the filter, the supervisor applies the limits, and the broker protects paths.
	linux.Seccomp, linux.Resources = nil, nil
	linux.ReadonlyPaths = slices.DeleteFunc(slices.Clone(linux.ReadonlyPaths), func(path string) bool { return !abspath.Within(path, "/proc") })
	runtime.Mounts = slices.DeleteFunc(slices.Clone(runtime.Mounts), func(m specs.Mount) bool { return !isMountedByLibcontainer(m) })
	for i, m := range runtime.Mounts {
		if m.Type != "bind" {
			continue
		}
		// Only linux.devices, which is checked, may bring a device.
		runtime.Mounts[i].Options = append(slices.Clone(m.Options), "rnodev")
		if oci.MountAccess(m) != oci.Write {
			runtime.Mounts[i].Options = append(runtime.Mounts[i].Options, "rro")
		}
	}
	return &runtime
}

// mountProc shows the runner's own pid namespace, whose pids libcontainer looks up there.
func mountProc() error {
	if os.Getpid() != 1 {
		return errors.New("the runner is not in a pid namespace of its own")
	}
	return mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

// mountOwnCgroup shows the user's cgroup alone, read-only. libcontainer then
// makes none, which would be slow, and would outlive a killed runner.
func mountOwnCgroup() error {
	const at, flags = "/sys/fs/cgroup", unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	// The kernel won't mount a file system straight on top of itself.
	if err := mount("tmpfs", at, "tmpfs", flags, ""); err != nil {
		return err
	}
	return mount("cgroup2", at, "cgroup2", flags, "")
}

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, kind, flags, data); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", kind, target, err)
	}
	return nil
}
