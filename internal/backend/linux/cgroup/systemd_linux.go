package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const systemdTimeout = 30 * time.Second

// findSystemd returns the socket of the bus on which the user's systemd listens, or for root the system's.
func findSystemd() (bus string, err error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return "", errors.New("systemd is not running")
	}
	if os.Geteuid() == 0 {
		return "/run/dbus/system_bus_socket", nil
	}
	dir := os.Getenv("XDG_RUNTIME_DIR")
	if _, err := os.Stat(filepath.Join(dir, "bus")); dir == "" || err != nil {
		return "", errors.New("systemd's user manager has no bus in $XDG_RUNTIME_DIR")
	}
	return filepath.Join(dir, "bus"), nil
}

// enterScope has systemd create a transient scope for the process, and creates the group inside it.
func (g *Group) enterScope(pid int) error {
	needed := g.limits.controllers()
	keeper, err := g.startKeeper()
	if err != nil {
		return err
	}
	unit := g.name + ".scope"
	if err := startScope(g.systemdBus, unit, keeper, pid); err != nil {
		return cannotEnforce(needed, fmt.Errorf("systemd did not create a scope: %w", err), "see `journalctl --user`, or as root `journalctl`")
	}
	// No v1 hierarchy has a controller of this name, so this finds the v2 group.
	scope, err := cgroupOf(strconv.Itoa(keeper), "unified")
	if err != nil || filepath.Base(scope.dir) != unit {
		return cannotEnforce(needed, cmp.Or(err, errors.New("systemd did not move the command into its scope")), "see systemd's journal")
	}
	for _, c := range needed {
		if !slices.Contains(scope.words("cgroup.controllers"), string(c)) {
			return cannotEnforce([]controller{c}, fmt.Errorf("systemd's manager was not given the %s controller", c),
				"as root, add `Delegate=cpu memory pids` under [Service] with `systemctl edit user@.service`, and log in again")
		}
	}
	// The scope can enable controllers for its children only once it has no process of its own.
	if err := errors.Join(scope.child("keeper").adopt(keeper), scope.child(g.name).adopt(pid)); err != nil {
		return err
	}
	for _, c := range needed {
		g.cgroups[c] = scope.child(g.name)
		if err := g.createOne(c, scope); err != nil {
			return err
		}
	}
	g.hasScope = true
	return nil
}

// joinScope adds a later process. Only systemd may move one between cgroups whose common ancestor is root's.
func (g *Group) joinScope(pid int) error {
	err := errors.New("the limits could not be set for the sandbox's first command")
	if g.hasScope {
		err = withManager(g.systemdBus, func(ctx context.Context, manager *systemd.Conn) error {
			return manager.AttachProcessesToUnit(ctx, g.name+".scope", "/"+g.name, []uint32{uint32(pid)})
		})
	}
	if err != nil {
		return cannotEnforce(g.limits.controllers(), err, "start the sandbox again, and see systemd's journal")
	}
	return nil
}

// startKeeper starts a process that keeps the scope alive until Close, or until lnk dies.
// systemd deletes an empty scope at once, and with it the count of killed processes.
func (g *Group) startKeeper() (pid int, err error) {
	keeper := exec.Command("/bin/sh", "-c", "read line")
	keeper.Env, keeper.Dir, keeper.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	input, err := keeper.StdinPipe()
	if err == nil {
		err = keeper.Start()
	}
	if err != nil {
		return 0, err
	}
	g.stopKeeper = func() {
		_ = input.Close()
		_ = keeper.Wait()
	}
	return keeper.Process.Pid, nil
}

func withManager(bus string, use func(context.Context, *systemd.Conn) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	// The library's own connections would search for a bus, or start one.
	manager, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		return dbus.Connect("unix:path="+dbus.EscapeBusAddressValue(bus), dbus.WithContext(ctx))
	})
	if err != nil {
		return err
	}
	defer manager.Close()
	return use(ctx, manager)
}

// startScope creates a scope that is delegated to lnk, and returns once both processes are in it.
func startScope(bus, unit string, first, second int) error {
	return withManager(bus, func(ctx context.Context, manager *systemd.Conn) error {
		done := make(chan string, 1)
		_, err := manager.StartTransientUnitContext(ctx, unit, "fail", []systemd.Property{
			systemd.PropPids(uint32(first), uint32(second)),
			systemd.PropDescription("lnk sandbox"),
			{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
			{Name: "Delegate", Value: dbus.MakeVariant(true)},
		}, done)
		if err != nil {
			return err
		}
		select {
		case result := <-done:
			if result != "done" {
				return fmt.Errorf("its job ended as %q", result)
			}
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
