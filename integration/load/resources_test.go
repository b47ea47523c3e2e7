//go:build linux

package load_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// resources is what one process has.
type resources struct{ descriptors, threads, anonymousKB int }

func resourcesOf(pid int) resources {
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	return resources{len(descriptors), len(threads), anonymousKB(pid)}
}

func anonymousKB(pid int) (size int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, field, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(field, &size)
	return size
}

// within allows for the threads of the broker and of Go's runtime. Their number follows the greatest load so far, not the work done.
func (r resources) within(warm resources) bool {
	const (
		spareThreads, spareDescriptors, spareKB = 64, 8, 3 << 10
		threadDescriptors, threadKB             = 4, 128
	)
	added := max(0, r.threads-warm.threads)
	return added <= spareThreads &&
		r.descriptors <= warm.descriptors+spareDescriptors+added*threadDescriptors &&
		r.anonymousKB <= warm.anonymousKB+spareKB+added*threadKB
}

// wantNoGrowth does the work several times. After the first, the supervisor and the runner have their working size.
func wantNoGrowth(t *testing.T, run *lab.Process, times int, work func(round int)) {
	t.Helper()
	// The runner is known by its place, since its arguments depend on the back end.
	children := generation(run.PID, 1)
	if len(children) != 1 {
		t.Fatalf("the supervisor has the children %v, want only the runner", children)
	}
	work(0)
	pids, warm := map[string]int{"supervisor": run.PID, "runner": children[0]}, map[string]resources{}
	for name, pid := range pids {
		warm[name] = resourcesOf(pid)
	}
	for round := 1; round < times; round++ {
		work(round)
	}
	for name, pid := range pids {
		// lnk closes some files just after the command has ended.
		now := resourcesOf(pid)
		for deadline := time.Now().Add(lab.Patience); !now.within(warm[name]) && time.Now().Before(deadline); now = resourcesOf(pid) {
			time.Sleep(10 * time.Millisecond)
		}
		if t.Logf("the %s had %+v, then %+v", name, warm[name], now); now.anonymousKB == 0 || !now.within(warm[name]) {
			t.Errorf("the %s has grown or ended", name)
		}
	}
}
