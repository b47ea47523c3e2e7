package bridge

import (
	"context"
	"time"

	"github.com/fsnotify/fsnotify"
)

// onChange calls check now, and again whenever an entry of one of the folders may have changed, until ctx ends.
func onChange(ctx context.Context, check func(), dirs ...string) {
	// The timer finds what the kernel does not report, as when the user has no watches left.
	interval := 500 * time.Millisecond
	var changes <-chan fsnotify.Event
	var overflows <-chan error
	if kernel, err := fsnotify.NewWatcher(); err == nil {
		defer kernel.Close()
		for _, dir := range dirs {
			if err == nil {
				err = kernel.Add(dir)
			}
		}
		if changes, overflows = kernel.Events, kernel.Errors; err == nil {
			interval = 5 * time.Second
		}
	}
	for ticks := time.Tick(interval); ctx.Err() == nil; {
		check()
		select {
		case <-ctx.Done():
		case <-changes:
		case <-overflows:
		case <-ticks:
		}
	}
}

// sleep waits for a time, or until early is closed. It reports whether ctx has not ended.
func sleep(ctx context.Context, wait time.Duration, early <-chan struct{}) bool {
	if wait > 0 {
		select {
		case <-ctx.Done():
		case <-early:
		case <-time.After(wait):
		}
	}
	return ctx.Err() == nil
}
