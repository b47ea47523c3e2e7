//go:build linux

package load_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// working gives a lab that has had its first run, and a command that uses a sandbox's files, protection and proxy.
func working(t *testing.T) (l *lab.Lab, work func(first string, n int) *lab.Cmd) {
	l = inRepository(t)
	l.Need("curl")
	l.Internet.Handle("example.com", lab.Text("the page "))
	work = func(first string, n int) *lab.Cmd {
		script := fmt.Sprintf("%s; sleep 600 & echo %d > /tmp/n && ! touch .git/hooks/x .vscode/x 2>/dev/null && curl -fsS http://example.com && cat /tmp/n", first, n)
		return l.SandboxCommand(script, "--internet-host", "example.com", "--hide", ".env")
	}
	work("true", 0).Run().OK()
	return l, work
}

func worked(t *testing.T, r *lab.Result, first string, n int) {
	t.Helper()
	if r.OK().Prints(first+"the page "+strconv.Itoa(n)).Says(".git/hooks/x", ".vscode/x", "left 1 process"); strings.Count(r.Stderr, "\n") != 3 {
		t.Errorf("want a line for the process and for each of the two refusals, and no other\n%s", r)
	}
}

func TestSandboxesAtOnce(t *testing.T) {
	l, work := working(t)
	before, began := traces(l), time.Now()
	runs := make([]*lab.Process, sized(8, 100))
	for i := range runs {
		runs[i] = work("echo ready; read -r line", i).Start()
	}
	for _, run := range runs {
		run.Expect("ready\n")
	}
	t.Logf("%d are running after %v", len(runs), time.Since(began))
	var list struct{ Sandboxes []struct{ ID string } }
	if l.Lnk("sandbox", "list", "--json").OK().JSON(&list); len(list.Sandboxes) != len(runs) || len(traces(l)) <= len(before) {
		t.Errorf("%d of %d are listed, or the test sees no trace of them", len(list.Sandboxes), len(runs))
	}
	for _, run := range runs {
		run.Type("\n")
	}
	for i, run := range runs {
		worked(t, run.Wait(), "ready\n", i)
	}
	leftNothing(t, l, before)
}

func TestSandboxesInARow(t *testing.T) {
	l, work := working(t)
	before, began, count := traces(l), time.Now(), sized(8, 400)
	for i := range count {
		worked(t, work("true", i).Input("").Run(), "", i)
	}
	t.Logf("%d took %v", count, time.Since(began))
	leftNothing(t, l, before)
}
