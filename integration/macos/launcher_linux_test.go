package macos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// macLnk builds an lnk that takes this machine for a Mac, and whose sandbox-exec is the stand-in. It replaces two small
// source files with those in testdata, so that the product needs no test switch. It returns the program's folder.
var macLnk = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(lab.Bin(), "mac")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	for _, name := range []string{"lnk-box", "lnk-tools", "lnk-harness", "standin"} {
		if err := os.Symlink(filepath.Join(lab.Bin(), name), filepath.Join(dir, name)); err != nil {
			return "", err
		}
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {
		"internal/host/os.go":                   "integration/macos/testdata/os.go",
		"internal/backend/seatbelt/launcher.go": "integration/macos/testdata/launcher.go",
	}})
	if err := os.WriteFile(dir+"/overlay.json", overlay, 0o644); err != nil {
		return "", err
	}
	flags := []string{"-buildvcs=false", "-ldflags=-s", "-overlay", dir + "/overlay.json"}
	return dir, lab.Compile(context.Background(), lab.Checkout(), dir, flags, "./cmd/lnk")
})

// asMac begins a parallel test in a lab whose lnk is macLnk.
func asMac(t *testing.T) *lab.Lab {
	t.Parallel()
	l := lab.New(t)
	dir := must.Get(macLnk())(t)
	l.Setenv("PATH", dir+":"+l.Getenv("PATH"))
	return l
}

func TestTheCommandsStatusIsDistinguishedFromSandboxExecs(t *testing.T) {
	l := asMac(t)
	for _, status := range []int{0, 65, 71} {
		l.Sandbox(fmt.Sprint("echo said >&2; exit ", status)).Exits(status).Says("said").Omits("lnk:")
	}
	l.Sandbox("kill -TERM $$").Exits(128 + 15)
	for name, says := range map[string]string{"fail-65": "rejects lnk's profile", "fail-size": "a few folders", "fail-71": "status 71", "fail-nested": "don't nest"} {
		l.Sandbox("echo ran", "--read", l.Mkdir("~/"+name)).Exits(125).Says("cannot-confine", says).Prints("")
	}
	l.Lnk("sandbox", "run", "--", "no-such-program").Exits(127)
	l.Lnk("sandbox", "run", "--", l.Write("text", "")).Exits(126)
	l.Sandbox("sleep 600", "--timeout", "1s").Exits(124)
	l.Lnk("seatbelt", "keep").Exits(2)
}

func TestOnlyTheIntendedDescriptorsAndVariablesGetIn(t *testing.T) {
	l := asMac(t)
	l.GitInit(".")
	const script = "if true <&7; then echo open; fi; ls /proc/$$/fd"
	l.Sh(`exec 7</dev/null; sh -c "$1"`, script).OK().Says("open")
	l.Sh(`exec 7</dev/null; lnk sandbox run -- sh -c "$1"`, script).OK().Prints("0\n1\n2")
	l.SandboxCommand(`echo "$KEPT,$DROPPED"; git config user.name; cat`, "--env", "KEPT").With("KEPT=a\xff", "DROPPED=b").Input("in").Run().OK().Prints("a\xff,\nDev\nin")
	l.Lnk("sandbox", "run", "--read", l.Mkdir("~/"+odd), "--", "printf", "%s", "-D\n\xff").OK().Prints("-D\n\xff")
}

func TestNothingOutlivesTheSandbox(t *testing.T) {
	l := asMac(t)
	daemon := l.Write("daemon", "#!/bin/sh\necho up\nwhile :; do sleep 1; done\n")
	script := `mkdir -p "$TMPDIR/a/b" "$HOME/c"; chmod 0 "$TMPDIR/a"; (setsid "$0" &); (env -i "$0" &); env -i setsid "$0" & read -r line`
	for _, kill := range []bool{false, true} {
		// The third daemon can be found only through its parent, which is gone after a normal exit.
		p := l.Command("lnk", "sandbox", "run", "--mode", "read-only", "--", "sh", "-c", strings.Replace(script, "env -i setsid", map[bool]string{true: "env -i setsid"}[kill], 1), daemon).Start()
		if p.Expect("up\n").Expect("up\n").Expect("up\n"); kill {
			p.Signal(syscall.SIGKILL)
		} else {
			p.Type("\n").Wait().OK()
		}
		lab.WaitFor(t, "the daemons and the private folders to go", func() bool {
			left, _ := filepath.Glob(l.Path("~/.lnk/run/*/[th][mo][pm]*"))
			return len(lab.Processes(daemon))+len(left) == 0
		})
	}
	lab.WaitFor(t, "the next run to sweep", func() bool {
		l.Sandbox("true").OK()
		left, _ := os.ReadDir(l.Path("~/.lnk/run"))
		return len(left) == 0
	})
}

func TestAKilledKeeperEndsTheSandbox(t *testing.T) {
	l := asMac(t)
	l.Sandbox("kill -KILL $PPID; while :; do sleep 1; done # " + l.Home).Exits(125).Says("keeper was ended")
	if left := lab.Processes("# " + l.Home); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestSignalsAndJobControl(t *testing.T) {
	l := asMac(t)
	l.SandboxCommand(`trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done`).Start().Expect("ready").Signal(syscall.SIGTERM).Wait().Exits(7)

	l.Need("bash")
	l.Write("job", "#!/bin/sh\n"+`[ "$(tty)" != "$1" ] && echo own-pty; stty size; while read -r line; do echo "got $line"; done`)
	shell := l.Command("bash", "--norc", "-i").With("PS1=prompt> ").StartOnTerminal().Expect("prompt> ")
	shell.Type("lnk sandbox run -- ./job $(tty)\n").Expect("own-pty").Expect("24 80").Type("a\n").Expect("got a")
	shell.Type("\x1a").Expect("Stopped").Expect("prompt> ").Type("fg\n").Expect("./job").Type("b\n").Expect("got b")
	shell.Type("\x03").Expect("prompt> ").Type("echo status $?\n").Expect("status 130")
	shell.Type("lnk sandbox run -- ./job | cat\n").Expect("own-pty").Type("c\n").Expect("got c")
}

func TestTheProxyRequiresTheRunsToken(t *testing.T) {
	l := asMac(t)
	l.Need("curl")
	l.Internet.Handle("example.com", lab.Text("hello"))
	l.Sandbox("curl -fsS https://example.com").Fails().Says("--internet-host")
	l.Sandbox(`curl -fsS -x "${HTTPS_PROXY#*@}" https://example.com`, "--internet-host", "example.com").Fails().Says("407")
	l.Internet.SawNothing()
	l.Sandbox("curl -fsS https://example.com", "--internet-host", "example.com").OK().Prints("hello")
	l.Sandbox("true", "--publish", "3000").OK()
	l.Listen("tcp", "127.0.0.1:3000")
	l.Sandbox("true", "--publish", "3000").Exits(125).Says("port 3000")
}

func TestGitOverSSHNeedsNoSetUp(t *testing.T) {
	l := asMac(t)
	l.Need("git")
	l.Internet.SSH("git.example.com")
	dir, _ := l.Internet.GitRemote(map[string]string{"README": "hello"})
	socket := l.Path("~/agent.sock")
	l.Command("ssh-agent", "-D", "-a", socket).Start().Expect("Agent pid")
	l.Setenv("SSH_AUTH_SOCK", socket)
	l.Run("ssh-add").OK()
	clone := "git clone -q dev@git.example.com:" + dir + " c && cat c/README && ssh dev@git.example.com echo"
	l.Sandbox(clone, "--socket", "ssh-agent").Fails().Says("--tcp git.example.com:22")
	l.Sandbox(clone, "--socket", "ssh-agent", "--tcp", "git.example.com:22").OK().Prints("hello")
}

func TestShowAccountsForEachField(t *testing.T) {
	l := lab.Start(t)
	type field struct{ Name, Verdict string }
	var shown struct {
		Enforcement string
		Fields      []field
	}
	l.Lnk("sandbox", "show", "--os", "macos", "--json").OK().JSON(&shown)
	for _, want := range []field{{"linux.readonlyPaths", "enforced"}, {"mounts", "partial"}, {"linux.resources", "refused"}, {"process.rlimits", "refused"}, {"vm", "refused"}} {
		if !slices.Contains(shown.Fields, want) || shown.Enforcement != "partial" {
			t.Errorf("want %v in %v", want, shown)
		}
	}
	l.Lnk("sandbox", "show", "--os", "macos").OK().Says("linux.readonlyPaths", "enforced", "partial", "refused", "process.rlimits")
	for _, mode := range []string{"read-only", "workspace-write"} {
		l.Lnk("sandbox", "render", "--format", "seatbelt", "--mode", mode).OK().Says("/Library/Developer/CommandLineTools")
	}
	l.Lnk("sandbox", "show", "--os", "macos", "--memory", "1G", "--image", "alpine").Exits(125).
		Says("EFFECT", "VERDICT", "[limits] memory", "[image] ref").Omits("Enforcement")
	l.Lnk("sandbox", "show", "--connect-back").OK().Says("--connect-back opens nothing on Linux")
	l.Lnk("sandbox", "render", "--format", "seatbelt").OK().Says("(deny default)", l.Project)
	l.Lnk("sandbox", "render", "--format", "seatbelt", "--mode", "danger-full-access").Exits(125).Says("no profile")
}

func TestAMacsOwnPathsAreRenderedOnLinux(t *testing.T) {
	l := lab.Start(t)
	const flags = " --read /Applications/Tool.app --write /Users/dev/out --socket /Users/dev/db.sock --socket ssh-agent"
	l.Sh("lnk sandbox show --os macos"+flags).OK().Says("/Users/dev/out does not exist here", "no ssh-agent runs here", "Enforcement: partial")
	profile := l.Sh("lnk sandbox render --format seatbelt" + flags).OK().Stdout
	for _, path := range []string{"/Applications/Tool.app", "/Users/dev/out", "/Users/dev/out/.envrc", "/Users/dev/db.sock"} {
		if !strings.Contains(profile, `"`+path+`"`) {
			t.Errorf("the profile lacks %s", path)
		}
	}
	l.Sh("lnk sandbox show"+flags).Exits(2).Says("EFFECT", "does not exist; make it first")
}

func TestAMacRefusesToStartWhatItCannotEnforce(t *testing.T) {
	l := asMac(t)
	l.Sandbox("echo ran").OK().Prints("ran")
	for _, flag := range []string{"--image=alpine", "--memory=1G", "--read=/Applications/Tool.app"} {
		l.Sandbox("echo ran", flag).Exits(125).Prints("")
	}
}

func TestDoctorAndBundlesWork(t *testing.T) {
	l := asMac(t)
	l.Lnk("doctor").OK().Says("ran a shell in one")
	bundle := l.TempDir()
	l.Lnk("sandbox", "render", "--bundle", bundle, "--", "echo", "ran").OK()
	l.Lnk("sandbox", "run", "--bundle", bundle).OK().Prints("ran")
}

func TestCheckSeesThatTheStandInConfinesNothing(t *testing.T) {
	asMac(t).Lnk("sandbox", "check").Exits(1).Says("LEAK")
}

func TestAnAgentsLife(t *testing.T) {
	l := asMac(t)
	l.Write("~/.lnk/harnesses/script.toml", `command = ['sh', '-c', 'echo "up with $LNK_PROGRAM"; exec sleep 1000']`)
	l.Lnk("agent", "start", "--harness", "script").OK()
	logs := l.Command("lnk", "agent", "logs", "--follow").Start().Expect("up with " + l.Which("lnk"))
	l.Lnk("agent", "allow", "--tcp", "git.example.com:22").OK()
	l.Lnk("agent", "allow", "--port", "5432").OK()
	l.Lnk("sandbox", "stop").OK()
	l.Lnk("sandbox", "resume").OK()
	l.Lnk("agent", "stop").OK()
	logs.Wait().OK()
	l.Lnk("sandbox", "list").OK().Omits("main-script")
}

func TestGrantsAndSettingsAreInTheSandboxsHome(t *testing.T) {
	l := asMac(t)
	l.Mkdir("~/data")
	l.Write("~/.npmrc", "save-exact=true\n_authToken=lab-secret\n")
	for _, mode := range []string{"workspace-write", "read-only"} {
		l.Sandbox("mkdir -p ~/data && echo "+mode+" > ~/data/out && cat ~/.npmrc", "--mode", mode, "--write", "~/data").OK().Says("save-exact").Omits("lab-secret")
		l.Sh("cat ~/data/out").OK().Prints(mode)
		l.Sandbox("ls ~/data", "--mode", mode).Fails()
	}
}

func TestTheKeeperGivesLeftOverChildrenSIGTERMFirst(t *testing.T) {
	l := asMac(t)
	leftover := func(trap string) string {
		return `rm -f up; sh -c 'trap "` + trap + `" TERM; touch up; while :; do sleep 0.05; done' >/dev/null 2>&1 & until test -e up; do sleep 0.01; done; exit 3`
	}
	l.Sandbox(leftover("touch saved; exit")).Exits(3).Says("the command left", "running (sh", "ended with SIGTERM;")
	if !l.Exists("saved") {
		t.Error("the child had no time to save its work")
	}
	l.Sandbox(leftover(""), "--timeout", "2s").Exits(3).Says("ended with SIGTERM and then SIGKILL")
	l.Sandbox("sleep 0.01 & wait").OK().Omits("the command left")
}

// The stand-in confines nothing, so the files' own modes take Seatbelt's place.
func TestACheckoutThatCannotChangeAFileIsUndone(t *testing.T) {
	l := asMac(t)
	l.GitInit(".")
	l.Write("src/a", "old")
	l.Write("notes", "old")
	l.Write(".vscode/settings.json", "old")
	l.Sh(`git add -A && git commit -qm start && git branch -M main && git config alias.co checkout
		branch() { git checkout -qb $1 main && echo new > src/a && eval "$2" && git add -A && git commit -qm $1; }
		branch changes 'echo new > .vscode/settings.json' && branch adds 'echo new > ".vscode/a b"' &&
		branch removes 'rm .vscode/settings.json' && branch harmless true &&
		git checkout -q main && echo mine > notes && chmod -R a-w .vscode`).OK()
	t.Cleanup(func() { l.Run("chmod", "-R", "u+w", ".vscode") })
	const state = "git branch --show-current; git status --short; cat src/a"
	for _, command := range []string{
		"git checkout changes", "git -C src switch adds", "cd src; git co removes",
		"git checkout --detach changes", "git merge removes", "git cherry-pick removes", "git reset --keep removes",
	} {
		l.Sandbox(command).Exits(1).Says("was undone", "--write", ".vscode/")
		l.Sh(state).OK().Prints("main\n M notes\nold")
	}
	l.Sandbox("git reset -q changes && git reset -q HEAD^").OK()
	l.Sandbox("git checkout missing").Exits(1).Omits("lnk:")
	l.Sandbox("echo in | git hash-object --stdin && git nonsense").Exits(1).Says("not a git command").Omits("lnk:")
	l.Sandbox("git checkout harmless").OK()
	l.Sh(state).OK().Prints("harmless\n M notes\nnew")
	// git by itself reports success.
	l.Sh("git checkout changes; echo status $?; git status --short").Says("status 0", "M .vscode/settings.json")
}
