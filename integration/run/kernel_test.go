//go:build linux

package run_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/landlock"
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

// Each level's gaps are tried on the real kernel: what show names gets through, and nothing else does.
func TestOlderLandlock(t *testing.T) {
	t.Parallel()
	for _, abi := range []int{1, 2, 3, 5, 6, 8} {
		t.Run(fmt.Sprint("ABI ", abi), func(t *testing.T) {
			l := start(t)
			if landlock.ABI() < abi {
				t.Skipf("this kernel's Landlock is older than ABI %d", abi)
			}
			dir, input := l.TempDir(), l.Write("~/input", "kept")
			greet(l.Listen("unix", dir+"/server.sock"))
			greet(l.Listen("unix", "@server"))
			l.Write("a/file", "")
			l.Mkdir("b")
			lnk := func(command string, args ...string) *lab.Result {
				flags := withProbe("--read", dir, "--network-mode", "host", "--command", "probe")
				return l.Sh(fmt.Sprintf(`probe with-landlock-abi %d lnk sandbox %s "$@" < %s`, abi, command, input), append(flags, args...)...)
			}
			var shown report
			lnk("show --json").OK().JSON(&shown)
			lnk("run", "--", "sh", "-c", "ls").Exits(126)
			for _, try := range []struct {
				gap         string
				closedAt    int
				statusIfGap int
				probe       []string
			}{
				{"renamed", 2, 1, []string{"rename", "a/file", "b/file"}},
				{"standard input", 3, 0, []string{"truncate", "/proc/self/fd/0"}},
				{"abstract", 6, 0, []string{"connect", "unix", "@server"}},
				{"granted folder", 9, 0, []string{"connect", "unix", dir + "/server.sock"}},
			} {
				isGap, status := abi < try.closedAt, try.statusIfGap
				if !isGap {
					status = 1 - status
				}
				lnk("run", append([]string{"--", "probe"}, try.probe...)...).Exits(status)
				if strings.Contains(strings.Join(shown.Gaps, " "), try.gap) != isGap || shown.Enforcement != "partial" {
					t.Errorf("%q is a gap: %v, but show says %+v", try.gap, isGap, shown)
				}
			}
		})
	}
}

func TestLnkWithoutItsRunner(t *testing.T) {
	l := start(t)
	l.Sh(`mkdir ~/alone && cp "$1/lnk" ~/alone && ~/alone/lnk sandbox run -- true`, lab.Bin()).Exits(125).Says("lnk-box")
	l.Sh(`ln -s "$1/lnk" ~/link && ~/link sandbox run -- true`, lab.Bin()).OK()
}

func TestTheNewestMountCallIsClosedLikeTheOthers(t *testing.T) {
	l := start(t)
	l.Need("python3")
	const openTreeAttr = `python3 -c 'import ctypes, os; ctypes.CDLL(None, use_errno=True).syscall(467, -100, b"/", 0, None, None); print(os.strerror(ctypes.get_errno()))'`
	l.Sandbox(openTreeAttr).OK().Says("not permitted")
	l.Sandbox(openTreeAttr, "--user-namespaces").OK().Omits("not permitted")
}
