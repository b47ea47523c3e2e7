package cgroup

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

const (
	namePrefix    = "lnk-"
	recordVersion = 1
	orContainer   = ", or put the limit on a container around lnk"
	// exitWait is how long a group's killed processes may take to exit.
	exitWait = 5 * time.Second
)

// Group is the set of cgroups of one sandbox.
type Group struct {
	mu       sync.Mutex
	limits   Limits
	name     string
	record   string
	cgroups  map[controller]node
	reported Events

	// These are set if the group is in a transient scope of systemd.
	systemdBus string
	stopKeeper func()
	// hasScope is set once the scope has its limits.
	hasScope bool
}

// record lists the cgroups that a run may have created, so that Sweep can remove them.
type record struct {
	Version int      `json:"version"`
	Dirs    []string `json:"dirs"`
}

// plan describes where the cgroups for a set of limits will be created.
type plan struct {
	parents    map[controller]node
	systemdBus string // set instead of parents
}

// Check returns the error that New would return for l. It changes nothing.
func Check(l Limits) error {
	_, err := planFor(l.controllers())
	return err
}

func planFor(needed []controller) (plan, error) {
	if len(needed) == 0 {
		return plan{}, nil
	}
	parents := map[controller]node{}
	var denied error
	for _, c := range needed {
		parent, err := cgroupOf("self", c)
		if err != nil {
			return plan{}, cannotEnforce([]controller{c}, err, "run lnk where its cgroup file system is mounted"+orContainer)
		}
		parents[c] = outsideLeaf(parent)
		if denied == nil {
			denied = parents[c].checkUsable(c)
		}
	}
	if denied == nil {
		return plan{parents: parents}, nil
	}
	for _, c := range needed {
		if !parents[c].unified {
			return plan{}, cannotEnforce(needed, fmt.Errorf("%w, and systemd gives an ordinary user no cgroup v1", denied),
				"run lnk as root or in a cgroup that you own, or boot with cgroup v2 and systemd"+orContainer)
		}
	}
	bus, err := findSystemd()
	if err != nil {
		return plan{}, cannotEnforce(needed, fmt.Errorf("%w, and %w", denied, err),
			"log in so that systemd's user manager runs (`loginctl enable-linger` keeps it), or start lnk alone in a cgroup that you own"+orContainer)
	}
	return plan{systemdBus: bus}, nil
}

// checkUsable reports why a cgroup with the controller c can't be created beneath n.
func (n node) checkUsable(c controller) error {
	if err := unix.Access(n.dir, unix.W_OK); err != nil {
		return fmt.Errorf("no cgroup can be made in %s (%w)", n.dir, err)
	}
	if n.unified {
		return n.checkCanEnable(c)
	}
	return nil
}

// New creates the cgroups for l, which must limit something. Call it before the sandbox's
// first process starts. It lists them in the file at recordPath, for Sweep.
func New(l Limits, recordPath string) (*Group, error) {
	ownCgroup.Lock()
	defer ownCgroup.Unlock()
	plan, err := planFor(l.controllers())
	if err != nil {
		return nil, err
	}
	g := &Group{limits: l, name: namePrefix + strings.ToLower(rand.Text()[:12]), record: recordPath, cgroups: map[controller]node{}}
	if g.systemdBus = plan.systemdBus; g.systemdBus != "" {
		return g, nil
	}
	for c, parent := range plan.parents {
		g.cgroups[c] = parent.child(g.name)
	}
	if err := g.create(plan.parents); err != nil {
		_ = sweep(recordPath)
		return nil, err
	}
	return g, nil
}

func (g *Group) create(parents map[controller]node) error {
	note, err := json.Marshal(record{recordVersion, g.dirs()})
	if err == nil {
		// Cgroups do not outlive a reboot, so this need not reach the disk.
		err = os.WriteFile(g.record, note, 0o600)
	}
	if err != nil {
		return err
	}
	for _, c := range g.limits.controllers() {
		if err := g.createOne(c, parents[c]); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) createOne(c controller, parent node) (err error) {
	if parent.unified {
		err = parent.enable(c)
	}
	if err == nil {
		err = g.cgroups[c].create()
	}
	if err == nil {
		err = g.cgroups[c].set(c, g.limits)
	}
	if err != nil {
		return cannotEnforce([]controller{c}, err, "have this machine's administrator allow that")
	}
	return nil
}

func (g *Group) dirs() []string {
	var dirs []string
	for _, n := range g.cgroups {
		dirs = append(dirs, n.dir)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// Add moves a process into the group. The processes that it starts afterwards are in the group too.
func (g *Group) Add(pid int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.move(pid); err != nil {
		return err
	}
	// The kernel applies this limit to a fork, but not to a move.
	if n, ok := g.cgroups[pids]; ok && count(append([]string{"now"}, n.words("pids.current")...), "now") > g.limits.Pids {
		return fault.New(fault.Refused, "the sandbox already has the %d processes and threads that --pids allows", g.limits.Pids).Fix("end some, or raise the limit")
	}
	return nil
}

func (g *Group) move(pid int) error {
	switch {
	case g.systemdBus != "" && g.stopKeeper == nil:
		return g.enterScope(pid)
	case g.systemdBus != "":
		return g.joinScope(pid)
	}
	for _, dir := range g.dirs() {
		if err := (node{dir: dir}).adopt(pid); err != nil {
			return cannotEnforce(g.limits.controllers(), err, "run lnk as root, or in a cgroup that you own")
		}
	}
	return nil
}

// Close lets go of systemd's scope. Sweep, or systemd, removes the cgroups later.
func (g *Group) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopKeeper != nil {
		g.stopKeeper()
	}
}

// NewEvents reports how often each limit has been reached since the last call.
func (g *Group) NewEvents() Events {
	g.mu.Lock()
	defer g.mu.Unlock()
	var events Events
	if n, ok := g.cgroups[memory]; ok {
		file := "memory.oom_control"
		if n.unified {
			file = "memory.events"
		}
		events.MemoryKills = count(n.words(file), "oom_kill")
	}
	if n, ok := g.cgroups[pids]; ok {
		events.RefusedForks = count(n.words("pids.events"), "max")
	}
	before := g.reported
	g.reported = events
	return Events{MemoryKills: events.MemoryKills - before.MemoryKills, RefusedForks: events.RefusedForks - before.RefusedForks}
}

// Sweep removes the cgroups listed in the file at recordPath, and then that file, if it exists.
func Sweep(recordPath string) error {
	ownCgroup.Lock()
	defer ownCgroup.Unlock()
	return sweep(recordPath)
}

func sweep(recordPath string) error {
	var made record
	err := store.ReadRecord(recordPath, recordVersion, &made, "remove it")
	// A record that is cut short was still being written, so no cgroup had been created yet.
	if _, cutShort := errors.AsType[*json.SyntaxError](err); err != nil && !cutShort {
		return err
	}
	for _, dir := range made.Dirs {
		if !strings.HasPrefix(filepath.Base(dir), namePrefix) {
			continue
		}
		if err := removeWhenEmpty(dir); err != nil {
			return err
		}
		node{filepath.Dir(dir), true}.undoEnable()
	}
	return os.RemoveAll(recordPath)
}

func removeWhenEmpty(dir string) error {
	for deadline := time.Now().Add(exitWait); ; time.Sleep(2 * time.Millisecond) {
		err := unix.Rmdir(dir)
		if err == nil || errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return &fs.PathError{Op: "remove the cgroup", Path: dir, Err: err}
		}
	}
}
