package supervisor

import (
	"cmp"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/supervisor/advice"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
)

// FileSummary is what the file broker reported during a run.
type FileSummary struct {
	// Refusals are in the order of their first occurrence, and may repeat.
	Refusals []advice.Advice
	// Events are the broker's other reports.
	Events []event.Event
	// Traced is set if Options.Trace took effect.
	Traced bool
}

// fileRecorder implements linux.FileObserver. It writes the broker's events to the log, and collects them for the summary.
type fileRecorder struct {
	supervisor *Supervisor
	policy     advice.Policy

	mu sync.Mutex
	// advisor is created for the first refusal, so that other runs don't pay for it.
	advisor  *advice.Advisor
	isTraced bool
	// whole collects for the whole run, and tallies for that and for each running exec.
	whole   fileTally
	tallies map[*fileTally]bool
	// unapproved has, for each path of a checkout, the reason why it was last refused.
	unapproved map[string]error
	// notSaved counts the changes that can't be undone.
	notSaved int
}

func newFileRecorder(s *Supervisor) *fileRecorder {
	r := &fileRecorder{supervisor: s, policy: s.plan.AdvicePolicy(), unapproved: map[string]error{}}
	r.tallies = map[*fileTally]bool{&r.whole: true}
	return r
}

func (r *fileRecorder) StartedTracing() { r.isTraced = true }

// Record logs an event at once. A refusal stands whether or not it can be logged.
func (r *fileRecorder) Record(e event.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := auditlog.Entry{Kind: auditlog.File, Path: e.Path, Program: e.Program, Verdict: auditlog.Allowed}
	var refusal advice.Advice
	switch e.Kind {
	case event.Refused:
		var isReal bool
		if refusal, isReal = r.explain(e); !isReal {
			return
		}
		entry.Verdict, entry.Op, entry.Path = auditlog.Blocked, OperationName(e.Op), refusal.Path
		entry.Reason, entry.Flag = refusal.Reason, refusal.Grant.String()
		r.supervisor.events.Refuse(events.Refusal{
			Kind: auditlog.File, Op: entry.Op, Path: refusal.Path, Program: e.Program,
			Reason: refusal.Reason, Grant: events.GrantOf(refusal.Grant), Remedy: refusal.Remedy, Concern: events.ConcernOf(refusal.Concern),
		})
	case event.NewRemote:
		entry.Reason = "git added the remote " + e.Detail
	case event.CheckedOut:
		entry.Op, entry.Reason = OperationName(e.Op), "git checked out this protected file"
	case event.RolledBack:
		entry.Verdict, entry.Reason = auditlog.Blocked, "a refused checkout was undone"
		if e.Detail != "" {
			entry.Reason += ", but not all could be put back: " + e.Detail
		}
	case event.Displaced:
		entry.Op = OperationName(rules.Remove)
		entry.Reason = "PostgreSQL's pid file was removed from outside the sandbox, as a second server does when it starts there, " +
			"so lnk shut down the server inside to keep the data intact"
		r.supervisor.notice.Printf(notice.ServerShutDown, "%s: %s", sanitize.Word(e.Path), entry.Reason)
	case event.NotSaved:
		r.announceNotSaved(e)
		entry.Reason = "this change can't be undone: " + e.Detail
		_ = r.supervisor.log.Append(entry)
		return
	case event.Unsupported:
		r.supervisor.notice.Printf(notice.PartlyEnforced, "with the Landlock back end, %s; the container back end has no such limit", sanitize.Line(e.Detail))
		return
	case event.Overflow:
		entry.Verdict, entry.Reason = auditlog.Limited, "there were more different events than are logged"
	}
	for tally := range r.tallies {
		tally.add(e, refusal)
	}
	_ = r.supervisor.log.Append(entry)
}

// OperationName returns the word for an operation in the log and in reports. Creating, linking and changing a mode all count as writing.
func OperationName(op rules.Op) string {
	names := map[rules.Op]string{rules.Read: "read", rules.Execute: "execute", rules.Remove: "remove", rules.Rename: "rename"}
	return cmp.Or(names[op], "write")
}

func (r *fileRecorder) explain(e event.Event) (refusal advice.Advice, isReal bool) {
	if r.advisor == nil {
		r.advisor = advice.New(r.policy)
	}
	refusal, isReal = r.advisor.Explain(e)
	// The broker adds a detail about such a path only during a checkout.
	if e.Detail != "" && (e.Rule == rules.ToolFile || e.Rule == rules.Protected) {
		cause := r.unapproved[e.Path]
		if refusal.Remedy = checkoutRemedy(cause); cause != nil {
			refusal.Reason += " (" + cause.Error() + ")"
		}
	}
	return refusal, isReal
}

// track collects the events until the result is called.
func (r *fileRecorder) track() (end func() FileSummary) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tally := &fileTally{}
	r.tallies[tally] = true
	return func() FileSummary {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.tallies, tally)
		return r.conclude(tally)
	}
}

// conclude needs the lock.
func (r *fileRecorder) conclude(tally *fileTally) FileSummary {
	summary := tally.summary()
	if summary.Traced = r.isTraced; r.advisor != nil && len(summary.Refusals) > 0 {
		summary.Refusals = r.advisor.Conclude(summary.Refusals)
	}
	return summary
}

// soFar returns what has been collected for the whole run, which goes on.
func (r *fileRecorder) soFar() FileSummary {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.conclude(&r.whole)
}

// summary is called after the broker's last event.
func (r *fileRecorder) summary() FileSummary {
	r.mu.Lock()
	defer r.mu.Unlock()
	summary := r.conclude(&r.whole)
	if r.advisor != nil {
		r.advisor.Close()
		r.advisor = nil
	}
	return summary
}
