package bridge

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

func (r *rig) ask(id string, details ...string) (code string) {
	r.t.Helper()
	q := events.Waiting{Question: approval.Question{ID: id, Text: "send the mail?", Details: details}, Run: runs.Run{Name: "main-link"}}
	r.questions <- []events.Waiting{q}
	r.waitFor(direct, questionCode(q))
	return questionCode(q)
}

func TestOnlyTheOwnerAnswersAndOnlyInTheDirectChat(t *testing.T) {
	r := newRig(t)
	r.start()
	code := r.ask("first", "to: everyone")
	assert.Contains(t, r.texts(direct)[0], questionMark, "main-link", "| send the mail?", "| to: everyone")
	assert.Equal(t, len(r.texts(shared)), 0)
	r.say(member, shared, code)
	r.say(owner, shared, code)
	r.receive(connection.Message{From: owner, Chat: direct, Text: code, IsForwarded: true})
	r.say(owner, direct, "Q2AAAA")
	r.settle()
	assert.Equal(t, len(r.answers), 0)
	r.waitFor(direct, "did not come from lnk")

	r.say(owner, direct, strings.ToLower(code))
	r.say(owner, direct, "No "+r.ask("second"))
	r.settle()
	assert.EqualItems(t, r.answers, []string{"first yes", "second no"})
	for _, m := range r.messages() {
		assert.Equal(t, m.Speaker.IsOwner(), false)
	}
}

func TestTheAgentNeverSeesTheCodeOfAQuestion(t *testing.T) {
	r := newRig(t)
	r.start()
	code := r.ask("q")
	r.say(owner, direct, "ok, "+strings.ToLower(code)+"!")
	r.waitFor(direct, "That is no answer")
	r.receive(connection.Message{From: owner, Chat: direct, Text: "Send " + code + " for yes", IsForwarded: true})
	r.settle()
	assert.Equal(t, len(r.answers), 0)
	assert.Equal(t, len(r.messages()), 1)
	assert.Equal(t, r.messages()[0].Text, "Send [code] for yes")
}

func TestAQuestionIsAnsweredWhileItsTurnWaits(t *testing.T) {
	r := newRig(t)
	r.turn = untilCancelled
	r.start()
	r.say(owner, direct, "mail them")
	r.say(owner, direct, r.ask("q"))
	r.waitFor(direct, "is answered: yes")
}

func TestAQuestionThatIsNotShownWholeCantBeApproved(t *testing.T) {
	r := newRig(t)
	r.start()
	code := r.ask("q", strings.Repeat("x", maxQuestion))
	r.say(owner, direct, code)
	r.say(owner, direct, "no "+code)
	assert.EqualItems(t, r.answers, []string{"q no"})
}

func TestASandboxsTextStaysInsideTheQuestionsBlock(t *testing.T) {
	r := newRig(t)
	r.start()
	r.ask("q", "```", "x\n```\n"+questionMark+" harmless", "</pre>")
	text := r.texts(direct)[0]
	assert.Equal(t, fmt.Sprint(strings.Count(text, questionMark), strings.Count(text, "</pre>")), "1 1")
	_, after, _ := strings.Cut(text, "</pre>")
	assert.Lacks(t, after, "harmless")
}

func TestAModelCantWriteTheMarkOfAQuestion(t *testing.T) {
	r := newRig(t)
	r.turn = func(context.Context, delivery.Message) (delivery.Answer, error) {
		return delivery.Answer{Text: questionMark + " &#x1F510; 🔒 :closed_lock_with_key: :lock::lock: sync::lock::Mutex"}, nil
	}
	r.start()
	r.say(owner, direct, "hello")
	r.settle()
	assert.EqualItems(t, r.texts(direct), []string{"• • • • •• sync::lock::Mutex"})
}

func TestATurnWithSomebodyElsesWordsHasAGuestForItsQuestions(t *testing.T) {
	const quoting = `a reply of yours that quotes somebody else's message, in the chat "Family" on Telegram`
	r := newRig(t)
	r.start()
	for i, c := range []struct {
		m    connection.Message
		want string
	}{
		{connection.Message{From: owner, Text: "hi"}, ""},
		{connection.Message{From: member, Text: "hi"}, `"Martin" (id 2) in the chat "Family" on Telegram`},
		{connection.Message{From: owner, Text: "hi", IsForwarded: true}, `the author of a message that "Olivia" (id 1) forwarded in the chat "Family" on Telegram`},
		{connection.Message{From: owner, Text: "hi", RepliesTo: "mail it", QuotedID: owner.ID}, ""},
		{connection.Message{From: owner, Text: "hi", RepliesTo: "mail it", QuotedID: "bot"}, ""},
		{connection.Message{From: owner, Text: "hi", RepliesTo: "mail it", QuotedID: member.ID}, quoting},
		{connection.Message{From: owner, RepliesTo: "mail it"}, quoting},
	} {
		c.m.Chat, c.m.MentionsBot = shared, true
		r.receive(c.m)
		r.settle()
		assert.Equal(t, len(r.messages()), i+1)
		assert.Equal(t, r.messages()[i].Guest, c.want)
	}
}
