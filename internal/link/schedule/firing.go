package schedule

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
)

// outcome is how a turn ended.
type outcome struct {
	schedule string
	answer   delivery.Answer
	err      error
}

// finalError is a failure that is not retried.
type finalError struct{ error }

func (sc *scheduler) startTurn(ctx context.Context, s Schedule) {
	// The context outlives a turn that has ended by itself, since the answers to its background runs come later.
	firing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, cancel)
	sc.running[s.ID] = cancel
	sc.turns.Go(func() {
		answer, err := sc.turn(firing, s)
		unhook()
		sc.ended <- outcome{s.ID, answer, err}
	})
}

func (sc *scheduler) turn(ctx context.Context, s Schedule) (answer delivery.Answer, err error) {
	if _, err := s.timing(); err != nil && s.Cron != "" {
		return answer, finalError{err}
	}
	// Subagents and further schedules answer to the origin's conversation.
	origin := link.Origin{On: link.OnSchedule, Account: s.Maker.Origin.Account, Schedule: s.ID, Hops: s.Maker.Origin.Hops}
	if !s.To.Terminal {
		switch address, err := sc.outbox().Resolve(s.To.Address); {
		case err == nil:
			origin.Conversation = address.Conversation()
		case s.Maker.isGuest() && errors.Is(err, outbox.ErrNoChat): // its maker may no longer use the agent
			return answer, finalError{err}
		case s.Maker.isGuest():
			return answer, err
		}
	}
	r, err := sc.read()
	if err != nil {
		return answer, err
	}
	answer, err = sc.deliver(ctx, sc.Handle, delivery.Message{
		ID: s.Firing.ID, Conversation: delivery.Fresh, Text: s.Prompt, Origin: origin, Tools: s.Maker.Tools, Limit: maxLength,
		Speaker: link.Speaker{Kind: link.KindSchedule, Standing: s.Maker.Standing, Name: s.ID, On: link.OnSchedule},
		Guest:   s.guest(), Keep: r.unreadChats(), OnLater: func(text string) { sc.passOnLater(s, text) },
	})
	if delivery.IsFinal(err) {
		err = finalError{err}
	}
	return answer, err
}

// finish passes on the answer and ends the firing, or plans its retry.
func (sc *scheduler) finish(o outcome) error {
	return sc.editSchedule(o.schedule, func(r *record, s *Schedule) {
		if s.Firing == nil { // the file was edited by hand
			return
		}
		if o.err == nil {
			r.forgetFailure(s.ID)
			sc.passOn(r, s.To, s.Firing.ID, Unread{s.ID, sc.now(), textOf(o.answer), o.answer.Chat})
		} else if retries := sc.fail(r, s, o.err); retries {
			return
		}
		if s.Firing = nil; s.Next.IsZero() {
			r.remove(s.ID)
		}
	})
}

func (sc *scheduler) fail(r *record, s *Schedule, cause error) (retries bool) {
	const longest = 500
	now, reason := sc.now(), link.Cut(sanitize.Line(cause.Error()), longest)
	r.addFailure(Failure{s.ID, now, reason})
	sc.notice("the schedule " + s.ID + " failed: " + reason)
	if _, isFinal := errors.AsType[finalError](cause); !isFinal && s.Firing.Failures < maxRetries {
		s.Firing.RetryAt = now.Add(firstRetry << s.Firing.Failures)
		s.Firing.Failures++
		return true
	}
	// Only the owner is told, since the reason may name the owner's files and settings.
	text := fmt.Sprintf("(lnk: the schedule %s, %q, failed: %s)", s.ID, s.Summary(), reason)
	sc.passOn(r, Destination{Terminal: s.To.Terminal}, s.Firing.ID+"/failure", Unread{Schedule: s.ID, At: now, Text: text})
	return false
}

func textOf(answer delivery.Answer) string {
	text := answer.Text
	for _, notice := range answer.Notices {
		text += "\n\n(lnk: " + notice + ")"
	}
	return strings.TrimSpace(text)
}

// passOn sends an answer, which arrives once for each key, or else keeps it in r.
func (sc *scheduler) passOn(r *record, to Destination, key string, answer Unread) {
	if answer.Text == "" {
		return
	}
	if !to.Terminal {
		err := sc.outbox().Send(outbox.Letter{Key: key, To: to.Address, Text: answer.Text})
		if err == nil {
			return
		} else if to.Service != "" || !errors.Is(err, outbox.ErrNoChat) {
			sc.notice(fmt.Sprintf("the answer to the schedule %s is kept for `lnk agent chat%s`: %v", answer.Schedule, sc.Flag(), err))
		}
	}
	answer.Text = outbox.Shorten(answer.Text)
	for _, old := range r.keep(answer) {
		sc.notice(fmt.Sprintf("too much is unread, so this answer to the schedule %s, of %s, is only here: %s", old.Schedule, old.At.Format(time.DateTime), sanitize.Text(old.Text)))
	}
}

func (sc *scheduler) passOnLater(s Schedule, text string) {
	err := sc.edit(func(r *record) error {
		sc.passOn(r, s.To, "", Unread{Schedule: s.ID, At: sc.now(), Text: text})
		return nil
	})
	if err != nil {
		sc.notice("a later answer to the schedule " + s.ID + " was not kept: " + err.Error())
	}
}
