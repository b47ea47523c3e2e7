//go:build linux

package run_test

import (
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestDoctorPasses(t *testing.T) {
	asBoth(t, func(_ *testing.T, l *lab.Lab) { l.Lnk("doctor").OK() })
}

func TestWithoutUserNamespaces(t *testing.T) {
	asBoth(t, func(_ *testing.T, l *lab.Lab) {
		l.Sh("probe without-user-namespaces lnk sandbox run -- touch ran").Exits(125).Says("cannot-confine", "user namespace")
		l.Sh("probe without-user-namespaces lnk doctor").Exits(1).Says("user namespace")
		l.Sh("ls -A").OK().Prints("")
	})
}

func TestWithALimitOfNoUserNamespaces(t *testing.T) {
	l := start(t)
	l.Need("unshare")
	// The limit is that of the namespace which unshare makes.
	const limited = `unshare -Ur sh -c "echo $1 > /proc/sys/user/max_user_namespaces && exec lnk sandbox run -- touch ran"`
	l.Sh(limited, "0").Exits(125).Says("cannot-confine", "max_user_namespaces")
	l.Sh("ls -A").OK().Prints("")
	l.Sh(limited, "10").OK()
}

func TestWithoutLandlock(t *testing.T) {
	asBoth(t, func(t *testing.T, l *lab.Lab) {
		const lnk = "probe without-landlock lnk sandbox "
		l.Sh(lnk+"run --command touch -- touch ran").Exits(125).Says("cannot-confine", "Landlock")
		l.Sh(lnk+`run "$@" -- touch ran`, policy(l, "[files]\nwrite = [\".\"]\n")...).Exits(125).Says("cannot-confine", "Landlock")
		l.Sh("ls -A").OK().Prints("")

		secret := l.Write("~/secret", "")
		l.Sh(lnk+`run -- sh -c "touch ran && ! cat $1"`, secret).OK()
		var got report
		l.Sh(lnk + "show --json").OK().JSON(&got)
		if got.Enforcement != "partial" || !strings.Contains(strings.Join(got.Gaps, " "), "Landlock") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestLnkWithoutItsRunner(t *testing.T) {
	l := start(t)
	l.Sh(`mkdir ~/alone && cp "$1/lnk" ~/alone && ~/alone/lnk sandbox run -- true`, lab.Bin()).Exits(125).Says("lnk-box")
	l.Sh(`ln -s "$1/lnk" ~/link && ~/link sandbox run -- true`, lab.Bin()).OK()
}
