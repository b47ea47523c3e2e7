//go:build linux

package run_test

import (
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// sayBackend is a command that prints which back end confines it. Only in the container's is its parent PID 1.
const sayBackend = `if [ $PPID = 1 ]; then echo in-container; else echo in-landlock; fi`

// backendLab is a lab in which no variable chooses the back end.
func backendLab(t *testing.T) *lab.Lab {
	l := lab.Start(t)
	l.Setenv("LNK_BACKEND", "")
	return l
}

type backendReport struct{ Backend, Fallback string }

func TestWithoutUserNamespaces(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct{ prefix, inNotice, inFull string }{
		"a seccomp filter": {"probe without-user-namespaces ", "lnk doctor", "seccomp=lnk-seccomp.json"},
		// The limit is that of the namespace which unshare makes.
		"a limit of 0":   {`unshare -Ur sh -ec 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"' sh `, "sudo sysctl -w user.max_user_namespaces=", "(it is 0)"},
		"a masked /proc": {`unshare -Urm sh -ec 'mount --bind /dev/null /proc/keys; exec "$@"' sh `, "lnk doctor", "--security-opt systempaths=unconfined"},
	} {
		t.Run(name, func(t *testing.T) {
			l := backendLab(t)
			l.Need("unshare", "mount")
			lnk := func(line string, args ...string) *lab.Result { return l.Sh(way.prefix+line, args...) }

			lnk("lnk run --backend container -- touch ran").Exits(125).Says("cannot-confine", "user namespaces", way.inFull)
			lnk("env LNK_BACKEND=container lnk run -- touch ran").Exits(125).Says(way.inFull)
			l.Write("~/context/Dockerfile", "FROM registry.invalid/base\nRUN true\n")
			for _, build := range []string{"image build --name dev ~/context", "run --image registry.invalid/base -- true", "sandbox show --dockerfile ~/context/Dockerfile"} {
				lnk("lnk "+build).Exits(125).Says("needs the container back end", way.inFull).Omits("pulling")
			}
			l.Internet.SawNothing()
			l.Sh("ls -A").OK().Prints("")

			ran := lnk(`lnk run -- sh -c "touch ran; ! cat $1"' 2>/dev/null'`, l.Write("~/secret", "the key")).OK().Prints("")
			if notice, _, _ := strings.Cut(ran.Stderr, "\n"); len(notice) > 300 || !strings.Contains(notice, way.inNotice) || !strings.HasSuffix(notice, "LNK_BACKEND=landlock silences this") {
				t.Errorf("the notice is not one short line with a remedy: %s", ran)
			}
			lnk("lnk run --backend landlock -- rm ran").OK().Omits("namespaces")
			lnk("lnk doctor").OK().Says("limited  back end", way.inFull, "ran a shell")
			lnk("lnk agent show").OK().Says("Back end: landlock\n  there are no user namespaces")
			var shown backendReport
			if lnk("lnk sandbox show --json").OK().JSON(&shown); shown.Backend != "landlock" || !strings.Contains(shown.Fallback, way.inNotice) {
				t.Errorf("got %+v", shown)
			}
		})
	}
}

func TestChoosingABackend(t *testing.T) {
	l := backendLab(t)
	l.Sandbox(sayBackend).OK().Prints("in-container")
	l.Sandbox(sayBackend, "--backend=landlock").OK().Prints("in-landlock").Omits("namespaces")
	l.SandboxCommand(sayBackend).With("LNK_BACKEND=landlock").Run().OK().Prints("in-landlock")
	l.SandboxCommand(sayBackend, "--backend=auto").With("LNK_BACKEND=landlock").Run().OK().Prints("in-container")
	l.Lnk("sandbox", "show").OK().Says("Back end: container\nEnforcement:")
	l.Lnk("sandbox", "show", "--backend=landlock").OK().Says("Back end: landlock\nEnforcement: partial").Omits("--backend")
	l.Lnk("doctor").OK().Says("ok       back end         container")

	l.Sandbox("touch ran", "--backend=docker").Exits(125).Says("usage", "auto, container or landlock")
	l.SandboxCommand("touch ran").With("LNK_BACKEND=docker").Run().Exits(125).Says("LNK_BACKEND", "auto, container or landlock")
	l.Sandbox("touch ran", "--backend=landlock", "--image=registry.invalid/base").Exits(125).Says("--backend container")
	l.Internet.SawNothing()
	l.Sh("ls -A").OK().Prints("")

	l.Lnk("sandbox", "render", "--bundle", l.Path("~/bundle"), "--", "sh", "-c", sayBackend).OK()
	l.Lnk("run", "--backend=landlock", "--bundle", l.Path("~/bundle")).OK().Prints("in-landlock")

	l.Lnk("sandbox", "start", "--backend=landlock", "--name=dev").OK()
	l.Lnk("sandbox", "exec", "dev", "--", "readlink", "/proc/self/ns/pid").OK().Prints(l.Run("readlink", "/proc/self/ns/pid").Text())
	l.Lnk("sandbox", "exec", "--backend=container", "dev", "--", "true").Exits(125).Says("start it again with --backend")
	l.Lnk("sandbox", "kill", "dev").OK()
}

func TestMachineTomlForbidsTheLandlockBackend(t *testing.T) {
	t.Parallel()
	const forbids = "landlock_backend = false\n"
	for name, write := range map[string]func(*lab.Lab){
		"the user's": func(l *lab.Lab) { l.Write("~/.lnk/machine.toml", forbids) },
		"the administrator's": func(l *lab.Lab) {
			l.WriteSystem("/etc/lnk/machine.toml", forbids)
			l.Write("~/.lnk/machine.toml", "landlock_backend = true\n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := backendLab(t)
			write(l)
			l.Sandbox("touch ran", "--backend=landlock").Exits(125).Says("forbidden", "landlock_backend = false")
			l.Sh("probe without-user-namespaces lnk run -- touch ran").Exits(125).Says("user namespaces", "landlock_backend = false", "seccomp=lnk-seccomp.json")
			l.Sh("probe without-user-namespaces lnk doctor").Exits(1).Says("landlock_backend = false")
			l.Sh("ls -A").OK().Prints("")
			l.Sandbox(sayBackend).OK().Prints("in-container")
		})
	}
}

func TestAnAgentRemembersItsBackend(t *testing.T) {
	l := backendLab(t)
	l.Write("~/.lnk/harnesses/says.toml", "command = ['sh', '-c', '"+sayBackend+"; exec sleep 1000']\n")
	said := func(want string) {
		t.Helper()
		lab.WaitFor(t, want, func() bool {
			var got string
			for _, word := range strings.Fields(l.Lnk("agent", "logs").Stdout) {
				if backend, ok := strings.CutPrefix(word, "in-"); ok {
					got += backend + " "
				}
			}
			return got == want
		})
	}
	l.Lnk("agent", "start", "--harness=says", "--backend=landlock").OK()
	said("landlock ")
	l.Lnk("agent", "restart").OK()
	said("landlock landlock ")
	l.Lnk("agent", "show").OK().Says("Back end: landlock")
	l.Lnk("agent", "show", "--backend=container").OK().Says("Back end: container")
	l.Lnk("agent", "start", "--backend=auto").OK()
	said("landlock landlock container ")
	l.Lnk("agent", "stop").OK()

	l.Command("lnk", "agent", "service", "install").With("LNK_BACKEND=landlock").Run().OK()
	l.Sh("cat ~/.config/systemd/user/lnk-agent-main.service").OK().Says(`Environment="LNK_BACKEND=landlock"`)
	l.Write("~/Link/Agents/main/Config/agent.toml", "backend = 'docker'\n")
	l.Lnk("agent", "show").Fails().Says("agent.toml", "auto, container or landlock")
}
