//go:build linux

package broker

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/disk"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/internal/undo/recorder"
)

// A handler returns nil, an errno for the caller, or one of these.
var (
	errPassToKernel  = trap.ErrPassToKernel
	errReplied       = trap.ErrReplied
	errNeedExclusive = errors.New("the call must start again, under the exclusive lock")
	errLockBusy      = errors.New("another sandbox has the lock")
	errPathChanged   = errors.New("the path changed while it was resolved")
	errRetryLater    = trap.ErrRetryLater
)

const (
	// maxLockWait bounds the wait for a lock, and for a path to stop changing.
	maxLockWait = 10 * time.Second
	maxBackoff  = 20 * time.Millisecond
	// errRestart is the kernel's ERESTARTSYS: after the signal's handler, the call is repeated or fails with EINTR.
	errRestart unix.Errno = 512
)

// call is one trapped system call, made by a thread of the sandbox: the caller. Until the caller has its reply,
// the handler may be run any number of times. The broker's own work uses a call with no caller, whose ID is 0.
type call struct {
	*worker
	seccomp.Notification
	// exclusive is set if the call takes its locks exclusively; see lock.go.
	exclusive bool
	// lastPath is the last path argument that was read, and closeOnExec is an open's flag.
	lastPath    string
	closeOnExec bool
	// neverPassToKernel is set for a call that the broker must make itself, even in a free area.
	neverPassToKernel bool
	// backoff is the delay before the next try, once the call has had to wait.
	backoff time.Duration
	// fifo is the reading end of a FIFO whose writer has yet to come, or 0.
	fifo int
	// approval is set while one change of a checkout waits for the user's answer.
	approval *checkoutApproval
	// checkoutToApprove is the checkout whose approval the call waits for, and failedApply a `git apply` that it broke off. serve may abort them.
	checkoutToApprove, failedApply *checkout
	attempt
}

// attempt is the state that lasts for one run of a handler.
type attempt struct {
	takenLocks
	// toClose are the descriptors that were opened to resolve paths.
	toClose    []int
	status     *threadStatus
	cachedDisk *disk.Disk
	// unresolved is the path at which resolving stopped, if it did.
	unresolved string
	// truncates is set for an open whose file is emptied only once the caller has room for the descriptor.
	truncates bool
	// isSymlinkProbe is set for the symlink with which git tests whether the file system has symlinks.
	isSymlinkProbe bool
	// crossedUnlocked is set if a walk with trackUnlocked has passed a folder that the sandbox can change without taking a lock.
	crossedUnlocked bool
	// usesSharedUmask is set while the attempt keeps the process's umask from changing.
	usesSharedUmask bool
	// newGitDir is the folder that the call turns into a git directory, if any.
	newGitDir string
	recorded  recorder.Call
}

// serve runs the handler of a call, and replies to the caller. A call that must wait is served again later, so it blocks no worker.
func (w *worker) serve(c *call) {
	c.worker = w
	if w.hasStages.Load() {
		w.finishClosedStages()
	}
	if w.listener.Interruptible {
		defer w.oneCallAtATime(c.Thread)()
		if c.repeatReply() {
			return
		}
	}
	err := c.run(w.handlers[c.Call.Number])
	if errors.Is(err, errRetryLater) {
		if err = c.interruption(); err == nil {
			c.backoff = min(max(2*c.backoff, maxBackoff/32), maxBackoff)
			time.AfterFunc(c.backoff, func() { w.submit(func(w *worker) { w.serve(c) }) })
			return
		}
	}
	if c.fifo != 0 {
		_ = unix.Close(c.fifo)
	}
	if c.approval != nil {
		c.withdraw(c.approval.question)
	}
	if c.failedApply != nil || c.checkoutToApprove != nil {
		// A git that gets a signal while it waits cleans up after itself, unless it has no lock or is killed.
		w.abortCheckouts(func(co *checkout) bool {
			return co == c.failedApply || co == c.checkoutToApprove && co.isWaiting && (co.lock == "" || errors.Is(err, errReplied))
		})
	}
	switch {
	case errors.Is(err, errReplied):
	case errors.Is(err, errPassToKernel):
		_ = w.listener.Continue(c.ID)
	case err == nil:
		c.succeed(0)
	default:
		_ = w.listener.Return(c.ID, 0, errnoOf(err))
	}
}

// run repeats a handler until it gets the lock that it needs, and its path stops changing.
func (c *call) run(serve handler) error {
	var deadline time.Time
	for backoff := 20 * time.Microsecond; ; backoff = min(2*backoff, time.Millisecond) {
		err := serve(c)
		c.endAttempt()
		switch {
		case errors.Is(err, errNeedExclusive):
			c.exclusive = true
		case !errors.Is(err, errLockBusy) && !errors.Is(err, errPathChanged):
			return err
		case deadline.IsZero():
			deadline = time.Now().Add(maxLockWait)
		case time.Now().After(deadline):
			return unix.EBUSY
		default:
			time.Sleep(backoff)
		}
	}
}

// int returns a system call's argument as a C int, and mode returns one as a file mode.
func (c *call) int(arg int) int { return int(int32(c.Call.Args[arg])) }

func (c *call) mode(arg int) uint32 { return uint32(uint16(c.Call.Args[arg])) }

// closeLater passes on the result of an open, and closes the descriptor when the attempt ends.
func (c *call) closeLater(fd int, err error) (int, error) {
	if err == nil {
		c.toClose = append(c.toClose, fd)
	}
	return fd, err
}

// disk returns the files as the rules see them. Its errors add up over the attempt.
func (c *call) disk() *disk.Disk {
	if c.cachedDisk == nil {
		c.cachedDisk = c.disks.Disk()
	}
	return c.cachedDisk
}

// checkPending fails if the caller is gone, since its ID may then be another thread's. Call it between reading from the caller and acting for it.
func (c *call) checkPending() error {
	if c.ID != 0 && !c.listener.Pending(c.ID) {
		return errReplied
	}
	return nil
}

func (c *call) endAttempt() {
	if c.recorder != nil {
		c.recorder.Finish(&c.recorded)
	}
	if c.usesSharedUmask {
		c.sharedUmask.inUse.RUnlock()
	}
	c.unlock()
	c.useCapabilities(c.usualCapabilities())
	for _, fd := range c.toClose {
		_ = unix.Close(fd)
	}
	c.attempt = attempt{toClose: c.toClose[:0]}
}

// interruption returns the error with which a signal would end the wait, if one is pending.
func (c *call) interruption() error {
	defer c.endAttempt()
	status, err := c.callerStatus()
	switch {
	case err != nil || c.checkPending() != nil:
		return errReplied
	// Only a thread that is sure to handle a signal may see errRestart.
	case status.ownSignals != 0 || status.sharedSignals != 0 && status.threads == 1:
		return errRestart
	case status.sharedSignals != 0 && c.Thread == status.process && c.backoff == maxBackoff:
		return unix.EINTR
	}
	return nil
}

func errnoOf(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}
