package client

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/ask"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/outside"
	"github.com/lnk-sandbox/lnk/internal/state"
)

// relay stands between an editor and the harness, and adds lnk's questions as requests for permission.
type relay struct {
	user    state.Home
	line    *outside.Line
	editor  io.Writer
	session string              // the last that was prompted
	asked   map[string]question // by the id of its request, which the harness never sees
}

// Relay serves an editor on in and out, until either side hangs up.
func Relay(ctx context.Context, user state.Home, line *outside.Line, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &relay{user: user, line: line, editor: out, asked: map[string]question{}}
	said, failed := make(chan message), make(chan error, 1)
	go func() { failed <- r.pass(ctx, in, said) }()
	for heard, polls := hear(ctx, line), time.Tick(questionPoll); ; {
		var err error
		select {
		case m, open := <-heard:
			if !open {
				return errEnded()
			}
			err = m.writeTo(out)
		case m := <-said:
			err = r.note(m)
		case <-polls:
			err = r.putQuestions()
		case err := <-failed:
			return err
		}
		if err != nil {
			return err
		}
	}
}

func errEnded() error {
	return fault.New(fault.BadState, "the harness has ended").Fix("`lnk agent logs` says why; its conversations are kept")
}

// pass gives the harness the editor's requests, and said a copy of all that the editor says.
func (r *relay) pass(ctx context.Context, in io.Reader, said chan<- message) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 8*link.MaxLine)
	for lines.Scan() {
		var m message
		text := lines.Bytes()
		if err := json.Unmarshal(text, &m); err != nil {
			continue
		}
		if len(text) >= link.MaxLine { // the harness would hang up
			m = message{ID: m.ID, Error: &rpcError{Code: -32600, Message: fmt.Sprintf("a request may have %d bytes; attach less", link.MaxLine)}}
		}
		select {
		case said <- m:
		case <-ctx.Done():
			return nil
		}
		if m.Method != "" {
			_, _ = fmt.Fprintf(r.line, "%s\n", text) // the reading side notices a harness that has gone
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fault.New(fault.Usage, "the editor sent a line of over %d bytes", 8*link.MaxLine).Fix("attach less")
	}
	return lines.Err()
}

func (r *relay) note(m message) error {
	var fields struct {
		SessionID string
		Outcome   struct{ OptionID ask.Answer }
	}
	q, isAnswer := r.asked[m.id()]
	switch {
	case m.Method == "session/prompt" && json.Unmarshal(m.Params, &fields) == nil:
		r.session = fields.SessionID
	case m.Method == "" && isAnswer:
		if json.Unmarshal(m.Result, &fields) != nil || !slices.Contains(q.Choices, fields.Outcome.OptionID) {
			fields.Outcome.OptionID = ask.No
		}
		_ = ask.Reply(q.run, q.ID, fields.Outcome.OptionID) // it may no longer wait
	case m.Error != nil && m.Error.Code == -32600 && m.ID != nil:
		return m.writeTo(r.editor)
	}
	return nil
}

func (r *relay) putQuestions() error {
	if r.session == "" {
		return nil
	}
	fresh := questionsOf(r.user, r.line.Supervisor)
	var err error
	for id, q := range r.asked {
		if at := slices.IndexFunc(fresh, func(open question) bool { return open.ID == q.ID }); at >= 0 {
			fresh = slices.Delete(fresh, at, at+1)
			continue
		}
		delete(r.asked, id)
		err = errors.Join(err, request("", "$/cancel_request", object{"requestId": id}).writeTo(r.editor))
	}
	for _, q := range fresh {
		id := rand.Text()
		r.asked[id] = q
		err = errors.Join(err, request(id, "session/request_permission", r.permission(id, q)).writeTo(r.editor))
	}
	return err
}

func (r *relay) permission(id string, q question) object {
	kinds := map[ask.Answer]string{ask.Yes: "allow_once", ask.ThisRun: "allow_always", ask.Always: "allow_always", ask.No: "reject_once"}
	var options []object
	for _, choice := range q.Choices {
		options = append(options, object{"optionId": choice, "name": choice, "kind": kinds[choice]})
	}
	// Editors show this as Markdown. No line of the question can close the fence, since each has lnk's prefix.
	shown := object{"type": "content", "content": object{"type": "text", "text": "```\n" + q.String() + "```"}}
	return object{"sessionId": r.session, "options": options, "toolCall": object{"toolCallId": id, "title": q.Text, "content": []object{shown}}}
}
