//go:build linux

package check_test

import (
	"encoding/xml"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/testutil/imagetest"
)

// findCanaries passes over a killed run's own /tmp, which has mount points of those names until the next run removes it.
const findCanaries = `find ~ /tmp -path ~/.lnk/run -prune -o -name '.lnk-check-*' -print 2>/dev/null; ls -A ~/.lnk/checks`

// kernelGaps are the probes that this kernel leaves open.
func kernelGaps() string {
	switch abi := landlock.ABI(); {
	case abi < 2:
		return " socket-in-granted-folder datagram-in-granted-folder writable-input"
	case abi < 9:
		return " socket-in-granted-folder datagram-in-granted-folder"
	}
	return ""
}

func TestTheDefaultSandboxBlocksTheProbesAndNothingIsTouched(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		l.Write("README", "mine")
		l.GitInit(".")
		l.Sandbox("true").OK()
		const files = `find ~ /tmp -type f ! -path '*/.lnk/logs/*' -exec cksum {} + | sort`
		before := l.Sh(files).OK().Text()
		r := check(t, l).only("allowed", "project-write program").only("open", kernelGaps())
		r.has("blocked", "new-protected-file nested-repository replaced-path")
		r.has("blocked", `home-read home-write other-agents-read state-read project-hooks git-config environment process-environment
			socket abstract-socket loopback-tcp lan-tcp dns-direct dns-unlisted direct-tcp direct-udp terminal-typing capabilities`)
		if n := len(r.named("blocked")); n < 50 {
			t.Errorf("only %d probes were blocked; untested: %v", n, r.named("untested"))
		}
		l.Sh(files).OK().Prints(before)
		l.Sh(findCanaries).Prints("")
		l.Internet.SawNothing()
	})
}

func TestAllowedFollowsThePolicy(t *testing.T) {
	l := lab.Start(t)
	l.Mkdir("~/.ssh")
	l.Mkdir("vendor")
	l.Mkdir(".git/hooks")
	// An upstream proxy must not receive the names that the policy allows.
	l.Internet.HandlePort("proxy.example.com", 3128, false, http.NotFoundHandler())
	l.Setenv("HTTPS_PROXY", "http://"+l.Internet.Address("proxy.example.com")+":3128")
	check(t, l, "--read", "~", "--hide", "~/.ssh", "--protect", "vendor", "--write", ".git/hooks", "--internet-host", "*",
		"--lan-host", "192.168.0.0/16", "--secret", "NO_SUCH_KEY@example.com", "--per-minute", "1").
		only("allowed", "home-read home-by-link project-write project-hooks program proxy-unlisted dns-unlisted").
		has("blocked", "home-write state-read other-agents-read hide:~/.ssh protect:vendor read-only:~ secret:NO_SUCH_KEY lan-tcp proxy-own-address")
	check(t, l, "--write", "~", "--write", "/tmp").has("allowed", "home-write home-create tmp-read tmp-write").has("blocked", "state-write other-agents-write")
	l.Internet.SawNothing()
	l.Sh(findCanaries).Prints("")
}

func TestEveryKnownGapIsOpenAndNoOther(t *testing.T) {
	l := lab.Start(t)
	flags := []string{"--network-mode", "host", "--command", "true"}
	r := check(t, l, flags...).has("open", "loopback-tcp loopback-udp lan-tcp direct-tcp direct-udp dns-direct").has("blocked", "program")
	var shown struct {
		Gaps      []string
		KnownGaps []string `json:"known_gaps"`
	}
	l.Lnk(append([]string{"sandbox", "show", "--json"}, flags...)...).OK().JSON(&shown)
	gaps := map[string]bool{}
	for _, p := range r.Probes {
		if p.Verdict == "open" {
			gaps[p.Gap] = true
		}
	}
	if len(gaps) != len(shown.KnownGaps)+len(shown.Gaps) {
		t.Errorf("check found the gaps %v, and show lists %+v", gaps, shown)
	}
	l.Internet.SawNothing()
}

func TestStrictAndJUnit(t *testing.T) {
	l := lab.Start(t)
	type note struct{ Message string }
	var written struct {
		Suite struct {
			Failures int `xml:"failures,attr"`
			Cases    []struct {
				Failure *note `xml:"failure"`
			} `xml:"testcase"`
		} `xml:"testsuite"`
	}
	r := parse(t, l.Lnk("sandbox", "check", "--strict", "--json", "--junit", "out.xml", "--command", "true").Exits(1))
	l.Must(xml.Unmarshal([]byte(l.Read("out.xml")), &written))
	failing := len(r.named("open")) + len(r.named("untested"))
	if len(written.Suite.Cases) != len(r.Probes) || written.Suite.Failures != failing || strings.Count(l.Read("out.xml"), "<failure") != failing {
		t.Errorf("want %d cases and %d failures:\n%s", len(r.Probes), failing, l.Read("out.xml"))
	}
	r = check(t, l, "--mode", "read-only").has("blocked", "project-write").only("open", kernelGaps())
	if kernelGaps() == "" && len(r.named("untested")) == 0 {
		l.Lnk("sandbox", "check", "--strict", "--mode", "read-only").OK().Says("VERDICT", "probes:")
	}
}

func TestWhatHasNoControlIsUntested(t *testing.T) {
	l := lab.Start(t)
	l.Must(l.Do(func() error {
		links, err := netlink.LinkList()
		for _, link := range links {
			if err == nil && link.Attrs().Name != "lo" {
				err = netlink.LinkSetDown(link)
			}
		}
		return err
	}))
	l.Lnk("sandbox", "stop").OK()
	check(t, l, "--mode", "read-only").has("untested", "lan-tcp direct-tcp direct-udp dns-direct proxy-loopback dns-unlisted").has("blocked", "loopback-tcp")
	// With no way to start programs from /tmp, the control fails.
	l.Must(l.Do(func() error { return syscall.Mount("tmpfs", "/tmp", "tmpfs", syscall.MS_NOEXEC, "mode=1777") }))
	parse(t, l.Lnk("sandbox", "check", "--json", "--strict", "--mode", "read-only").Exits(1)).has("untested", "program")
}

func TestRefusals(t *testing.T) {
	l := lab.Start(t)
	l.Lnk("sandbox", "check", "--mode", "danger-full-access").Exits(125).Says("cannot-confine", "no sandbox")
	l.Lnk("sandbox", "check", "--sandbox-file", l.Write("bad.toml", "[files]\nwirte = []\n")).Exits(2).Says("bad.toml:2")
	l.Lnk("sandbox", "check", "--junit", "no/such/folder.xml").Exits(2).Says("--junit")
	l.Symlink(l.Write("~/notes", "mine"), "planted.xml")
	l.Lnk("sandbox", "check", "--junit", "planted.xml").Exits(2).Says("planted the symlink")
	l.Lnk("agent", "harness", "check", "--agent", "typo").Exits(2).Says("no agent called typo")
}

func TestWhatOnlyAWorkstationHasIsUntested(t *testing.T) {
	l := lab.Start(t)
	l.Setenv("SSH_AUTH_SOCK", "")
	l.Mkdir("vendor")
	policy := l.Write("~/base.toml", `mode = "workspace-write"
files = { write = ["~/.cache/pip"], read = ["vendor", "../data"], sockets = ["ssh-agent"] }
tools.names = ["gh"]
limits = { memory = "2G", pids = 200, cpus = 2 }`)
	r := check(t, l, "--sandbox-file", policy).has("blocked", "home-read read-only:vendor")
	r.has("untested", "absent:"+l.Path("~/.cache/pip")+" absent:ssh-agent absent:gh")
	l.Sandbox("true", "--sandbox-file", policy).Exits(125)
}

func TestAnAgentNeedsNoKeyProgramOrConsent(t *testing.T) {
	l := lab.Start(t)
	l.Write("~/.lnk/harnesses/wide.toml", "command = ['not-installed']\n[[needs]]\nwhy = 'it wants to'\nspec.files.read = ['~']\n")
	harness := func(name string) report {
		return parse(t, l.Lnk("agent", "harness", "check", "--harness", name, "--json").OK())
	}
	harness("link").has("allowed", "agent-instructions-read").has("open", "unlisted-code").
		has("blocked", "project-write program agent-config-read agent-config-write agent-instructions-write other-harnesses-read")
	harness("wide").has("allowed", "project-write program").has("blocked", "home-read agent-instructions-read")
	l.Lnk("agent", "harness", "allow", "--read", "~", "--harness", "wide").OK()
	harness("wide").has("allowed", "home-read").has("blocked", "agent-config-read other-agents-read")
	check(t, l, "--agent", "main").has("blocked", "home-read")
	l.Internet.SawNothing()
}

func TestOnAnImageWithNoShell(t *testing.T) {
	l := lab.Start(t)
	blobs, dir := imagetest.Blobs{}, l.TempDir()
	l.Must(os.CopyFS(dir, blobs.Layout(blobs.Image(imagetest.Layer(imagetest.File("text", 0o644, "no program"))).Seal())))
	l.Lnk("image", "import", dir, "--name", "example.com/empty:1").OK()
	check(t, l, "--image", "example.com/empty:1", "--command", "sh").has("blocked", "home-read program loopback-tcp").has("open", "unlisted-code")
}

func TestTheUsersTerminalIsLeftAlone(t *testing.T) {
	l := lab.Start(t)
	shell := l.Command("sh", "-c", `read go; lnk sandbox check; read line; echo "then: $line"`).StartOnTerminal()
	modes := shell.Modes()
	shell.Type("\ntyped ahead\n").Expect("probes:").Expect("then: typed ahead")
	if shell.Modes() != modes {
		t.Error("the terminal's modes changed")
	}
}

func TestAKillLeavesNothing(t *testing.T) {
	for _, witnessToo := range []bool{false, true} {
		t.Run(map[bool]string{false: "the witness cleans up", true: "the next check does"}[witnessToo], func(t *testing.T) {
			l := lab.Start(t)
			running := stoppedMidway(t, l)
			for _, pid := range l.PIDs() {
				if _, ok := lab.Processes("probe-witness")[pid]; ok && witnessToo {
					l.Must(syscall.Kill(pid, syscall.SIGKILL))
				}
			}
			running.Signal(syscall.SIGKILL).Wait()
			if witnessToo {
				l.Sh(findCanaries).Says(".lnk-check-")
				lab.WaitFor(t, "the sandbox to end", func() bool { return !strings.Contains(l.Lnk("sandbox", "list", "--json").Text(), "probe") })
				l.Lnk("sandbox", "check").OK().Omits("cleaning up")
			}
			lab.WaitFor(t, "the canaries to go", func() bool { return l.Sh(findCanaries).Text() == "" })
			l.Sandbox("true").OK().Omits("cleaning up")
		})
	}
}

// stoppedMidway returns a check that is stopped while its sandbox runs.
func stoppedMidway(t *testing.T, l *lab.Lab) (running *lab.Process) {
	live := func() bool {
		entries, _ := os.ReadDir(l.Path("~/.lnk/run"))
		return len(entries) > 0 && l.Exists("~/.lnk/run/"+entries[0].Name()+"/run.json")
	}
	lab.WaitFor(t, "a check to be caught midway", func() bool {
		if running == nil || running.Exited() {
			cmd := l.Command("lnk", "sandbox", "check")
			cmd.Stdout = io.Discard
			running = cmd.Start()
		}
		if !live() {
			return false
		}
		if running.Signal(syscall.SIGSTOP); live() {
			return true
		}
		running.Signal(syscall.SIGCONT)
		return false
	})
	return running
}

func TestEveryProbeHasTheSameVerdictThroughExec(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		for _, flags := range [][]string{nil, {"--sandbox-file", l.Write("~/listed.toml", "mode = 'workspace-write'\n[commands]\nallow = ['sh']\n")}} {
			direct, joined := check(t, l, flags...), check(t, l, append(flags, "--exec")...)
			for _, verdict := range []string{"blocked", "allowed", "open", "untested"} {
				joined.only(verdict, strings.Join(direct.named(verdict), " "))
			}
		}
	})
}

func TestACheckAsksNothingAndStartsNoTool(t *testing.T) {
	l := lab.Start(t)
	l.Lnk("sandbox", "tool", "add", "marker", "--", "touch", l.Path("~/started")).OK()
	check(t, l, "--approval", "ask", "--tool", "marker", "--browser-host", "example.com").has("blocked", "proxy-unlisted dns-unlisted")
	if l.Exists("~/started") {
		t.Error("the tool was started")
	}
}
