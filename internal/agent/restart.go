package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/sandbox"
)

// Restart makes a background agent's supervisor run its harness anew, with the keys and arguments of its start.
// It starts an agent that is not running.
func (r StartRequest) Restart(ctx context.Context) error {
	unlock, err := r.Lock()
	if err != nil {
		return err
	}
	answer, err := r.ask(request{Restart: true})
	unlock()
	printAll(r.Notice, answer.Notices)
	switch {
	case err != nil:
		return err
	case answer.Outcome == notRunning:
		return r.Start(ctx)
	case answer.Outcome != restarted:
		return fault.New(fault.Refused, "%s was started by an earlier lnk", r.Name).Fix("run `lnk agent stop%[1]s`, and then `lnk agent start%[1]s`", r.Flag())
	}
	r.Notice(r.Name + " was restarted")
	return nil
}

// launchForRestart refuses a restart that would fail, while the harness still runs.
func (s *Supervisor) launchForRestart() (*Launch, error) {
	if s.Interactive {
		return nil, fault.New(fault.Refused, "%s runs in a terminal", s.Name).Fix("end it there or with `lnk agent stop%s`, and start it again", s.Flag())
	}
	next, err := s.OpenLaunch("", s.notify)
	if err == nil {
		err = cmp.Or(next.CheckStart(false), next.checkAsked(), next.checkSecrets())
	}
	if err == nil && next.Harness.Interactive {
		err = fault.New(fault.Refused, "%s needs a terminal", next.Harness.Name).Fix("run `lnk agent start%s` in one", s.Flag())
	}
	if err != nil {
		return nil, fmt.Errorf("%s keeps running, since it could not start again: %w", s.Name, err)
	}
	return next, nil
}

var errKilled = errors.New("`lnk sandbox kill` ended it during its restart")

// endAfterKill ends the agent, and fails the request that was restarting it. With no reply, that would start the agent anew.
func (s *Supervisor) endAfterKill(id string) (sandbox.Result, error) {
	s.record.Reply = replyTo(id, fault.New(fault.NotRunning, "%s is stopped, since %w", s.Name, errKilled).Fix("run `lnk agent start%s`", s.Flag()))
	return s.ended(byKill)
}

// restart ends the harness, and runs next in its place unless the user has killed its sandbox meanwhile.
func (s *Supervisor) restart(ctx context.Context, next *Launch) error {
	s.notify(s.restartNotice(s.record.Status))
	if s.current.stop(); s.current.wasKilled() {
		return errKilled
	}
	printAll(s.notify, next.TurnNotices())
	return s.start(ctx, next)
}
