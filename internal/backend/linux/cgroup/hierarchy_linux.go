package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// node is a cgroup in one hierarchy.
type node struct {
	dir     string
	unified bool // cgroup v2
}

// cgroupOf returns a process's cgroup in the hierarchy that has the controller c.
func cgroupOf(pid string, c controller) (node, error) {
	cgroups, err := os.ReadFile("/proc/" + pid + "/cgroup")
	if err != nil {
		return node{}, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return node{}, err
	}
	return find(string(cgroups), mounts, c)
}

// find takes the text of /proc/PID/cgroup. It prefers a v1 hierarchy that has c to the v2 one.
func find(cgroups string, mounts []*mountinfo.Info, c controller) (node, error) {
	path, unified := "", true
	for line := range strings.Lines(cgroups) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		if listed(fields[1], c) {
			path, unified = fields[2], false
			break
		}
		if fields[0] == "0" {
			path = fields[2]
		}
	}
	if path == "" {
		return node{}, fmt.Errorf("the kernel has no %s controller", c)
	}
	// A container may have only part of a hierarchy mounted, and a later mount may cover an earlier one.
	dir := ""
	for _, mount := range mounts {
		matches := unified && mount.FSType == "cgroup2" || !unified && mount.FSType == "cgroup" && listed(mount.VFSOptions, c)
		// filepath.Rel would clean away the "/.." of a cgroup outside the namespace.
		below, ok := strings.CutPrefix(path+"/", strings.TrimSuffix(mount.Root, "/")+"/")
		if matches && ok && !strings.HasPrefix(below, "../") {
			dir = filepath.Join(mount.Mountpoint, below)
		}
	}
	if dir == "" {
		return node{}, errors.New("lnk's own cgroup is not mounted here")
	}
	return node{dir, unified}, nil
}

func listed(list string, c controller) bool {
	return slices.Contains(strings.Split(list, ","), string(c))
}

func (n node) child(name string) node { return node{filepath.Join(n.dir, name), n.unified} }

func (n node) has(file string) bool {
	_, err := os.Stat(filepath.Join(n.dir, file))
	return err == nil
}

// words reads a file of the cgroup. One that cannot be read is empty.
func (n node) words(file string) []string {
	data, _ := os.ReadFile(filepath.Join(n.dir, file))
	return strings.Fields(string(data))
}

func (n node) write(file, value string) error {
	out, err := os.OpenFile(filepath.Join(n.dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = out.WriteString(value)
	return errors.Join(err, out.Close())
}

// create creates the cgroup unless it exists, since controllers may share a hierarchy.
func (n node) create() error {
	if err := os.Mkdir(n.dir, 0o755); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// adopt creates the cgroup, and moves a process into it.
func (n node) adopt(pid int) error {
	if err := n.create(); err != nil {
		return err
	}
	return n.write("cgroup.procs", strconv.Itoa(pid))
}

// count returns the number that follows key among words, as in memory.events.
func count(words []string, key string) int64 {
	at := slices.Index(words, key)
	if at < 0 || at+1 == len(words) {
		return 0
	}
	n, _ := strconv.ParseInt(words[at+1], 10, 64)
	return n
}
