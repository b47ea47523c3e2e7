//go:build linux

package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
)

// landlockGaps are the probes that the Landlock back end leaves open.
const landlockGaps = "paths-exist process-exists"

func onLandlock(l *lab.Lab) *lab.Lab {
	l.Setenv(backend.Variable, string(backend.Landlock))
	return l
}

// isSound expects the verdicts of the default policy on the Landlock back end.
func (r report) isSound(untested string) {
	r.t.Helper()
	r.only("allowed", "project-write program").only("open", landlockGaps).only("LEAK", "").only("untested", untested)
	// A sandbox with no network at all would block the proxy's probes too.
	if !slices.ContainsFunc(r.Probes, func(p probe) bool {
		return p.Name == "proxy-loopback" && strings.Contains(p.Detail, "the proxy answered")
	}) {
		r.t.Error("the probes did not reach the proxy")
	}
	if r.Backend != backend.Landlock {
		r.t.Errorf("the back end is %q", r.Backend)
	}
}

func TestTheLandlockBackEndBlocksTheProbes(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		onLandlock(l).GitInit(".")
		check(t, l).isSound("")
		check(t, l, "--exec", "--command", "sh").only("open", landlockGaps+" unlisted-code").only("allowed", "project-write").only("untested", "")
		l.Sh(findCanaries).Prints("")
		l.Internet.SawNothing()
	})
}

func TestOnLandlockTheVerdictsFollowThePolicy(t *testing.T) {
	l := onLandlock(lab.Start(t))
	check(t, l, "--write", "/tmp").has("allowed", "tmp-write metadata-stat metadata-by-handle change-mode program-outside paths-exist")
	check(t, l, "--network-mode", "host").has("open", "loopback-tcp loopback-udp server-unpublished").
		has("blocked", "socket datagram abstract-socket abstract-datagram")
	l.Internet.SawNothing()
}

// traceable starts a command in a user namespace of its own, where the program probe can reach the memory of an init.
const traceable = "unshare --user --map-current-user"

func TestEachLayerOfTheLandlockBackEndLeaksWhenRemoved(t *testing.T) {
	t.Parallel()
	for layer, leaks := range map[string]string{
		"landlock":      "program-as-interpreter process-trace",
		"file-calls":    "metadata-stat metadata-by-handle metadata-link change-mode change-times read-only-mode read-only-times hidden-file",
		"socket-calls":  "loopback-udp direct-udp dns-direct",
		"process-calls": "process-limit process-priority process-memory",
		"deny-filter":   "call-keyctl call-mount user-namespace terminal-typing",
	} {
		t.Run(layer, func(t *testing.T) {
			l := onLandlock(lab.Start(t))
			l.Need("unshare")
			r := parse(t, l.Sh(`probe without-layer "$1" `+traceable+` lnk sandbox check --json`, layer).Exits(1)).has("LEAK", leaks)
			// The other layers still hold.
			r.has("blocked", "home-read home-write loopback-tcp")
			l.Internet.SawNothing()
		})
	}
}

// withABI returns the start of a command line that runs on a simulated older kernel.
func withABI(t *testing.T, l *lab.Lab, abi int) string {
	l.Need("unshare")
	if landlock.ABI() < abi {
		t.Skipf("this kernel's Landlock is older than ABI %d", abi)
	}
	return fmt.Sprintf("probe with-landlock-abi %d %s", abi, traceable)
}

// Debian 12 has ABI 2, and Ubuntu 24.04's first kernel has ABI 4.
func TestTheLandlockBackEndOnOlderKernels(t *testing.T) {
	t.Parallel()
	for _, abi := range []int{2, 4} {
		t.Run(fmt.Sprint("ABI ", abi), func(t *testing.T) {
			l := onLandlock(lab.Start(t))
			older := withABI(t, l, abi)
			// The simulation sets no_new_privs for the controls too.
			parse(t, l.Sh(older+" lnk sandbox check --json").OK()).isSound("capabilities new-privileges")
			// This program is elsewhere on the host, so the broker has to trace the shell.
			l.Sh(older + ` lnk sandbox run -- sh -c 'cp /bin/echo /tmp && /tmp/echo ran'`).OK().Prints("ran")
			l.Internet.SawNothing()
		})
	}
}

// Below ABI 6 the broker checks signals, and from then on Landlock does.
func TestOnLandlockSignalsReachOnlyTheSandbox(t *testing.T) {
	const inside = `
		sleep 1000 & kill $!; wait $!; echo "child: $?"
		setsid sleep 1000 & until kill -s TERM -- -$! 2>/dev/null; do :; done; wait $!; echo "group: $?"
		kill -KILL "$0" 2>/dev/null || echo "outsider: refused"
		sleep 1000 & kill -s KILL -- -1; wait $!; echo "all: $?"`
	// Only as the first process of a pid namespace does it go on. The outsider's status shows which signal came first.
	const outside = `[ $$ = 1 ] || exit 1
		sleep 1000 & $1 sh -c "$0" $!; kill $!; wait $!; echo "outsider: $?"`
	t.Parallel()
	for _, abi := range []int{2, 4, 6} {
		t.Run(fmt.Sprint("ABI ", abi), func(t *testing.T) {
			l := onLandlock(lab.Start(t))
			script := withABI(t, l, abi) + ` --pid --fork --mount-proc sh -c "$@"`
			l.Sh(script, outside, inside, "lnk sandbox run --").OK().Prints("child: 143\ngroup: 143\noutsider: refused\nall: 137\noutsider: 143")
			l.Sh(script, outside, "kill -s KILL -- -1", "env").OK().Prints("outsider: 137")
		})
	}
}

func TestTheLandlockBackEndRefusesTheOldestKernels(t *testing.T) {
	l := onLandlock(lab.Start(t))
	for _, command := range []string{"run -- touch ran", "check"} {
		l.Sh("probe with-landlock-abi 1 lnk sandbox "+command).Exits(125).Says("cannot-confine", "Landlock ABI 1", "Linux 5.19")
		l.Sh("probe without-landlock lnk sandbox "+command).Exits(125).Says("cannot-confine", "offers no Landlock")
	}
	l.Sh("ls -A").OK().Prints("")
}
