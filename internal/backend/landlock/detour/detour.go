//go:build linux

// Package detour makes a thread repeat a system call with other arguments.
//
// A seccomp listener can't change a call's arguments, and no process can make execve or chdir for another. So where
// a sandbox's path is elsewhere on the host, as /tmp is, the broker traces the thread for the length of that one call.
// Nothing depends on this for safety: the new call passes through the filter and Landlock like any other.
package detour

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// Call is a system call for a thread to make, in place of the one that it waits in.
type Call struct {
	Thread int
	Number uint64
	// Next is the address of the instruction after the thread's call, as seccomp reports it.
	Next uint64
	// Size is how many bytes of new memory the call needs.
	Size int
	// Change gets the address of that memory. It returns its content and the arguments.
	Change func(address uint64) ([]byte, [6]uint64)
	// IsExec is set if success replaces the thread's program.
	IsExec bool
	// Release ends the thread's wait with any error. Done is called just before the thread goes on.
	Release, Done func()
}

// Start makes the call in the background. It returns an error, and calls neither function, if the thread
// can't be traced, as when a debugger has it.
func Start(c Call) error {
	attached := make(chan error)
	go func() {
		// Only the thread that attached may trace. It ends with this goroutine, which also detaches it after a failure.
		runtime.LockOSThread()
		err := ptrace(unix.PTRACE_SEIZE, c.Thread, 0, unix.PTRACE_O_TRACESYSGOOD)
		if err == nil {
			err = unix.PtraceInterrupt(c.Thread)
		}
		if attached <- err; err != nil {
			return
		}
		c.Release()
		t := &tracee{id: c.Thread}
		err = t.repeat(c)
		if c.Done(); err == nil && t.detach() == nil {
			runtime.UnlockOSThread()
		} else if !errors.Is(err, errEnded) {
			// Its registers are not the program's.
			_ = unix.Kill(t.id, unix.SIGKILL)
		}
	}()
	return <-attached
}

var errEnded = errors.New("the thread has ended")

// tracee is a thread that is stopped just after its system call instruction.
type tracee struct {
	id    int
	saved registers
	mask  uint64
	// wasStopped is set if SIGSTOP came meanwhile, which can't be blocked.
	wasStopped bool
}

func (t *tracee) repeat(c Call) error {
	if _, err := t.wait(); err != nil {
		return err
	}
	if err := errors.Join(t.saved.get(t.id), signalMask(unix.PTRACE_GETSIGMASK, t.id, &t.mask), signalMask(unix.PTRACE_SETSIGMASK, t.id, new(^uint64(0)))); err != nil {
		return err
	}
	// If the interrupt ended the wait, arm64 has already stepped back to restart the call.
	t.saved.setNext(c.Next)
	size := uint64(c.Size)
	address, err := t.call(unix.SYS_MMAP, [6]uint64{0, size, unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS, ^uint64(0)})
	result := address
	if err == nil && address >= 0 {
		data, args := c.Change(uint64(address))
		local, remote := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}
		if _, err = unix.ProcessVMWritev(t.id, local, remote, 0); err == nil {
			result, err = t.call(c.Number, args)
		}
		if err != nil || c.IsExec && result == 0 {
			return err
		}
		_, err = t.call(unix.SYS_MUNMAP, [6]uint64{uint64(address), size})
	}
	if err != nil {
		return err
	}
	t.saved.setResult(result)
	return t.saved.set(t.id)
}

// call has the thread make one system call, and returns the result or the negated errno.
func (t *tracee) call(number uint64, args [6]uint64) (int64, error) {
	const firstRestart, lastRestart = -516, -512 // the kernel's ERESTART codes
	for {
		r := t.saved
		r.prepareCall(number, args)
		if err := r.set(t.id); err != nil {
			return 0, err
		}
		// It stops as it enters the call, and as it leaves.
		for stops := 0; stops < 2; {
			if err := unix.PtraceSyscall(t.id, 0); err != nil {
				return 0, err
			}
			isAtCall, err := t.wait()
			if err != nil {
				return 0, err
			}
			if isAtCall {
				stops++
			}
		}
		if err := r.get(t.id); err != nil {
			return 0, err
		}
		if result := r.result(); result < firstRestart || result > lastRestart {
			return result, nil
		}
	}
}

// wait returns when the thread has stopped. An exec gives it the ID of its process, so this waits for any tracee of the calling thread.
func (t *tracee) wait() (isAtCall bool, err error) {
	var status unix.WaitStatus
	id, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
	switch {
	case errors.Is(err, unix.EINTR):
		return t.wait()
	case err != nil || !status.Stopped():
		return false, errEnded
	}
	const event = 16 // the bit at which a ptrace event starts
	t.id, t.wasStopped = id, t.wasStopped || status>>event == 0 && status.StopSignal() == unix.SIGSTOP
	return status.StopSignal() == unix.SIGTRAP|0x80, nil
}

func (t *tracee) detach() error {
	err := signalMask(unix.PTRACE_SETSIGMASK, t.id, &t.mask)
	if t.wasStopped {
		_ = unix.Kill(t.id, unix.SIGSTOP)
	}
	return errors.Join(err, unix.PtraceDetach(t.id))
}
