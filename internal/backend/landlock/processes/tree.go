//go:build linux

// Package processes stands in for the pid, IPC and UTS namespaces of a sandbox that has none. It knows which processes are the
// sandbox's, serves the calls that name a process or a System V object, and ends the processes with the sandbox.
package processes

import (
	"bytes"
	"os"
	"strconv"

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

func allPIDs() (found []int) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			found = append(found, pid)
		}
	}
	return found
}
