//go:build linux

package runner

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/abspath"
	"github.com/lnk-sandbox/lnk/internal/guard"
	"github.com/lnk-sandbox/lnk/oci"
)

// removalGrace is how long a protected path may be gone and still count as
// being saved by an editor, rather than as removed.
const removalGrace = 2 * time.Second

// keeper mounts over the guarded paths, at the start and whenever the host
// replaces one, which takes its mount away.
type keeper struct {
	config *oci.Config
	guard  *guard.Guard
	notice func(string)
	mounts *os.File // the sandbox's mount namespace
	// pins are the folders above guarded paths that the sandbox could rename, deepest first.
	pins   []string
	events *events

	mu        sync.Mutex
	stopped   bool
	goneSince map[int]time.Time
}

func newKeeper(config *oci.Config, rules *guard.Guard, pid int, notice func(string)) (*keeper, error) {
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return nil, err
	}
	k := &keeper{config: config, guard: rules, notice: notice, mounts: mounts, goneSince: map[int]time.Time{}}
	view := config.View()
	for _, rule := range rules.Rules {
		for dir := range abspath.Parents(rule.Inside) {
			access := view.At(dir)
			if source := config.Source(dir); access == oci.Private || access == oci.Write && abspath.Within(rule.Base, source) {
				k.pins = append(k.pins, dir)
			}
		}
	}
	slices.Sort(k.pins)
	k.pins = slices.Compact(k.pins)
	slices.Reverse(k.pins)
	k.events = newEvents(rules, notice)
	return k, nil
}

// start holds the files before the command may start.
func (k *keeper) start() error {
	k.events.arm()
	return k.inside(func() error {
		if uid, _ := k.config.User(); uid == 0 {
			if err := sealDevices(); err != nil {
				return err
			}
		}
		return k.cover()
	})
}

// inside runs do on a thread in the sandbox's mount namespace. The thread ends with it.
func (k *keeper) inside(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(k.mounts.Fd()), unix.CLONE_NEWNS))
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

// cover goes from the deepest path up, so that each new mount copies those beneath it.
func (k *keeper) cover() error {
	for _, rule := range slices.Backward(k.guard.Rules) {
		var err error
		switch rule.Hold {
		case guard.ReadOnly:
			err = mountOver(rule.Inside, readOnlyCopy)
		case guard.Hidden:
			err = mountOver(rule.Inside, nothing)
		case guard.Absent, guard.Inert: // the guard settles these
		}
		if err != nil {
			return fmt.Errorf("can't keep %s %s: %w", rule.Inside, rule.Hold, err)
		}
	}
	for _, dir := range k.pins {
		if err := mountOver(dir, sameCopy); err != nil {
			return fmt.Errorf("can't keep %s in its place: %w", dir, err)
		}
	}
	return nil
}

// watch returns only with the error that must end the sandbox.
func (k *keeper) watch() error {
	for {
		wait, err := k.check()
		if err != nil {
			return fmt.Errorf("the sandbox was ended: %w", err)
		}
		k.events.wait(wait)
	}
}

// check returns how soon it must run again, or 0 if only a change calls for that.
func (k *keeper) check() (time.Duration, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped {
		return 0, nil
	}
	k.events.arm()
	for i := range k.guard.Rules {
		if k.guard.LostPlaceholder(i) {
			if err := k.guard.Expect(i); err != nil {
				return 0, err
			}
		}
	}
	if err := errors.Join(k.inside(k.cover), k.guard.Settle()); err != nil {
		return 0, err
	}
	for i, rule := range k.guard.Rules {
		if _, err := os.Lstat(rule.Path); err == nil || rule.Hold != guard.ReadOnly || !rule.Writable {
			delete(k.goneSince, i)
		} else if since, seen := k.goneSince[i]; !seen {
			k.goneSince[i] = time.Now()
		} else if time.Since(since) >= removalGrace {
			delete(k.goneSince, i)
			if err := k.guard.Expect(i); err != nil {
				return 0, err
			}
		}
	}
	if len(k.goneSince) > 0 {
		return removalGrace / 4, nil
	}
	return 0, nil
}

// stop leaves the guard to its last look.
func (k *keeper) stop() {
	killAll()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopped = true
	k.events.close()
}
