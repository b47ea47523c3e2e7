package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
)

const (
	// turnLimit keeps one message from holding up the others for ever.
	turnLimit = 30 * time.Minute
	// maxFailures gives up on a message after about a day.
	maxFailures  = 30
	longestDelay = time.Hour
)

// Service delivers an agent's messages from teammates, one at a time and the oldest first.
func Service() agent.Service {
	return agent.Service{Name: "Teammates", Run: func(ctx context.Context, host agent.ServiceHost) error {
		r := receiver{host, delivery.Send}
		for ctx.Err() == nil {
			if err := r.deliverDue(ctx); err != nil {
				return err
			}
			select {
			case <-host.Changed:
			case <-time.After(time.Minute): // for retries, and for a sender that was killed before it could tell this agent
			case <-ctx.Done():
			}
		}
		return nil
	}}
}

type receiver struct {
	agent.ServiceHost
	send func(context.Context, agent.Handle, delivery.Message) (delivery.Answer, error)
}

func (r receiver) deliverDue(ctx context.Context) error {
	inbox := inboxOf(r.Handle)
	items, err := inbox.Waiting()
	if err != nil {
		r.Notice("a message from a teammate can't be read: " + err.Error())
	}
	for _, item := range items {
		if wait := time.Until(item.Value.Due); wait > 0 && wait <= longestDelay { // any longer, and the clock was set back
			continue
		}
		err := r.deliver(ctx, item)
		if ctx.Err() != nil { // it waits for the next start
			return nil
		}
		if err := r.settle(item, err); err != nil {
			return err
		}
	}
	if len(items) > 0 {
		inbox.Prune(time.Now())
	}
	if inbox.Len() == 0 {
		r.SetStatus()
	}
	return nil
}

var errNoTeam = errors.New("they no longer share a team")

// settle finishes a letter, or keeps it for another try.
func (r receiver) settle(item spool.Item[letter], failure error) error {
	inbox, l := inboxOf(r.Handle), &item.Value
	if failure == nil {
		return inbox.Finish(item.Key)
	}
	if l.Failures++; l.Failures >= maxFailures || errors.Is(failure, errNoTeam) || delivery.IsFinal(failure) {
		r.Notice(fmt.Sprintf("a message from %s to %s is dropped: %v", l.From, r.Name, failure))
		return inbox.Finish(item.Key)
	}
	l.Due = time.Now().Add(min(time.Minute<<min(l.Failures-1, 6), longestDelay))
	text := fmt.Sprintf("a message from %s got no answer, and is tried again at %s: %v", l.From, l.Due.Format(time.TimeOnly), failure)
	r.Notice(text)
	r.SetStatus(text)
	return inbox.Put(item)
}

func (r receiver) deliver(ctx context.Context, item spool.Item[letter]) error {
	l := item.Value
	if shares, err := shareATeam(r.Named(l.From), r.Handle); err != nil {
		return err
	} else if !shares {
		return errNoTeam
	}
	if err := writeCount(r.HopsPath(), time.Now(), l.Hops); err != nil {
		return err
	}
	m := r.messageOf(item)
	// The answer to a reply belongs in the chat whose message led to the question.
	chat, isInChat := outbox.AddressOf(m.Origin.Conversation)
	if isInChat {
		_, err := r.outbox().Resolve(chat)
		isInChat = err == nil
	}
	m.Unattended, m.Limit = !isInChat, turnLimit
	answer, err := r.send(ctx, r.Handle, m)
	switch {
	case err != nil || strings.TrimSpace(answer.Text) == "":
		return err
	case isInChat:
		return r.outbox().Send(outbox.Letter{Key: m.ID, To: chat, Text: answer.Text})
	case answer.Chat == "": // only Link Harness has the tool with which to reply
		reply := Message{To: l.From, Text: link.Cut(answer.Text, MaxText), Cause: link.Meta{Standing: l.Standing, Origin: m.Origin}, key: "answer/" + item.Key}
		if _, err := Send(r.Handle, reply); err != nil {
			r.Notice(fmt.Sprintf("the answer to %s is not sent: %v", l.From, err))
		}
	}
	return nil
}

func (r receiver) outbox() outbox.Outbox { return outbox.Outbox{User: r.User, Agent: r.Name} }

func (r receiver) messageOf(item spool.Item[letter]) delivery.Message {
	l := item.Value
	m := delivery.Message{
		ID: "team/" + item.Key, Text: l.Text, Speaker: link.Speaker{Kind: link.KindTeammate, Standing: l.Standing, Name: l.From, On: link.OnTeam},
		Guest: "its teammate " + l.From,
	}
	m.Origin = link.Origin{On: link.OnTeam, Conversation: conversationKey(l.From, l.Thread)} // by which a reply finds its thread
	if t, found := threadOf(r.Handle, l); found {
		m.Chat, m.Origin, m.Speaker.Standing = t.Chat, t.Origin, l.Standing.Least(t.Standing)
	}
	if m.Chat == "" {
		m.Conversation = conversationKey(l.From, cmp.Or(l.Series, seriesOf(m.Origin), l.Thread))
	}
	m.Origin.Hops = l.Hops
	return m
}
