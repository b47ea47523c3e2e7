package bridge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
)

const (
	noText = "(The answer has no text.)"
	// typingInterval is a little less than Telegram shows that a bot is writing.
	typingInterval = 4 * time.Second
)

// reply is the messages that answer one entry of the inbox.
//
// A crash may come between sending a message and storing its id. Where the service lets the next process find that message,
// it is a placeholder until its id is stored, and no text ever appears twice. Elsewhere it is sent again, so it has its text
// from the start: a placeholder would stay for good.
type reply struct {
	*session
	item spool.Item[entry]
	// shown is what this process has put in each message.
	shown map[int]connection.Text
}

// stream shows each latest text of an answer that is being written, until finished is closed. It completes the request that
// it is in, since the service may have acted on it. Each message is marked, since a kill may leave it as it is.
func (r *reply) stream(ctx context.Context, latest <-chan string, finished <-chan struct{}) {
	if !r.adapter.CanEdit || r.hasPlaceholders() && len(r.item.Value.Parts) == 0 && r.addPart(ctx, connection.Placeholder) != nil {
		return
	}
	for {
		select {
		case <-finished:
			return
		case text := <-latest:
			select {
			case <-finished:
				return
			default:
			}
			for i, part := range r.render(outbox.Shorten(text)) {
				if r.showPart(ctx, i, part+connection.DraftMark) != nil {
					return
				}
			}
			sleep(ctx, r.adapter.EditInterval, finished)
		}
	}
}

func (r *reply) hasPlaceholders() bool {
	_, canFind := r.conn.(connection.Finder)
	return canFind
}

// showTyping shows that the bot is writing, where the service has that, until the result is called.
func (r *reply) showTyping(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	if typist, ok := r.conn.(connection.Typist); ok {
		chat := r.item.Value.Message.Chat
		go func() {
			// Most of a second passes first, so that a quick answer is not followed by the sign that one is coming.
			for wait := typingInterval / 5; sleep(ctx, wait, nil); wait = typingInterval {
				if r.health.quietFor() > 0 || r.checkChat(chat) != nil || typist.ShowTyping(ctx, chat) != nil {
					return
				}
			}
		}()
	}
	return stop
}

// finish shows the whole answer.
func (r *reply) finish(ctx context.Context) error {
	parts := r.render(r.item.Value.Answer)
	if len(parts) == 0 { // some Markdown, such as an empty block of code, shows nothing
		parts = r.render(noText)
	}
	for i, part := range parts {
		var err error
		if r.adapter.CanEdit {
			if err = r.showPart(ctx, i, part); errors.Is(err, connection.ErrRejected) && i < len(r.item.Value.Parts) {
				// Somebody has deleted the message, or it is too old to be edited.
				if _, err = r.send(ctx, r.item.Value.Message.Chat, part, fmt.Sprint("again ", r.item.Key, " ", i), r.item.Added); err == nil {
					err = r.deletePart(ctx, i)
				}
			}
		} else if i == len(r.item.Value.Parts) {
			err = r.addPart(ctx, part)
		}
		if err != nil {
			return err
		}
	}
	for i := len(parts); i < len(r.item.Value.Parts); i++ { // left of a longer draft, as when a turn began again after a crash
		if err := r.deletePart(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// deletePlaceholders is for an answer that can't be shown, as in a chat that is no longer shared.
func (r *reply) deletePlaceholders(ctx context.Context) {
	for i, text := range r.shown {
		if text == connection.Placeholder {
			_ = r.deletePart(ctx, i) // it fails only if ctx ends
		}
	}
}

func (r *reply) deletePart(ctx context.Context, i int) error {
	e := &r.item.Value
	err := r.request(ctx, func(ctx context.Context) error { return r.conn.Delete(ctx, e.Message.Chat, e.Parts[i]) })
	if errors.Is(err, connection.ErrRejected) { // it may be gone already
		return nil
	}
	return err
}

func (r *reply) showPart(ctx context.Context, i int, text connection.Text) error {
	if err := r.ensurePart(ctx, i, text); err != nil || r.shown[i] == text {
		return err
	}
	err := r.edit(ctx, r.item.Value.Message.Chat, r.item.Value.Parts[i], text)
	if err == nil {
		r.shown[i] = text
	}
	return err
}

func (r *reply) ensurePart(ctx context.Context, i int, text connection.Text) error {
	switch {
	case i < len(r.item.Value.Parts):
		return nil
	case r.hasPlaceholders():
		text = connection.Placeholder
	}
	return r.addPart(ctx, text)
}

func (r *reply) addPart(ctx context.Context, text connection.Text) error {
	e := &r.item.Value
	id, err := r.send(ctx, e.Message.Chat, text, fmt.Sprint("answer ", r.item.Key, " ", len(e.Parts)), r.item.Added)
	if err != nil {
		return err
	}
	r.shown[len(e.Parts)] = text
	e.Parts = append(e.Parts, id)
	r.save(ctx)
	return nil
}

func (r *reply) save(ctx context.Context) {
	r.persist(ctx, func() error { return r.inbox.Put(r.item) })
}

// render turns text that may be a model's into messages, none of which can pass for a question.
func (s *session) render(markdown string) []connection.Text {
	if strings.TrimSpace(markdown) == "" {
		return nil
	}
	parts := s.adapter.Render(markdown)
	for i, part := range parts {
		// This follows Render, which decodes the other ways to write a character.
		parts[i] = connection.Text(withoutLocks(string(part)))
	}
	return parts
}
