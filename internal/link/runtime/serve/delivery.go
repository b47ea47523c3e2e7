package serve

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/coder/acp-go-sdk"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/turn"
)

// delivered returns the message that the connection was opened for, or nil if its client is a person's.
func (a *agent) delivered() *link.Delivery {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.delivery
}

// envelope returns a message of this connection's, without its content. from names a speaker who is not the owner.
func (a *agent) envelope(from string) turn.Message {
	if d := a.delivered(); d != nil {
		return turn.Message{ID: d.ID, From: d.Speaker, Origin: d.Origin, Tools: d.Tools}
	}
	on := a.connection()
	message := turn.Message{From: link.OwnerOn(on), Origin: link.Origin{On: on}}
	if from != "" {
		message.From = link.Speaker{Standing: link.Stranger, Name: from, On: on}
	}
	return message
}

// namedChat returns the conversation that a delivery names by a key, or "" if there is no key.
func (a *agent) namedChat(fresh bool) (string, error) {
	if d := a.delivered(); d != nil && d.Conversation != "" {
		return a.harness.Named(d.Conversation, d.Speaker.On, fresh)
	}
	return "", nil
}

// join needs a.mu.
func (a *agent) join(session *turn.Session, onEvent func(chat.Event)) *turn.Client {
	if a.delivery != nil {
		return session.JoinForDelivery(*a.delivery, onEvent)
	}
	return session.Join(a.on, onEvent)
}

// isOnService reports whether the connection's message came from a chat service.
func (a *agent) isOnService() bool {
	d := a.delivered()
	return d != nil && strings.HasPrefix(d.Conversation, link.ChatKeyPrefix)
}

func (a *agent) collect(ctx context.Context, params json.RawMessage) (link.OwedAnswer, error) {
	var request link.CollectRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return link.OwedAnswer{}, acp.NewInvalidParams(err.Error())
	}
	answer, err := a.harness.Collect(ctx, request)
	return answer, failure(err)
}
