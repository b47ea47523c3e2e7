package bridge

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
)

const (
	firstDelay   = time.Second
	longestDelay = time.Minute
	// refusedDelay is long, since a service may ban a bot that keeps trying a bad token.
	refusedDelay = 5 * time.Minute
)

func growingDelay(failures int) time.Duration {
	return min(firstDelay<<min(failures, 10), longestDelay)
}

// health is the state of a session's two directions.
type health struct {
	mu                 sync.Mutex
	receiving, sending connections.Health
	recorded           connections.Health
	// quietUntil is the end of the wait that the service last asked a sender for.
	quietUntil time.Time
}

// setHealth changes one direction, and records the worse of the two.
func (s *session) setHealth(direction *connections.Health, next connections.Health) {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if next.Since = direction.Since; next.State != direction.State {
		next.Since = time.Now()
	}
	*direction = next
	shown := h.receiving
	if shown.Problem == "" && h.sending.Problem != "" {
		shown = h.sending
	}
	if shown == h.recorded {
		return
	}
	if shown.State != h.recorded.State && shown.State != connections.Connecting {
		s.logf("%s%s", shown.State, prefixed(": ", shown.Problem))
	}
	h.recorded = shown
	if err := s.store.WriteHealth(s.service(), shown); err != nil {
		s.logf("can't record its state: %v", err)
	}
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// backOff shows a failure in the status, and waits before the next attempt: as long as the service asks, or else longer with
// each failure. It reports whether ctx has not ended.
func (s *session) backOff(ctx context.Context, direction *connections.Health, err error, failures int) bool {
	state, wait, early := connections.Down, growingDelay(failures), s.network.opened()
	if limit, ok := errors.AsType[*connection.RateLimitError](err); ok {
		state, wait, early = connections.RateLimited, cmp.Or(max(limit.Wait, 0), wait), nil
	} else if refusal, ok := errors.AsType[*connection.CredentialError](err); ok {
		state, wait, early = connections.Refused, refusedDelay, nil
		err = errors.New(refusal.Cause + "." + prefixed(" ", refusal.Remedy) + " Then run `" + s.store.Command("connect", s.service()) + "`.")
	} else {
		err = cmp.Or(s.network.check(s.adapter), err)
	}
	retry := time.Now().Add(wait)
	if state == connections.RateLimited && direction == &s.health.sending {
		s.health.keepQuietUntil(retry)
	}
	s.setHealth(direction, connections.Health{State: state, Problem: s.tokens.Redact(err.Error()), Retry: retry})
	return sleep(ctx, wait, early)
}

func (h *health) keepQuietUntil(until time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if until.After(h.quietUntil) {
		h.quietUntil = until
	}
}

func (h *health) quietFor() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Until(h.quietUntil)
}

// request makes a request to the service until it succeeds, the service rejects it, or ctx ends.
func (s *session) request(ctx context.Context, attempt func(context.Context) error) error {
	const timeout = 2 * time.Minute
	for failures := 0; sleep(ctx, s.health.quietFor(), nil); failures++ {
		limited, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(limited)
		cancel()
		if err == nil || errors.Is(err, connection.ErrRejected) {
			s.setHealth(&s.health.sending, connections.Health{State: connections.Connected})
			return err
		}
		if ctx.Err() == nil {
			s.backOff(ctx, &s.health.sending, err, failures)
		}
	}
	if s.health.quietFor() <= 0 { // nobody may be left to find that the failure is over
		s.setHealth(&s.health.sending, connections.Health{State: connections.Connected})
	}
	return ctx.Err()
}
