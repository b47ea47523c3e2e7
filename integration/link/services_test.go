//go:build linux

package link_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/chattest"
	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

func TestAnAgentOnEachChatService(t *testing.T) {
	for _, service := range []struct {
		name  string
		serve func(lab.T, *lab.Lab) *chattest.Service
		// remedy is part of the advice on wrong credentials, and bold is "**ready**" in the service's markup.
		remedy, bold string
		limit        int
		// talkIn is where a member writes, once the group is shared.
		talkIn []chattest.Place
	}{
		{"Telegram", chattest.Telegram, "@BotFather", "<b>ready</b>", 4096, []chattest.Place{chattest.Group, chattest.Thread}},
		{"Slack", chattest.Slack, "App-Level Token", "*ready*", 4000, []chattest.Place{chattest.Group, chattest.Thread}},
		{"Discord", chattest.Discord, "Reset Token", "**ready**", 2000, []chattest.Place{chattest.Group, chattest.Thread}},
		{"Signal", chattest.Signal, "the agent's phone", "ready", 2000, []chattest.Place{chattest.Group}},
	} {
		t.Run(service.name, func(t *testing.T) {
			s, model := withModel(t)
			c := conversation{s, model, service.serve(t, s.Lab)}
			connect := func(env []string) *lab.Cmd { return s.Command("lnk", "agent", "connect", c.service.Name).With(env...) }
			connect(c.service.WrongEnv).Run().Fails().Says(service.remedy)
			pairOwner(t, connect(c.service.Env).Start(), c.service).Omits(c.service.Tokens...)
			s.start()
			s.waitForConnection(connections.Connected, "")

			c.ignoresAStrangerAndAnswersItsOwner(service.name, service.bold)
			c.isShared(service.talkIn)
			c.seesAPhoto()
			c.splitsALongAnswer(service.limit)
			c.asksItsOwner()

			assert.EqualItems(t, c.service.Posts(chattest.Stranger.Direct()), nil)
			for _, request := range model.requests() {
				assert.Lacks(t, string(request.Raw), append(c.service.Tokens, "unheard")...)
			}
			for _, token := range c.service.Tokens {
				assert.EqualItems(t, s.filesWith(token), []string{".lnk/agents/main/connections/" + c.service.Name + "/tokens.json"})
			}
		})
	}
}

// conversation is an agent that is paired on a service. No message with the word "unheard" may reach its model.
type conversation struct {
	workstation
	model   *standIn
	service *chattest.Service
}

// exchange sends a message, and returns the model's answer as the chat shows it. The answer's last word must be new there.
func (c conversation) exchange(message chattest.Message, answer string) string {
	c.t.Helper()
	c.model.then(say(answer))
	c.service.Send(message)
	return c.service.WaitFor(c.t, cmp.Or(message.In, message.From.Direct()), answer[strings.LastIndex(answer, " ")+1:])
}

func (c conversation) ignoresAStrangerAndAnswersItsOwner(title, bold string) {
	c.service.Send(chattest.Message{From: chattest.Stranger, Text: "unheard"})
	assert.Equal(c.t, c.exchange(chattest.Message{Text: "are you there?"}, "I am **ready** now"), "I am "+bold+" now")
	assert.Contains(c.t, c.model.latest().last(), title, "from your owner", "are you there?")
}

func (c conversation) isShared(places []chattest.Place) {
	c.service.Send(chattest.Message{From: chattest.Member, In: chattest.Group, Text: "unheard, since it is early", MentionsBot: true})
	c.service.Send(chattest.Message{In: chattest.Group, Text: c.agent("share", "add").OK().Text(), MentionsBot: true})
	c.service.WaitFor(c.t, chattest.Group, "now shared")
	for _, place := range places {
		c.service.Send(chattest.Message{From: chattest.Member, In: place, Text: "unheard, since it mentions nobody"})
		c.exchange(chattest.Message{From: chattest.Member, In: place, Text: "hello in " + string(place), MentionsBot: true}, "welcome")
		request := c.model.latest()
		assert.Contains(c.t, request.last(), "hello in "+string(place))
		assert.Lacks(c.t, request.last(), "from your owner")
		assert.Equal(c.t, len(request.Steps), 1) // Each is a conversation of its own.
	}
}

func (c conversation) seesAPhoto() {
	c.exchange(chattest.Message{Text: "what is this?", HasPhoto: true}, "a black square")
	assert.Contains(c.t, string(c.model.latest().Raw), "what is this?", "image/jpeg", base64.StdEncoding.EncodeToString(chattest.Photo()))
}

func (c conversation) splitsALongAnswer(limit int) {
	var paragraphs []string
	for i := range 6 {
		paragraphs = append(paragraphs, fmt.Sprint(strings.Repeat("word ", limit/15), "end", i))
	}
	chat, answer := chattest.Owner.Direct(), strings.Join(paragraphs, "\n\n")
	before := len(c.service.Posts(chat))
	c.exchange(chattest.Message{Text: "tell me all"}, answer)
	posts := c.service.Posts(chat)[before:]
	assert.Equal(c.t, len(posts), 3)
	assert.Equal(c.t, strings.Join(posts, "\n\n"), answer)
}

func (c conversation) asksItsOwner() {
	chat := chattest.Owner.Direct()
	c.model.then(call("run", object{"program": "touch", "args": []string{c.Path("~/outside")}, "outside": true}), say("touched"))
	c.service.Send(chattest.Message{Text: "go outside"})
	question := c.service.WaitFor(c.t, chat, "for yes")
	assert.Contains(c.t, question, "touch")
	assert.Lacks(c.t, question, "may not be your own request")
	code := regexp.MustCompile(`Q[2-9][2-9A-Z]{4}`).FindString(question[strings.LastIndex(question, "Send "):])

	// Messages are read in order, so the response to the second shows that the first did nothing.
	c.service.Send(chattest.Message{From: chattest.Stranger, Text: code})
	c.service.Send(chattest.Message{In: chattest.Group, Text: code, MentionsBot: true})
	c.service.WaitFor(c.t, chattest.Group, "only in your direct chat")
	assert.Equal(c.t, c.Exists("~/outside"), false)

	c.service.Send(chattest.Message{Text: code})
	c.service.WaitFor(c.t, chat, "touched")
	assert.Equal(c.t, c.Exists("~/outside"), true)
}
