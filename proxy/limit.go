package proxy

import (
	"sync"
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
