//go:build linux

package link_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/chattest"
	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

// kill ends the processes of a command, and returns once another has taken their place.
func (s workstation) kill(command string) {
	s.t.Helper()
	pids := s.pidsOf(command)
	if len(pids) == 0 {
		s.t.Fatalf("%s is not among %v", command, s.Running())
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	if command == "agent serve" {
		s.WaitForAllToEnd() // the bridge too, and what it started
	}
	lab.WaitFor(s.t, "a new "+command, func() bool {
		s.agent("start") // the supervisor's own restarts would wait ever longer
		return slices.ContainsFunc(s.pidsOf(command), func(pid int) bool { return !slices.Contains(pids, pid) })
	})
}

// withoutRepeats drops each draft, and each message that the next repeats. A kill while it was on its way has it sent again.
func withoutRepeats(posts []string) []string {
	return slices.Compact(slices.DeleteFunc(posts, chattest.IsDraft))
}

func TestKillsAtRandomMomentsLoseNoSignalMessage(t *testing.T) {
	const seed = 19
	s, _, signal := connectedTo(t, chattest.Signal)
	s.start()
	random, chat := rand.New(rand.NewPCG(seed, seed)), chattest.Owner.Direct()
	var want []string
	send := func() {
		text := fmt.Sprintf("message %02d", len(want))
		signal.Send(chattest.Message{Text: text})
		want = append(want, "re "+text)
	}
	for _, victim := range []string{"lnk-bridge", "agent serve", "lnk-bridge"} {
		send()
		signal.WaitFor(t, chat, want[len(want)-1])
		for range 5 {
			send()
		}
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		s.kill(victim)
	}
	send()
	signal.WaitFor(t, chat, want[len(want)-1])
	assert.EqualItems(t, withoutRepeats(signal.Posts(chat)[1:]), want)

	s.agent("stop").OK()
	s.WaitForAllToEnd()
	for _, path := range s.filesWith("message 0") {
		assert.Lacks(t, path, "connections/")
	}
}

func TestSlackMessagesFromWhileItWasStoppedAreAnsweredOnce(t *testing.T) {
	s, _, slack := connectedTo(t, chattest.Slack)
	s.start()
	s.waitForConnection(connections.Connected, "")
	slack.Send(chattest.Message{In: chattest.Group, Text: s.agent("share", "add").OK().Text(), MentionsBot: true})
	slack.WaitFor(t, chattest.Group, "now shared")
	s.agent("stop").OK()

	direct := chattest.Owner.Direct()
	slack.Send(chattest.Message{Text: "first"})
	slack.Send(chattest.Message{In: chattest.Group, Text: "unheard"})
	slack.Send(chattest.Message{In: chattest.Group, Text: "second", MentionsBot: true})
	slack.Send(chattest.Message{In: chattest.Thread, Text: "third", MentionsBot: true})
	s.start()
	slack.WaitFor(t, direct, "re first")
	slack.WaitFor(t, chattest.Group, "re second")
	slack.WaitFor(t, chattest.Thread, "the thread's first message") // which it quotes

	slack.Send(chattest.Message{Text: "fourth"})
	s.kill("lnk-bridge")
	slack.Send(chattest.Message{Text: "fifth"})
	slack.WaitFor(t, direct, "re fifth")
	assert.EqualItems(t, slack.Posts(direct)[1:], []string{"re first", "re fourth", "re fifth"})
	assert.EqualItems(t, slack.Posts(chattest.Group)[1:], []string{"re second"})
	assert.Equal(t, len(slack.Posts(chattest.Thread)), 1)
}

func TestABridgeThatStartsDuringATypoConnectsOnceItIsFixed(t *testing.T) {
	for problem, typo := range map[string]string{"sandbox.toml": "[internet\n", "Telegram needs": "[internet]\nhosts = [\"api.telegram.invalid\"]\n"} {
		t.Run(problem, func(t *testing.T) {
			s, _, telegram := onTelegram(t)
			s.agent("allow", "--env", "COLOR").OK() // which writes the file
			s.start()
			s.waitForConnection(connections.Connected, "")
			edited := s.Read(grants) + "\n# by hand\n"
			s.Write(grants, typo)
			for _, pid := range s.pidsOf("lnk-bridge") {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			lab.WaitFor(t, "a bridge that is down", func() bool {
				return strings.Contains(s.Read("~/.lnk/agents/main/connections/telegram/health.json"), problem)
			})
			telegram.Send(chattest.Message{Text: "hello"})
			s.Write(grants, edited)
			telegram.WaitFor(t, chattest.Owner.Direct(), "re hello")
		})
	}
}

func TestAQuestionAfterARestartNamesTheMemberWhoseRunLedToIt(t *testing.T) {
	s, model, discord := connectedTo(t, chattest.Discord)
	s.start()
	s.waitForConnection(connections.Connected, "")
	discord.Send(chattest.Message{In: chattest.Group, Text: s.agent("share", "add").OK().Text(), MentionsBot: true})
	discord.WaitFor(t, chattest.Group, "now shared")
	model.then(inBackground("sleep 1000"), say("started"))
	discord.Send(chattest.Message{From: chattest.Member, In: chattest.Group, Text: "go", MentionsBot: true})
	discord.WaitFor(t, chattest.Group, "started")
	s.agent("stop").OK()

	model.then(call("run", object{"program": "true", "outside": true}), say("finished"))
	s.start()
	question := discord.WaitFor(t, chattest.Owner.Direct(), "for yes")
	assert.Contains(t, question, "This may not be your own request", "on Discord")
	discord.Send(chattest.Message{Text: regexp.MustCompile(`Q[2-9][2-9A-Z]{4}`).FindString(question[strings.LastIndex(question, "Send "):])})
	discord.WaitFor(t, chattest.Group, "finished")
	lab.WaitFor(t, "the member to be named no longer", func() bool {
		guests, err := os.ReadDir(s.Path("~/.lnk/agents/main/guests-v1"))
		return err == nil && !slices.ContainsFunc(guests, func(guest os.DirEntry) bool { return strings.HasSuffix(guest.Name(), ".kept") })
	})
	s.agent("status").OK().Omits("missed")
}
