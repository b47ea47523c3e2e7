package bridge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
)

// sendLetters sends what is in the outbox, in order, until ctx ends.
func (s *session) sendLetters(ctx context.Context) {
	_ = os.MkdirAll(string(s.letters), 0o700) // without it, onChange polls
	var reported string
	onChange(ctx, func() {
		items, err := s.letters.Waiting()
		if err != nil && err.Error() != reported {
			reported = err.Error()
			s.logError("can't read a message in its outbox", err)
		}
		for _, item := range items {
			err := s.sendLetter(ctx, item)
			if err != nil && ctx.Err() != nil {
				return
			}
			s.logError("a message was not sent", err)
			s.persist(ctx, func() error { return s.letters.Finish(item.Key) })
		}
	}, string(s.letters))
}

func (s *session) sendLetter(ctx context.Context, item spool.Item[outbox.Letter]) error {
	letter := &item.Value
	for parts := s.render(letter.Text); letter.PartsSent < len(parts); {
		if _, err := s.send(ctx, letter.To.Chat, parts[letter.PartsSent], letterKey(item.Key, letter.PartsSent), item.Added); err != nil {
			return err
		}
		if letter.PartsSent++; letter.PartsSent < len(parts) {
			s.persist(ctx, func() error { return s.letters.Put(item) })
		}
	}
	return nil
}

func letterKey(item string, part int) string { return fmt.Sprint("letter ", item, " ", part) }

// sendGrace is how long a message that is on its way may still take when the bridge is ending. It is less than the launcher waits.
const sendGrace = time.Second

// send sends one message, unless the chat is no longer shared. It waits for the id even if ctx ends, since the service may
// have the message already, and the next process would send it again.
//
// due is when the message was first to be sent. If an earlier attempt or session may have sent it, send looks for that first.
func (s *session) send(ctx context.Context, to connection.Chat, text connection.Text, key string, due time.Time) (id string, err error) {
	finder, canFind := s.conn.(connection.Finder)
	mayBeSent := due.Before(s.started)
	err = s.request(ctx, func(ctx context.Context) (err error) {
		if err = s.checkChat(to); err != nil {
			return err
		}
		if canFind && mayBeSent {
			if id, err = finder.Find(ctx, to, text, key, due); id != "" || err != nil && !errors.Is(err, connection.ErrRejected) {
				return err
			}
		}
		graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(sendGrace, cancel) })()
		id, err = s.conn.Send(graceful, to, text, key)
		mayBeSent = true
		return err
	})
	return id, err
}

func (s *session) edit(ctx context.Context, in connection.Chat, id string, text connection.Text) error {
	return s.request(ctx, func(ctx context.Context) error {
		if err := s.checkChat(in); err != nil {
			return err
		}
		return s.conn.Edit(ctx, in, id, text)
	})
}

func (s *session) checkChat(chat connection.Chat) error {
	c, err := s.store.Read(s.service())
	if err == nil && chat.ID != c.OwnerChat && !c.IsShared(chat.ID) {
		err = fmt.Errorf("%w: the chat %s is no longer shared", connection.ErrRejected, chat.ID)
	}
	return err
}
