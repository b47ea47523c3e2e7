package move

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// stopTime is more than a harness gets between SIGTERM and its end.
const stopTime = 15 * time.Second

// departure is one move, on the source machine.
type departure struct {
	agent.Handle
	notice func(string)
}

func (d departure) lock() string { return d.User.State("agents", d.Name, "move.lock") }

// Standby waits until a move ends in any way, and starts the agent again if it has not moved.
func Standby(handle agent.Handle, args []string) error {
	d := departure{handle, func(string) {}}
	unlock, err := store.Lock(d.lock())
	if err != nil {
		return err
	}
	defer unlock()
	r, err := readRecord(d.MoveRecordPath())
	if err != nil || r.Phase == "" {
		return err
	}
	if moved, err := d.settle(context.Background(), &r); err != nil || moved {
		return err
	}
	return d.resume(r, args)
}

// settle finds out which machine has the agent. If the destination does, it retires the copy here. Otherwise it sets the
// record's phase to stopped.
func (d departure) settle(ctx context.Context, r *record) (moved bool, err error) {
	host := r.Route.Host
	if r.Phase == starting || r.Phase == committing {
		moved, err = r.Route.settle(ctx, d.User, r.ID, r.Name)
		switch {
		case err != nil && r.Phase == committing:
			return false, fault.New(fault.BadState, "%s can't be asked whether it has taken %s over, so the copy here stays stopped, with all its files (%s)", host, d.Name, causeOf(err)).
				Fix("once it can be reached, run this command again; if it is gone for good, remove %s", d.MoveRecordPath())
		case err != nil:
			d.notice(fmt.Sprintf("%s can't be reached; waiting until its copy has surely stopped itself", host))
			time.Sleep(min(time.Until(r.Over), r.Route.Timeout+stopTime))
		}
		if moved = moved && r.Phase == committing; !moved {
			d.notice(fmt.Sprintf("if it ran on %s for a moment, that copy is kept there in %s", host, asidePath("~", r.Name, "recalled-"+r.ID)))
			return false, r.advance(stopped, d.MoveRecordPath())
		}
	}
	if r.Phase == stopped {
		return false, nil
	}
	aside, err := setAside(d.User, d.Name, r.ID)
	if err == nil {
		err = d.MarkMoved(host)
	}
	if err != nil {
		return true, fault.New(fault.BadState, "%s is on %s now, but can't be retired here: %w", d.Name, host, err).Fix("see to that, and run this command again")
	}
	how := "is, stopped as it was,"
	if r.Ran {
		how = "runs"
	}
	d.notice(fmt.Sprintf("%s %s on %s now; its old folder, logins and all, is kept in %s until you remove it",
		r.Name, how, host, aside))
	return true, os.Remove(d.MoveRecordPath())
}

func causeOf(err error) string {
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		err = failure.Cause
	}
	return sanitize.Line(err.Error())
}

// resume removes the record, and starts the agent if it was running.
func (d departure) resume(r record, args []string) error {
	unlock, err := d.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(d.MoveRecordPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if status, err := d.Status(); err != nil || status.Active() || !r.Ran {
		return err
	}
	return d.Spawn(args, d.notice)
}

// awaitResume lets the standby start the agent, if there is one, and reports the agent's state.
func (d departure) awaitResume(r record, noStandby bool) error {
	for until := time.Now().Add(time.Minute); r.Ran && !noStandby && time.Now().Before(until); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Lstat(d.MoveRecordPath()); err != nil {
			break
		}
	}
	if err := d.resume(r, nil); err != nil {
		return fmt.Errorf("%s is still here with all its files, but did not start again: %w", d.Name, err)
	}
	how := " is still here"
	if r.Ran {
		how = " runs here again"
	}
	d.notice(d.Name + how + ", with all its files")
	return nil
}
