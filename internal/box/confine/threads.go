//go:build linux

package confine

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// reserveThreads starts every thread that Go could want before the exec. Under
// a small limit on pids, starting one later would crash this process. The exec
// ends them all, so they take nothing from the command.
func reserveThreads() {
	// One processor, and no collector, need at most two threads besides this one.
	const spare = 3
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)
	var locked, done sync.WaitGroup
	locked.Add(spare)
	for range spare {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}
