package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
)

func keyOf(m connection.Message) string { return m.Chat.ID + " " + m.ID }

// route decides what becomes of a message. When it returns nil, the message is dropped, dealt with, or on disk.
// It reports whether it kept any trace of the message.
func (s *session) route(ctx context.Context, m connection.Message) (isKept bool, err error) {
	c, err := s.store.Read(s.service())
	if err != nil {
		return false, err
	}
	// What the owner forwards are somebody else's words.
	isOwner := m.From.ID == c.Owner.ID && !m.IsForwarded
	isDirect := m.From.ID == c.Owner.ID && m.Chat.ID == c.OwnerChat
	switch {
	case m.Gap != nil:
		return true, s.reportGap(m, c)
	case m.FormerChat != "" && c.IsShared(m.FormerChat):
		return true, s.moveShare(m, c.OwnerChat)
	case m.FormerChat != "", m.From.IsBot, !isDirect && (m.Chat.IsDirect || !m.MentionsBot):
		return false, nil
	case s.inbox.Has(keyOf(m)) || s.letters.Has(keyOf(m)):
		return true, nil // a kill may have kept the cursor from passing it, and its key is forgotten in a week
	case isOwner && !isDirect && c.ShareCode.Matches(m.Text, time.Now()):
		return true, s.share(m)
	case !isDirect && !c.IsShared(m.Chat.ID), strings.TrimSpace(m.Text+m.RepliesTo) == "" && len(m.Attachments) == 0 && m.Unreadable == "":
		return false, nil
	}
	if isOwner {
		if response := s.obey(ctx, m, c); response != "" {
			return true, s.tell(m.Chat, keyOf(m), response)
		}
	}
	m.Text, m.RepliesTo = s.redact(m.Text), link.Cut(s.redact(m.RepliesTo), maxQuoted)
	e := entry{Message: m, Standing: link.Member, IsMember: m.From.ID != c.Owner.ID}
	if isOwner {
		e.Standing = link.Owner
	} else if m.IsForwarded {
		e.Standing = link.Stranger
	}
	if reason := s.overLimit(e); reason != "" {
		// One notice a minute, since the flood must not become the bridge's own.
		return false, s.tell(m.Chat, fmt.Sprint("flood ", m.Chat.ID, " ", time.Now().Unix()/60), reason)
	}
	return true, s.enqueue(e)
}

// obey takes the owner's words that are for the bridge, and returns its response, or "" if they are for the agent.
func (s *session) obey(ctx context.Context, m connection.Message, c connections.Connection) string {
	switch code, answer, isAnswer := parseAnswer(m.Text); {
	case isAnswer && m.Chat.ID == c.OwnerChat:
		return s.takeAnswer(code, answer)
	case isAnswer:
		return "Questions are answered only in your direct chat with this bot."
	case len(s.questions.namedIn(m.Text)) > 0: // it would wait behind the turn that waits for the answer
		return "That is no answer, and was not passed on. In your direct chat with this bot, send only the code for yes, or `no` and the code."
	case c.ShareCode.Matches(m.Text, time.Now()):
		return "Send that code in the chat that you want to share, and mention this bot there."
	case strings.TrimSpace(m.Text) == "/stop":
		return s.stop(ctx, m.Chat)
	}
	return ""
}

// stop ends the turn and the subagents of a conversation, and returns what to tell the owner.
func (s *session) stop(ctx context.Context, in connection.Chat) string {
	const patience = 10 * time.Second // no message is received meanwhile
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	hadTurn := s.lanes.stop(in)
	hadMore, err := s.agent.Stop(ctx, link.Connection(s.adapter.Title), outbox.Address{Service: s.adapter.Service, Chat: in}.Conversation())
	switch {
	case err != nil:
		s.logError("the subagents of a conversation were not stopped", err)
		return "Subagents may still be running, since the agent did not respond. Send /stop again, or run `lnk agent stop --agent " + s.store.Agent + "`."
	case hadTurn || hadMore:
		return "Stopped, with any subagents."
	}
	return "No turn or subagent is running here."
}

func (s *session) share(m connection.Message) error {
	err := s.store.Edit(s.service(), func(c *connections.Connection) error {
		c.Shared = slices.DeleteFunc(c.Shared, func(chat connections.Party) bool { return chat.ID == m.Chat.ID })
		c.Shared, c.ShareCode = append(c.Shared, connections.Party{ID: m.Chat.ID, Name: m.Chat.Title}), connections.Code{}
		return nil
	})
	if err != nil {
		return err
	}
	s.logf("shared with the chat %q", cmp.Or(m.Chat.Title, m.Chat.ID))
	return s.tell(m.Chat, keyOf(m), "This chat is now shared. Mention this bot, or reply to it, to talk to "+s.store.Agent+".")
}

// moveShare follows a shared chat to the new id that its service has given it.
func (s *session) moveShare(m connection.Message, ownerChat string) error {
	notice := "A shared group has a new id, and is still shared. Its conversation starts anew, and a schedule that answered there must be made again."
	if err := s.tell(connection.Chat{ID: ownerChat}, "moved "+m.FormerChat, notice); err != nil {
		return err
	}
	return s.store.Edit(s.service(), func(c *connections.Connection) error {
		c.Shared = slices.DeleteFunc(c.Shared, func(chat connections.Party) bool { return chat.ID == m.Chat.ID })
		for i, chat := range c.Shared {
			if chat.ID == m.FormerChat {
				c.Shared[i].ID = m.Chat.ID
			}
		}
		return nil
	})
}

func (s *session) overLimit(e entry) (reason string) {
	switch waiting := s.lanes.waiting(e.IsMember); {
	case e.IsMember && !s.rates.allow(e.Message.From.ID, time.Now()):
		return fmt.Sprintf("Some messages are dropped, since each member may send %d a minute.", maxMemberRate)
	case e.IsMember && waiting >= maxMemberWaiting, waiting >= maxOwnerWaiting:
		return fmt.Sprintf("New messages are dropped, since %d wait for an answer. Send them again later.", waiting)
	}
	return ""
}

// tell sends words of the bridge's own. They go through the outbox, so that they don't wait for the turn that is running.
func (s *session) tell(chat connection.Chat, key, text string) error {
	err := outbox.Outbox(s.store).Send(outbox.Letter{Key: key, To: outbox.Address{Service: s.adapter.Service, Chat: chat}, Text: text})
	if errors.Is(err, outbox.ErrNoChat) || fault.KindOf(err) == fault.Refused { // a full outbox must not keep messages from arriving
		s.logError("a notice was not sent", err)
		return nil
	}
	return err
}
