// Package runs is the registry of running sandboxes, through which one lnk command finds and controls
// another's sandbox. Each run has a folder in ~/.lnk/run with a description and a control socket.
// A run is live while its lock file is locked, so a reused pid can't be mistaken for it.
// [Sweep] cleans up after runs whose supervisor was killed.
package runs

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/backend/linux/cgroup"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

const (
	formatVersion = 1
	infoName      = "run.json"
	// The lock is on a file, because NFS shares the locks of files between machines, but not those of folders.
	lockName = "lock"
	// CgroupsName is the record of a run's cgroups, in its folder.
	CgroupsName = "cgroups"
	// The kernel closes a killed run's files one by one, so it may free the lock tens of milliseconds before the placeholders.
	closingTime = 500 * time.Millisecond
)

// Network is how a sandbox reaches the network.
type Network string

// The kinds of network access.
const (
	Proxied Network = "proxy"
	Host    Network = "host"
	// Unconfined means that proxy variables are set, but not enforced.
	Unconfined Network = "unconfined"
)

// Run describes a running sandbox.
type Run struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	PID     int       `json:"pid"` // the supervisor's
	Started time.Time `json:"started"`
	Command []string  `json:"command"`
	Network Network   `json:"network"`
	// Project is the root of the project. A bundle has none.
	Project string `json:"project,omitempty"`
	// Agent names the agent that the sandbox belongs to, if any.
	Agent string `json:"agent,omitempty"`
	// Config is the path of the config.json in force.
	Config string `json:"config"`
}

// Registration is the entry of the run that this process supervises.
type Registration struct {
	Dir string
	// Lock marks the run as live for as long as any process has it open.
	Lock    *os.File
	home    store.Home
	control net.Listener
}

func registry(home store.Home) string { return home.State("run") }

// Create creates and locks the folder of a new run.
func Create(home store.Home) (*Registration, error) {
	if err := os.MkdirAll(registry(home), 0o700); err != nil {
		return nil, err
	}
	parent, err := filepath.EvalSymlinks(registry(home))
	if err != nil {
		return nil, err
	}
	dir, lock, err := createFolder(parent)
	if err != nil {
		return nil, err
	}
	return &Registration{Dir: dir, Lock: lock, home: home}, nil
}

func createFolder(parent string) (dir string, lock *os.File, err error) {
	for {
		dir = filepath.Join(parent, strings.ToLower(rand.Text()[:IDLength]))
		if err := os.Mkdir(dir, 0o700); err != nil {
			return "", nil, err
		}
		// Try again if a sweep mistook the new folder for a dead run's.
		if lock, err = claim(dir); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, store.ErrLocked) {
			return dir, lock, err
		}
	}
}

// IDLength is the number of characters in the id of a run.
const IDLength = 12

func claim(dir string) (*os.File, error) {
	return store.OpenLocked(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, store.Exclusive|store.NoWait)
}

// Write atomically replaces a file in the run's folder.
func (r *Registration) Write(name string, data []byte) error {
	return store.WriteFileNoSync(filepath.Join(r.Dir, name), data)
}

// Publish makes the run visible to List.
func (r *Registration) Publish(run Run) error {
	run.Version, run.ID, run.PID, run.Started = formatVersion, filepath.Base(r.Dir), os.Getpid(), time.Now()
	text, err := json.Marshal(run)
	if err != nil {
		return err
	}
	return r.Write(infoName, text)
}

// Close removes the run's folder and cgroups.
func (r *Registration) Close() error {
	if r.control != nil {
		_ = r.control.Close()
	}
	return cleanUp(r.Dir, r.Lock, time.Time{})
}

// cleanUp removes the lock last, so that no other process claims the folder while it still has content.
func cleanUp(dir string, lock *os.File, deadline time.Time) error {
	defer lock.Close()
	if err := errors.Join(removePlaceholders(filepath.Join(dir, placeholderRecord), deadline), cgroup.Sweep(filepath.Join(dir, CgroupsName))); err != nil {
		return err
	}
	if err := removeTemporary(dir); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != lockName {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	if err = errors.Join(err, os.Remove(lock.Name())); err == nil {
		_ = lock.Close()
		_ = syscall.Rmdir(dir) // if a sweep has made a new lock meanwhile, that sweep removes it
	}
	return err
}

// Sweep removes what dead runs left behind. It reports and keeps what it can't remove.
func Sweep(home store.Home, notice func(string)) {
	entries, _ := os.ReadDir(registry(home))
	deadline := time.Now().Add(closingTime)
	for _, entry := range entries {
		dir := filepath.Join(registry(home), entry.Name())
		lock, err := claim(dir)
		if err != nil {
			continue
		}
		if err := cleanUp(dir, lock, deadline); err != nil {
			notice(fmt.Sprintf("cleaning up after an earlier run: %v; fix that, then remove %s", err, dir))
		}
	}
}

// List returns the running sandboxes, oldest first.
func List(home store.Home) ([]Run, error) {
	entries, err := os.ReadDir(registry(home))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := []Run{}
	for _, entry := range entries {
		dir := filepath.Join(registry(home), entry.Name())
		if !isLive(dir) {
			continue
		}
		var run Run
		// A run that is not published yet has started nothing.
		if text, err := os.ReadFile(filepath.Join(dir, infoName)); err == nil && json.Unmarshal(text, &run) == nil {
			all = append(all, run)
		}
	}
	slices.SortFunc(all, func(a, b Run) int { return a.Started.Compare(b.Started) })
	return all, nil
}

func isLive(dir string) bool {
	lock, err := store.OpenLocked(filepath.Join(dir, lockName), os.O_RDONLY, store.Shared|store.NoWait)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, store.ErrLocked)
}
