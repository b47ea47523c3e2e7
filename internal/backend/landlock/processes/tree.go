//go:build linux

// Package processes stands in for the pid, IPC and UTS namespaces of a sandbox that has none. It knows which processes are the
// sandbox's, serves the calls that name a process or a System V object, and ends the processes with the sandbox.
package processes

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Tree is the descendants of a subreaper, by its pid. No process can leave it, since an orphan becomes that one's child.
type Tree int

// Has reports whether a process or a thread is in the tree. The subreaper itself is not.
func (t Tree) Has(pid int) bool {
	// An ancestor that exits meanwhile breaks the chain, and its children then have another parent.
	const attempts = 4
	for range attempts {
		parent, ok := parentOf(pid)
		if !ok {
			return false
		}
		for ok && parent != int(t) && parent > 1 {
			parent, ok = parentOf(parent)
		}
		if ok {
			return parent == int(t)
		}
	}
	return false
}

func parentOf(pid int) (parent int, exists bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	var buffer [128]byte
	n, _ := unix.Read(fd, buffer[:])
	text := buffer[:max(n, 0)]
	// The name is in brackets, and the state and the parent follow it.
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) < 3 {
		return 0, false
	}
	parent, err = strconv.Atoi(string(fields[1]))
	return parent, err == nil && (parent > 0 || fields[0][0] != 'X')
}

// List returns the pid of each process in the tree.
func (t Tree) List() []int {
	children := map[int][]int{}
	for _, pid := range allPIDs() {
		if parent, ok := parentOf(pid); ok {
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[int(t)]
	delete(children, int(t))
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found
}

func allPIDs() []int {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return numbers(names)
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if number, err := strconv.Atoi(word); err == nil {
			found = append(found, number)
		}
	}
	return found
}

// KillDescendants kills all that this process, a subreaper, has started, and returns when they are gone.
// It gives up on those that do not die within a few seconds.
func KillDescendants() {
	const timeout, roundsPerList = 10 * time.Second, 64
	own := Tree(os.Getpid())
	for round, deadline := 0, time.Now().Add(timeout); time.Now().Before(deadline); round++ {
		if !reap() {
			return
		}
		// A process that forks and exits without pause is always a child, and a list of all processes is too slow to catch it.
		victims := ownChildren()
		if len(victims) == 0 || round%roundsPerList == 0 {
			victims = append(victims, own.List()...)
		}
		for _, pid := range victims {
			// A group with a descendant's number was made by that descendant.
			_, _ = unix.Kill(-pid, unix.SIGKILL), unix.Kill(pid, unix.SIGKILL)
		}
		time.Sleep(time.Duration(min(round/4, 100)) * 20 * time.Microsecond)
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

// ownChildren returns nothing on a kernel without CONFIG_PROC_CHILDREN.
func ownChildren() (pids []int) {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		pids = append(pids, numbers(strings.Fields(string(text)))...)
	}
	return pids
}
