package turn

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/chat"
	"github.com/lnk-sandbox/lnk/internal/link/prompt"
	"github.com/lnk-sandbox/lnk/internal/link/toolbox"
)

// mostUnprompted ends a chain of background runs that each start another.
const mostUnprompted = 20

// await brings a background run's end into the conversation, as a turn of its own.
func (w *Watcher) await(later func(context.Context) toolbox.Result) {
	done := make(chan struct{})
	w.Hold()
	w.mu.Lock()
	w.background[done] = w
	w.mu.Unlock()
	go func() {
		ctx := context.Background()
		event, err := w.accept(Message{From: prompt.Speaker{On: link.OnRun, Name: "a background run"}, Text: later(ctx).Text})
		if err == nil {
			err = w.Between(ctx, func(*chat.Chat) error { return w.report(ctx, event) })
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			log.Print("a background run got no answer: ", err)
			w.notice(err.Error())
		}
		w.Release()
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.background, done)
		close(done)
	}()
}

func (w *Watcher) report(ctx context.Context, event chat.Event) error {
	w.tell(event)
	if w.unprompted++; w.unprompted > mostUnprompted {
		return w.chat.Add(event)
	}
	_, err := w.run(ctx, event)
	return err
}

// Linger waits until each of its background runs has been answered, for as long as one call may take.
func (w *Watcher) Linger(ctx context.Context) {
	limit := time.After(w.harness.Turn.CallLimit())
	for {
		running := w.unanswered()
		if running == nil {
			return
		}
		select {
		case <-running:
		case <-ctx.Done():
			return
		case <-limit:
			w.notice("a background run has not ended, and is no longer waited for")
			return
		}
	}
}

func (w *Watcher) unanswered() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	for done, starter := range w.background {
		if w.owns(starter) {
			return done
		}
	}
	return nil
}
