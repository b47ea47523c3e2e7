//go:build linux

package processes

import (
	"errors"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
)

// Groups has the kernel kill every process of a sandbox when the runner ends, even if that is killed itself.
//
// The kernel can signal a process group when a socket's peer closes. So the runner keeps a socket pair for each of the sandbox's
// groups, from just before that is made. A signal to a group also reaches a child that is being forked, so none can outrun it.
type Groups struct {
	tree Tree

	mu sync.Mutex
	// pairs are by owner, which is a pid or a group's negated number. The map is nil after Kill.
	pairs  map[int][2]int
	tidyAt int
}

// NewGroups starts with the group of the tree's subreaper.
func NewGroups(t Tree) (*Groups, error) {
	g := &Groups{tree: t, pairs: map[int][2]int{}}
	return g, g.add(-int(t), func() bool { return true })
}

// Traps returns the rules for the calls that make a group.
func (g *Groups) Traps() []trap.Trap {
	return []trap.Trap{
		trap.Serving(unix.SYS_SETSID, nil, func(c trap.Caller) (int, error) { return 0, g.beforeLeading(c.Process()) }),
		trap.Serving(unix.SYS_SETPGID, nil, g.setpgid),
	}
}

func (g *Groups) setpgid(c trap.Caller) (int, error) {
	pid, group := c.Int(0), c.Int(1)
	if pid == 0 {
		pid = c.Process()
	}
	switch group {
	case int(g.tree): // From the init's group, a process could signal the init.
		return 0, unix.EPERM
	case 0, pid:
		return 0, g.beforeLeading(pid)
	}
	// Any other group must be in the caller's session, and so is known.
	return 0, g.beforeMoving(pid, pid)
}

func (g *Groups) beforeLeading(pid int) error { return g.beforeMoving(pid, pid, -pid) }

// beforeMoving ties the owners of a process that changes its group. The process is one itself, since
// it could be in its old group when the new one's pair closes, and in the new one when the old one's does.
func (g *Groups) beforeMoving(pid int, owners ...int) error {
	isOwn := func() bool { return g.tree.Has(pid) }
	for _, owner := range owners {
		if err := g.add(owner, isOwn); err != nil {
			return err
		}
	}
	return trap.ErrPassToKernel
}

// add ties an owner to a new pair. From then on the kernel knows that owner itself, and not its number, so isOwn is asked after that.
func (g *Groups) add(owner int, isOwn func() bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.pairs == nil {
		return unix.EPERM
	}
	g.tidy()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// Either end may be the first to close.
	onBoth := func(command, value int) error {
		_, first := unix.FcntlInt(uintptr(pair[0]), command, value)
		_, second := unix.FcntlInt(uintptr(pair[1]), command, value)
		return errors.Join(first, second)
	}
	if err = onBoth(unix.F_SETOWN, owner); err == nil && !isOwn() {
		err = unix.ESRCH
	}
	if err == nil {
		err = errors.Join(onBoth(unix.F_SETSIG, int(unix.SIGKILL)), onBoth(unix.F_SETFL, unix.O_ASYNC))
	}
	if err != nil {
		disarm(pair)
		return err
	}
	if earlier, exists := g.pairs[owner]; exists {
		disarm(earlier)
	}
	g.pairs[owner] = pair
	return nil
}

func disarm(pair [2]int) {
	for _, fd := range pair {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	}
	_, _ = unix.Close(pair[0]), unix.Close(pair[1])
}

// tidy forgets the groups that have ended, whenever their number has doubled.
func (g *Groups) tidy() {
	const few = 16
	if len(g.pairs) < max(g.tidyAt, few) {
		return
	}
	maps.DeleteFunc(g.pairs, func(owner int, pair [2]int) bool {
		leader := max(owner, -owner)
		// The leader is asked about first, since it could still make the group.
		hasEnded := errors.Is(unix.Kill(leader, 0), unix.ESRCH) && errors.Is(unix.Kill(-leader, 0), unix.ESRCH)
		if hasEnded {
			disarm(pair)
		}
		return hasEnded
	})
	g.tidyAt = 2 * len(g.pairs)
}

// Kill kills every process, and returns when they are gone. The caller must be their subreaper. It gives up on those that do not die within a few seconds.
func (g *Groups) Kill() {
	g.mu.Lock()
	for _, pair := range g.pairs {
		_, _ = unix.Close(pair[0]), unix.Close(pair[1])
	}
	g.pairs = nil
	g.mu.Unlock()

	const timeout, longestPause = 10 * time.Second, 10 * time.Millisecond
	for pause, deadline := 20*time.Microsecond, time.Now().Add(timeout); reap() && time.Now().Before(deadline); pause = min(2*pause, longestPause) {
		// Go's own timers would round this up to a millisecond.
		if _ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause))), nil); pause == longestPause {
			// A process may have been on its way from one group to another.
			for _, pid := range Tree(os.Getpid()).List() {
				_, _ = unix.Kill(-pid, unix.SIGKILL), unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}

// reap collects the children that have ended, and reports whether any is left.
func reap() (hasChildren bool) {
	for {
		if pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
	}
}
