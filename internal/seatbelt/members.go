//go:build linux || darwin

package seatbelt

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// process is one that has not ended. born is in the system's own unit.
type process struct {
	pid, parent int
	born        int64
}

// members finds a sandbox's processes, which macOS keeps in no namespace or
// group: those of the keeper's session, those whose environment has the mark,
// and their children. A daemon that drops all three ties is missed.
type members struct {
	keeper int
	since  int64
	mark   []byte
}

func membersOf(keeper int, mark string) members {
	return members{keeper: keeper, since: birth(keeper), mark: []byte(mark)}
}

func (m members) find() []int {
	var found []int
	others := slices.DeleteFunc(processes(), func(p process) bool { return p.born < m.since || p.pid == m.keeper })
	take := func(belongs func(process) bool) (took bool) {
		before := len(found)
		others = slices.DeleteFunc(others, func(p process) bool {
			if !belongs(p) {
				return false
			}
			found = append(found, p.pid)
			return true
		})
		return len(found) > before
	}
	took := take(func(p process) bool {
		session, _ := unix.Getsid(p.pid)
		return session == m.keeper || len(m.mark) > 0 && bytes.Contains(environment(p.pid), m.mark)
	})
	for took {
		took = take(func(p process) bool { return slices.Contains(found, p.parent) })
	}
	return found
}

// kill returns once they are gone, or gives up on one that the kernel does not let go.
func (m members) kill() {
	const patience, pause = 5 * time.Second, 2 * time.Millisecond
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pause) {
		found := m.find()
		if len(found) == 0 {
			return
		}
		// Stopped, they make no more children, and orphan none, while a second look finds the newest.
		for _, pid := range found {
			_ = unix.Kill(pid, unix.SIGSTOP)
		}
		for _, pid := range append(found, m.find()...) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}
