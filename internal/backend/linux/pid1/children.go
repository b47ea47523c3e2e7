//go:build linux

package pid1

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// children reaps every child of the init, orphans included, and passes each status to whoever started that child.
type children struct {
	// started wakes the reaper, which can't wait in the kernel while there is no child.
	started chan struct{}

	mu    sync.Mutex
	byPID map[int]*childProcess
	// early has the exits of unknown children during a fork, one of which may be the new child's. It is nil at other times.
	early map[int]unix.WaitStatus
}

func newChildren() *children {
	c := &children{started: make(chan struct{}, 1), byPID: map[int]*childProcess{}}
	go c.reap()
	return c
}

// childProcess is a child that the init started.
type childProcess struct {
	pid int
	// isLeader is set for a session leader, which is continued whenever it stops.
	isLeader bool
	// statuses has room for one stop and the exit, so that the reaper never waits.
	statuses chan unix.WaitStatus
}

// start records the child that fork makes. Only one call may be in progress.
func (c *children) start(isLeader bool, fork func() (pid int, err error)) (*childProcess, error) {
	c.mu.Lock()
	c.early = map[int]unix.WaitStatus{}
	c.mu.Unlock()
	pid, err := fork()
	c.mu.Lock()
	defer c.mu.Unlock()
	status, hasExited := c.early[pid]
	if c.early = nil; err != nil {
		return nil, err
	}
	child := &childProcess{pid, isLeader, make(chan unix.WaitStatus, 2)}
	if hasExited {
		child.statuses <- status
	} else {
		c.byPID[pid] = child
	}
	select {
	case c.started <- struct{}{}:
	default:
	}
	return child, nil
}

func (c *children) reap() {
	for range c.started {
		for {
			var status unix.WaitStatus
			pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
			if err == nil {
				c.deliver(pid, status)
			} else if !errors.Is(err, unix.EINTR) {
				break
			}
		}
	}
}

func (c *children) deliver(pid int, status unix.WaitStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch child := c.byPID[pid]; {
	case child != nil && !status.Stopped():
		delete(c.byPID, pid)
		child.statuses <- status
	case child != nil && child.isLeader:
		_ = unix.Kill(pid, unix.SIGCONT)
	case child != nil && len(child.statuses) == 0:
		child.statuses <- status
	case child != nil, c.early == nil:
	case status.Stopped():
		// A child that is stopped before its execve would block its fork, and so every later one.
		_ = unix.Kill(pid, unix.SIGCONT)
	default:
		c.early[pid] = status
	}
}
