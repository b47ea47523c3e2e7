package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
)

// The limits that docs/approval.md states.
const (
	// answerTimeout is how long a question waits.
	answerTimeout = 120 * time.Second
	// MaxSize is the largest question, in bytes. A longer one is refused, never shortened.
	MaxSize = 256 << 10

	maxPending = 8
	// After maxUnapproved questions in a minute that got no yes, further ones are refused without asking.
	maxUnapproved  = 10
	noticeInterval = 10 * time.Second
	// pauseAfterWithdrawal delays the next prompt when a question leaves the terminal
	// unanswered, so that a yes meant for it can't answer another question.
	pauseAfterWithdrawal = 3 * time.Second
)

// The reasons why a question was not approved.
var (
	ErrDeclined  = errors.New("the user said no")
	ErrNever     = errors.New("it needs the user's yes, and approval is set to never")
	ErrTimeout   = errors.New("the user did not answer in 120 s")
	ErrTooMany   = errors.New("it needs the user's yes, and this sandbox has asked too much; try again in a minute")
	ErrTooLong   = errors.New("it needs the user's yes, and is longer than the 256 KiB that a question can show")
	ErrWithdrawn = errors.New("its call ended before an answer")
)

// Observer follows the questions that wait. It must not block.
type Observer interface {
	Asked(Question)
	// Resolved is called once for each question. If the answer is No, reason says why.
	Resolved(id string, answer Answer, reason error)
}

// Queue is one sandbox's approval queue. Set its fields before its first use.
type Queue struct {
	Sandbox string
	// Never answers no to everything.
	Never bool
	// Log records each answer. A yes that can't be recorded is a no.
	Log func(auditlog.Entry) error
	// Announce notifies the user that a question is waiting. It is called at most once in 10 s.
	Announce func(Question)
	// Prompt, if set, asks the user one question at a time, until ctx ends.
	// If it fails, the question is announced instead.
	Prompt func(ctx context.Context, q Question) (Answer, error)
	// Observer may be nil.
	Observer Observer
	// Guests, if there are any, are named before the details of a question.
	Guests Guests

	mu         sync.Mutex
	prompting  chan struct{} // full while a question is on the terminal
	pending    []*waiting
	unapproved []time.Time
	announced  time.Time
}

type waiting struct {
	Question
	answer chan Answer
}

// Ask waits for the user's answer. If the question is not approved, the error gives the reason.
func (a *Queue) Ask(ctx context.Context, q Question) (Answer, error) {
	answer, err := a.waitForAnswer(ctx, q)
	entry := auditlog.Entry{Kind: auditlog.Question, Host: q.Subject, Verdict: auditlog.Allowed, Rule: "answer " + string(answer)}
	if err != nil {
		entry.Verdict, entry.Rule, entry.Reason = auditlog.Blocked, "", err.Error()
	}
	if logErr := a.Log(entry); err == nil && logErr != nil {
		return No, fmt.Errorf("the answer can't be logged: %w", logErr)
	}
	return answer, err
}

func (a *Queue) waitForAnswer(ctx context.Context, q Question) (answer Answer, err error) {
	w, err := a.add(q)
	if err != nil {
		return No, err
	}
	if a.Observer != nil {
		a.Observer.Asked(w.Question)
		defer func() { a.Observer.Resolved(w.ID, answer, err) }()
	}
	ctx, cancel := context.WithDeadlineCause(ctx, w.Expires, ErrTimeout)
	defer cancel()
	go a.show(ctx, w.Question)
	select {
	case answer := <-w.answer:
		if answer == No {
			return No, ErrDeclined
		}
		return answer, nil
	case <-ctx.Done():
	}
	_ = a.Answer(w.ID, string(No)) // removes the question; an answer that came this late is ignored
	if errors.Is(context.Cause(ctx), ErrTimeout) {
		return No, ErrTimeout
	}
	return No, ErrWithdrawn
}

func (a *Queue) add(q Question) (*waiting, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.prompting == nil {
		a.prompting = make(chan struct{}, 1)
	}
	a.unapproved = slices.DeleteFunc(a.unapproved, func(at time.Time) bool { return time.Since(at) > time.Minute })
	switch {
	case a.Never:
		return nil, ErrNever
	case q.size() > MaxSize:
		return nil, ErrTooLong
	case len(a.pending) >= maxPending || len(a.unapproved) >= maxUnapproved:
		return nil, ErrTooMany
	case q.Choices == nil:
		q.Choices = []Answer{Yes, No}
	}
	q.ID, q.Sandbox, q.Expires = strings.ToLower(rand.Text()[:10]), a.Sandbox, time.Now().Add(answerTimeout)
	if warnings := a.Guests.warnings(); warnings != nil {
		q.Details = append(warnings, q.Details...)
	}
	w := &waiting{q.sanitized(), make(chan Answer, 1)}
	a.pending = append(a.pending, w)
	return w, nil
}

func (a *Queue) show(ctx context.Context, q Question) {
	if (a.Prompt == nil || !a.prompt(ctx, q)) && a.Announce != nil && a.awaitNotice(ctx) {
		a.Announce(q)
	}
}

// awaitNotice waits until another notice is allowed, and reports whether this question should give it.
func (a *Queue) awaitNotice(ctx context.Context) bool {
	a.mu.Lock()
	last := a.announced
	a.mu.Unlock()
	select {
	case <-time.After(time.Until(last.Add(noticeInterval))):
	case <-ctx.Done():
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if ctx.Err() != nil || !a.announced.Equal(last) {
		return false
	}
	a.announced = time.Now()
	return true
}

func (a *Queue) prompt(ctx context.Context, q Question) (answered bool) {
	select {
	case a.prompting <- struct{}{}:
		defer func() { <-a.prompting }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return false
	}
	answer, err := a.Prompt(ctx, q)
	if ctx.Err() != nil {
		time.Sleep(pauseAfterWithdrawal)
	}
	return err == nil && a.Answer(q.ID, string(answer)) == nil
}

// Pending returns the unanswered questions, oldest first.
func (a *Queue) Pending() []Question {
	a.mu.Lock()
	defer a.mu.Unlock()
	questions := make([]Question, len(a.pending))
	for i, w := range a.pending {
		questions[i] = w.Question
	}
	return questions
}

// Answer answers the question with this id.
func (a *Queue) Answer(id, typed string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.pending, func(w *waiting) bool { return w.ID == id })
	if i < 0 {
		return errors.New("that question no longer waits")
	}
	answer, err := a.pending[i].Parse(typed)
	if err != nil {
		return err
	}
	if answer == No {
		a.unapproved = append(a.unapproved, time.Now())
	}
	a.pending[i].answer <- answer
	a.pending = slices.Delete(a.pending, i, i+1)
	return nil
}
