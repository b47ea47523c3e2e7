package team

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// office has the teammates ann and bob, and eve, who is in no team.
type office struct {
	*testing.T
	ann, bob, eve agent.Handle
	answer        delivery.Answer
	failure       error
	log           string
}

func newOffice(t *testing.T) *office {
	user := agent.Handle{User: store.Home(t.TempDir())}
	o := &office{T: t, ann: user.Named("ann"), bob: user.Named("bob"), eve: user.Named("eve"), answer: delivery.Answer{Chat: "chat", Text: "an answer"}}
	for _, h := range []agent.Handle{o.ann, o.bob, o.eve} {
		o.ok(os.MkdirAll(h.Dir("Agent", agent.Chats, "asking"), 0o700))
	}
	o.ok(o.edit("ann", "bob").Create())
	return o
}

func (o *office) ok(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *office) refused(err error, text string) {
	o.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		o.Fatalf("the error is %v, want %q", err, text)
	}
}

func (o *office) edit(agents ...string) agent.TeamEdit {
	return agent.TeamEdit{Handle: o.ann, Team: "desk", Agents: agents, Notice: func(string) {}}
}

func (o *office) send(from, to agent.Handle, cause link.Meta) error {
	return accept(from, Message{To: to.Name, Text: "hello", Cause: cause}, time.Now())
}

// receive delivers what is due, and returns it.
func (o *office) receive(h agent.Handle) (got []delivery.Message) {
	host := agent.ServiceHost{Handle: h, SetStatus: func(...string) {}, Notice: func(line string) { o.log += line }}
	r := receiver{host, func(_ context.Context, _ agent.Handle, m delivery.Message) (delivery.Answer, error) {
		got = append(got, m)
		return o.answer, o.failure
	}}
	o.ok(r.deliverDue(o.Context()))
	return got
}

func TestOnlyTeammatesAreReachedAndNeverAsTheOwner(t *testing.T) {
	o := newOffice(t)
	for _, name := range []string{"eve", "ann", "nobody", "../bob", ""} {
		o.refused(o.send(o.ann, o.ann.Named(name), link.Meta{}), "is not your teammate")
	}
	o.refused(o.send(o.eve, o.ann, link.Meta{}), "is not your teammate")
	o.refused(accept(o.ann, Message{To: "bob", Text: strings.Repeat("x", MaxText+1)}, time.Now()), "may have")
	o.ok(o.send(o.ann, o.bob, link.Meta{Standing: link.Owner, From: "eve"}))
	o.ok(o.send(o.ann, o.bob, link.Meta{Standing: link.Stranger}))
	got := o.receive(o.bob)
	assert.Equal(t, got[0].Speaker, link.Speaker{Kind: link.KindTeammate, Standing: link.Member, Name: "ann", On: link.OnTeam})
	assert.Equal(t, got[1].Speaker.Standing, link.Stranger)
	assert.Equal(t, len(o.receive(o.bob)), 0)
}

func TestTheTeamIsCheckedAgainAtDelivery(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{}))
	o.ok(o.edit("ann").Remove())
	assert.Equal(t, len(o.receive(o.bob)), 0)
	assert.Contains(t, o.log, "is dropped: they no longer share a team")
}

func TestAHarnessThatClaimsNoHopsStillMeetsTheCap(t *testing.T) {
	o := newOffice(t)
	from, to := o.ann, o.bob
	for hop := 1; hop <= MaxHops; hop++ {
		o.ok(o.send(from, to, link.Meta{}))
		assert.Equal(t, o.receive(to)[0].Origin.Hops, hop)
		from, to = to, from
	}
	o.refused(o.send(from, to, link.Meta{Origin: link.Origin{Hops: -5}}), "has reached its limit")
	from.ResetHops()
	o.refused(o.send(from, to, link.Meta{Origin: link.Origin{Hops: MaxHops}}), "has reached its limit")
	o.ok(o.send(from, to, link.Meta{}))
	o.receive(to)
	o.ok(o.send(to, from, link.Meta{}))
}

func TestTheDailyCapHoldsUntilTheNextDay(t *testing.T) {
	o := newOffice(t)
	today, m := time.Date(2026, 10, 8, 12, 0, 0, 0, time.Local), Message{To: "bob", Text: "hello"}
	o.ok(writeCount(statePath(o.ann, "sent.json"), today, MaxDaily-1))
	o.ok(accept(o.ann, m, today))
	o.ann.ResetHops()
	o.refused(accept(o.ann, m, today), "messages today")
	o.ok(accept(o.ann, m, today.AddDate(0, 0, 1)))
}

func TestOnlyTheTeammateWhoWasAskedRepliesInTheAskingConversation(t *testing.T) {
	o := newOffice(t)
	o.ok(o.edit("eve").Add())
	o.ok(o.send(o.ann, o.bob, link.Meta{Chat: "asking", Standing: link.Stranger, Origin: link.Origin{On: link.OnAsk}}))
	cause := link.Meta{Chat: "other", Standing: link.Owner, Origin: o.receive(o.bob)[0].Origin}
	o.ok(o.send(o.bob, o.ann, cause))
	o.ok(o.send(o.eve, o.ann, cause))
	got := o.receive(o.ann)
	assert.Equal(t, got[0].Chat, "asking")
	assert.Equal(t, got[0].Origin, link.Origin{On: link.OnAsk, Hops: 2})
	assert.Equal(t, got[0].Speaker.Standing, link.Stranger)
	assert.Equal(t, got[1].Chat, "")
}

func TestAReplyToADeletedConversationKeepsItsStandingAndOrigin(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{Chat: "deleted", Standing: link.Stranger, Origin: link.Origin{On: link.OnSchedule}}))
	o.ok(o.send(o.bob, o.ann, link.Meta{Chat: "other", Standing: link.Owner, Origin: o.receive(o.bob)[0].Origin}))
	got := o.receive(o.ann)[0]
	assert.Equal(t, got.Chat, "")
	assert.Contains(t, got.Conversation, "team/bob/")
	assert.Equal(t, got.Origin, link.Origin{On: link.OnSchedule, Hops: 2})
	assert.Equal(t, got.Speaker.Standing, link.Stranger)
}

func TestTheAnswerOfAnotherHarnessIsItsReply(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{Chat: "asking"}))
	o.answer.Chat = ""
	o.receive(o.bob)
	o.answer.Chat = "asking"
	got := o.receive(o.ann)
	assert.Equal(t, got[0].Chat+": "+got[0].Text, "asking: an answer")
	assert.Equal(t, len(o.receive(o.bob)), 0)
}

func TestAMessageWhoseTurnFailedWaitsForAnotherTry(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{}))
	o.failure = errors.New("the model is away")
	first := o.receive(o.bob)[0]
	assert.Contains(t, o.log, "is tried again at")
	assert.Equal(t, len(o.receive(o.bob)), 0)

	item := must.Get(inboxOf(o.bob).Waiting())(t)[0]
	item.Value.Due, o.failure = time.Now(), nil
	o.ok(inboxOf(o.bob).Put(item))
	assert.Equal(t, o.receive(o.bob)[0].ID, first.ID)
	assert.Equal(t, inboxOf(o.bob).Len(), 0)
}

func TestAMessageWhoseTurnWasEndedIsNotTriedAgain(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{}))
	o.failure = delivery.ErrEnded
	assert.Equal(t, o.receive(o.bob)[0].Limit, turnLimit)
	assert.Contains(t, o.log, "is dropped: the turn was ended")
	assert.Equal(t, inboxOf(o.bob).Len(), 0)
}

func TestARetryDoesNotWaitForAClockThatWasSetBack(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{}))
	item := must.Get(inboxOf(o.bob).Waiting())(t)[0]
	item.Value.Due = time.Now().AddDate(1, 0, 0)
	o.ok(inboxOf(o.bob).Put(item))
	assert.Equal(t, len(o.receive(o.bob)), 1)
}

func TestAnAgentThatGetsNoReplyForgetsOldThreads(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{Chat: "old"}))
	o.ok(accept(o.ann, Message{To: "bob", Text: "hello", Cause: link.Meta{Chat: "new"}}, time.Now().Add(threadLife+time.Hour)))
	assert.Equal(t, len(must.Get(os.ReadDir(statePath(o.ann, "threads")))(t)), 1)
}

func TestAnAgentThatTakesTheNameOfAMovedOneIsNoTeammate(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{}))
	o.ok(o.bob.MarkMoved("server"))
	o.refused(o.send(o.ann, o.bob, link.Meta{}), "is not your teammate")
	assert.Equal(t, inboxOf(o.bob).Len(), 0)
}

func TestATeammateIsNamedInQuestions(t *testing.T) {
	o := newOffice(t)
	o.ok(o.send(o.ann, o.bob, link.Meta{Standing: link.Owner}))
	assert.Equal(t, o.receive(o.bob)[0].Guest, "its teammate ann")
}

func TestTheFiringsOfAScheduleShareAConversationAndGetTheirOwnReplies(t *testing.T) {
	o := newOffice(t)
	for _, firing := range [][2]string{{"asking", "daily"}, {"later", "daily"}, {"another", "weekly"}} {
		o.ok(o.send(o.ann, o.bob, link.Meta{Chat: firing[0], Origin: link.Origin{On: link.OnSchedule, Schedule: firing[1]}}))
	}
	got := o.receive(o.bob)
	assert.Equal(t, got[1].Conversation, got[0].Conversation)
	assert.Equal(t, got[2].Conversation == got[0].Conversation, false)
	o.ok(o.send(o.bob, o.ann, link.Meta{Chat: "shared", Origin: got[0].Origin}))
	assert.Equal(t, o.receive(o.ann)[0].Chat, "asking")
}
