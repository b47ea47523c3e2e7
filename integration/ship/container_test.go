//go:build linux

package ship_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
)

const dockersCapabilities = "--cap-add=AUDIT_WRITE,CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,MKNOD,NET_BIND_SERVICE,NET_RAW,SETFCAP,SETGID,SETPCAP,SETUID,SYS_CHROOT"

// printedFlags are the flags in a refusal, as a shell would pass them on.
func (e *engine) printedFlags(t *testing.T, refusal *lab.Result) []string {
	t.Helper()
	for line := range strings.Lines(refusal.Stderr) {
		if strings.HasPrefix(line, "  --security-opt") {
			return strings.Fields(e.Sh(`printf '%s\n' ` + line).OK().Stdout)
		}
	}
	t.Fatalf("no flags in %s", refusal)
	return nil
}

func TestInADefaultContainer(t *testing.T) {
	t.Parallel()
	for name, user := range map[string][]string{
		"the image's user":            {"--cap-drop=all"},
		"a user with no passwd entry": {"--user=1234:1234", "--passwd=false", "--cap-drop=all", "--security-opt=no-new-privileges"},
		"root":                        {"--user=0", dockersCapabilities},
		"root with no capability":     {"--user=0", "--cap-drop=all"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEngine(t)
			dockers, _ := e.dockersProfile()
			stock := append(slices.Clone(user), e.seccompFlag(dockers))
			everydayWork(t, e, stock)

			// The flags that a refusal prints give the container back end.
			refusal := e.run(stock, "run", "--backend=container", "--", "printf", "it ran").Exits(125).Prints("").
				Says("cannot-confine", "a seccomp filter", "a masked /proc", "lnk doctor profile seccomp > lnk-seccomp.json")
			e.Write("lnk-seccomp.json", e.Lnk("doctor", "profile", "seccomp").OK().Stdout)
			mended := slices.Concat(user, e.printedFlags(t, refusal), []string{"--entrypoint=sh"})
			e.run(mended, "-ec", "lnk sandbox show; lnk sandbox check").OK().
				Says("Back end: container\nEnforcement: full", "blocked   direct-tcp", "blocked   home-read").Omits("LEAK")
		})
	}
}

func TestAContainerNeedsAllThatItIsGiven(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	dockers, added := e.dockersProfile()
	try := func(flags ...string) *lab.Result {
		return e.run(append(flags, "--cap-drop=all"), "sandbox", "run", "--backend=container", "--", "printf", "it ran")
	}
	const unmask = "--security-opt=systempaths=unconfined" // as Docker spells it
	try(unmask, e.seccompFlag(dockers, added...)).OK().Prints("it ran")
	try(e.seccompFlag(dockers, added...)).Exits(125).Says("mounting proc", "a masked /proc", "unmask=")
	for i := range added {
		try(unmask, e.seccompFlag(dockers, slices.Delete(slices.Clone(added), i, i+1)...)).Exits(125).Prints("").
			Says("seccomp=lnk-seccomp.json").Omits("a masked /proc")
	}
}

func TestTheImage(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	e.run(nil, "version").OK().Prints("lnk 7.8.9")
	e.run([]string{"--entrypoint=cat"}, "/etc/ssl/certs/ca-certificates.crt").OK().Prints("the authorities of the builder")
	programs := []string{"-l", "ELF"}
	for _, program := range sibling.All {
		programs = append(programs, "/usr/bin/"+string(program))
	}
	e.run([]string{"--entrypoint=grep"}, programs...).OK()
	e.run([]string{"--entrypoint=grep"}, "Uid:", "/proc/self/status").OK().Says("65532")
}

func TestLnksOwnSandboxIsNotTakenForAContainer(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, l *lab.Lab) {
		l.Sandbox("lnk sandbox run -- true", "--user-namespaces", "--read", lab.Bin()).Exits(125).Says("run lnk outside").Omits("--security-opt")
	})
}

// AppArmor 3 can check all of the profile but its ABI and the rule that came with it.
func TestTheAppArmorProfileParses(t *testing.T) {
	l := lab.Start(t)
	l.Need("apparmor_parser")
	l.Sh(`mkdir "$HOME/my bin" "$HOME/[x]" && cp "$1/lnk" "$HOME/my bin" && cp "$1/lnk" "$HOME/[x]"`, lab.Bin()).OK()
	profile := l.Run(l.Path("~/my bin/lnk"), "doctor", "profile", "apparmor").OK().Says(`"`+l.Path("~/my bin")+`/{lnk,lnk-box}"`, "userns,").Stdout
	if l.Run("test", "-e", "/etc/apparmor.d/abi/4.0").Status != 0 {
		profile = strings.NewReplacer("abi/4.0", "abi/3.0", "userns,", "").Replace(profile)
	}
	parse := func(text string) *lab.Result {
		return l.Command("apparmor_parser", "--skip-kernel-load", "--skip-cache").Input(text).Run()
	}
	parse(profile).OK()
	parse(strings.ReplaceAll(profile, `"`, "")).Fails()
	l.Run(l.Path("~/[x]/lnk"), "doctor", "profile", "apparmor").Fails().Prints("").Says("as a pattern")
}
