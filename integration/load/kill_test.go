//go:build linux

package load_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// generation returns the processes that are depth steps below pid.
func generation(pid, depth int) (pids []int) {
	if depth == 0 {
		return []int{pid}
	}
	for other := range lab.Processes("") {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", other))
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			pids = append(pids, generation(other, depth-1)...)
		}
	}
	return pids
}

// killAt kills a run's processes at the given depths, once the deepest is there. It reports false if the run ended first.
func killAt(t *testing.T, run *lab.Process, depths []int) (killed bool) {
	t.Helper()
	lab.WaitFor(t, "a process to kill", func() bool {
		var victims []int
		for _, depth := range depths {
			pids := generation(run.PID, depth)
			if victims = append(victims, pids...); len(pids) == 0 || run.Exited() {
				return run.Exited()
			}
		}
		for _, pid := range victims {
			killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		}
		return true
	})
	return killed
}

func TestAKillAtAnyMoment(t *testing.T) {
	const stubborn = `setsid sh -c 'trap "" TERM HUP; sleep 600' >/dev/null 2>&1 & echo ready; `
	flags := []string{"--hide", ".env", "--protect", "missing/deep/file", "--publish", "8080"}
	for name, depths := range map[string][]int{"supervisor": {0}, "runner": {1}, "init": {2}, "runner and supervisor": {1, 0}} {
		t.Run(name, func(t *testing.T) {
			l := inRepository(t)
			l.Sandbox("true", flags...).OK()
			began := time.Now()
			l.Sandbox("true", flags...).OK()
			span, before := time.Since(began), traces(l)

			random, kills := rand.New(rand.NewPCG(9, uint64(len(name)))), 0
			for round := range sized(4, 40) {
				// A command that ends by itself lets the kill fall into the clean-up too.
				endless := round%2 == 0
				run := l.SandboxCommand(stubborn+map[bool]string{true: "sleep 600"}[endless], flags...).Start()
				time.Sleep(time.Duration(random.Float64() * float64(span))) // no outcome depends on it
				if killAt(t, run, depths) {
					kills++
				}
				if endless { // what was killed may be a step of the start that had done its work
					lab.WaitFor(t, "the run to start or end", func() bool { return run.Exited() || run.Stdout() != "" })
					killAt(t, run, depths)
				}
				if r := run.Wait(); endless && r.Status == 0 {
					t.Errorf("a killed run succeeded\n%s", r)
				}
				l.WaitForAllToEnd()
				l.Sh("git status --porcelain --untracked-files=all").OK().Prints("")
				l.Sandbox("cat file", flags...).OK().Prints("the user's")
				leftNothing(t, l, before)
			}
			if t.Logf("%d kills", kills); kills == 0 {
				t.Error("nothing was killed")
			}
		})
	}
}
