package bridge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/supervisor/secret"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestWhoIsHeardAndAsWhom(t *testing.T) {
	namesake, bot := connection.Account{ID: "3", Name: owner.Name}, connection.Account{ID: "4", IsBot: true}
	as := func(standing link.Standing, name string) link.Speaker {
		return link.Speaker{Standing: standing, Name: name, On: "Telegram"}
	}
	for name, c := range map[string]struct {
		m    connection.Message
		want link.Speaker // zero if the message is dropped
	}{
		"the owner":                       {connection.Message{From: owner, Chat: direct}, as(link.Owner, "")},
		"the owner in a shared chat":      {connection.Message{From: owner, Chat: shared, MentionsBot: true}, as(link.Owner, "")},
		"what the owner forwards":         {connection.Message{From: owner, Chat: direct, IsForwarded: true}, as(link.Stranger, "a forwarded message")},
		"a member":                        {connection.Message{From: member, Chat: shared, MentionsBot: true}, as(link.Member, "Martin")},
		"a member with the owner's name":  {connection.Message{From: namesake, Chat: shared, MentionsBot: true}, as(link.Member, "Olivia")},
		"a member who talks to others":    {m: connection.Message{From: member, Chat: shared}},
		"a member in a direct chat":       {m: connection.Message{From: member, Chat: connection.Chat{ID: "d2", IsDirect: true}, MentionsBot: true}},
		"another in the owner's chat":     {m: connection.Message{From: member, Chat: direct}},
		"a bot":                           {m: connection.Message{From: bot, Chat: shared, MentionsBot: true}},
		"the owner in a chat not shared":  {m: connection.Message{From: owner, Chat: unshared, MentionsBot: true}},
		"a stranger in a chat not shared": {m: connection.Message{From: member, Chat: unshared, MentionsBot: true}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.start()
			c.m.Text = "hello"
			r.receive(c.m)
			r.settle()
			if c.want == (link.Speaker{}) {
				assert.Equal(t, len(r.messages())+len(r.posts), 0)
				return
			}
			assert.Equal(t, r.messages()[0].Speaker, c.want)
			assert.EqualItems(t, r.texts(c.m.Chat), []string{"re hello"})
		})
	}
}

func TestEachThreadIsAConversationThatKeepsItsOrder(t *testing.T) {
	r, thread := newRig(t), connection.Chat{ID: shared.ID, Thread: "7"}
	echo, release := r.turn, make(chan struct{})
	r.turn = func(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
		if m.Text == "slow" {
			<-release
		}
		return echo(ctx, m)
	}
	r.start()
	r.say(member, shared, "slow")
	r.say(member, shared, "next")
	r.say(member, thread, "aside")
	r.waitFor(thread, "re aside")
	close(release)
	r.settle()
	assert.EqualItems(t, r.texts(shared), []string{"re slow", "re next"})
	conversations := map[string]string{}
	for _, m := range r.messages() {
		conversations[m.Text] = m.Conversation
	}
	if conversations["slow"] != conversations["next"] || conversations["slow"] == conversations["aside"] {
		t.Errorf("the conversations are %v", conversations)
	}
}

func TestOnlyTheOwnersOwnFreshCodeSharesAChat(t *testing.T) {
	r := newRig(t)
	r.start()
	isShared := func(chat connection.Chat) bool { return must.Value(r.store.Read("telegram")).IsShared(chat.ID) }
	old := connections.NewCode(time.Now().Add(-connections.CodeLifetime))
	must.OK(t, r.store.Edit("telegram", func(c *connections.Connection) error { c.ShareCode = old; return nil }))
	r.say(owner, unshared, old.Text)
	code := must.Value(r.store.NewShareCode("telegram")).Text
	r.say(member, unshared, code)
	r.receive(connection.Message{From: owner, Chat: unshared, Text: code, MentionsBot: true, IsForwarded: true})
	r.say(owner, direct, code)
	assert.Equal(t, isShared(unshared) || isShared(direct), false)

	r.say(owner, unshared, strings.ToLower(code))
	assert.Equal(t, isShared(unshared), true)
	another := connection.Chat{ID: "g3"}
	r.say(owner, another, code)
	assert.Equal(t, isShared(another), false)
	r.settle()
	assert.Equal(t, len(r.messages()), 0)
	assert.Equal(t, len(r.texts(unshared)), 1)
}

func TestAChatThatIsTakenBackGetsNothingMore(t *testing.T) {
	r := newRig(t)
	echo, release := r.turn, make(chan struct{})
	r.turn = func(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
		<-release
		return echo(ctx, m)
	}
	r.start()
	r.say(member, shared, "first")
	r.say(member, shared, "second")
	r.waitFor(shared, string(connection.Placeholder))
	must.Value(r.store.Unshare(shared.ID))
	close(release)
	r.settle()
	assert.Equal(t, len(r.messages()), 1)
	assert.EqualItems(t, r.texts(shared), nil)
}

func TestOnlyTheOwnerStopsATurn(t *testing.T) {
	r := newRig(t)
	echo := r.turn
	r.turn = func(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
		if m.Text == "/stop" {
			return echo(ctx, m)
		}
		return untilCancelled(ctx, m)
	}
	r.start()
	r.say(member, shared, "work")
	r.waitFor(shared, "so far")
	r.say(member, shared, "/stop")
	r.say(owner, shared, "/stop")
	r.settle()
	assert.Contains(t, strings.Join(r.texts(shared), "|"), "so far\n\n(lnk: stopped)", "Stopped, with any subagents.", "re /stop")
	assert.EqualItems(t, r.stopped, []string{r.messages()[0].Conversation})
}

func TestAStopThatTheAgentMissesIsReported(t *testing.T) {
	r := newRig(t)
	r.fail = func(method string) error { return map[string]error{"stop": context.DeadlineExceeded}[method] }
	r.start()
	r.say(owner, direct, "/stop")
	r.waitFor(direct, "Subagents may still be running")
}

func TestAFloodOfMembersIsCutOffAndLeavesRoomForTheOwner(t *testing.T) {
	r := newRig(t)
	echo := r.turn
	r.turn = func(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
		if m.Speaker.IsOwner() {
			return echo(ctx, m)
		}
		return untilCancelled(ctx, m)
	}
	r.start()
	s := r.session()
	s.prepare()
	for i := range 2 * maxMemberWaiting {
		r.say(connection.Account{ID: fmt.Sprint("m", i)}, connection.Chat{ID: shared.ID, Thread: strconv.Itoa(i)}, "spam")
	}
	assert.Equal(t, s.inbox.Len(), maxMemberWaiting)
	r.say(owner, direct, "still there?")
	r.waitFor(direct, "re still there?")
	must.Eventually(t, "the turns have begun", func() bool { return len(r.messages()) >= maxSharedTurns+1 && s.letters.Len() == 0 })
	assert.Equal(t, len(r.messages()), maxSharedTurns+1)
	var notices int
	r.locked(func() { notices = strings.Count(fmt.Sprint(r.posts), "New messages are dropped") })
	if notices == 0 || notices > 2 { // the flood may span two minutes
		t.Errorf("there are %d notices", notices)
	}
}

func TestEachMemberHasARate(t *testing.T) {
	var rates memberRates
	now := time.Now()
	for i := range maxMemberRate + 1 {
		assert.Equal(t, rates.allow("a", now), i < maxMemberRate)
	}
	assert.Equal(t, rates.allow("b", now), true)
	assert.Equal(t, rates.allow("a", now.Add(2*time.Minute)), true)
	assert.Equal(t, len(rates.limiters), 1)
}

func TestAttachmentsArriveWithinTheirLimits(t *testing.T) {
	for want, attachments := range map[string][]connection.Attachment{
		"re see":               {{Name: "a.txt", Ref: "content"}},
		"MiB together":         {{Ref: "content", Size: maxAttached + 1}},
		"may have":             {{Ref: "endless", Size: 1}},
		"have 10 attachments)": make([]connection.Attachment, maxAttachments+1),
	} {
		r := newRig(t)
		r.start()
		r.receive(connection.Message{From: owner, Chat: direct, Text: "see", Attachments: attachments})
		r.settle()
		assert.Contains(t, r.texts(direct)[0], want)
		if want == "re see" {
			assert.Equal(t, string(r.messages()[0].Attachments[0].Data), "content")
		} else {
			assert.Equal(t, len(r.messages()), 0)
		}
	}
}

func TestATokenReachesNeitherTheAgentNorAChatNorTheLog(t *testing.T) {
	r := newRig(t)
	r.turn = func(context.Context, delivery.Message) (delivery.Answer, error) {
		return delivery.Answer{}, errors.New("no way to /home/olivia with " + token)
	}
	stop := r.start()
	r.receive(connection.Message{From: owner, Chat: direct, Text: "keep " + token, Attachments: []connection.Attachment{{Ref: "KEY=" + token}}})
	r.settle()
	r.say(member, shared, "hello")
	r.settle()
	stop()
	first := r.messages()[0]
	assert.Lacks(t, fmt.Sprint(first.Text, string(first.Attachments[0].Data), r.posts, r.logged), token)
	assert.Contains(t, fmt.Sprint(r.logged), "/home/olivia")
	assert.Contains(t, r.texts(direct)[0], "/home/olivia")
	assert.Lacks(t, r.texts(shared)[0], "/home/olivia")
}

func TestTheTokenOfAnotherConnectionDoesNotReachTheAgent(t *testing.T) {
	const other = "xoxb-another"
	r := newRig(t)
	must.OK(t, secret.TokenFile{User: r.store.User, Agent: "writer", Service: "slack"}.Write(secret.Tokens{"TOKEN": other}))
	inUTF16 := "\xff\xfe" + strings.Join(strings.Split("KEY="+other, ""), "\x00") + "\x00"
	const binary = "\xff\xfe\x00\xd8"
	r.start()
	r.receive(connection.Message{From: owner, Chat: direct, Text: "keep " + other, Attachments: []connection.Attachment{{Name: other, Ref: inUTF16}, {Ref: binary}}})
	r.settle()
	m := r.messages()[0]
	assert.EqualItems(t, []string{m.Text, m.Attachments[0].Name, string(m.Attachments[0].Data), string(m.Attachments[1].Data)},
		[]string{"keep [token]", "[token]", "KEY=[token]", binary})
}

func TestAMessageThatCantBeStoredIsNotAcknowledged(t *testing.T) {
	r := newRig(t)
	must.OK(t, os.WriteFile(r.store.Path("telegram", "inbox"), nil, 0o600))
	r.start()
	m := connection.Message{ID: "1", From: owner, Chat: direct, Text: "hello"}
	r.incoming <- m
	if <-r.accepted == nil {
		t.Fatal("it was acknowledged")
	}
	must.OK(t, os.Remove(r.store.Path("telegram", "inbox")))
	r.receive(m)
	r.waitFor(direct, "re hello")
}

func TestPairingTakesOnlyADirectMessageAndFewGuesses(t *testing.T) {
	code := connections.NewCode(time.Now())
	right := connection.Message{From: owner, Chat: direct, Text: " " + code.Text + "\n"}
	wrong := func(id string) connection.Message {
		return connection.Message{From: connection.Account{ID: id}, Chat: direct, Text: "00000000"}
	}
	pairs := func(code connections.Code, messages ...connection.Message) bool {
		p := &pairing{code: code, guesses: map[string]int{}}
		for _, m := range messages {
			_ = p.accept(m)
		}
		return p.first != nil
	}
	var own, others, crowd []connection.Message
	for i := range maxAllGuesses {
		own, others, crowd = append(own, wrong(owner.ID)), append(others, wrong(member.ID)), append(crowd, wrong(fmt.Sprint("s", i)))
	}
	assert.Equal(t, pairs(code, append(own[:maxGuesses-1:maxGuesses-1], right)...), true)
	assert.Equal(t, pairs(code, append(others, right)...), true)
	assert.Equal(t, pairs(code, append(own[:maxGuesses:maxGuesses], right)...), false)
	assert.Equal(t, pairs(code, append(crowd, right)...), false)
	assert.Equal(t, pairs(connections.Code{Text: code.Text, Expires: time.Now()}, right), false)
	assert.Equal(t, pairs(code, connection.Message{From: owner, Chat: shared, Text: code.Text, MentionsBot: true}), false)
	assert.Equal(t, pairs(code, connection.Message{From: connection.Account{IsBot: true}, Chat: direct, Text: code.Text}), false)
}

func TestTheSenderOfWhatCantBeReadIsTold(t *testing.T) {
	r := newRig(t)
	r.start()
	r.receive(connection.Message{From: owner, Chat: direct, Unreadable: "a location"})
	r.waitFor(direct, "this is a location")
	assert.Equal(t, len(r.messages()), 0)
}

func TestAReplyQuotesWhatItRepliesTo(t *testing.T) {
	r := newRig(t)
	r.start()
	for _, text := range []string{"done", "/help"} {
		r.receive(connection.Message{From: owner, Chat: direct, Text: text, RepliesTo: "Water the plants\n" + token})
	}
	r.settle()
	assert.Contains(t, r.messages()[0].Text, "done\n(", "not your owner's words:)\n> Water the plants\n> [token]")
	assert.Equal(t, r.messages()[1].Text, "/help")
}
