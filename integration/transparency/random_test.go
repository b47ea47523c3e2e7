//go:build linux

package transparency_test

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed of the random file calls; each case adds its own number")
	rounds    = flag.Int("rounds", 15, "the rounds of random file calls in each case")
)

func TestRandomFileCalls(t *testing.T) {
	asEachUser(t, func(t *testing.T, user lab.User) {
		for i, p := range []policy{byDefault, withHide, withUserNamespaces, withUserNamespacesHide, onLandlock} {
			t.Run(p.name, func(t *testing.T) {
				t.Parallel()
				compareRandomCalls(t, newWorkspace(t, user), p, *firstSeed+2*i)
			})
			t.Run(p.name+"-under-tmp", func(t *testing.T) {
				t.Parallel()
				compareRandomCalls(t, newWorkspace(t, user).underTmp(), p, *firstSeed+2*i+1)
			})
		}
	})
}

func compareRandomCalls(t *testing.T, w workspace, p policy, seed int) {
	// Where the broker must make every openat2 itself, it gives a descriptor for reading in place of one from O_PATH.
	isExact := w.User != lab.Root && p.name == byDefault.name
	args := []string{filecalls(), fmt.Sprint("-seed=", seed), fmt.Sprint("-rounds=", *rounds), fmt.Sprint("-openat2-path=", isExact)}
	// The Landlock back end finds every file by its whole path, and has no capability with which to look into a closed folder.
	args = append(args, fmt.Sprint("-searchable=", p.name == onLandlock.name), w.folder()+"/r")

	want := linesOf(w.outside(args...).Run().OK().Stdout)
	requireBothOutcomes(t, want)
	inside := w.inside(p, args...).Start()
	// This is deferred so that a call which never returns is shown too.
	defer func() {
		if report := firstDifference(want, linesOf(inside.Stdout())); report != "" {
			t.Errorf("with -seed=%d -rounds=%d, %s", *firstSeed, *rounds, report)
		}
	}()
	if result := inside.Wait(); result.Status != 0 {
		t.Errorf("status %d in the sandbox: %s", result.Status, result.Stderr)
	}
}

// changeInProc matches a failed attempt to remove, rename or make one of the links in /proc/self/fd.
var changeInProc = regexp.MustCompile(`(?m)^((?:unlink|rmdir|rename|mkdir|mknod|symlink|link|bind).*/fd/\d+/*(?:\\x00)?".*\) = )E[A-Z]+$`)

// linesOf leaves out which error such an attempt gets, since only a process itself may even try.
func linesOf(output string) []string {
	return strings.Split(changeInProc.ReplaceAllString(output, "${1}ERROR"), "\n")
}

// requireBothOutcomes guards against a generator whose calls all fail, which would compare equal and show nothing.
func requireBothOutcomes(t *testing.T, lines []string) {
	t.Helper()
	for _, call := range []string{"openat", "mkdirat", "unlinkat", "renameat2", "linkat", "symlinkat", "mknodat", "bind", "truncate", "utimensat", "setxattr"} {
		for _, failed := range []bool{false, true} {
			if !slices.ContainsFunc(lines, func(line string) bool {
				return strings.HasPrefix(line, call+"(") && strings.Contains(line, ") = E") == failed
			}) {
				t.Errorf("outside, no call of %s has failed=%t; use more rounds", call, failed)
			}
		}
	}
}

// firstDifference shows the first line that differs after the lines that led to it, or returns "".
func firstDifference(outside, inside []string) string {
	if slices.Equal(outside, inside) {
		return ""
	}
	at := 0
	for at < min(len(outside), len(inside))-1 && outside[at] == inside[at] {
		at++
	}
	return fmt.Sprintf("line %d differs:\n         %s\noutside: %s\ninside:  %s",
		at+1, strings.Join(outside[max(0, at-15):at], "\n         "), outside[at], inside[at])
}
