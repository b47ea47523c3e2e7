package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestFindFollowsProc(t *testing.T) {
	const (
		v2     = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		hybrid = "31 24 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n" +
			"32 24 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n" +
			"33 24 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
		container = `40 39 0:29 /docker/ab /cg\040root ro - cgroup cgroup rw,cpu` + "\n"
	)
	for name, c := range map[string]struct {
		cgroups, mounts string
		want            node
	}{
		"v2":                    {"0::/user.slice/a:b.scope\n", v2, node{"/sys/fs/cgroup/user.slice/a:b.scope", true}},
		"hybrid":                {"3:cpuset:/x\n2:cpu,cpuacct:/y\n0::/z\n", hybrid, node{"/sys/fs/cgroup/cpu,cpuacct/y", false}},
		"part of a hierarchy":   {"2:cpu:/docker/ab/job\n", container, node{"/cg root/job", false}},
		"a similar name":        {"2:cpu:/docker/abc\n", container, node{}},
		"outside the namespace": {"0::/../other\n", v2, node{}},
		"not mounted":           {"0::/\n", "", node{}},
		"no controller":         {"3:cpuset:/\n", hybrid, node{}},
	} {
		mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(c.mounts), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := find(c.cgroups, mounts, cpu); got != c.want || (err != nil) != (c.want == node{}) {
			t.Errorf("%s: got %v (%v), want %v", name, got, err, c.want)
		}
	}
}

func TestFromResources(t *testing.T) {
	cpus := func(quota int64, period uint64) *specs.LinuxCPU {
		return &specs.LinuxCPU{Quota: &quota, Period: &period}
	}
	got, err := FromResources(&specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30))}, Pids: &specs.LinuxPids{Limit: new(int64(7))}, CPU: cpus(50_000, period),
	})
	if want := (Limits{Memory: 1 << 30, Pids: 7, Quota: 50_000}); got != want || err != nil {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
	// Each of these would otherwise run with no limit, or with another.
	for _, r := range []specs.LinuxResources{
		{Memory: &specs.LinuxMemory{Limit: new(int64(512))}}, {Pids: &specs.LinuxPids{Limit: new(int64(0))}},
		{CPU: cpus(999, period)}, {CPU: cpus(50_000, 1e6)}, {CPU: &specs.LinuxCPU{}},
	} {
		if got, err := FromResources(&r); err == nil {
			t.Errorf("%+v was taken as %+v", r, got)
		}
	}
}

func TestSweepRemovesOnlyItsOwnGroups(t *testing.T) {
	dir := t.TempDir()
	ours, theirs, note := filepath.Join(dir, "lnk-a"), filepath.Join(dir, "other"), filepath.Join(dir, "note")
	for _, err := range []error{
		os.Mkdir(ours, 0o700), os.Mkdir(theirs, 0o700),
		os.WriteFile(note, []byte(`{"version":1,"dirs":["`+ours+`","`+theirs+`","`+dir+`/lnk-never-made"]}`), 0o600),
		Sweep(note), Sweep(note),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) != 1 || left[0] != theirs {
		t.Errorf("left %q, want only %s", left, theirs)
	}
}
