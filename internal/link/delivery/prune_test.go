package delivery

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestOldFiringsAreDeletedUnlessTheUserMayWantThem(t *testing.T) {
	r := newRig(t)
	chats, stays := r.harness.Chats(), map[string]bool{}
	old := func(on link.Connection, wanted bool, messages ...chat.Event) *chat.Chat {
		c := must.Get(chat.Create(chats, on))(t)
		for _, message := range messages {
			must.OK(t, c.Add(message))
		}
		must.OK(t, os.Chtimes(filepath.Join(chats, c.ID, link.EventsName), time.Time{}, time.Now().Add(-time.Hour)))
		stays[c.ID] = wanted
		return c
	}
	firing := func(schedule string) chat.Event {
		return chat.Event{Kind: chat.Message, Speaker: link.KindSchedule, From: schedule}
	}
	subagentOf := func(parent *chat.Chat, messages ...chat.Event) *chat.Chat {
		parent.Close()
		c := old(link.OnTask, stays[parent.ID], messages...)
		must.OK(t, link.Task{ID: c.ID, Parent: parent.ID, State: link.TaskDone}.Save(chats))
		return c
	}
	often, owners := firing("often"), chat.Event{Kind: chat.Message, Standing: link.Owner}
	old(link.OnSchedule, false, often).Close()
	subagentOf(subagentOf(old(link.OnSchedule, false, often))).Close()
	old(link.OnChat, true).Close()
	old(link.OnSchedule, true, firing("seldom")).Close()
	old(link.OnSchedule, true, often, owners).Close()
	subagentOf(old(link.OnSchedule, true, often), owners).Close()
	open, unread, named := old(link.OnSchedule, true, often), old(link.OnSchedule, true, often), old(link.OnSchedule, true, often)
	defer open.Close()
	must.OK(t, unread.MarkUnread(1))
	unread.Close()
	named.Close()

	speaker := link.Speaker{Kind: link.KindSchedule, Standing: link.Owner, Name: "often", On: link.OnSchedule}
	for range 20 {
		stays[r.send(Message{Conversation: Fresh, Speaker: speaker, Text: "news", Keep: []string{named.ID}}).Chat] = true
	}
	for id, wanted := range stays {
		_, err := os.Stat(filepath.Join(chats, id))
		assert.Equal(t, err == nil, wanted)
	}
}
