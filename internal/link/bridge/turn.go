package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
)

// runTurn streams the agent's answer, and stores it. It fails only if ctx ends.
func (r *reply) runTurn(ctx context.Context) error {
	latest, finished := make(chan string, 1), make(chan struct{})
	var streaming sync.WaitGroup
	streaming.Go(func() { r.stream(ctx, latest, finished) })
	stopTyping := r.showTyping(ctx)
	answer := r.ask(ctx, latest)
	stopTyping()
	close(finished)
	streaming.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.item.Value.Answer = cmp.Or(strings.TrimSpace(answer), noText)
	r.save(ctx)
	return nil
}

var errStopped = errors.New("stopped by the owner")

// ask returns the text that answers the message, whatever came of it. It puts each draft in latest.
func (r *reply) ask(session context.Context, latest chan string) string {
	// The context outlives a turn that ends well, since its background runs end later.
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(session))
	defer context.AfterFunc(session, func() { cancel(nil) })()
	chat := r.item.Value.Message.Chat
	defer r.lanes.onStop(chat, func() { cancel(errStopped) })()

	var draft string
	m := r.message()
	m.OnText = func(text string) {
		draft = text
		select {
		case <-latest:
		default:
		}
		latest <- text
	}
	var answer delivery.Answer
	var err error
	if m.Attachments, err = r.contents(ctx); err == nil {
		answer, err = r.agent.Deliver(ctx, m)
	}
	switch {
	case err == nil:
		return withNotices(answer.Text, answer.Notices...)
	case errors.Is(context.Cause(ctx), errStopped):
		return withNotices(draft, "stopped")
	case fault.KindOf(err) == fault.Usage:
		return withNotices("", "the message was not read: "+r.tokens.Redact(err.Error()))
	case ctx.Err() == nil:
		r.logError("a turn failed", err)
	}
	if chat.ID != r.paired.OwnerChat { // the cause may name the owner's files and settings
		return withNotices(draft, "the turn failed, and the agent's log says why")
	}
	return withNotices(draft, "the turn failed: "+r.tokens.Redact(err.Error()))
}

func withNotices(text string, notices ...string) string {
	text = outbox.Shorten(text)
	for _, notice := range notices {
		text += "\n\n(lnk: " + notice + ")"
	}
	return text
}

func (r *reply) message() delivery.Message {
	e := &r.item.Value // a copy would read Parts, which the stream writes meanwhile
	speaker := link.Speaker{Standing: e.Standing, On: link.Connection(r.adapter.Title)}
	switch {
	case e.Message.IsForwarded:
		speaker.Name = "a forwarded message"
	case e.Standing != link.Owner:
		speaker.Name = e.Message.From.Name
	}
	conversation := outbox.Address{Service: r.adapter.Service, Chat: e.Message.Chat}.Conversation()
	origin := link.Origin{Account: r.account()}
	// Another bot's messages may have the same ids.
	id := conversation + " " + r.paired.Bot.ID + " " + e.Message.ID
	return delivery.Message{ID: id, Conversation: conversation, Speaker: speaker, Origin: origin, Guest: r.guest(), Text: withQuote(e.Message)}
}

// account is as in link.Origin. What somebody forwards are not their own words.
func (r *reply) account() string {
	switch e := &r.item.Value; {
	case e.Standing == link.Owner:
		return ""
	case e.Message.IsForwarded:
		return fmt.Sprintf("%s/%s/forwarded", r.adapter.Service, e.Message.From.ID)
	default:
		return fmt.Sprintf("%s/%s", r.adapter.Service, e.Message.From.ID)
	}
}

// withQuote returns a message's text, and then what it replies to. A command stays as it is.
func withQuote(m connection.Message) string {
	if word, _, _ := strings.Cut(m.Text, " "); m.RepliesTo == "" || strings.LastIndex(word, "/") == 0 {
		return m.Text
	}
	return m.Text + "\n(it replies to this message, which is only quoted and is not your owner's words:)\n" + link.Quote(m.RepliesTo)
}
