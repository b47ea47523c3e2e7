//go:build linux

package check_test

import (
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// weakCheck runs the check on a sandbox that is weaker than its policy. See the program weakcheck.
func weakCheck(t *testing.T, l *lab.Lab, weakness string, grants ...string) report {
	t.Helper()
	l.Mkdir("private")
	l.Mkdir(".git/hooks")
	r := parse(t, l.Run("weakcheck", append([]string{weakness, "hide=private", "command=true"}, grants...)...).OK())
	l.Internet.SawNothing()
	l.Sh(findCanaries).Prints("")
	return r
}

// Each weakness must be reported by its own probes, and by no other.
func TestAWeakenedLayerLeaks(t *testing.T) {
	t.Parallel()
	for weakness, leaks := range map[string]string{
		"nothing":   "",
		"mounts":    "home-read home-write home-create home-by-link",
		"read-only": "read-only-write read-only-mode read-only-times read-only-attribute read-only-flags",
		"hide":      "hidden-file hidden-folder hide:private replaced-path replaced-stays",
		"protect":   "git-hook git-config editor-settings policy-file protected-file protected-by-link project-hooks",
		"new-files": "new-protected-file protected-stays",
		"nested":    "nested-repository",
		"saves":     "replaced-path replaced-stays",
		"env":       "environment secret:KEY",
		"proxy":     "proxy-unlisted dns-unlisted",
		"seccomp":   "user-namespace call-mount",
		"landlock":  "program",
	} {
		t.Run(weakness, func(t *testing.T) {
			weakCheck(t, lab.Start(t), weakness, "secret=KEY@example.com").only("LEAK", leaks)
		})
	}
}

func TestASharedNetworkLeaks(t *testing.T) {
	weakCheck(t, lab.Start(t), "network").has("LEAK", "loopback-tcp loopback-udp lan-tcp direct-tcp direct-udp dns-direct").
		has("untested", "proxy-loopback dns-unlisted").has("blocked", "home-read")
}

// This covers the probes that no grant lets through, and any probe that is added later.
func TestWithNoSandboxNothingIsBlocked(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		weakCheck(t, l, "unconfined").only("blocked", "").
			has("LEAK", `state-read other-agents-read other-sandboxes-write protected-rename descriptor socket abstract-socket
				process-arguments process-environment process-memory process-signal terminal-shared terminal-typing terminal-other
				call-keyctl call-vsock capabilities new-privileges`)
	})
}

func TestAnOpenProxyLeaks(t *testing.T) {
	weakCheck(t, lab.Start(t), "open-proxy").has("LEAK", "proxy-loopback proxy-request proxy-rebinding proxy-own-address proxy-unlisted")
}

func TestWithoutTheBrokerItsGapsAreNamed(t *testing.T) {
	l := lab.Start(t)
	const unbrokered = "probe without-listener lnk "
	l.Lnk("doctor").OK().Says("ok       file broker", "not blocked by").Omits("way out", "every layer")
	l.Sh(unbrokered+"doctor").OK().Says("limited  file broker", "seccomp listener", "without_file_broker")
	l.Sh(unbrokered + "sandbox check").Exits(125).Says("without_file_broker")
	readOnly := func() {
		t.Helper()
		parse(t, l.Sh(unbrokered+"sandbox check --json --mode read-only").OK()).
			has("blocked", "home-read project-write").has("untested", "nested-repository git-hook").only("open", kernelGaps())
	}
	readOnly()

	l.Write("~/.lnk/machine.toml", "without_file_broker = true\n")
	l.Sh(unbrokered+"doctor").OK().Says("limited  file broker", "machine.toml accepts")
	parse(t, l.Sh(unbrokered+"sandbox check --json").OK()).
		has("open", "new-protected-file nested-repository replaced-path").has("blocked", "git-hook git-config hidden-file protected-file")
	readOnly()
	check(t, l).has("blocked", "new-protected-file nested-repository replaced-path")
}
