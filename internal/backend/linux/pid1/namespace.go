//go:build linux

package pid1

import (
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/processes"
	"github.com/lnk-sandbox/lnk/internal/base/child"
)

// namespace implements child.Tree for the main command, with which every other process of the sandbox ends.
type namespace struct{ *initProcess }

// IsEmpty costs one system call, since every process is a descendant of the init.
func (n namespace) IsEmpty() bool {
	err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return errors.Is(err, unix.ECHILD) && n.execs.Load() == 0
}

func (n namespace) Names() []string {
	names := child.OtherProcessNames
	if n.plan.View != nil {
		names = child.MembersOf(os.Getpid(), "").Names
	}
	return slices.DeleteFunc(names(), func(name string) bool { return name == sessionLeaderName })
}

func (n namespace) signalAll(signal unix.Signal) {
	// In any other pid namespace, -1 would stand for all of the user's processes.
	if n.plan.View == nil && os.Getpid() == 1 {
		_ = unix.Kill(-1, signal)
		return
	}
	for _, pid := range processes.Tree(os.Getpid()).List() {
		_ = unix.Kill(pid, signal)
	}
}

func (n namespace) Terminate() {
	n.isEnding.Store(true)
	n.signalAll(unix.SIGTERM)
	// An interactive shell ignores SIGTERM, and ends when its terminal does.
	for key := range n.terminalJobs.Range {
		if pid, ok := key.(int); ok {
			_ = unix.Kill(pid, unix.SIGHUP)
		}
	}
	n.signalAll(unix.SIGCONT)
}

// Kill exits, at which the kernel or the runner kills the rest.
func (namespace) Kill() { os.Exit(backend.StatusKilled) }

// session implements child.Tree for any other command: the processes in its session, and their descendants.
// A daemon that has left the session and its parent, such as a tmux server, is not among them.
type session struct {
	// leader is the command itself, or its session leader.
	leader int
	others func() child.Members
}

func newSession(leader int) session {
	return session{leader, sync.OnceValue(func() child.Members { return child.MembersOf(leader, "") })}
}

func (s session) IsEmpty() bool   { return s.others().IsEmpty() }
func (s session) Names() []string { return s.others().Names() }

func (s session) Terminate() {
	// A shell would otherwise see its children end, and exit before it got the signal that runs its trap.
	_ = unix.Kill(s.leader, unix.SIGSTOP)
	s.others().Terminate()
	_ = unix.Kill(s.leader, unix.SIGTERM)
	_ = unix.Kill(s.leader, unix.SIGCONT)
}

func (s session) Kill() {
	// While it is stopped it starts nothing, and its children can still be found through it.
	_ = unix.Kill(s.leader, unix.SIGSTOP)
	s.others().Kill()
	_ = unix.Kill(s.leader, unix.SIGKILL)
	// SIGSTOP lets a fork that is under way finish, and only SIGKILL does not.
	s.others().Kill()
}
