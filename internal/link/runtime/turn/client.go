package turn

import (
	"context"
	"log"
	"maps"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
)

// The kinds of event that a Client gets, and that are never stored.
const (
	TextChunk   chat.Kind = "words"   // more of an answer's text
	CallStarted chat.Kind = "calling" // the only call in Calls is starting
	Notice      chat.Kind = "notice"
)

// Client is one client of a conversation. It sees, steers and cancels only its own
// turns: those of its messages, and of the background runs that they began.
type Client struct {
	*Session
	onEvent func(chat.Event)
	// inherits is true if it takes over the turns of a client that has left.
	inherits bool
	// delivers is true if it passes on one message of somebody else's. It is unattended if nobody reads the answer from it.
	delivers, unattended bool
	// ignoresLater is true if it drops the answers to its background runs.
	ignoresLater bool
	// subagentAlive is set if it is a subagent's, and ends with that.
	subagentAlive context.Context
	// failed records that one of its background runs got no answer. It is guarded by the session's lock.
	failed bool
	warned map[string]bool // guarded by turnLock
}

// Join adds a client, and passes the events of its turns to onEvent until Leave.
func (s *Session) Join(on link.Connection, onEvent func(chat.Event)) *Client {
	return s.add(&Client{onEvent: onEvent, inherits: on != link.OnAsk})
}

// JoinForDelivery is Join for a client that delivers one message. The turns of an unattended one are also shown
// to a chat or an editor, now or when one next opens the conversation.
func (s *Session) JoinForDelivery(d link.Delivery, onEvent func(chat.Event)) *Client {
	return s.add(&Client{onEvent: onEvent, delivers: true, unattended: d.Unattended, ignoresLater: !d.ReadsLater})
}

func (s *Session) add(c *Client) *Client {
	c.Session, c.warned = s, map[string]bool{}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[c] = true
	return c
}

// Leave stops the client's events.
func (c *Client) Leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.clients, c)
}

// owns reports whether the turns of other are c's. It needs the session's lock.
func (c *Client) owns(other *Client) bool {
	return other == c || c.inherits && (other.unattended || !c.clients[other])
}

// recipients are the clients that own c's turns now.
func (c *Client) recipients() []*Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.clients)), func(other *Client) bool { return !other.owns(c) })
}

// emit passes an event of one of c's turns to whoever owns them now, and reports whether anyone reads it.
func (c *Client) emit(event chat.Event) bool {
	recipients := c.recipients()
	for _, owner := range recipients {
		owner.onEvent(event)
	}
	return anyReads(recipients)
}

// anyReads is for an unattended turn, or one that answers a background run.
func anyReads(clients []*Client) bool {
	return slices.ContainsFunc(clients, func(c *Client) bool { return !c.unattended && !c.ignoresLater })
}

func (c *Client) notice(text string) { c.emit(chat.Event{Kind: Notice, Text: text}) }

// noticeOnce is notice for a text that would otherwise be repeated at every turn.
func (c *Client) noticeOnce(text string) {
	if !c.warned[text] {
		c.warned[text] = true
		c.notice(text)
	}
}

// deliver emits a part of a turn. If nobody receives a background run's turn, it is marked unread
// for the next client. Any other turn ends when its client leaves. The caller must have turnLock.
func (c *Client) deliver(event chat.Event) {
	if !c.emit(event) && c.reporting > 0 {
		c.markUnread(c.reporting)
	}
}

func (c *Client) markUnread(first int) {
	if first < len(c.chat.Events) && c.chat.IsForService(c.chat.Events[first]) { // it is read there
		return
	}
	if err := c.chat.MarkUnread(first); err != nil {
		log.Print("an answer is not marked as unread: ", err)
	}
}

// ReadUnread gives show the events that arrived while no client was there, if there are any:
// before it returns, or else after the turn that is running. An ask gets only its own answers.
func (c *Client) ReadUnread(show func([]chat.Event)) { c.CatchUp(func([]chat.Event) {}, show) }

// recentEvents is how many messages and answers a client is reminded of.
const recentEvents = 10

// CatchUp is ReadUnread, which first gives remind the last messages and answers that were read.
func (c *Client) CatchUp(remind, show func([]chat.Event)) {
	if !c.inherits {
		return
	}
	read := func(conversation *chat.Chat) error {
		c.mu.Lock()
		present := c.clients[c]
		c.mu.Unlock()
		if present {
			remind(conversation.Recent(recentEvents))
		}
		if events := conversation.Unread(); present && len(events) > 0 {
			show(events)
			if err := conversation.MarkRead(); err != nil {
				log.Print("an answer is not marked as read: ", err)
			}
		}
		return nil
	}
	select {
	case c.turnLock <- struct{}{}:
		defer func() { <-c.turnLock }()
		_ = read(c.chat) // it never fails
	default:
		c.Retain()
		go func() {
			defer c.Release()
			_ = c.BetweenTurns(context.Background(), read)
		}()
	}
}
