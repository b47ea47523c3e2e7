//go:build linux

package link_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/chattest"
	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

// pairOwner finishes a `lnk agent connect` that has its credentials.
func pairOwner(t *testing.T, connect *lab.Process, service *chattest.Service) *lab.Result {
	t.Helper()
	var found []string
	lab.WaitFor(t, "the pairing code", func() bool {
		found = regexp.MustCompile(`(?m)^([2-9A-Z]{8})\r?$`).FindStringSubmatch(connect.Stdout())
		return found != nil || connect.Exited()
	})
	if found != nil {
		service.Send(chattest.Message{Text: found[1]})
	}
	return connect.Wait().OK()
}

func onTelegram(t *testing.T) (workstation, *standIn, *chattest.Service) {
	return connectedTo(t, chattest.Telegram)
}

// connectedTo returns an agent that is connected, and not started. Its model repeats the last line of each message.
func connectedTo(t *testing.T, serve func(lab.T, *lab.Lab) *chattest.Service) (workstation, *standIn, *chattest.Service) {
	s, model := withModel(t)
	model.habit = func(a asked) move { return say("re " + a.last()[strings.LastIndex(a.last(), "\n")+1:]) }
	service := serve(t, s.Lab)
	pairOwner(t, s.Command("lnk", "agent", "connect", service.Name).With(service.Env...).Start(), service).Says("lnk agent start")
	return s, model, service
}

func (s workstation) waitForConnection(state connections.State, problem string) {
	s.t.Helper()
	lab.WaitFor(s.t, "a connection that is "+string(state)+" "+problem, func() bool {
		var status agent.Summary
		s.agent("status", "--json").OK().JSON(&status)
		return len(status.Connections) == 1 && status.Connections[0].State == state && strings.Contains(status.Connections[0].Problem, problem)
	})
}

// filesWith lists the files in the user's home that contain text.
func (s workstation) filesWith(text string) (paths []string) {
	_ = filepath.WalkDir(s.Home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
				paths = append(paths, strings.TrimPrefix(path, s.Home+"/"))
			}
		}
		return nil
	})
	return paths
}

func (s workstation) pidsOf(command string) (pids []int) {
	for pid, line := range s.Running() {
		if strings.Contains(line, command) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestNoSandboxLogOrErrorHasAToken(t *testing.T) {
	s, model := withModel(t)
	telegram := chattest.Telegram(t, s.Lab)
	token := telegram.Tokens[0]
	_, key, _ := strings.Cut(token, ":")
	connect := func() *lab.Cmd { return s.Command("lnk", "agent", "connect", "telegram") }

	s.agent("connect", "telegram", token).Exits(2).Omits(key)
	connect().Run().Fails().Says("TELEGRAM_BOT_TOKEN", "@BotFather")
	connect().With(telegram.WrongEnv...).Run().Fails().Says("does not accept", "@BotFather").Omits("wrong-key")
	assert.Equal(t, s.Exists("~/.lnk/agents/main/connections/telegram"), false)

	// The agent runs already, and the user has exported the token.
	s.Setenv("TELEGRAM_BOT_TOKEN", token)
	s.start()
	pairOwner(t, connect().With("TELEGRAM_BOT_TOKEN=").StartOnTerminal().Expect("(not shown): ").Type(token+"\r"), telegram).Omits(key)
	model.then(run("sh", "-c", "env; cat /proc/*/environ "+s.Home+"/.lnk/agents/main/connections/telegram/tokens.json"), say("looked"))
	telegram.Send(chattest.Message{Text: "look for " + token})
	telegram.WaitFor(t, chattest.Owner.Direct(), "looked")
	model.gave("PATH=")
	assert.Lacks(t, string(model.latest().Raw), key)
	s.agent("harness", "run", "--", "env").OK().Says("LNK_AGENT").Omits(key)

	s.Setenv("COPY", "Bot "+token)
	s.Setenv("OTHER", "another-value-of-some-length")
	for _, grant := range [][]string{{"--env", "TELEGRAM_BOT_TOKEN"}, {"--env", "COPY"}, {"--secret", "TELEGRAM_BOT_TOKEN@api.telegram.org"}} {
		s.Sandbox("env", grant...).Exits(125).Says("no sandbox may have").Omits(key)
	}
	s.Sandbox("echo $OTHER", "--env", "OTHER", "--secret", "ANTHROPIC_API_KEY@api.telegram.org").OK().Prints("another-value-of-some-length")
	s.agent("allow", "--env", "TELEGRAM_BOT_TOKEN").Fails().Says("no sandbox may have").Omits(key)
	s.waitForConnection(connections.Connected, "")

	connect().Run().OK().Says("keeps its owner")
	s.Lnk("sandbox", "log", "--name", "main-bridge").OK().Says("api.telegram.org")
	assert.EqualItems(t, s.filesWith(key), []string{".lnk/agents/main/connections/telegram/tokens.json"})

	s.agent("disconnect", "telegram").OK()
	assert.Equal(t, len(s.filesWith(key)), 0)
	lab.WaitFor(t, "the end of the bridge", func() bool { return len(s.pidsOf("lnk-bridge")) == 0 })
}

func TestTheBridgeObeysTheAgentsHostsAndStop(t *testing.T) {
	s, _, telegram := onTelegram(t)
	chat := chattest.Owner.Direct()
	s.agent("deny", "--internet-host", "*").OK()
	s.agent("allow", "--internet-host", "api.anthropic.com").OK()
	advice := regexp.MustCompile("warning: Telegram needs api.telegram.org.*`lnk agent (.*)`").FindStringSubmatch(s.agent("start").OK().Stderr)
	t.Cleanup(func() { s.agent("stop") })
	if advice == nil {
		t.Fatal("the start did not warn")
	}

	for _, c := range []struct {
		shut, open []string
		problem    string
	}{
		{[]string{"version"}, strings.Fields("agent " + advice[1]), advice[1]},
		{[]string{"sandbox", "stop"}, []string{"sandbox", "resume"}, "lnk sandbox resume"},
		{[]string{"agent", "deny", "--internet-host", "api.telegram.org"}, strings.Fields("agent " + advice[1]), advice[1]},
	} {
		s.Lnk(c.shut...).OK()
		s.waitForConnection(connections.Down, c.problem)
		s.Internet.Forget()
		text := "after " + c.shut[0] + fmt.Sprint(len(telegram.Posts(chat)))
		telegram.Send(chattest.Message{Text: text})
		s.agent("status").OK().Says("telegram as agent_bot: down", c.problem)
		assert.Equal(t, len(s.Internet.Requests()), 0)
		s.Lnk(c.open...).OK()
		telegram.WaitFor(t, chat, "re "+text)
	}

	// With a rule the proxy would log each path, and so the token.
	s.agent("allow", "--request", "GET api.telegram.org/*").OK().Says("some requests")
	s.waitForConnection(connections.Down, "some requests")

	s.agent("stop").OK()
	assert.Equal(t, len(s.pidsOf("lnk-bridge")), 0)
	s.waitForConnection(connections.Off, "")
	s.agent("remove", "--agent", "main", "--yes").OK()
	assert.Equal(t, len(s.filesWith(telegram.Tokens[0])), 0)
}

func TestStopInAChatEndsTheSubagentsThatOutliveATurn(t *testing.T) {
	s, model, telegram := onTelegram(t)
	model.habit = func(a asked) move {
		switch {
		case a.began("> sleep"):
			return run("sh", "-c", "exec sleep 4321")
		case a.results() == 0:
			return startTask("sleep")
		}
		return say("started")
	}
	s.start()
	chat := chattest.Owner.Direct()
	telegram.Send(chattest.Message{Text: "/stop"})
	telegram.WaitFor(t, chat, "No turn or subagent is running")
	telegram.Send(chattest.Message{Text: "go"})
	telegram.WaitFor(t, chat, "started")
	lab.WaitFor(t, "the subagent's program", func() bool { return s.sleepers() == 1 })
	telegram.Send(chattest.Message{Text: "/chat:create"})
	telegram.Send(chattest.Message{Text: "go"})
	lab.WaitFor(t, "another, from a fresh conversation", func() bool { return s.sleepers() == 2 })
	telegram.Send(chattest.Message{Text: "/stop"})
	telegram.WaitFor(t, chat, "Stopped, with any subagents")
	lab.WaitFor(t, "their end", func() bool { return s.sleepers() == 0 && s.taskStates() == "stopped stopped" })
}

func TestAQuestionNamesAMemberInTheChatAndOnTheTerminal(t *testing.T) {
	s, model, telegram := onTelegram(t)
	s.start()
	telegram.Send(chattest.Message{In: chattest.Group, Text: s.agent("share", "add").OK().Text(), MentionsBot: true})
	telegram.WaitFor(t, chattest.Group, "now shared")
	model.then(call("run", object{"program": "true", "outside": true}))
	telegram.Send(chattest.Message{From: chattest.Member, In: chattest.Group, Text: "go outside", MentionsBot: true})
	const warning = "This may not be your own request"
	assert.Equal(t, strings.Count(telegram.WaitFor(t, chattest.Owner.Direct(), "for yes"), warning), 1)
	s.Lnk("sandbox", "questions").OK().Says(warning, "on Telegram")
}

func TestAnotherHarnessAnswersInAHeadlessTurnWithNoToken(t *testing.T) {
	s, _, telegram := onTelegram(t)
	s.Write("~/.lnk/harnesses/script.toml", `command = ["sh", "-c", "sleep 600"]
ask = ["sh", "-c", 'echo "$0, with ${TELEGRAM_BOT_TOKEN-no token}"', "{prompt}"]`)
	s.Env = append(s.Env, telegram.Env...)
	s.agent("use", "--harness", "script").OK()
	t.Cleanup(func() { s.agent("stop") })
	telegram.Send(chattest.Message{Text: "hello"})
	assert.Contains(t, telegram.WaitFor(t, chattest.Owner.Direct(), "hello"), "on Telegram, from your owner", "with no token")
}

func TestKillsAtRandomMomentsLoseNoTelegramMessage(t *testing.T) {
	const rounds, seed = 8, 19
	s, _, telegram := onTelegram(t)
	s.start()
	random, chat := rand.New(rand.NewPCG(seed, seed)), chattest.Owner.Direct()
	var want []string
	for round := range rounds {
		s.waitForConnection(connections.Connected, "")
		victim := []string{"lnk-bridge", "lnk-harness", "lnk-bridge", "agent serve"}[round%4]
		pids := s.pidsOf(victim)
		if len(pids) == 0 {
			t.Fatalf("%s is not among %v", victim, s.Running())
		}
		for range 3 {
			text := fmt.Sprint("message ", len(want))
			telegram.Send(chattest.Message{Text: text})
			want = append(want, "re "+text)
		}
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if victim == "agent serve" {
			s.WaitForAllToEnd() // the bridge too
		}
		// The first restart of each is the supervisor's own. The later ones would wait ever longer.
		lab.WaitFor(t, "a new "+victim, func() bool {
			if round > 1 {
				s.agent("start")
			}
			return slices.ContainsFunc(s.pidsOf(victim), func(pid int) bool { return !slices.Contains(pids, pid) })
		})
	}
	telegram.WaitFor(t, chat, want[len(want)-1])
	assert.EqualItems(t, withoutRepeats(telegram.Posts(chat)[1:]), want)
	assert.Equal(t, slices.Contains(telegram.Posts(chat), "…"), false)
}

func TestAChatHearsOfARunThatARestartEndedAndOutlastsATypo(t *testing.T) {
	s, model, telegram := onTelegram(t)
	model.habit = tellsOfEndedRuns
	s.start()
	chat := chattest.Owner.Direct()
	model.then(inBackground("sleep 1000"), say("started"))
	telegram.Send(chattest.Message{Text: "go"})
	telegram.WaitFor(t, chat, "started")
	s.agent("restart").OK()
	telegram.WaitFor(t, chat, "it was cut short")
	s.chat().OK().Omits("unread")

	s.Write(settings, "[turn\n")
	telegram.Send(chattest.Message{Text: "still there?"})
	telegram.WaitFor(t, chat, "done")
	assert.EqualItems(t, telegram.Posts(chat)[1:], []string{"started", "it was cut short", "done"})
	s.Write(settings, "")

	// Only a new session ends the wait after a refusal, and each session records its state anew.
	since := func() time.Time {
		var status agent.Summary
		s.agent("status", "--json").OK().JSON(&status)
		return status.Connections[0].Since
	}
	before := since()
	s.Command("lnk", "agent", "connect", "telegram").With(telegram.Env...).Run().OK()
	lab.WaitFor(t, "a new session", func() bool { return since().After(before) })
}
