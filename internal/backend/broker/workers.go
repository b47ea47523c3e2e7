//go:build linux

package broker

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

const (
	maxWorkers = 64
	// slowCall is how long all calls may wait behind one, before another worker receives them.
	slowCall = 2 * time.Millisecond
)

// pool manages the workers. One of them receives the next call and serves it, so that
// a lone caller pays for no second thread. Another joins when calls queue up.
type pool struct {
	// jobs reaches an idle worker. A nil job only asks it to receive.
	jobs                         chan func(*worker)
	workers                      atomic.Int32
	serving, receiving, watching atomic.Bool
	received                     atomic.Uint64
	wakeWatchdog                 chan struct{}
}

// worker is a thread in the sandbox's mount namespace. Its current folder is the broker's own /proc.
type worker struct {
	*Broker
	// lock is its own open file description of the ledger's lock file.
	lock  *os.File
	umask int
	// capabilities are those in effect between calls of withReadSearch.
	capabilities uint32
	lastCaller   threadCache
	buffer       [2 * unix.PathMax]byte
}

func (b *Broker) startPool() error {
	b.jobs, b.wakeWatchdog = make(chan func(*worker)), make(chan struct{}, 1)
	go b.watch()
	return b.startWorker(nil)
}

func (b *Broker) startWorker(first func(*worker)) error {
	b.workers.Add(1)
	entered := make(chan error)
	go func() {
		// The thread is never unlocked, so no other goroutine runs on it.
		runtime.LockOSThread()
		w := &worker{Broker: b, umask: -1}
		err := w.enter()
		if entered <- err; err == nil {
			w.work(first)
		}
		b.workers.Add(-1)
	}()
	return <-entered
}

// enter moves the calling thread into the sandbox's mount namespace, and drops its capabilities. With a view, there are neither.
func (w *worker) enter() (err error) {
	if w.lock, err = w.ledger.OpenLock(); err != nil {
		return err
	}
	var blocked unix.Sigset_t
	for _, signal := range []unix.Signal{unix.SIGURG, unix.SIGCHLD, unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGWINCH, unix.SIGCONT} {
		blocked.Val[0] |= 1 << (signal - 1)
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil); err != nil || w.View != nil {
		return err
	}
	w.capabilities = w.usualCapabilities()
	return errors.Join(
		os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_FS)),
		os.NewSyscallError("setns", unix.Setns(w.mountNamespace, unix.CLONE_NEWNS)),
		os.NewSyscallError("fchdir", unix.Fchdir(w.proc)),
		os.NewSyscallError("capset", setCapabilities(w.capabilities)))
}

// capReadSearch is the capability that lets a thread look into the user's own folders whatever their modes, which the command can change.
const capReadSearch = 1 << unix.CAP_DAC_READ_SEARCH

func setCapabilities(effective uint32) error {
	sets := [2]unix.CapUserData{{Effective: effective, Permitted: capReadSearch | capOverride}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// withReadSearch runs look with that capability, if the broker has it. No call is ever made for the command with it.
func (w *worker) withReadSearch(look func()) {
	if w.View != nil || setCapabilities(capReadSearch) != nil {
		look()
		return
	}
	look()
	if err := setCapabilities(w.capabilities); err != nil {
		panic(err) // the thread must not serve another call
	}
}

// work runs jobs, and between them receives and serves calls, unless another worker is receiving.
func (w *worker) work(job func(*worker)) {
	var n seccomp.Notification
	var last uint32
	for ; ; job = <-w.jobs {
		if job != nil {
			job(w)
		}
		for w.serving.Load() && w.receiving.CompareAndSwap(false, true) {
			err := w.listener.Receive(&n)
			w.receiving.Store(false)
			if err != nil {
				if _, ended := w.listener.State(); ended {
					w.serving.Store(false)
				}
				continue
			}
			// Calls queue up only behind those of other threads.
			if n.Thread != last {
				last = n.Thread
				if waiting, _ := w.listener.State(); waiting && !w.wakeIdle() && int(w.workers.Load()) < runtime.NumCPU() {
					_ = w.startWorker(nil)
				}
			}
			w.recordActivity()
			w.serve(&call{Notification: n})
		}
	}
}

func (b *Broker) wakeIdle() bool {
	select {
	case b.jobs <- nil:
		return true
	default:
		return false
	}
}

func (b *Broker) addReceiver() {
	if !b.wakeIdle() && b.workers.Load() < maxWorkers {
		// If no thread can be started, those that exist carry on.
		_ = b.startWorker(nil)
	}
}

// submit gives a job to a worker, and waits until one has taken it.
func (b *Broker) submit(job func(*worker)) {
	select {
	case b.jobs <- job:
		return
	default:
	}
	if b.workers.Load() >= maxWorkers || b.startWorker(job) != nil {
		b.jobs <- job
	}
}

func (b *Broker) recordActivity() {
	b.received.Add(1)
	if b.watching.CompareAndSwap(false, true) {
		b.wakeWatchdog <- struct{}{}
	}
}

// watch adds a receiver when a slow call has blocked the last one. It sleeps while the sandbox makes no calls.
func (b *Broker) watch() {
	for range b.wakeWatchdog {
		for b.serving.Load() {
			before := b.received.Load()
			time.Sleep(slowCall)
			isBusy := b.received.Load() != before
			if !isBusy && !b.receiving.Load() {
				b.addReceiver()
				continue
			}
			if b.keepLocksWhileBusy(isBusy); isBusy {
				continue
			}
			b.watching.Store(false)
			if b.received.Load() == before || !b.watching.CompareAndSwap(false, true) {
				break
			}
		}
		b.keepLocksWhileBusy(false)
	}
}
