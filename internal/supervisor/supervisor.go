// Package supervisor runs one sandbox and the services that it uses: the proxy, approvals, tools, the
// audit log and the control socket. All of that lives in the process that started the sandbox; there is no daemon.
//
// [Create] renders the policy with package plan, and has a back end create the sandbox. [Supervisor.Start] starts the main
// command in it, [Supervisor.Exec] any other, and [Supervisor.Close] removes it. Another process does the same
// through a [Client]. Package sandbox wraps all this as the Go API.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/linux"
	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
	"github.com/lnk-sandbox/lnk/internal/supervisor/plan"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/proxy"
	"github.com/lnk-sandbox/lnk/spec"
)

// Options configure a sandbox's services. None of them is a grant.
type Options struct {
	// Backend is as for backend.Choose.
	Backend backend.Name
	// NoMainCommand creates a sandbox for Exec alone, which lasts until End.
	NoMainCommand bool
	// Idle, if set, ends the sandbox once no exec has run for that long.
	Idle time.Duration
	// Env adds variables for the command, which stay out of config.json.
	Env map[string]string
	// Trace also records the reads and program starts that fail for lack of a grant.
	Trace bool
	// OnRefusal, if set, receives each refusal, on a goroutine of its own that Close waits for.
	OnRefusal func(events.Refusal)
	// Undo is nil if the sandbox's changes are not recorded.
	Undo *Undo
	// Agent names the agent that the sandbox belongs to, if any.
	Agent string
	// Restrict, if set, applies the project's restrictions to a policy.
	Restrict func(spec.Spec) (spec.Spec, error)
	// NewRestrictions, if set, returns the restrictions that a new sandbox would have, and that the policy in force lacks.
	NewRestrictions func(inForce spec.Spec) ([]spec.Grant, error)
	// Control adds operations to the run's control socket.
	Control map[string]runs.Handler
	// Tools are MCP servers of the caller's, which need no grant and no approval. Each function is called for each request.
	Tools map[string]func() http.Handler

	// AskAboutHosts makes a connection to a public host that is not granted wait for approval.
	AskAboutHosts bool
	// NeverAsk refuses everything that needs approval.
	NeverAsk bool
	// AskOnTerminal lets lnk ask on its controlling terminal. The caller makes sure that the command can't write there.
	AskOnTerminal bool
	// Remember stores the grant of a host, for the answer "always". If it is nil, that answer is not offered.
	Remember func(spec.Grant) error
	// DecideHost, if set, decides in the user's place whether a public host is granted for the rest of the run.
	DecideHost func(spec.Grant) bool
}

// Supervisor is a sandbox with its services. Its methods may be called from any goroutine.
type Supervisor struct {
	options   Options
	plan      *plan.Plan
	run       *runs.Registration
	instance  backend.Instance
	log       *auditlog.Writer
	approvals *approval.Queue
	files     *fileRecorder
	events    *events.Hub
	// snapshots is nil unless the changes are recorded that way.
	snapshots *snapshots
	// delivering is the goroutine that calls Options.OnRefusal.
	delivering sync.WaitGroup
	// proxy is nil in host mode, and ports is nil wherever the sandbox uses the host's loopback.
	proxy *proxy.Proxy
	ports *ports
	// environment is what the services add to each command.
	environment environment
	lifetime    lifetime
	stale       staleness
	// command is the main command, once it runs. Notices are then printed through it.
	command atomic.Pointer[Command]
	notice  notice.Handler

	// running ends with Close, and with it every question and every command that runs outside.
	running context.Context
	end     context.CancelFunc
	// stopping orders the changes of whether `lnk sandbox stop` is in force.
	stopping sync.Mutex
	// mu guards the plan's policy, logins and cleanups.
	mu     sync.Mutex
	logins logins
	// cleanups run in reverse order. The slice is nil after Close.
	cleanups []func()
}

// Summary is what was refused or changed while a sandbox ran.
type Summary struct {
	Refusals, Failures, Changes []proxy.Refusal
	Files                       FileSummary
	EndedBy                     EndCause `json:",omitempty"`
}

func (s Summary) isEmpty() bool {
	return len(s.Refusals)+len(s.Failures)+len(s.Changes)+len(s.Files.Refusals)+len(s.Files.Events) == 0
}

// Create creates a sandbox in which no command runs yet. It refuses a policy that can't be enforced.
func Create(ctx context.Context, request plan.Request, options Options) (_ *Supervisor, err error) {
	if options.Backend, err = backend.Choose(options.Backend); err != nil {
		return nil, err
	}
	var prestarted *linux.Prestarted
	if request.Bundle == "" && request.OS == spec.Linux {
		prestarted = linux.Backend{Home: request.User, Asked: options.Backend}.Prestart(request.Spec)
		defer prestarted.Discard()
	}
	request.Spec, request.CheckImages = withoutTakenPorts(request), ImagesCheck(options.Backend)
	p, err := plan.New(ctx, request)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{options: options, plan: p, logins: logins{}, cleanups: []func(){p.Close}}
	s.notice, s.lifetime.execs = s.printNotice, map[*notice.Handler]bool{}
	s.running, s.end = context.WithCancel(context.Background())
	s.startEvents()
	if err := s.create(ctx, prestarted); err != nil {
		s.Close()
		return nil, withKind(s.explainTakenPort(err, p.Config.Policy.Localhost))
	}
	return s, nil
}

func withKind(err error) error {
	if fault.KindOf(err) != "" {
		return err
	}
	return fault.New(fault.CannotConfine, "%w", err).Fix("`lnk doctor` tests everything that lnk needs")
}

func (s *Supervisor) create(ctx context.Context, prestarted *linux.Prestarted) (err error) {
	p := s.plan
	if len(p.Config.Command()) == 0 && !s.options.NoMainCommand {
		return fault.New(fault.Usage, "there is no command to run").Fix("name one after --")
	}
	if err := checkPolicy(p, s.options); err != nil {
		return err
	}
	s.log = auditlog.NewWriter(p.User.State("logs"), p.Name)
	s.log.Observe = s.publishEntry
	s.atClose(func() { _ = s.log.Close() })
	s.approvals = &approval.Queue{Sandbox: p.Name, Never: s.options.NeverAsk, Log: s.log.Append, Announce: s.announceQuestion, Observer: s.events}
	s.approvals.Guests = approval.GuestsOf(p.User, s.options.Agent)
	if s.options.AskOnTerminal && !p.Config.Policy.Process.Unconfined {
		s.approvals.Prompt = approval.OnTerminal
	}
	if err := s.createRunFolder(ctx); err != nil {
		return err
	}
	s.stale.paths = p.BoundPaths(linux.CanHaveBroker)
	s.files = newFileRecorder(s)
	system := chooseBackend(p, s.options, linux.Backend{Files: s.files, Undo: s.undoSettings(), Prestarted: prestarted})
	s.atClose(s.sealSnapshot)
	if s.instance, err = system.Create(p.Config, backend.Run{Dir: s.run.Dir, Lock: s.run.Lock, Notice: s.notice, Cancelled: ctx.Done(), WaitLast: s.afterClose}); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	s.atClose(func() { _ = s.instance.Close() })
	if follower, ok := s.instance.(backend.PathFollower); ok && follower.FollowsPaths() {
		s.stale.paths = nil
	}
	s.environment = newEnvironment(p.Config, s.instance, passedVariables(p, s.options))
	if p.Config.Policy.Image.AsRoot {
		s.environment.configureApt("APT::Sandbox::User", "root") // apt would become another user, and then notice that it is still root.
	}
	if err := s.startNetwork(); err != nil {
		return err
	}
	if len(s.environment.files) > 0 {
		if err := s.instance.WriteFiles(s.environment.files); err != nil {
			return err
		}
	}
	if err := s.takeSnapshot(ctx); err != nil {
		return err
	}
	if s.options.Idle > 0 {
		s.endWhenIdle(s.options.Idle)
	}
	if !s.options.NoMainCommand && len(s.stale.paths) > 0 {
		s.watchWritablePaths()
	}
	return s.register()
}

func (s *Supervisor) createRunFolder(ctx context.Context) (err error) {
	runs.Sweep(s.plan.User, s.notice.As(notice.CleanUpProblem))
	if s.run, err = runs.Create(s.plan.User); err != nil {
		return store.Unwritable(err)
	}
	s.atClose(func() {
		if err := s.run.Close(); err != nil {
			s.notice.Printf(notice.CleanUpProblem, "cleaning up: %v", err)
		}
	})
	if err := s.plan.CreateFoldersForRun(ctx); err != nil {
		return err
	}
	return s.writeConfig(s.plan.Config)
}

func (s *Supervisor) writeConfig(config *oci.Config) error {
	text, err := config.Encode()
	if err != nil {
		return err
	}
	return store.Unwritable(s.run.Write(oci.ConfigName, text))
}

// register makes the run visible to other lnk commands. It does that before it reads
// whether `lnk sandbox stop` is in force, so that no stop can fall between the two.
func (s *Supervisor) register() error {
	handlers := s.approvals.Handlers()
	handlers[endOp] = runs.Handle(func(request endRequest) (struct{}, error) {
		s.lifetime.noteCause(EndedByClient)
		s.End(request.Grace)
		return struct{}{}, nil
	})
	handlers[allowOp], handlers[denyOp] = s.grantHandler(allowOp, s.withGrants), s.grantHandler(denyOp, withoutGrants)
	handlers[rememberOp], handlers[checkpointOp] = runs.Handle(s.remember), s.checkpointHandler()
	handlers[staleOp] = runs.Handle(func(struct{}) (string, error) { return s.staleReason() })
	maps.Copy(handlers, s.options.Control)
	streams := map[string]runs.Stream{events.Op: s.events.Stream(s.ID(), s.plan.Name), execOp: s.serveExec}
	record := runs.Run{
		Name: s.plan.Name, Project: s.plan.Project, Agent: s.options.Agent, Command: s.plan.Config.Command(),
		Network: s.networkKind(), Config: filepath.Join(s.run.Dir, oci.ConfigName),
	}
	if err := errors.Join(s.run.Serve(handlers, streams, s.setStopped), s.run.Publish(record)); err != nil {
		return store.Unwritable(err)
	}
	return s.applyStop()
}

// ID returns the id of the run in the registry.
func (s *Supervisor) ID() string { return filepath.Base(s.run.Dir) }

func (s *Supervisor) printNotice(n notice.Notice) {
	s.lifetime.notifyExecs(n)
	s.events.Notify(n)
	s.print(func() { s.plan.Notice.Send(n) })
}

// print calls a function that may write to the main command's terminal.
func (s *Supervisor) print(write func()) {
	if command := s.command.Load(); command != nil {
		command.process.Print(write)
	} else {
		write()
	}
}

// SummarySoFar returns what has been refused or changed until now. It reports false once Close has returned.
func (s *Supervisor) SummarySoFar() (summary Summary, isLive bool) {
	if s.running.Err() != nil {
		return summary, false
	}
	s.instance.FlushEvents()
	if summary.Files = s.files.soFar(); s.proxy != nil {
		summary.Refusals, summary.Failures, summary.Changes = s.proxy.Refusals(), s.proxy.Failures(), s.proxy.Changes()
	}
	return summary, true
}

// afterClose adds a clean-up that runs after all others.
func (s *Supervisor) afterClose(cleanup func()) { s.cleanups = slices.Insert(s.cleanups, 0, cleanup) }

func (s *Supervisor) atClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// Close returns when nothing of the sandbox is left. Call it once, after the main command has ended or Wait has returned.
func (s *Supervisor) Close() Summary {
	defer s.endEvents()
	defer s.end()
	var summary Summary
	s.lifetime.close()
	if s.stale.stopWatching != nil {
		s.stale.stopWatching()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
	summary.EndedBy = s.lifetime.close() // a client may have asked for the end during the clean-up
	if s.files != nil {
		summary.Files = s.files.summary()
	}
	if s.proxy != nil {
		summary.Refusals, summary.Failures, summary.Changes = s.proxy.Refusals(), s.proxy.Failures(), s.proxy.Changes()
		reportChanges(s.notice, summary.Changes)
	}
	return summary
}
