package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const managerWait = 30 * time.Second

// manager is a running systemd: the user's own, or for root the system's. It is
// reached through busctl, which comes with it, so lnk links no D-Bus library.
type manager struct {
	busctl string
	bus    string // a flag of busctl
}

func findManager() (*manager, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil, errors.New("systemd is not running")
	}
	m := &manager{bus: "--system"}
	if os.Geteuid() != 0 {
		m.bus = "--user"
		dir := os.Getenv("XDG_RUNTIME_DIR")
		if _, err := os.Stat(filepath.Join(dir, "bus")); dir == "" || err != nil {
			return nil, errors.New("systemd's user manager has no bus in $XDG_RUNTIME_DIR")
		}
	}
	// Never from PATH, where a sandbox may have put a program of its own.
	for _, m.busctl = range []string{"/usr/bin/busctl", "/bin/busctl", "/run/current-system/sw/bin/busctl"} {
		if unix.Access(m.busctl, unix.X_OK) == nil {
			return m, nil
		}
	}
	return nil, errors.New("systemd's busctl is not installed")
}

// scopeCall is busctl's command line for a scope that holds pid to l.
func (m *manager) scopeCall(unit string, l Limits, pid int) []string {
	properties := [][]string{
		{"PIDs", "au", "1", strconv.Itoa(pid)},
		{"Description", "s", "lnk sandbox"},
		{"CollectMode", "s", "inactive-or-failed"},
		// Or systemd would stop the whole command when one of its processes is killed for memory.
		{"Delegate", "b", "true"},
	}
	if l.Memory > 0 {
		properties = append(properties, []string{"MemoryMax", "t", decimal(l.Memory)}, []string{"MemorySwapMax", "t", "0"})
	}
	if l.Pids > 0 {
		properties = append(properties, []string{"TasksMax", "t", decimal(min(l.Pids, mostPids))})
	}
	if l.Quota > 0 {
		properties = append(properties, []string{"CPUQuotaPerSecUSec", "t", decimal(l.Quota * (1e6 / period))})
	}
	return slices.Concat([]string{
		m.bus, "--allow-interactive-authorization=no", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", strconv.Itoa(len(properties)),
	}, slices.Concat(properties...), []string{"0"})
}

// scope is a group that systemd makes, and deletes as soon as it is empty.
type scope struct {
	manager                   *manager
	memoryKills, refusedForks atomic.Int64
}

func (s *scope) start(name string, l Limits, pid int) error {
	ctx, cancel := context.WithTimeout(context.Background(), managerWait)
	defer cancel()
	unit := name + ".scope"
	needed := l.controllers()
	call := exec.CommandContext(ctx, s.manager.busctl, s.manager.scopeCall(unit, l, pid)...)
	call.Env = []string{"XDG_RUNTIME_DIR=" + os.Getenv("XDG_RUNTIME_DIR")}
	if said, err := call.CombinedOutput(); err != nil {
		return cannotHold(needed, fmt.Errorf("systemd made no scope (%w): %s", err, strings.TrimSpace(string(said))),
			"see `systemctl "+s.manager.bus+" status`")
	}
	group, err := awaitScope(ctx, unit, needed[0], pid)
	if err != nil {
		return cannotHold(needed, err, "see `journalctl "+s.manager.bus+" -u "+unit+"`")
	}
	for _, c := range needed {
		// systemd accepts a limit whose controller it lacks, and says nothing.
		if !group.has(string(c) + ".max") {
			return cannotHold([]controller{c}, fmt.Errorf("systemd's manager was not given the %s controller", c),
				"as root, add `Delegate=cpu memory pids` under [Service] with `systemctl edit user@.service`, and log in again")
		}
		if err := group.set(c, l); err != nil {
			return cannotHold([]controller{c}, err, "correct that")
		}
	}
	group.watch("memory.events", "oom_kill", &s.memoryKills)
	group.watch("pids.events", "max", &s.refusedForks)
	return nil
}

// awaitScope returns the scope's cgroup once pid is in it. The call only queues a job.
func awaitScope(ctx context.Context, unit string, c controller, pid int) (place, error) {
	for ctx.Err() == nil {
		now, err := viewOf(strconv.Itoa(pid))
		if err != nil {
			return place{}, err
		}
		if group, err := now.find(c); err != nil || filepath.Base(group.dir) == unit {
			return group, err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return place{}, errors.New("systemd did not move the command into its scope")
}

// watch keeps latest equal to a counter until the group is deleted, since it
// may be gone by the time that the command's end is known.
func (p place) watch(file, key string, latest *atomic.Int64) {
	fd, err := unix.Open(filepath.Join(p.dir, file), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	go func() {
		defer unix.Close(fd)
		text := make([]byte, 512)
		for {
			n, err := unix.Pread(fd, text, 0)
			if err != nil {
				return
			}
			latest.Store(count(strings.Fields(string(text[:n])), key))
			// Deleting a group does not wake those who poll it, hence the timeout.
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}, int(exitWait.Milliseconds()))
		}
	}()
}

func (s *scope) events() Events {
	return Events{MemoryKills: s.memoryKills.Load(), RefusedForks: s.refusedForks.Load()}
}
