// Package delivery gives a message from a named speaker to an agent, and streams the answer. It runs outside the
// sandbox, in lnk or lnk-bridge. Its caller vouches for the speaker.
//
// Link Harness is reached through the running agent's socket (acp.go). Any other harness gets one headless turn in a
// sandbox of its own, as with `lnk agent ask` (headless.go). A message is answered once, however often it is sent
// (receipt.go), so a caller that keeps its messages on disk may simply send them again after a crash.
package delivery

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
)

// Fresh is the conversation key for a new conversation that has only this message.
const Fresh = "fresh"

// Message is a message to an agent.
type Message struct {
	// ID must be unique among all of the agent's messages, as in "telegram/CHAT/17". With "" the message is never recognized again.
	ID string
	// Conversation is a stable name, such as that of a chat's thread, or Fresh. It is not used if Chat is set.
	Conversation string
	// Chat is the id of a conversation of Link Harness's, from [Answer.Chat] or from a tool call's [link.Meta].
	Chat    string
	Speaker link.Speaker
	// Origin is that of the turn which led to this message. Without On, it gets the speaker's connection, and Conversation.
	Origin      link.Origin
	Text        string
	Attachments []Attachment
	// Tools, if set, are the only tools and servers that Link Harness offers the conversation from now on.
	Tools []string
	// Unattended says that the caller shows the answer to nobody. `lnk agent chat` then does, or keeps it as unread.
	Unattended bool
	// Guest, if set, is whom the agent works for, in words for the owner. Each question that the agent asks names them, until
	// the turn has ended and its background runs and subagents have been answered.
	Guest string
	// Keep is as in [link.Delivery].
	Keep []string
	// Limit, if set, ends the turn after that long. A wait for the harness does not count.
	Limit time.Duration

	// OnText, if set, gets the whole answer so far each time that it grows. It starts again if a turn is taken up
	// after a crash. The harness waits while it runs.
	OnText func(soFar string)
	// OnLater, if set, gets the answer to each background run that the turn began, after Send has returned and on
	// another goroutine. That ends with Send's context or with the harness. Otherwise such an answer is kept as unread,
	// or for [Collect] if the conversation is a chat's.
	OnLater func(text string)
	// Connect, if set, takes the place of the running agent's socket. It is for a harness that was not started in the background.
	Connect func(context.Context) (io.ReadWriteCloser, error)

	// onBackground, if set, is called before Send returns if the turn leaves background runs or subagents. Its result is called
	// when OnLater would end.
	onBackground func() (ended func())
	// guests is set if Guest is.
	guests approval.Guests
}

// Attachment is an image, a PDF or a text document. Its content decides which.
type Attachment struct {
	Name string
	Data []byte
}

// Answer is an agent's answer. Its text is untrusted.
type Answer struct {
	// Text is all that the agent wrote in its turn. It may be empty, and may differ from what was streamed.
	Text string `json:"text"`
	// Chat is the id of the conversation, if the harness is Link Harness.
	Chat string         `json:"chat,omitempty"`
	Stop acp.StopReason `json:"stop"`
	// Notices are lnk's own words for the speaker, such as that an attachment was left out.
	Notices []string `json:"notices,omitempty"`
}

// ErrNotRunning matches the error for an agent on Link Harness that is stopped. The message may be sent again after its start.
var ErrNotRunning = errors.New("is not running")

// ErrEnded matches the error for a turn that the owner or a time limit has ended. Sending its message again would undo that.
var ErrEnded = errors.New("the turn was ended")

// IsFinal reports whether a message that failed with err should not be sent again.
func IsFinal(err error) bool { return errors.Is(err, ErrEnded) || fault.KindOf(err) == fault.Usage }

// errCutOff means that the harness ended before it had answered.
var errCutOff = errors.New("the harness ended during the turn")

// maxCutOffs gives up on a message that may itself be what ends the harness.
const maxCutOffs = 5

// Send delivers a message and waits for its answer, through any restart of the harness. If ctx ends first, it cancels the
// turn and returns ctx's error. A message whose turn failed or was cancelled is not answered, and sending it again takes
// that turn up. An error of the kind fault.Usage means that the message itself is refused. The messages of one
// conversation take turns, in no set order.
func Send(ctx context.Context, to agent.Handle, m Message) (Answer, error) {
	if err := m.check(); err != nil {
		return Answer{}, err
	}
	m = m.withDefaults()
	receipt, err := openReceipt(ctx, to, m.ID)
	if err != nil {
		return Answer{}, err
	}
	defer receipt.close()
	if answer, found, err := receipt.read(); found || err != nil {
		return answer, err
	}
	if m.Origin.Hops == 0 {
		to.ResetHops()
	}
	m, endTurn, err := m.withGuestNamed(to)
	if err != nil {
		return Answer{}, err
	}
	defer endTurn()
	for range maxCutOffs {
		answer, err := attempt(ctx, to, m)
		switch {
		case err == nil:
			receipt.write(answer)
			return answer, nil
		case ctx.Err() != nil:
			return Answer{}, ctx.Err()
		case !errors.Is(err, errCutOff):
			return Answer{}, err
		}
		// A harness that is being killed may still take a connection.
		if err := pause(ctx, pollInterval); err != nil {
			return Answer{}, err
		}
	}
	return Answer{}, fault.New(fault.BadState, "%w, %d times over", errCutOff, maxCutOffs).Fix("`lnk agent logs%s` shows why", to.Flag())
}

func (m Message) check() error {
	size := 0
	for _, attachment := range m.Attachments {
		size += len(attachment.Data)
	}
	switch {
	case m.Conversation == "" && m.Chat == "" || m.Speaker.On == "":
		return fault.New(fault.Usage, "the message names no conversation, or no connection")
	case strings.TrimSpace(m.Text) == "" && len(m.Attachments) == 0:
		return fault.New(fault.Usage, "the message is empty")
	case len(m.Text) > link.MaxText:
		return fault.New(fault.Usage, "%w", link.ErrLongMessage)
	case size > link.MaxAttached:
		return fault.New(fault.Usage, "a message's attachments may have %d bytes together", link.MaxAttached).Fix("send fewer or smaller ones")
	}
	return nil
}

func (m Message) withDefaults() Message {
	m.ID = cmp.Or(m.ID, rand.Text())
	if m.Conversation == Fresh { // the same one after a crash
		m.Conversation = Fresh + "/" + m.ID
	}
	if m.Origin.On == "" {
		m.Origin.On, m.Origin.Conversation = m.Speaker.On, m.Conversation
	}
	if m.OnText == nil {
		m.OnText = func(string) {}
	}
	return m
}

// attempt waits until the agent can take a turn, and runs one.
func attempt(ctx context.Context, to agent.Handle, m Message) (answer Answer, err error) {
	conn, otherHarness, err := reach(ctx, to, m)
	if err != nil {
		return Answer{}, err
	}
	turn, end := context.WithCancel(ctx)
	defer end()
	if m.Limit > 0 {
		defer time.AfterFunc(m.Limit, end).Stop()
	}
	if conn != nil {
		defer context.AfterFunc(turn, func() { _ = conn.Close() })() // its background work outlasts the turn and the limit
		answer, err = converse(ctx, conn, m)
	} else {
		answer, err = askHeadless(turn, to, otherHarness, m)
	}
	if err != nil && turn.Err() != nil { // if the caller's context has ended, Send reports that instead
		err = fault.New(fault.Refused, "%w after %.0f minutes", ErrEnded, m.Limit.Minutes())
	}
	return answer, err
}

// reach returns a connection to Link Harness once that runs, or else the name of the agent's harness.
func reach(ctx context.Context, to agent.Handle, m Message) (conn io.ReadWriteCloser, otherHarness string, err error) {
	if m.Connect != nil {
		conn, err = m.Connect(ctx)
		return conn, "", err
	}
	const patience = time.Minute // for a harness that is said to run
	for deadline := time.Now().Add(patience); ; {
		status, err := to.Status()
		if err == nil && !status.Active() {
			var a *agent.Agent
			if a, err = agent.OpenSettings(to, nil); err == nil {
				status.Harness = a.Config.Harness
			}
		}
		switch {
		case err != nil:
			return nil, "", err
		case status.Harness != harness.Link && status.Harness != "":
			return nil, status.Harness, nil
		case !status.Active():
			return nil, "", fault.New(fault.NotRunning, "%s %w", to.Name, ErrNotRunning).Fix("run `lnk agent start%s`", to.Flag())
		case status.State != agent.Running:
			deadline = time.Now().Add(patience)
		default:
			conn, err := to.DialHarness()
			if err == nil {
				return conn, "", nil
			} else if time.Now().After(deadline) {
				return nil, "", fault.New(fault.BadState, "%s does not answer: %w", to.Name, err).Fix("stop it, and start it again")
			}
		}
		if err := pause(ctx, pollInterval); err != nil {
			return nil, "", err
		}
	}
}

const pollInterval = 100 * time.Millisecond

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
