//go:build linux

package check_test

import (
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend"
)

// landlockGaps are the probes that the Landlock back end leaves open.
const landlockGaps = "paths-exist process-exists"

func onLandlock(l *lab.Lab) *lab.Lab {
	l.Setenv(backend.Variable, string(backend.Landlock))
	return l
}

// isSound expects the verdicts of the default policy on the Landlock back end.
func (r report) isSound() {
	r.t.Helper()
	r.only("allowed", "project-write program").only("open", landlockGaps).only("LEAK", "").only("untested", "")
	if r.Backend != backend.Landlock {
		r.t.Errorf("the back end is %q", r.Backend)
	}
}

func TestTheLandlockBackEndBlocksTheProbes(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		onLandlock(l).GitInit(".")
		check(t, l).isSound()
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
