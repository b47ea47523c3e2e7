package turn

import (
	"context"
	"errors"
	"log"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/chat"
	"github.com/lnk-sandbox/lnk/internal/link/prompt"
	"github.com/lnk-sandbox/lnk/internal/link/toolbox"
)

// mostUnprompted ends a chain of background runs that each start another.
const mostUnprompted = 20

// await brings a background run's end into the conversation, as a turn of its own.
func (s *Session) await(later func(context.Context) toolbox.Result) {
	done := make(chan struct{})
	s.Hold()
	s.mu.Lock()
	s.background = append(s.background, done)
	s.mu.Unlock()
	go func() {
		ctx := context.Background()
		event, err := s.accept(Message{From: prompt.Speaker{On: link.OnRun, Name: "a background run"}, Text: later(ctx).Text})
		if err == nil {
			err = s.Between(ctx, func(*chat.Chat) error { return s.report(ctx, event) })
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			log.Print("a background run got no answer: ", err)
			s.tell(chat.Event{Kind: Notice, Text: err.Error()})
		}
		s.Release()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.background = slices.DeleteFunc(s.background, func(c chan struct{}) bool { return c == done })
		close(done)
	}()
}

func (s *Session) report(ctx context.Context, event chat.Event) error {
	s.tell(event)
	if s.unprompted++; s.unprompted > mostUnprompted {
		return s.chat.Add(event)
	}
	_, err := s.run(ctx, event)
	return err
}

// Linger waits until every background run has been answered, for as long as one call may take.
func (s *Session) Linger(ctx context.Context) {
	limit := time.After(s.harness.Turn.CallLimit())
	for {
		s.mu.Lock()
		running := slices.Clone(s.background)
		s.mu.Unlock()
		if len(running) == 0 {
			return
		}
		select {
		case <-running[0]:
		case <-ctx.Done():
			return
		case <-limit:
			s.tell(chat.Event{Kind: Notice, Text: "a background run has not ended, and is no longer waited for"})
			return
		}
	}
}
