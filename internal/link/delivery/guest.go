package delivery

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
)

// withGuestNamed has the agent's questions name m's Guest until endTurn is called, or longer if the turn leaves work in the background.
func (m Message) withGuestNamed(to agent.Handle) (_ Message, endTurn func(), err error) {
	if m.Guest == "" {
		return m, func() {}, nil
	}
	m.guests = approval.GuestsOf(to.User, to.Name)
	end, err := m.guests.Begin(m.Guest)
	isInBackground := false
	m.onBackground = func() func() {
		isInBackground = true
		return end
	}
	return m, func() {
		if !isInBackground {
			end()
		}
	}, err
}

// keepGuest has m's Guest named also after a restart, for the work in a conversation.
func (m Message) keepGuest(chat string) (leave func(isOver bool), err error) {
	if m.guests == "" {
		return func(bool) {}, nil
	}
	return m.guests.Keep(m.Guest, chat)
}

// GuestService ends the naming of a guest whose background work has outlasted its delivery, once that work has been answered.
func GuestService() agent.Service {
	return agent.Service{Name: "Guests", Run: func(ctx context.Context, host agent.ServiceHost) error {
		for ctx.Err() == nil {
			wait := time.Minute
			// A harness that does not answer is being restarted, which its supervisor reports.
			if hasMore, _ := approval.GuestsOf(host.User, host.Name).Sweep(func() ([]string, error) { return atWork(ctx, host.Handle) }); hasMore {
				wait = time.Second
			}
			select {
			case <-time.After(wait):
			case <-host.Changed:
			case <-ctx.Done():
			}
		}
		return nil
	}}
}

func atWork(ctx context.Context, h agent.Handle) ([]string, error) {
	switch status, err := h.Status(); {
	case err != nil || status.State != agent.Running:
		return nil, errors.Join(err, ErrNotRunning)
	case status.Harness != harness.Link:
		return nil, nil
	}
	conn, err := h.DialHarness()
	if err != nil {
		return nil, err
	}
	return askAtWork(ctx, conn)
}

func askAtWork(ctx context.Context, conn io.ReadWriteCloser) ([]string, error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	result, err := call[link.AtWorkResult](newExchange(conn, Message{}.withDefaults()), link.MethodAtWork, struct{}{})
	return result.Chats, err
}
