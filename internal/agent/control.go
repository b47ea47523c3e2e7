package agent

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/runs"
	"github.com/lnk-sandbox/lnk/internal/state"
)

// Outcome is what became of a change to an agent.
type Outcome string

// The outcomes.
const (
	NotRunning Outcome = "not-running"
	Unchanged  Outcome = "unchanged"
	Live       Outcome = "live"
	Restarted  Outcome = "restarted"
	Pending    Outcome = "pending" // it holds a terminal, so it is not restarted under the user
)

const (
	controlOp    = "agent"
	pollInterval = 10 * time.Millisecond
	patience     = 2 * time.Minute
)

// request is what a command asks of a supervisor.
type request struct {
	Agent string `json:"agent"`
	ID    string `json:"id"`
	Stop  bool   `json:"stop"` // else: take up the agent's files as they are now
}

// Exclusively keeps every other start, stop and reload of the agent waiting until unlock.
func (h Handle) Exclusively() (unlock func(), err error) { return state.Lock(h.path("control.lock")) }

// Stop ends the agent and waits for that. It reports whether the agent was running.
// The caller holds [Handle.Exclusively].
func (h Handle) Stop() (wasRunning bool, err error) {
	r, err := h.read()
	if err != nil || !r.Live() {
		return false, err
	}
	_, err = h.ask(request{Stop: true})
	return true, err
}

// Reload makes a running agent take up its files as they are now: live where it
// can, else by a restart. The caller holds [Handle.Exclusively].
func (h Handle) Reload(notice func(string)) (Outcome, error) {
	answer, err := h.ask(request{})
	for _, text := range answer.Notices {
		notice(text)
	}
	return answer.Outcome, err
}

// ask sends req, and waits until it is answered or the supervisor has gone.
func (h Handle) ask(req request) (reply, error) {
	req.Agent, req.ID = h.Name, rand.Text()
	sent := false
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		r, err := h.read()
		switch {
		case err != nil:
			return reply{}, err
		case r.Reply.ID == req.ID && !req.Stop:
			return r.Reply, r.Reply.err()
		case !r.Live():
			return reply{Outcome: NotRunning}, nil
		case time.Now().After(deadline):
			return reply{}, fault.New(fault.BadState, "%s does not answer", h.Name).
				Fix("if it was suspended, bring it back with fg; else end its supervisor, process %d", r.PID)
		case !sent:
			sent = h.send(r.Harness, req)
		}
	}
}

func (h Handle) send(harnessName string, req request) bool {
	list, _ := runs.List(h.User) // the caller tries again, and gives up in the end
	for _, run := range list {
		if run.Name != RunName(h.Name, harnessName) {
			continue
		}
		if _, err := runs.Call[bool](run, controlOp, req); err == nil {
			return true
		}
	}
	return false
}

// Spawn starts the agent's supervisor in the background, where it outlives this
// process and its terminal, and waits until the harness runs. It inherits this
// environment, keys included. The caller holds [Handle.Exclusively].
func (h Handle) Spawn(words []string, notice func(string)) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	id := rand.Text()
	cmd := exec.Command(self, append([]string{"agent", "serve", "--agent", h.Name, "--id", id, "--"}, words...)...)
	cmd.Dir, cmd.SysProcAttr = "/", detached()
	// Only a failure of the supervisor itself arrives on its stderr.
	stderr, err := os.OpenFile(h.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd.Stderr = stderr
	if err := errors.Join(cmd.Start(), stderr.Close()); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its record says how it ended
		close(ended)
	}()
	for gone := false; ; {
		if r, err := h.readRecord(); err == nil && r.Reply.ID == id {
			for _, text := range r.Reply.Notices {
				notice(text)
			}
			return r.Reply.err()
		}
		if gone {
			return fault.New(fault.BadState, "the supervisor of %s ended before it started the harness", h.Name).
				Fix("see `lnk agent logs%s`", agentFlag(h.Name))
		}
		select {
		case <-ended:
			gone = true
		case <-time.After(pollInterval):
		}
	}
}
