package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/cli/summary"
	"github.com/lnk-sandbox/lnk/sandbox"
)

// runInForeground runs a sandbox on lnk's own streams and signals, prints its summary, and returns its status as an exitStatus.
func runInForeground(cmd *cobra.Command, o sandbox.Options) error {
	o.Stdin, o.Stdout, o.Stderr = os.Stdin, os.Stdout, os.Stderr
	result, err := superviseWithSignals(cmd.Context(), o, nil)
	if err != nil {
		return err
	}
	printer := summary.Printer{Notice: o.Notice, Dir: o.Dir, Explain: o.Trace}
	printer.Print(result.Result)
	if o.Trace && !result.Files.Traced {
		notifier(cmd)("--explain needs the file broker, which this sandbox does not have; `lnk sandbox learn` can guess from the command's error messages")
	}
	if o.Bundle == "" {
		printer.PrintCommandsHint(o.Spec, result.Result)
	}
	return result.status()
}

// superviseWithSignals runs a sandbox and forwards lnk's signals to it. Unless started is nil, it is called once the command runs.
func superviseWithSignals(ctx context.Context, o sandbox.Options, started func(*sandbox.Sandbox)) (ending, error) {
	return forwardSignalsTo(ctx, func(ctx context.Context) (signalledCommand, error) {
		box, err := sandbox.Start(ctx, o)
		if err == nil && started != nil {
			started(box)
		}
		return box, err
	})
}

// signalledCommand is a sandbox's main command, or another one in it.
type signalledCommand interface {
	Signal(os.Signal) error
	Wait() (sandbox.Result, error)
}

// forwardSignalsTo starts a command and waits for it. A signal that arrives during a slow start cancels the start.
func forwardSignalsTo(ctx context.Context, start func(context.Context) (signalledCommand, error)) (ending, error) {
	signals := make(chan os.Signal, 16)
	// A signal that lnk inherited as ignored, as under nohup, stays ignored in the command.
	signal.Notify(signals, slices.DeleteFunc(forwardedSignals(), signal.Ignored)...)
	// That takes most of a millisecond, for which lnk's exit need not wait.
	defer func() { go signal.Stop(signals) }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var box signalledCommand
	var err error
	var signalled atomic.Bool
	running := make(chan struct{})
	go func() {
		select {
		case <-running:
		case <-time.After(slowStart):
			interruptStart(signals, running, cancel)
		}
		for err == nil {
			select {
			case received := <-signals:
				signalled.CompareAndSwap(false, received == os.Interrupt)
				_ = box.Signal(received)
			case <-ctx.Done():
				return
			}
		}
	}()
	box, err = start(ctx)
	close(running)
	if err != nil {
		blameSignal(signals, cancel)
	}
	if status, ok := errors.AsType[exitStatus](context.Cause(ctx)); ok && err != nil {
		return ending{sandbox.Result{Status: int(status)}, true}, nil
	} else if err != nil {
		return ending{}, err
	}
	result, waitErr := box.Wait()
	return ending{result, signalled.Load()}, waitErr
}

const (
	// slowStart is how long a signal waits for the command to start. After that it cancels the start, which may be pulling an image.
	slowStart = time.Second
	// stuckStart is how long the cancellation may take. A system call into a hung mount never returns.
	stuckStart        = 3 * time.Second
	statusInterrupted = 128 + int(syscall.SIGINT)
)

// blameSignal makes a pending signal the cause of a failed start. One for lnk's whole job also ends a process that lnk has only just forked.
func blameSignal(signals chan os.Signal, cancel context.CancelCauseFunc) {
	signal.Stop(signals) // This waits for those that are on their way.
	for {
		select {
		case received := <-signals:
			if number, _ := received.(syscall.Signal); slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}, number) {
				cancel(exitStatus(128 + int(number)))
			}
		default:
			return
		}
	}
}

func interruptStart(signals <-chan os.Signal, running <-chan struct{}, cancel context.CancelCauseFunc) {
	var status exitStatus
	var stuck <-chan time.Time
	for tick := time.Tick(slowStart); ; {
		select {
		case <-running:
			return
		case <-tick:
			collectSignals()
		case received := <-signals:
			number, _ := received.(syscall.Signal)
			status, stuck, signals = exitStatus(128+int(number)), time.After(stuckStart), nil
			cancel(status)
		case <-stuck:
			// The next run cleans up after this one, as it does after a kill.
			os.Exit(int(status))
		}
	}
}

// ending is how a sandbox in the foreground ended.
type ending struct {
	sandbox.Result
	// signalled is set if lnk itself got a SIGINT.
	signalled bool
}

// interruptError is the status of a command that the user has interrupted.
type interruptError struct {
	// wholeJob is set if the Ctrl-C went to the sandbox's terminal, so that the other processes of lnk's job have not seen it.
	wholeJob bool
}

func (e interruptError) Error() string { return e.Unwrap().Error() }
func (interruptError) Unwrap() error   { return exitStatus(statusInterrupted) }

// status reports an interrupt only if the user caused one. A command that just exits with 130 can't interrupt the user's shell.
func (e ending) status() error {
	if e.Interrupted || e.signalled && e.Status == statusInterrupted {
		return interruptError{wholeJob: e.Interrupted}
	}
	return exitStatus(e.Status)
}
