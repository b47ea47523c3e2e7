package proxy

import (
	"sync"
	"sync/atomic"
	"time"
)

// window admits a number of calls in any 60 seconds.
type window struct {
	mu    sync.Mutex
	calls []time.Time // those of the last minute, oldest first
}

// take admits a call, or says how long until there is room. A limit of 0 is none.
func (w *window) take(limit int, now time.Time) (wait time.Duration) {
	if limit <= 0 {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.calls) > 0 && now.Sub(w.calls[0]) >= time.Minute {
		w.calls = w.calls[1:]
	}
	if len(w.calls) >= limit {
		return time.Minute - now.Sub(w.calls[len(w.calls)-limit])
	}
	w.calls = append(w.calls, now)
	return 0
}

type quota struct{ used atomic.Int64 }

func (q *quota) take(limit int64) bool {
	if q.used.Add(1) > limit {
		q.give()
		return false
	}
	return true
}

func (q *quota) give() { q.used.Add(-1) }
