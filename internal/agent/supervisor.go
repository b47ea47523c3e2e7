package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// stopGrace is how long a harness has between SIGTERM and being killed.
const stopGrace = 10 * time.Second

// Supervisor runs one agent's harness in a sandbox, and restarts it when its grants change or it crashes. A restart keeps
// this process, and so the keys in its environment.
type Supervisor struct {
	Handle
	Args []string // for the harness
	// Interactive marks a run in the foreground, which is never restarted.
	Interactive    bool
	Terminal       bool // the harness has a terminal to sign in on
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Notice         func(string)
	Signals        <-chan os.Signal // passed on to the harness
	// ID is echoed in the record once the harness runs, for [Handle.Spawn].
	ID string
	// Launched, if set, is called as soon as the harness runs, and Started once the status says so.
	Launched, Started func()
	Services          []Service

	record     record
	requests   chan request
	remembered chan remembered
	current    *harnessRun
	services   *services
	began      time.Time // when the harness first ran
	delays     backoff

	mu      sync.Mutex
	notices []string // since the last reply
	taken   string   // the ID of the last request
	last    reply
}

// harnessRun is one run of the harness.
type harnessRun struct {
	launch *Launch
	grants spec.Spec // the grants that its sandbox has now
	box    *sandbox.Sandbox
	kill   context.CancelFunc
	done   chan struct{}
	result sandbox.Result
	err    error
}

// Run supervises the agent until its harness ends or is stopped, and returns how it ended.
func (s *Supervisor) Run(ctx context.Context) (sandbox.Result, error) {
	s.requests, s.remembered, s.session = make(chan request, 1), make(chan remembered), newSession()
	s.record.Status = s.statusNow(Starting)
	release, err := s.acquire(s.record)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer release()
	launch, err := s.OpenLaunch("", s.notify)
	if err == nil {
		err = s.start(ctx, launch)
	}
	if err != nil {
		return sandbox.Result{}, s.fail(s.ID, Crashed, err)
	}
	if s.began = time.Now(); s.Launched != nil {
		s.Launched()
	}
	s.reply(reply{ID: s.ID})
	if s.Started != nil {
		s.Started()
	}
	s.services = s.startServices(ctx)
	defer s.services.stop()
	return s.serve(ctx)
}

// Session returns the id under which the changes of Run are recorded.
func (s *Supervisor) Session() string { return s.session }

func (s *Supervisor) statusNow(state State) Status {
	return Status{
		State: state, Interactive: s.Interactive, PID: os.Getpid(), Since: time.Now(), Session: s.session, Undo: s.Undo,
		Services: s.record.Services, Restarts: s.record.Restarts,
	}
}

func (s *Supervisor) serve(ctx context.Context) (sandbox.Result, error) {
	for {
		select {
		case <-s.current.done:
			if s.current.wasKilled() {
				return s.ended(byKill)
			}
			if !s.crashed() {
				return s.ended("")
			}
			if stoppedBy, err := s.restartAfterCrash(ctx); err != nil {
				s.Notice("can't restart it: " + err.Error())
				return s.ended("")
			} else if stoppedBy != "" {
				return s.ended(stoppedBy)
			}
		case signal := <-s.Signals:
			if s.Interactive {
				_ = s.current.box.Signal(signal) // it may have just ended
				continue
			}
			s.stop()
			return s.ended("by the signal " + signal.String())
		case edit := <-s.remembered:
			s.noteRemembered(edit)
		case <-s.services.updated:
			s.recordServices()
		case req := <-s.requests:
			if req.Stop {
				s.stop()
				return s.ended("by `lnk agent stop`")
			}
			if s.answerInPassing(req) {
				continue
			}
			if req.Restart {
				s.takeNotices()
				next, err := s.launchForRestart()
				if err != nil {
					s.reply(replyTo(req.ID, err))
				} else if err = s.restart(ctx, next); errors.Is(err, errKilled) {
					return s.endAfterKill(req.ID)
				} else if err != nil {
					return s.current.result, s.fail(req.ID, Crashed, err)
				} else {
					s.reply(reply{ID: req.ID, Outcome: restarted})
				}
				continue
			}
			result, err := s.applyFiles(ctx)
			if errors.Is(err, errKilled) {
				return s.endAfterKill(req.ID)
			} else if err != nil { // it must not go on with grants that were taken away
				s.current.stop()
				return s.current.result, s.fail(req.ID, Stopped, fmt.Errorf("%s was stopped, since it can't run as changed: %w", s.Name, err))
			}
			s.services.notify()
			s.reply(reply{ID: req.ID, Outcome: result})
		}
	}
}

// answerInPassing answers a request that leaves the harness as it is, and reports whether req is one.
func (s *Supervisor) answerInPassing(req request) bool {
	if !req.Services && req.DryRun == nil {
		return false
	}
	s.takeNotices() // those were of the run so far
	if req.Services {
		s.services.notify()
		s.reply(reply{ID: req.ID, Outcome: unchanged})
	} else {
		s.reply(replyTo(req.ID, s.checkProposal(*req.DryRun)))
	}
	return true
}

func (s *Supervisor) recordServices() {
	s.record.Services = s.services.status()
	_ = s.write(s.record) // the next change writes it again
}

// stop ends the services first, so that none takes the harness's end for a crash.
func (s *Supervisor) stop() {
	s.services.stop()
	s.current.stop()
}

func (s *Supervisor) start(ctx context.Context, launch *Launch) error {
	if err := cmp.Or(launch.CheckStart(s.Terminal), launch.checkAsked()); err != nil {
		return err
	}
	options, err := launch.forStart(s.Args)
	if err == nil {
		err = launch.rememberLogin()
	}
	if err != nil {
		return err
	}
	options.Stdin, options.Stdout, options.Stderr = s.Stdin, s.Stdout, s.Stderr
	if launch.OpenStdin != nil {
		stdin, err := launch.OpenStdin()
		if err != nil {
			return err
		}
		defer stdin.Close()
		options.Stdin = stdin
	}
	control := map[string]runs.Handler{controlOp: runs.Handle(s.receive), StandbyCommand: runs.Handle(s.startStandby)}
	run := &harnessRun{launch: launch, grants: options.Spec, done: make(chan struct{})}
	ctx, run.kill = context.WithCancel(ctx)
	options.Control, options.Remember = control, s.rememberer(ctx)
	if run.box, err = sandbox.Start(ctx, options); err != nil {
		run.kill()
		return err
	}
	go func() {
		run.result, run.err = run.box.Wait()
		run.kill()
		close(run.done)
	}()
	s.current, s.record.Policy = run, launch.Agent.digest()
	s.record.Status = s.statusNow(Running)
	s.record.describe(launch)
	s.record.Setup = launch.setupStatus()
	return nil
}

// receive queues a request once. When the request is sent again, it returns the reply if there is one yet.
func (s *Supervisor) receive(req request) (reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case req.Agent != s.Name: // a-b on c, and a on b-c, have the same run name
		return reply{}, errors.New("this is another agent")
	case req.ID == s.taken:
		return s.last, nil
	}
	select {
	case s.requests <- req:
		s.taken = req.ID
		return reply{}, nil
	default:
		return reply{}, errors.New("busy")
	}
}

func (run *harnessRun) stop() {
	_ = run.box.Signal(syscall.SIGTERM) // it may have just ended
	select {
	case <-run.done:
	case <-time.After(stopGrace):
		run.kill()
		<-run.done
	}
}

const byKill = "by `lnk sandbox kill`"

func (run *harnessRun) wasKilled() bool { return run.result.EndedBy == sandbox.EndedByClient }

func (run *harnessRun) exitReason() string {
	return fmt.Sprintf("%s exited with status %d", run.launch.Harness.Name, run.result.Status)
}

// ended records how the harness ended. stoppedBy is "" if it did so by itself.
func (s *Supervisor) ended(stoppedBy string) (sandbox.Result, error) {
	run, status := s.current, &s.record.Status
	status.State, status.PID, status.Since, status.Pending, status.Services = Stopped, 0, time.Now(), nil, nil
	status.RestartAt, status.ExitStatus = time.Time{}, nil
	switch {
	case stoppedBy != "":
		status.Reason, run.err = stoppedBy, nil
	case run.err != nil:
		status.State, status.Reason = Crashed, run.err.Error()
	default:
		status.ExitStatus = &run.result.Status
		status.Reason = run.exitReason()
		if run.result.Status != 0 {
			status.State = Crashed
		}
	}
	if !s.Interactive || stoppedBy != "" {
		s.Notice(fmt.Sprintf("%s %s: %s", s.Name, status.State, status.Reason))
	}
	return run.result, cmp.Or(run.err, s.write(s.record))
}

func (s *Supervisor) fail(id string, left State, err error) error {
	status := &s.record.Status
	status.State, status.PID, status.Since, status.Reason, status.Pending = left, 0, time.Now(), err.Error(), nil
	status.Services = nil
	s.reply(replyTo(id, err))
	return err
}

// notify prints a notice, and keeps it for the command that is waiting for a reply.
func (s *Supervisor) notify(text string) {
	const most = 100
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Interactive && len(s.notices) < most {
		s.notices = append(s.notices, text)
	}
	s.Notice(text)
}

func (s *Supervisor) takeNotices() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	notices := s.notices
	s.notices = nil
	return notices
}

func (s *Supervisor) reply(r reply) {
	r.Notices = s.takeNotices()
	s.record.Reply = r
	if err := s.write(s.record); err != nil {
		s.Notice("can't record the status of " + s.Name + ": " + err.Error())
	}
	// This comes last, so that a command which gets the reply this way finds the status up to date too.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = r
}
