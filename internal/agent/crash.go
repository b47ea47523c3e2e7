package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// crashed reports whether the harness has ended in a way that calls for a restart. One that ends while
// `lnk agent start` still watches fails that start instead.
func (s *Supervisor) crashed() bool {
	run := s.current
	failsStart := s.ID != "" && s.record.Restarts == 0 && time.Since(s.began) < startupGrace
	return !s.Interactive && !failsStart && run.result.EndedBy == "" && (run.err != nil || run.result.Status != 0)
}

// restartAfterCrash starts a crashed harness again after a delay, and tries until it runs. Otherwise it returns what has stopped the agent.
func (s *Supervisor) restartAfterCrash(ctx context.Context) (stoppedBy string, err error) {
	closeSocket, err := s.takeRequestsMeanwhile()
	if err != nil { // nothing could stop it
		return "", err
	}
	defer closeSocket()
	status, run := &s.record.Status, s.current
	ran := time.Since(status.Since)
	status.State, status.Since, status.Pending = Restarting, time.Now(), nil
	if run.err != nil {
		status.Reason = run.err.Error()
	} else {
		status.Reason, status.ExitStatus = run.exitReason(), &run.result.Status
	}
	for ; ; ran = 0 {
		delay := s.delays.next(ran)
		status.RestartAt = time.Now().Add(delay)
		s.Notice(fmt.Sprintf("%s crashed, and is started again in %s: %s", s.Name, delay, status.Reason))
		_ = s.write(s.record) // a full disk may be why it crashed
		req, stoppedBy := s.waitToRestart(ctx, delay)
		if stoppedBy != "" {
			return stoppedBy, nil
		}
		s.takeNotices()
		err := s.startAgain(ctx)
		answer := reply{ID: req.ID, Outcome: restarted}
		if err != nil {
			answer = replyTo(req.ID, err)
			status.Reason, status.ExitStatus = "it could not start again: "+err.Error(), nil
		}
		if req.ID != "" {
			s.reply(answer)
		}
		if err == nil {
			_ = s.write(s.record)
			return "", nil
		}
	}
}

func (s *Supervisor) startAgain(ctx context.Context) error {
	launch, err := s.OpenLaunch("", s.notify)
	if err != nil {
		return err
	}
	if launch.Harness.Interactive {
		return fault.New(fault.Refused, "%s needs a terminal", launch.Harness.Name).Fix("run `lnk agent start%s` in one", s.Flag())
	}
	if err = s.start(ctx, launch); err == nil {
		s.record.Restarts++
	}
	return err
}

// waitToRestart serves requests until the delay is over, or until one of them needs a running harness. It returns that one.
func (s *Supervisor) waitToRestart(ctx context.Context, delay time.Duration) (req request, stoppedBy string) {
	for due, isDue := time.After(delay), false; !isDue; {
		select {
		case <-due:
			req, isDue = request{}, true
		case <-ctx.Done():
			return req, "with its supervisor"
		case signal := <-s.Signals:
			return req, "by the signal " + signal.String()
		case <-s.services.updated:
			s.recordServices()
		case req = <-s.requests:
			if req.Stop {
				return req, "by `lnk agent stop`"
			}
			if isDue = !s.answerInPassing(req); isDue {
				s.services.notify()
			}
		}
	}
	if !exists(s.Dir()) { // a launch would make it again
		return req, "since its folder was deleted"
	}
	return req, ""
}

// restartingDir has the socket that takes requests while there is no sandbox, and so no control socket.
func (h Handle) restartingDir() string { return h.statePath("restarting") }

const socketPatience = 5 * time.Second

func (s *Supervisor) takeRequestsMeanwhile() (closeSocket func(), err error) {
	if err := os.MkdirAll(s.restartingDir(), 0o700); err != nil {
		return nil, cantWrite(s.Name, err)
	}
	listener, err := listenIn(s.restartingDir())
	if err != nil {
		return nil, cantWrite(s.Name, err)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(resendInterval)
				continue
			}
			s.takeRequest(conn)
		}
	}()
	return func() { _ = listener.Close() }, nil
}

// takeRequest hangs up on any error, and the command then sends its request again.
func (s *Supervisor) takeRequest(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(socketPatience))
	var req request
	if json.NewDecoder(conn).Decode(&req) != nil {
		return
	}
	if answer, err := s.receive(req); err == nil {
		_ = json.NewEncoder(conn).Encode(answer)
	}
}

func (h Handle) sendWhileRestarting(req request) (answer reply, sent bool) {
	conn, err := dialIn(h.restartingDir())
	if err != nil {
		return answer, false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(socketPatience))
	sent = json.NewEncoder(conn).Encode(req) == nil && json.NewDecoder(conn).Decode(&answer) == nil
	return answer, sent
}

// AboutToRun returns the background agent that is about to restart the sandbox called name, which is not running.
func AboutToRun(user store.Home, name string) (Handle, bool) {
	names, _ := Names(user)
	for _, agent := range names {
		h := Handle{User: user, Name: agent}
		if status, _ := h.Status(); status.Active() && !status.Interactive && runName(agent, status.Harness) == name {
			return h, true
		}
	}
	return Handle{}, false
}
