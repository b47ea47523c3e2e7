package delivery

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// question returns the details that a question of the agent's has now.
func (r *rig) question() string {
	details := make(chan string, 1)
	queue := &approval.Queue{Guests: approval.GuestsOf(r.to.User, r.to.Name), Log: func(auditlog.Entry) error { return nil }}
	queue.Prompt = func(_ context.Context, q approval.Question) (approval.Answer, error) {
		details <- strings.Join(q.Details, "\n")
		return approval.No, nil
	}
	if _, err := queue.Ask(r.Context(), approval.Question{Details: []string{"its own"}}); !errors.Is(err, approval.ErrDeclined) {
		return "not asked"
	}
	return <-details
}

func TestAQuestionNamesAGuestUntilTheirBackgroundWorkHasEnded(t *testing.T) {
	const warned = "This may not be your own request: the agent is working for its teammate web.\nits own"
	r := newRig(t)
	asks := func(context.Context, func(string)) (model.Reply, error) {
		return model.Reply{Text: r.question(), Stop: model.Done}, nil
	}
	r.script = []step{asks, asks, runs, says("started"), asks}
	m := Message{Conversation: "thread", Speaker: alice, Text: "hi", Guest: "its teammate web"}
	assert.Equal(t, r.send(m).Text, warned)
	assert.Equal(t, r.send(Message{Conversation: "thread", Speaker: alice, Text: "hi"}).Text, "its own")

	id := r.send(m).Chat
	assert.Equal(t, r.question(), warned)
	close(r.runEnds)
	must.Eventually(t, "the guest is no longer named", func() bool { return r.question() == "its own" })
	events := must.Get(chat.Peek(r.harness.Chats(), id))(t)
	assert.Equal(t, events[len(events)-1].Text, warned)
	assert.Equal(t, strings.Join(chat.WithUnread(r.harness.Chats()), " "), id)
}

func TestBackgroundWorkOutlastsTheLimitOfItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, later := newRig(t, runs, says("started"), says("it has ended")), make(chan string, 1)
		r.send(Message{Conversation: Fresh, Speaker: alice, Text: "hi", Guest: "a schedule", Limit: time.Minute, OnLater: func(text string) { later <- text }})
		time.Sleep(time.Hour)
		assert.Contains(t, r.question(), "working for a schedule")
		close(r.runEnds)
		assert.Equal(t, <-later, "it has ended")
		time.Sleep(time.Minute)
		assert.Equal(t, r.question(), "its own")
	})
}

// sweep does what GuestService does, and reports whether a guest is left.
func (r *rig) sweep() bool {
	return must.Value(approval.GuestsOf(r.to.User, r.to.Name).Sweep(func() ([]string, error) {
		return askAtWork(r.Context(), must.Value(r.connect(r.Context())))
	}))
}

// A copy of the harness's folder is what a kill at that moment would leave.
func TestAGuestIsNamedUntilTheNextHarnessHasAnsweredTheirWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, goOn := newRig(t, runs, says("started")), make(chan struct{})
		r.send(Message{Conversation: inChat, Speaker: alice, Text: "hi", Guest: "Alice"})
		must.OK(t, r.conn.Close())
		synctest.Wait()
		assert.Equal(t, r.sweep(), true)
		assert.Contains(t, r.question(), "working for Alice")

		next := newRig(t, func(context.Context, func(string)) (model.Reply, error) {
			<-goOn
			return model.Reply{Text: "it was lost", Stop: model.Done}, nil
		})
		next.to = r.to
		must.OK(t, os.CopyFS(next.harness.Own, os.DirFS(r.harness.Own)))
		close(r.runEnds)
		next.harness.AnswerLostRuns()
		assert.Equal(t, next.sweep(), true)
		assert.Contains(t, next.question(), "working for Alice")
		close(goOn)
		synctest.Wait()
		assert.Equal(t, next.sweep(), false)
		assert.Equal(t, next.question(), "its own")
	})
}
