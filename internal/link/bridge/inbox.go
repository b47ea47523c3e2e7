package bridge

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
)

// entry is an accepted message, until its answer has been sent.
type entry struct {
	Message  connection.Message `json:"message"`
	Standing link.Standing      `json:"standing"`
	// IsMember is set unless the owner sent or forwarded the message.
	IsMember bool `json:"is_member,omitempty"`
	// Answer is set once the turn has ended. Parts are the ids of the messages that show it.
	Answer string   `json:"answer,omitempty"`
	Parts  []string `json:"parts,omitempty"`
}

type conversation struct{ chat, thread string }

// lanes has the entries of the inbox by conversation. Each conversation's are answered in order, by one goroutine.
type lanes struct {
	mu      sync.Mutex
	entries map[conversation][]spool.Item[entry]
	// stops has a func() for each conversation with a turn.
	stops sync.Map
	// latest keeps the entries' times in order, also if the clock is set back.
	latest time.Time
}

func (l *lanes) waiting(ofMembers bool) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, items := range l.entries {
		for _, item := range items {
			if item.Value.IsMember == ofMembers {
				count++
			}
		}
	}
	return count
}

// enqueue stores an entry, and has it answered.
func (s *session) enqueue(e entry) error {
	item := spool.Item[entry]{Key: keyOf(e.Message), Added: time.Now().Round(0), Value: e}
	if !item.Added.After(s.lanes.latest) {
		item.Added = s.lanes.latest.Add(time.Nanosecond)
	}
	err := s.inbox.Put(item)
	if err == nil {
		s.dispatch(item)
	}
	return err
}

func (s *session) dispatch(item spool.Item[entry]) {
	l, lane := &s.lanes, conversation{item.Value.Message.Chat.ID, item.Value.Message.Chat.Thread}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[lane], l.latest = append(l.entries[lane], item), item.Added
	if len(l.entries[lane]) > 1 {
		return
	}
	s.spawn(func(ctx context.Context) {
		for hasMore := true; hasMore && ctx.Err() == nil; item, hasMore = l.advance(lane) {
			s.answer(ctx, item)
		}
	})
}

// advance drops the first entry of a conversation, and returns the next.
func (l *lanes) advance(lane conversation) (next spool.Item[entry], ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[lane] = l.entries[lane][1:]; len(l.entries[lane]) == 0 {
		delete(l.entries, lane)
		return next, false
	}
	return l.entries[lane][0], true
}

// answer takes an entry from where an earlier process left it. If ctx ends, the entry stays in the inbox.
func (s *session) answer(ctx context.Context, item spool.Item[entry]) {
	chat := item.Value.Message.Chat
	if chat.ID != s.paired.OwnerChat {
		select {
		case s.sharedTurns <- struct{}{}:
			defer func() { <-s.sharedTurns }()
		case <-ctx.Done():
			return
		}
	}
	r := &reply{session: s, item: item, shown: map[int]connection.Text{}}
	err := s.request(ctx, func(context.Context) error { return s.checkChat(chat) })
	if err == nil && item.Value.Answer == "" {
		err = r.runTurn(ctx)
	}
	if err == nil {
		err = r.finish(ctx)
	}
	if errors.Is(err, connection.ErrRejected) {
		r.deletePlaceholders(ctx)
	}
	if ctx.Err() == nil {
		s.logError("an answer was not sent", err)
		s.persist(ctx, func() error { return s.inbox.Finish(item.Key) })
	}
}

// onStop has stop called if the owner sends /stop in a conversation, until the result is called.
func (l *lanes) onStop(in connection.Chat, stop func()) (forget func()) {
	lane := conversation{in.ID, in.Thread}
	l.stops.Store(lane, stop)
	return func() { l.stops.Delete(lane) }
}

// stop ends the turn of a conversation, and reports whether there was one.
func (l *lanes) stop(in connection.Chat) bool {
	value, _ := l.stops.Load(conversation{in.ID, in.Thread})
	stop, ok := value.(func())
	if ok {
		stop()
	}
	return ok
}
