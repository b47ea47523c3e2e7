package delivery

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

const inChat = "chat/slack/1/"

// collectUntil takes answers until one has the text last, which it leaves with the harness.
func (r *rig) collectUntil(last string) (texts []string) {
	enough := errors.New("enough")
	err := collect(r.Context(), must.Value(r.connect(r.Context())), "chat/slack/", func(answer link.OwedAnswer) error {
		assert.Equal(r.T, answer.Conversation, inChat)
		if texts = append(texts, answer.Text); answer.Text == last {
			return enough
		}
		return nil
	})
	assert.Equal(r.T, errors.Is(err, enough), true)
	return texts
}

func TestAnOwedAnswerWaitsUntilItIsTaken(t *testing.T) {
	r, idle := newRig(t, runs, says("started"), says("first"), runs, says("started"), says("second")), make(chan struct{})
	m := Message{Conversation: inChat, Speaker: alice, Text: "build", onBackground: func() func() { return func() { idle <- struct{}{} } }}
	for range 2 {
		r.send(m)
		r.runEnds <- struct{}{}
		<-idle
	}
	assert.EqualItems(t, r.collectUntil("first"), []string{"first"})
	assert.EqualItems(t, r.collectUntil("second"), []string{"first", "second"})
	assert.EqualItems(t, r.collectUntil("second"), []string{"second"})
	assert.Equal(t, len(chat.WithUnread(r.harness.Chats())), 0)
}

// A copy of the harness's folder is what a kill at that moment would leave.
func TestTheNextHarnessAnswersWhatAKilledOneOwed(t *testing.T) {
	duringRun, duringAnswer := newRig(t, says("it was lost")), newRig(t, says("it has ended"))
	var r *rig
	r = newRig(t, runs, says("started"), func(context.Context, func(string)) (model.Reply, error) {
		return model.Reply{Text: "copied", Stop: model.Done}, os.CopyFS(duringAnswer.harness.Own, os.DirFS(r.harness.Own))
	})
	r.send(Message{Conversation: inChat, Speaker: alice, Text: "build"})
	must.OK(t, os.CopyFS(duringRun.harness.Own, os.DirFS(r.harness.Own)))
	close(r.runEnds)
	r.collectUntil("copied")
	for want, next := range map[string]*rig{"it was lost": duringRun, "it has ended": duringAnswer} {
		next.harness.AnswerLostRuns()
		assert.EqualItems(t, next.collectUntil(want), []string{want})
		assert.Equal(t, len(chat.WithUnread(next.harness.Chats())), 0)
	}
	for _, each := range []*rig{r, duringRun, duringAnswer} {
		each.send(Message{Conversation: inChat, Speaker: alice, Text: "after that turn"})
		assert.Equal(t, len(chat.WithRuns(each.harness.Chats())), 0)
	}
}

func TestHelpListsStopOnlyInAChat(t *testing.T) {
	r, owner := newRig(t), link.OwnerOn("Slack")
	assert.Contains(t, r.send(Message{Conversation: inChat, Speaker: owner, Text: "/help"}).Text, "/stop")
	assert.Lacks(t, r.send(Message{Conversation: "other", Speaker: owner, Text: "/help"}).Text, "/stop")
}
