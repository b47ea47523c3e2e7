//go:build linux

// Package load_test tests sandboxes, the file broker, exec and undo under load, killed, and on a disk that takes no writes.
package load_test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

var full = flag.Bool("full", false, "run at full size, as `make load` does")

func TestMain(m *testing.M) { lab.Main(m, "./integration/load/churn") }

func sized(small, large int) int {
	if *full {
		return large
	}
	return small
}

// inRepository begins a parallel test in a project that is a repository.
func inRepository(t *testing.T) *lab.Lab {
	t.Helper()
	l := lab.Start(t)
	l.Write("file", "the user's")
	l.GitInit(".")
	return l
}

// traces lists the machine's mounts, open sockets and files, but for the log. A socket in TIME_WAIT (06) is the kernel's.
func traces(l *lab.Lab) []string {
	const script = `cat /proc/self/mountinfo
		awk 'NR > 1 { print "unix", $8 }' /proc/net/unix
		awk 'FNR > 1 && $4 != "06" { print FILENAME, $2, $3 }' /proc/net/tcp /proc/net/udp
		find /tmp /run ~ "$PWD" -path ~/.lnk/logs -prune -o -print 2>/dev/null`
	return slices.Sorted(strings.Lines(l.Sh(script).Stdout))
}

// leftNothing wants no process, and the traces to be as they were.
func leftNothing(t *testing.T, l *lab.Lab, before []string) {
	t.Helper()
	if running := l.Running(); len(running) > 0 {
		t.Errorf("still running: %v", running)
	}
	after := traces(l)
	if slices.Equal(before, after) {
		return
	}
	without := func(all, others []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(others, line) })
	}
	t.Fatalf("%d traces, and %d before\nleft: %q\ngone: %q", len(after), len(before), without(after, before), without(before, after))
}
