package turn

import (
	"context"
	"errors"
	"log"
	"path/filepath"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
)

// maxAttempts gives up on a turn that may itself be what ends the harness.
const maxAttempts = 5

// endGrace lets a harness that has lost its proxy be ended before it reports a failure, so that the next one takes up the turn.
const endGrace = 3 * time.Second

var errCutOff = errors.New("the harness ended during the turn, time after time")

func (h *Harness) owed() spool.Spool[link.OwedAnswer] {
	return spool.Spool[link.OwedAnswer](filepath.Join(h.Chats(), ".owed"))
}

// Collect waits for the oldest answer that a chat service is owed.
func (h *Harness) Collect(ctx context.Context, request link.CollectRequest) (link.OwedAnswer, error) {
	if request.Taken != "" {
		if err := h.owed().Finish(request.Taken); err != nil {
			return link.OwedAnswer{}, err
		}
		h.owed().Prune(time.Now())
	}
	for {
		arrived := h.arrivals.Next()
		items, err := h.owed().Waiting()
		if err != nil {
			log.Print("an answer for a chat can't be read: ", err)
		}
		for _, item := range items {
			if strings.HasPrefix(item.Value.Conversation, request.Prefix) {
				return item.Value, nil
			}
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return link.OwedAnswer{}, ctx.Err()
		}
	}
}

// passOnOwed stores the owed answers for Collect. failure is that of the latest turn. The caller must have turnLock.
func (s *Session) passOnOwed(failure error) error {
	defer s.harness.arrivals.Wake()
	messages := s.chat.Owed()
	if len(messages) > 0 && errors.Is(failure, model.ErrUnavailable) {
		time.Sleep(endGrace)
	}
	for i, first := range messages {
		message, text := s.chat.Events[first], link.Cut(s.chat.AnswerTo(first).Text, link.MaxText)
		if i == len(messages)-1 && failure != nil && !errors.Is(failure, context.Canceled) { // the cause may name the owner's files and settings
			text += "\n\n(lnk: a background run or a subagent has ended, but the turn for it failed, and the agent's log says why)"
		}
		answer := link.OwedAnswer{ID: s.ID() + " " + message.Run, Conversation: message.Origin.Conversation, At: time.Now(), Text: strings.TrimSpace(text)}
		if answer.Text == "" || s.harness.owed().Has(answer.ID) {
			continue
		}
		if err := s.harness.owed().Put(spool.Item[link.OwedAnswer]{Key: answer.ID, Added: answer.At, Value: answer}); err != nil {
			return err
		}
	}
	return s.chat.ClearOwed()
}

// takeUp answers what an earlier harness has left of a conversation's background runs. The caller must have turnLock.
func (c *Client) takeUp(ctx context.Context) error {
	last := len(c.chat.Events) - 1
	owed := c.chat.Owed()
	if len(owed) > 0 && c.chat.CanContinue(owed[len(owed)-1]) {
		switch attempts, err := c.chat.CountAttempt(); {
		case err != nil:
			return err
		case attempts > maxAttempts:
			return errors.Join(errCutOff, c.passOnOwed(errCutOff))
		}
		return c.report(ctx, owed[len(owed)-1])
	}
	if event := c.chat.Events[last]; event.Kind == chat.Message && event.Run != "" { // otherwise it has been answered meanwhile
		return c.report(ctx, last)
	}
	return c.passOnOwed(nil)
}
