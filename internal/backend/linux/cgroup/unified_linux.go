package cgroup

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// In cgroup v2, a cgroup other than the root can either have processes or enable controllers for
// its children, but not both. So if lnk is alone in its cgroup, it moves into a leaf cgroup
// beside the command's, and moves back afterwards.
const leafName = namePrefix + "supervisor"

// ownCgroup guards those moves, since one process may run many sandboxes.
var ownCgroup sync.Mutex

// outsideLeaf returns the group that lnk came from.
func outsideLeaf(own node) node {
	if own.unified && filepath.Base(own.dir) == leafName {
		own.dir = filepath.Dir(own.dir)
	}
	return own
}

func (n node) isRoot() bool { return !n.has("cgroup.type") }

func (n node) checkCanEnable(c controller) error {
	if !slices.Contains(n.words("cgroup.controllers"), string(c)) {
		return fmt.Errorf("the cgroup %s has no %s controller", n.dir, c)
	}
	others := func(pid string) bool { return pid != strconv.Itoa(os.Getpid()) }
	if !n.isRoot() && slices.ContainsFunc(n.words("cgroup.procs"), others) {
		return fmt.Errorf("lnk shares the cgroup %s with other processes", n.dir)
	}
	return nil
}

// enable enables the controller c for the children of n.
func (n node) enable(c controller) error {
	if !n.isRoot() && len(n.words("cgroup.procs")) > 0 {
		if err := n.child(leafName).adopt(os.Getpid()); err != nil {
			return err
		}
	}
	if slices.Contains(n.words("cgroup.subtree_control"), string(c)) {
		return nil
	}
	return n.write("cgroup.subtree_control", "+"+string(c))
}

// undoEnable undoes enable once the leaf is the only child of n. A failure
// only leaves an empty cgroup, which is removed along with n.
func (n node) undoEnable() {
	entries, _ := os.ReadDir(n.dir)
	groups := slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !entry.IsDir() })
	if len(groups) != 1 || groups[0].Name() != leafName {
		return
	}
	if shared := n.words("cgroup.subtree_control"); len(shared) > 0 {
		_ = n.write("cgroup.subtree_control", "-"+strings.Join(shared, " -"))
	}
	leaf := n.child(leafName)
	for _, pid := range leaf.words("cgroup.procs") {
		_ = n.write("cgroup.procs", pid)
	}
	_ = os.Remove(leaf.dir)
}
