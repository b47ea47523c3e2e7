//go:build linux

package run_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
)

func TestDoctorPasses(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, l *lab.Lab) { l.Lnk("doctor").OK() })
}

func TestWithoutLandlock(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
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
	for _, kernel := range []struct {
		abi       int
		hasBroker bool
	}{{1, true}, {2, true}, {3, true}, {5, true}, {6, true}, {8, true}, {1, false}, {2, false}, {3, false}} {
		t.Run(fmt.Sprintf("%+v", kernel), func(t *testing.T) {
			l, abi, hasBroker := lab.Start(t), kernel.abi, kernel.hasBroker
			older := fmt.Sprint("probe with-landlock-abi ", abi)
			if !hasBroker {
				older += " probe without-listener"
				l.Write("~/.lnk/machine.toml", "without_file_broker = true\n")
			}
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
				return l.Sh(fmt.Sprintf(`%s lnk sandbox %s "$@" < %s`, older, command, input), append(flags, args...)...)
			}
			var shown report
			lnk("show --json").OK().JSON(&shown)
			lnk("run", "--", "sh", "-c", "ls").Exits(126)
			lnk("run", "--", "probe", "truncate", l.Write(".envrc", "kept")).Exits(1)
			for _, try := range []struct {
				gap         string
				closedAt    int
				statusIfGap int
				// brokered is set if the file broker closes the gap at every level.
				brokered bool
				probe    []string
			}{
				{"renamed", 2, 1, true, []string{"rename", "a/file", "b/file"}},
				{"standard input", 3, 0, true, []string{"truncate", "/proc/self/fd/0"}},
				{"abstract", 6, 0, false, []string{"connect", "unix", "@server"}},
				{"granted folder", 9, 0, false, []string{"connect", "unix", dir + "/server.sock"}},
			} {
				isGap, status := abi < try.closedAt && (!try.brokered || !hasBroker), try.statusIfGap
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

func TestStandardInputIsKeptWithoutLandlocksFileRules(t *testing.T) {
	l := lab.Start(t)
	input := l.Write("~/input", "kept")
	const change = `sh -c 'probe truncate /proc/self/fd/0; echo changed >> /proc/self/fd/0' < "$1"`
	for _, lnk := range []string{
		"lnk sandbox run --user-namespaces", "lnk sandbox run --user-namespaces --mode read-only",
		"probe without-landlock lnk sandbox run", "probe without-landlock lnk sandbox run --mode read-only",
		"probe with-landlock-abi 2 lnk sandbox run --mode read-only",
	} {
		l.Sh(lnk+" "+strings.Join(withProbe(), " ")+" -- "+change, input).Fails()
		l.Sh(`cat "$1" # `+lnk, input).Prints("kept")
	}
	l.Sh(change+`; cat "$1"`, input).Prints("changed")
}

func TestWithoutASeccompListener(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		const lnk = "probe without-listener lnk sandbox "
		l.Write(".envrc", "kept")
		l.Write(".env", "private")
		l.GitInit(".")
		l.Sh(lnk+"run -- touch ran").Exits(125).Says("cannot-confine", "without_file_broker", "read-only")
		l.Sh(lnk + "run --mode read-only -- sh -c 'cat .envrc && ! touch ran'").OK().Prints("kept")
		l.Sh("test -e ran").Fails()

		l.Write("~/.lnk/machine.toml", "without_file_broker = true\n")
		l.Sh(lnk + `run --hide .env -- sh -c 'echo x >> .envrc; echo x >> .git/config; touch .git/hooks/x; cat .env; touch ran'`).OK().Omits("private")
		l.Sh("git status --short && ! test -e .git/hooks/x && ! grep -x x .git/config").OK().Prints("?? ran")
		l.Sh(lnk + "run --hide '*.env' -- cat .env").Exits(125).Says("pattern")
		var got report
		l.Sh(lnk + "show --json").OK().JSON(&got)
		if got.Enforcement != "partial" || !strings.Contains(strings.Join(got.Gaps, " "), "file broker") {
			t.Errorf("got %+v", got)
		}
		if gaps := show(l).Gaps; strings.Contains(strings.Join(gaps, " "), "file broker") {
			t.Errorf("with a listener, the gaps are %q", gaps)
		}
	})
}

func TestLnkWithoutItsRunner(t *testing.T) {
	l := lab.Start(t)
	l.Sh(`mkdir ~/alone && cp "$1/lnk" ~/alone && ~/alone/lnk sandbox run -- true`, lab.Bin()).Exits(125).Says("lnk-box")
	l.Sh(`ln -s "$1/lnk" ~/link && ~/link sandbox run -- true`, lab.Bin()).OK()
}

func TestARunnerThatFailsAtOnceIsQuoted(t *testing.T) {
	l := lab.Start(t)
	l.Sh(`mkdir ~/broken && cp "$1/lnk" ~/broken`, lab.Bin()).OK()
	// It prints more than a pipe holds, and nobody reads that until it has ended.
	l.Write("~/broken/lnk-box", "#!/bin/sh\necho the first line >&2\n/usr/bin/head -c 1000000 /dev/zero >&2\nexit 3\n")
	for mode, message := range map[string]string{"755": "lnk-box ended early (exit status 3) the first line", "644": "install lnk again"} {
		l.Sh("chmod " + mode + " ~/broken/lnk-box").OK()
		for _, backend := range []string{"container", "landlock"} {
			l.Run(l.Path("~/broken/lnk"), "run", "--backend", backend, "--", "true").Exits(125).Says(message)
		}
	}
}

func TestTheNewestMountCallIsClosedLikeTheOthers(t *testing.T) {
	l := lab.Start(t)
	l.Need("python3")
	const openTreeAttr = `python3 -c 'import ctypes, os; ctypes.CDLL(None, use_errno=True).syscall(467, -100, b"/", 0, None, None); print(os.strerror(ctypes.get_errno()))'`
	l.Sandbox(openTreeAttr).OK().Says("not permitted")
	l.Sandbox(openTreeAttr, "--user-namespaces").OK().Omits("not permitted")
}
