//go:build linux

package load_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// hiding sends reads to the broker too.
var hiding = []string{"--hide", ".env"}

// churning gives a project for the program churn.
func churning(t *testing.T) *lab.Lab {
	t.Helper()
	l := inRepository(t)
	l.Mkdir("claims")
	return l
}

// churn returns a command line, for a sandbox that may read [lab.Bin].
func churn(name string, workers, rounds int) string {
	return fmt.Sprintf("%s %s %d %d", filepath.Join(lab.Bin(), "churn"), name, workers, rounds)
}

// wantChurned checks the project after runs of churn with the given names, which together printed claimed.
func wantChurned(t *testing.T, l *lab.Lab, names []string, workers, rounds int, claimed string) {
	t.Helper()
	var appended []string
	for _, name := range names {
		for i := range workers * rounds {
			appended = append(appended, fmt.Sprintf("%s-%d %d\n", name, i/rounds, i%rounds))
		}
	}
	wantLines(t, "the log", l.Read("log"), strings.Join(appended, ""))
	wantLines(t, "the claims that succeeded", claimed, l.Sh("ls claims").OK().Stdout)
	l.Sh("ls -A; ls .git/hooks | grep -v sample; test -e claims/0").OK().Prints(".git\nclaims\ncurrent\nfile\nlog")
}

// wantLines compares two texts, whatever the order of their lines.
func wantLines(t *testing.T, what, got, want string) {
	t.Helper()
	gotLines, wantLines := slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(want))
	at := 0
	for at < min(len(gotLines), len(wantLines)) && gotLines[at] == wantLines[at] {
		at++
	}
	if at < max(len(gotLines), len(wantLines)) {
		from := func(lines []string) []string { return lines[at:min(at+5, len(lines))] }
		t.Fatalf("%s: %d lines, want %d\nthey differ at %q\nwant %q", what, len(gotLines), len(wantLines), from(gotLines), from(wantLines))
	}
}

func TestParallelWritersAndReaders(t *testing.T) {
	// At full size there are more writers than the broker has workers.
	for name, c := range map[string]struct{ sandboxes, workers int }{
		"in one sandbox":       {1, sized(8, 100)},
		"in several sandboxes": {sized(2, 8), sized(4, 8)},
	} {
		t.Run(name, func(t *testing.T) {
			l, rounds := churning(t), sized(5, 10)
			before := tree(l)
			var names []string
			var runs []*lab.Process
			for i := range c.sandboxes {
				flags := []string{"--read", lab.Bin()}
				if i%2 == 0 {
					flags = append(flags, hiding...)
				}
				names = append(names, fmt.Sprint("sandbox", i))
				runs = append(runs, l.SandboxCommand("echo ready >&2; read -r line; "+churn(names[i], c.workers, rounds), flags...).Start())
			}
			for _, run := range runs {
				run.Expect("ready")
			}
			for _, run := range runs {
				run.Type("\n")
			}
			var claimed strings.Builder
			for _, run := range runs {
				claimed.WriteString(run.Wait().OK().Stdout)
			}
			wantChurned(t, l, names, c.workers, rounds, claimed.String())
			if l.WaitForAllToEnd(); c.sandboxes == 1 {
				undo(l)
				wantLines(t, "after the undo", tree(l), before)
			}
		})
	}
}

func TestTheRunnerDoesNotGrowWithFileWork(t *testing.T) {
	for name, flags := range map[string][]string{"by default": nil, "with a hide and no undo": append([]string{"--no-undo"}, hiding...)} {
		t.Run(name, func(t *testing.T) {
			const workers = 4
			l, rounds := churning(t), sized(5, 200)
			run := startLive(l, append(flags, "--read", lab.Bin())...)
			var names []string
			var claimed strings.Builder
			wantNoGrowth(t, run, sized(2, 6), func(round int) {
				names = append(names, fmt.Sprint("exec", round))
				claimed.WriteString(execIn(l, churn(names[round], workers, rounds)).Run().OK().Stdout)
			})
			wantChurned(t, l, names, workers, rounds, claimed.String())
		})
	}
}
