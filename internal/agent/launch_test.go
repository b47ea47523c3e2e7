//go:build unix

package agent

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

func (w *world) harness(name, text string) {
	w.write(".lnk/harnesses/"+name+".toml", "command = ['sh']\n"+text)
}

func (w *world) answer(name string, answers harness.Answers) {
	w.check(harness.Record(w.user, name, answers))
}

const hostMode = "--network-mode host"

func TestWhatEachKindOfHarnessSees(t *testing.T) {
	w := newWorld(t)
	w.harness("outside", "")
	w.write("data/x", "")
	w.write(policyFile, `files = {write = ["work/new", "instructions"], read = ["chats", "~/data"], hide = ["memory/private"]}
commands.allow = ["sh"]`)

	own := w.launch(harness.Link).Options
	w.paths("write", own.Spec.Files.Write, "Home/work/new", "Agent/instructions", "Agent/chats")
	w.paths("read", own.Spec.Files.Read, "Home", "Agent/instructions", "Agent/skills", "Agent/chats", "~/data")
	w.paths("its tools' write", must(w.open().ToolSpec()).Files.Write, "Home/work/new", "Agent/instructions")
	if own.Spec.Commands.Any() || !exists(w.path("Link/Agents/main/Home/work/new")) {
		t.Errorf("commands = %v, or work/new is not made", own.Spec.Commands)
	}

	outside := w.launch("outside").Options
	w.paths("write", outside.Spec.Files.Write, "Home/work/new")
	w.paths("read", outside.Spec.Files.Read, "Home", "~/data")
	w.paths("hide", outside.Spec.Files.Hide, "Home/memory/private")
	if !outside.Spec.Commands.Any() || slices.Contains(outside.Own, w.open().DataDir()) {
		t.Errorf("options = %+v", outside)
	}
	if outside.Home != w.path("Link/Agents/main/Harnesses/outside") || outside.Dir != w.path("Link/Agents/main/Home") {
		t.Errorf("HOME = %s, folder = %s", outside.Home, outside.Dir)
	}
	w.says(strings.Join(w.launch("outside").Notices(), "\n"), "starts any program", "main's Home is read-only")
}

func TestASymlinkThatAHarnessPlantedGrantsNothing(t *testing.T) {
	for folder, grant := range map[string]string{"Home/work": "work", "Agent/skills/x": "skills/x"} {
		w := newWorld(t)
		w.write(".ssh/key", "")
		w.allow("write=" + grant)
		w.launch("")
		w.check(os.Remove(w.user.Agents(Default, folder)))
		w.check(os.Symlink(w.path(".ssh"), w.user.Agents(Default, folder)))
		_, err := w.open().Launch("")
		w.refused(err, "a symlink leads out of")
	}
}

func TestANeedIsGrantedOnlyOnceAllowedAndOnlyToItsHarness(t *testing.T) {
	w := newWorld(t)
	w.harness("twin", "[[needs]]\nwhy = 'w'\nspec.network.mode = 'host'\nspec.localhost.ports = ['*']")
	isHost := func(name string) bool { return w.launch(name).Options.Spec.Network.Mode == spec.NetworkHost }
	if isHost("openclaw") {
		t.Error("held unasked")
	}
	w.answer("openclaw", harness.Answers{hostMode: true})
	if !isHost("openclaw") || isHost("twin") || isHost(harness.Link) || w.open().Spec().Network.Mode == spec.NetworkHost {
		t.Error("held by the wrong one")
	}
	w.says(strings.Join(w.launch("openclaw").Notices(), "\n"),
		"openclaw runs with --network-mode host, beyond the agent's grants (lnk agent harness deny --network-mode host --harness openclaw)")
	w.answer("twin", harness.Answers{hostMode: false, "--port '*'": true})
	if s := w.launch("twin").Options.Spec; isHost("twin") || len(s.Localhost.Ports) > 0 {
		t.Errorf("taken back, and still: %+v", s)
	}
}

func TestANeedNeverShowsLnksState(t *testing.T) {
	w := newWorld(t)
	w.harness("nosy", "[[needs]]\nwhy = 'w'\nspec.files.read = ['../Config']")
	_, err := w.open().Launch("nosy")
	w.refused(err, "lnk's own")
}

func TestARiskItCannotRunWithout(t *testing.T) {
	w := newWorld(t)
	w.harness("risky", "[[needs]]\nwhy = 'w'\nrisk = 'camera'")
	w.answer("risky", harness.Answers{"camera": true})
	if l := w.launch("risky"); l.CheckStart(false) != nil || l.Options.Env["LNK_RISKS"] != "camera" {
		t.Errorf("allowed: %v, %v", l.CheckStart(false), l.Options.Env)
	}
	w.answer("risky", harness.Answers{"camera": false})
	w.refused(w.launch("risky").CheckStart(false), "can't run without camera", "harness allow camera --harness risky")
}

func TestLogins(t *testing.T) {
	w := newWorld(t)
	w.refused(w.launch("claude").checkLogin(), "CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY", "harness run --harness claude -- claude auth login")

	w.write("Link/Agents/main/Harnesses/claude/.claude/.credentials.json", `{"a": 1}`)
	w.says(w.launch("claude").Login.About, "its own sign-in")
	w.write("Link/Agents/main/Harnesses/claude/.claude/.credentials.json", `{"mcpOAuth": {"a": 1}}`)

	for _, variable := range []string{"ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"} {
		t.Setenv(variable, "the-value")
		l := w.launch("claude")
		if secrets := l.Options.Spec.Secrets; len(secrets) != 1 || fmt.Sprint(secrets[variable]) != "[api.anthropic.com]" {
			t.Errorf("secrets = %v, want only %s", secrets, variable)
		}
		w.says(strings.Join(l.Notices(), "\n"), "claude's login: "+variable)
		if strings.Contains(fmt.Sprint(l.Options, l.Notices()), "the-value") {
			t.Error("the key is in the sandbox's options")
		}
	}
}

func TestOnTheHostsNetworkTheKeyEntersOnlyWithConsent(t *testing.T) {
	w := newWorld(t)
	t.Setenv("ANTHROPIC_API_KEY", "the-value")
	if asked := w.launch("openclaw").Needs.In(Unasked).required().names(); !slices.Equal(asked, []string{hostMode, harness.KeyInside}) {
		t.Errorf("asked = %v", asked)
	}
	w.allow("network-mode=host")
	for _, yes := range []bool{false, true} {
		w.answer("claude", harness.Answers{harness.KeyInside: yes})
		l := w.launch("claude")
		if entered := l.Options.Env["ANTHROPIC_API_KEY"] == "the-value"; entered != yes || len(l.Options.Spec.Secrets) > 0 {
			t.Errorf("with answer %v: %+v", yes, l.Options)
		}
		if !yes {
			w.refused(l.checkLogin(), "harness allow key-inside")
		}
	}
	w.deny("network-mode=host")
	if l := w.launch("claude"); l.Options.Env["ANTHROPIC_API_KEY"] != "" || len(l.extraGrants()) > 0 {
		t.Error("behind its proxy again, it still has the key")
	}
}

func TestALocalModelsPortIsTheHarnessAlone(t *testing.T) {
	w := newWorld(t)
	w.change(Change{Settings: []Setting{Set(KeyModelPort, 11434)}})
	l := w.launch("pi")
	if !slices.Equal(l.Options.Spec.Localhost.Ports, []spec.Port{11434}) || l.checkLogin() != nil || len(must(w.open().ToolSpec()).Localhost.Ports) > 0 {
		t.Errorf("ports = %v, login: %v", l.Options.Spec.Localhost.Ports, l.checkLogin())
	}
}

func TestTheModelsHostIsNoNeedButIsWarnedOf(t *testing.T) {
	w := newWorld(t)
	t.Setenv("OPENAI_API_KEY", "k")
	w.deny("internet-host=*")
	w.allow("internet-host=api.anthropic.com")
	if l := w.launch("codex"); len(l.Options.Spec.Internet.Hosts) != 1 {
		t.Errorf("hosts = %v", l.Options.Spec.Internet.Hosts)
	}
	w.says(w.launch("codex").ModelWarning(), "lnk agent allow --internet-host api.openai.com")
	w.allow("internet-host=*.openai.com")
	if warning := w.launch("codex").ModelWarning(); warning != "" {
		t.Error(warning)
	}
}

func TestNoSandbox(t *testing.T) {
	w := newWorld(t)
	w.harness("bare", "unsandboxed = true\n[[needs]]\nwhy = 'w'\nspec.network.mode = 'host'")
	w.refused(w.launch("bare").CheckStart(false), "can't run in a sandbox", "--no-sandbox")
	w.change(Change{Settings: []Setting{Set(KeyNoSandbox, true)}})
	l := w.launch("bare")
	if s := l.Options.Spec; l.CheckStart(false) != nil || s.Mode != spec.FullAccess || s.Network.Mode == spec.NetworkHost || len(l.Needs.In(Unasked)) > 0 {
		t.Errorf("%v: %+v", l.CheckStart(false), s)
	}
	w.says(strings.Join(l.Notices(), "\n"), "no sandbox", "lnk agent start --sandbox")
	w.write(".lnk/machine.toml", "unsandboxed = false")
	w.refused(w.launch("bare").CheckStart(false), "refuses --no-sandbox", "machine.toml")
}

func TestWhichChangesTakeARestart(t *testing.T) {
	w := newWorld(t)
	w.harness("outside", "")
	w.change(Change{Settings: []Setting{Set(KeyHarness, "outside")}})
	for grant, restarts := range map[string]bool{
		"port=1": false, "tcp=a.example:22": false, "per-minute=9": false, "lan-host=nas.lan": false,
		"read=~": true, "command=make": true, "tool=gh": true, "env=A=b": true,
	} {
		before := w.launch("outside")
		w.allow(grant)
		if got := before.restartFor(w.launch("outside")); len(got) > 0 != restarts {
			t.Errorf("%s: restart for %v", grant, got)
		}
	}
}

func TestOnAnImageTheProgramIsTheImages(t *testing.T) {
	w := newWorld(t)
	w.harness("outside", "")
	for _, want := range []bool{false, true} {
		if got := must(w.launch("outside").forStart(nil)).Args[0]; (got == "sh") != want {
			t.Errorf("with an image %v, the program is %s", want, got)
		}
		w.allow("image=alpine")
	}
}

func TestGrantedToolsReachTheHarnesssSettings(t *testing.T) {
	w := newWorld(t)
	w.write(".lnk/tools/gh.toml", "command = ['true']")
	w.allow("tool=gh")
	a := w.open()
	a.OS = spec.Linux
	options := must(must(a.Launch("codex")).forStart(nil))
	w.says(strings.Join(options.Args, " "), `mcp_servers.gh.url="http://127.0.0.1:`+oci.ProxyPort.String()+`/tools/gh"`)
}

func TestADenyOpensNothingToWhatAHarnessWasAllowed(t *testing.T) {
	for line, table := range map[string]string{
		"files.read = ['~/data/in']":              "files.write = ['~/data']",
		"files.protect = ['~/data/in']":           "files.write = ['~/data']",
		"internet.requests = ['GET a.example/*']": "internet.hosts = ['a.example']",
	} {
		w := newWorld(t)
		w.write("data/in/x", "")
		w.harness("needy", "[[needs]]\nwhy = 'w'\nspec."+table)
		w.write(policyFile, line)
		grants := w.open().Spec().Grants()
		need := w.launch("needy").Needs[0].String()
		w.answer("needy", harness.Answers{need: true})
		_, err := w.open().removeGrants(grants...)
		w.refused(err, "a deny must not add access", "with what needy was allowed")
		w.answer("needy", harness.Answers{need: false})
		must(w.open().removeGrants(grants...))
	}
}

func TestTakingANeedBackNeverWidens(t *testing.T) {
	w := newWorld(t)
	w.harness("needy", "[[needs]]\nwhy = 'w'\nspec.files = {write = ['~/data'], read = ['~/data/in']}")
	const write, read = "--write '~/data'", "--read '~/data/in'"
	w.answer("needy", harness.Answers{write: true, read: true})
	a := w.open()
	h := must(a.Harness("needy"))
	w.refused(a.checkDenyNarrows(h, []string{read}), "a deny must not add access", "data/in")
	w.check(a.checkDenyNarrows(h, []string{write}))
	w.check(a.checkDenyNarrows(h, []string{write, read}))
}

func TestToolsAreInTheSettingsOnEverySystem(t *testing.T) {
	w := newWorld(t)
	w.write(".lnk/tools/gh.toml", "command = ['true']")
	w.harness("plain", "")
	w.allow("tool=gh")
	for system, url := range map[spec.OS]string{spec.Linux: "http://127.0.0.1:15380/tools/gh", spec.MacOS: "http://proxy.lnk.internal/tools/gh"} {
		a := w.open()
		a.OS = system
		if args := strings.Join(must(must(a.Launch("codex")).ForAsk("hello", nil)).Args, " "); !strings.Contains(args, url) {
			t.Errorf("on %s: %s", system, args)
		}
		for name, said := range map[string]bool{"codex": false, "plain": true} {
			if notices := strings.Join(must(a.Launch(name)).Notices(), "\n"); strings.Contains(notices, "$LNK_TOOL_") != said {
				t.Errorf("%s on %s: %s", name, system, notices)
			}
		}
	}
}
