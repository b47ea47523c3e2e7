package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// longParts are paragraphs of which no two fit in one message.
func longParts() []string {
	return []string{strings.Repeat("a", 3000), strings.Repeat("b", 3000), strings.Repeat("c", 3000)}
}

func TestAnAnswerGrowsInItsMessagesOrComesWhole(t *testing.T) {
	for _, canEdit := range []bool{true, false} {
		r, release := newRig(t), make(chan struct{})
		r.canEdit = canEdit
		r.turn = func(_ context.Context, m delivery.Message) (delivery.Answer, error) {
			m.OnText("a draft")
			<-release
			return delivery.Answer{Text: strings.Join(longParts(), "\n\n")}, nil
		}
		r.start()
		if r.say(owner, direct, "write"); canEdit {
			r.waitFor(direct, "a draft")
		}
		close(release)
		r.settle()
		assert.EqualItems(t, r.texts(direct), longParts())
	}
}

// The session ends at each request in turn, before the service has acted on it and after.
func TestAnAnswerAppearsOnceWhereverTheBridgeEnds(t *testing.T) {
	const steps, stepsWithoutEdits = 3 * 4, 3 * 2
	for step := range int32(steps + stepsWithoutEdits) {
		r, reached := newRig(t), make(chan struct{})
		r.canFind = step < steps
		r.turn = func(context.Context, delivery.Message) (delivery.Answer, error) {
			return delivery.Answer{Text: strings.Join(longParts(), "\n\n")}, nil
		}
		var count atomic.Int32
		r.fail = func(method string) error {
			if method == "receive" || method == "typing" || count.Add(1) != step%steps+1 {
				return nil
			}
			close(reached)
			return &connection.RateLimitError{Wait: time.Hour}
		}
		m := connection.Message{ID: "1", From: owner, Chat: direct, Text: "write"}
		stop := r.start()
		r.receive(m)
		<-reached
		stop()
		r.start()
		r.receive(m)
		r.settle()
		r.receive(m)
		r.settle()
		texts := r.texts(direct)
		if !r.canFind { // one may come twice, but none is a placeholder
			texts = slices.Compact(texts)
		}
		assert.EqualItems(t, texts, longParts())
		assert.Equal(t, r.messages()[0].ID, r.messages()[len(r.messages())-1].ID)
	}
}

func TestAnOrderlyEndWaitsForTheMessageThatIsOnItsWay(t *testing.T) {
	for want, begin := range map[string]func(*rig){
		"re hello": func(r *rig) { r.say(owner, direct, "hello") },
		"a letter": func(r *rig) { must.OK(r.t, outbox.Outbox(r.store).Send(outbox.Letter{Text: "a letter"})) },
	} {
		r := newRig(t)
		ctx, cancel := context.WithCancel(t.Context())
		r.fail = func(method string) error {
			if method == "sent" {
				cancel()
			}
			return nil
		}
		var first sync.WaitGroup
		first.Go(func() { r.session().run(ctx) })
		begin(r)
		first.Wait()
		r.start()
		r.settle()
		assert.EqualItems(t, r.texts(direct), []string{want})
	}
}

func TestNothingIsLeftOfALongerDraft(t *testing.T) {
	r := newRig(t)
	echo := r.turn
	r.turn = func(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
		m.OnText(strings.Join(longParts(), "\n\n"))
		<-ctx.Done()
		return delivery.Answer{}, ctx.Err()
	}
	stop := r.start()
	r.say(owner, direct, "hello")
	r.waitFor(direct, "ccc")
	stop()
	r.turn = echo
	r.start()
	r.settle()
	assert.EqualItems(t, r.texts(direct), []string{"re hello"})
}

func TestADraftThatAKillLeavesBehindSaysThatItIsUnfinished(t *testing.T) {
	r, sent := newRig(t), make(chan struct{})
	echo := r.turn
	r.canFind, r.turn = false, untilCancelled
	r.fail = func(method string) error {
		if method != "sent" {
			return nil
		}
		close(sent)
		return &connection.RateLimitError{Wait: time.Hour}
	}
	stop := r.start()
	r.say(owner, direct, "hello")
	<-sent
	stop()
	r.turn, r.fail = echo, nil
	r.start()
	r.settle()
	assert.EqualItems(t, r.texts(direct), []string{"so far\n\n(unfinished)", "re hello"})
}

func TestAnAnswerThatShowsNothingSaysSo(t *testing.T) {
	r := newRig(t)
	r.turn = func(context.Context, delivery.Message) (delivery.Answer, error) {
		return delivery.Answer{Text: "```\n```"}, nil
	}
	r.start()
	r.say(owner, direct, "hello")
	r.settle()
	assert.EqualItems(t, r.texts(direct), []string{noText})
}

func TestAnAnswerWhoseMessageWasDeletedIsSentAnew(t *testing.T) {
	r := newRig(t)
	r.fail = func(method string) error { return map[string]error{"edit": connection.ErrRejected}[method] }
	r.start()
	r.say(owner, direct, "hello")
	r.settle()
	assert.EqualItems(t, r.texts(direct), []string{"re hello"})
}

func TestALetterWhoseReplyIsLostIsFoundAndNotSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fail = func(method string) error { return map[string]error{"sent": errors.New("reset")}[method] }
		_, err := r.session().send(t.Context(), direct, "a letter", "key", time.Now())
		must.OK(t, err)
		assert.EqualItems(t, r.texts(direct), []string{"a letter"})
	})
}

func TestTheBotIsShownTypingUntilTheTurnEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var signs atomic.Int32
		r.fail = func(string) error {
			signs.Add(1)
			return nil
		}
		answer := &reply{session: r.session()}
		answer.item.Value.Message.Chat = direct
		stop := answer.showTyping(t.Context())
		time.Sleep(2 * typingInterval)
		stop()
		time.Sleep(time.Minute)
		assert.Equal(t, signs.Load(), 2)
	})
}

func TestAFailingDownloadLeavesTheConnectionUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		s := r.session()
		defer must.Value(r.store.Claim("telegram"))()
		s.setHealth(&s.health.receiving, connections.Health{State: connections.Connected})
		failures := []error{errors.New("status 503"), &connection.RateLimitError{Wait: time.Minute}, nil}
		r.fail = func(string) (err error) {
			assert.Equal(t, r.store.Statuses(true)[0].State, connections.Connected)
			assert.Equal(t, s.health.quietFor() > 0, false)
			err, failures = failures[0], failures[1:]
			return err
		}
		start := time.Now()
		data, err := s.fetch(t.Context(), connection.Attachment{Ref: "content"}, 100)
		must.OK(t, err)
		assert.Equal(t, fmt.Sprint(string(data), " ", time.Since(start)), "content 1m1s")
	})
}

func TestOnlyASharedChatIsFollowedToItsNewID(t *testing.T) {
	r, moved, other := newRig(t), connection.Chat{ID: "s1"}, connection.Chat{ID: "s2"}
	r.start()
	for range 2 {
		r.receive(connection.Message{FormerChat: shared.ID, Chat: moved})
		r.receive(connection.Message{FormerChat: unshared.ID, Chat: other})
	}
	r.say(member, other, "hello")
	r.say(member, moved, "hello")
	r.settle()
	assert.EqualItems(t, must.Value(r.store.Read("telegram")).Shared, []connections.Party{{ID: moved.ID}})
	assert.EqualItems(t, append(r.texts(moved), r.texts(other)...), []string{"re hello"})
	assert.Equal(t, len(r.texts(direct)), 1)
}

func TestLettersWaitForTheBridge(t *testing.T) {
	r := newRig(t)
	must.OK(t, outbox.Outbox(r.store).Send(outbox.Letter{Text: strings.Join(longParts(), "\n\n")}))
	r.start()
	r.settle()
	assert.EqualItems(t, r.texts(direct), longParts())
}

func TestAServiceIsRetriedAsItAsksAndTheStatusSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		s := r.session()
		defer must.Value(r.store.Claim("telegram"))()
		s.setHealth(&s.health.receiving, connections.Health{State: connections.Connected})
		down := errors.New("no route to /bot" + token)
		failures := []error{down, down, &connection.RateLimitError{Wait: 90 * time.Second}, &connection.CredentialError{Cause: "revoked"}, nil}
		var attempts []string
		start := time.Now()
		must.OK(t, s.request(t.Context(), func(context.Context) error {
			status := r.store.Statuses(true)[0]
			attempts = append(attempts, fmt.Sprint(time.Since(start), " ", status.State))
			assert.Lacks(t, status.Problem, token)
			return failures[len(attempts)-1]
		}))
		assert.EqualItems(t, attempts, []string{"0s connected", "1s down", "3s down", "1m33s rate-limited", "6m33s refused"})
		assert.Equal(t, r.store.Statuses(true)[0].State, connections.Connected)

		// The wait applies to the other conversations too.
		go s.backOff(t.Context(), &s.health.sending, &connection.RateLimitError{Wait: time.Minute}, 0)
		synctest.Wait()
		start = time.Now()
		must.OK(t, s.request(t.Context(), func(context.Context) error { return nil }))
		assert.Equal(t, time.Since(start), time.Minute)
	})
}

func TestARefusalIsWordedInWholeSentences(t *testing.T) {
	r := newRig(t)
	r.fail = func(string) error { return &connection.CredentialError{Cause: "it is revoked", Remedy: "Get another."} }
	defer must.Value(r.store.Claim("telegram"))()
	r.start()
	must.Eventually(t, "the refusal", func() bool { return r.store.Statuses(true)[0].State == connections.Refused })
	assert.Equal(t, r.store.Statuses(true)[0].Problem, "it is revoked. Get another. Then run `lnk agent connect telegram --agent main`.")
}
