// Package serve is the harness's side of a connection, inside the sandbox. It implements the Agent Client
// Protocol (ACP): it turns requests into calls of package turn, and a turn's events into session updates.
package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"maps"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/coder/acp-go-sdk"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/turn"
)

// Listen serves each client that connects, until listener is closed. It retries after other errors, such as too many open files.
func Listen(harness *turn.Harness, listener net.Listener) error {
	const shortest, longest = 10 * time.Millisecond, time.Second
	for pause := shortest; ; {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed), errors.Is(err, syscall.EINVAL): // the second is a socket that does not listen
			return err
		case err != nil:
			if pause == shortest {
				log.Print("can't take a connection for now: ", err)
			}
			time.Sleep(pause)
			pause = min(2*pause, longest)
		default:
			pause = shortest
			go func() {
				defer conn.Close()
				Serve(harness, conn, conn)
			}()
		}
	}
}

// Serve answers one client until it hangs up, which cancels its turns.
func Serve(harness *turn.Harness, in io.Reader, out io.Writer) {
	a := &agent{harness: harness, on: link.OnEditor, sessions: map[acp.SessionId]*turn.Client{}}
	a.mu.Lock() // no request is answered before conn is set
	a.conn = acp.NewAgentSideConnection(a, out, in)
	a.conn.SetLogger(slog.New(slog.DiscardHandler))
	a.mu.Unlock()
	<-a.conn.Done()
	a.mu.Lock()
	a.closed = true
	for id := range a.sessions {
		a.closeSession(id)
	}
	a.mu.Unlock()
	a.inUse.Wait()
}

type agent struct {
	harness *turn.Harness
	inUse   sync.WaitGroup

	mu       sync.Mutex
	conn     *acp.AgentSideConnection
	on       link.Connection
	delivery *link.Delivery
	sessions map[acp.SessionId]*turn.Client
	closed   bool
}

// failure makes err's text the message of an ACP error, since that is what an editor shows.
func failure(err error) error {
	if err == nil {
		return nil
	}
	if fault.KindOf(err) == fault.Usage {
		return acp.NewRequestError(jsonrpc.CodeInvalidParams, err.Error(), nil)
	}
	return acp.NewRequestError(jsonrpc.CodeInternalError, err.Error(), nil)
}

func (a *agent) Initialize(_ context.Context, request acp.InitializeRequest) (acp.InitializeResponse, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	meta := link.MetaOf(request.Meta)
	a.on, a.delivery = cmp.Or(meta.On, link.OnEditor), meta.Delivery
	reply := acp.Meta{"steering": json.RawMessage(`{"supported":true}`)}
	if a.delivery != nil {
		maps.Copy(reply, link.Meta{Delivery: &link.Delivery{}}.ForACP())
	}
	images := a.harness.Features.Images
	return acp.InitializeResponse{
		ProtocolVersion: acp.ProtocolVersionNumber, AuthMethods: []acp.AuthMethod{},
		AgentInfo: &acp.Implementation{Name: "link-harness", Version: sibling.Version},
		AgentCapabilities: acp.AgentCapabilities{
			LoadSession:        true,
			PromptCapabilities: acp.PromptCapabilities{Image: images == nil || *images, EmbeddedContext: true},
			SessionCapabilities: acp.SessionCapabilities{
				List: &acp.SessionListCapabilities{}, Resume: &acp.SessionResumeCapabilities{}, Close: &acp.SessionCloseCapabilities{},
			},
		},
		Meta: reply,
	}, nil
}

func (a *agent) connection() link.Connection {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.on
}

// Cancel also ends a turn that a background run began. The SDK itself cancels a turn that the client began.
func (a *agent) Cancel(_ context.Context, request acp.CancelNotification) error {
	return a.withSession(request.SessionId, func(session *turn.Client) error {
		session.Cancel()
		return nil
	})
}

func (a *agent) Prompt(ctx context.Context, request acp.PromptRequest) (acp.PromptResponse, error) {
	id, meta := request.SessionId, link.MetaOf(request.Meta)
	outcome := turn.Outcome{Stop: model.Done}
	var chatID string
	err := a.withSession(id, func(session *turn.Client) error {
		chatID = session.ID()
		message, err := withContent(a.envelope(meta.From), request.Prompt)
		if err != nil {
			return err
		}
		if line, ok := parseCommand(message); ok {
			return a.runCommand(ctx, id, session, line, &chatID)
		}
		if outcome, err = session.Send(ctx, message); err == nil && meta.Linger {
			err = session.WaitForRuns(ctx)
		}
		return err
	})
	if d := a.delivered(); d != nil && d.Speaker.Kind == link.KindSchedule {
		a.harness.PruneFirings(d.Keep)
	}
	if ctx.Err() != nil {
		outcome.Stop, err = model.Cancelled, nil
	}
	reply := link.Meta{Chat: chatID, Model: outcome.Model, Answer: link.Cut(outcome.Text, link.MaxText)}
	return acp.PromptResponse{StopReason: acp.StopReason(outcome.Stop), Meta: reply.ForACP()}, err
}

// HandleExtensionMethod serves steering, the stop of subagents, and the waits for background runs and owed answers.
// Steering never starts a turn, which no request would own.
func (a *agent) HandleExtensionMethod(ctx context.Context, method string, params json.RawMessage) (any, error) {
	if method == link.MethodCollect {
		return a.collect(ctx, params)
	}
	if method == link.MethodAtWork {
		return link.AtWorkResult{Chats: a.harness.AtWork()}, nil
	}
	if method != link.MethodSteer && method != link.MethodAwaitRuns && method != link.MethodStop {
		return nil, acp.NewMethodNotFound(method)
	}
	var request acp.PromptRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	if method == link.MethodAwaitRuns {
		return struct{}{}, a.withSession(request.SessionId, func(session *turn.Client) error { return session.AwaitRuns(ctx) })
	}
	if method == link.MethodStop {
		var result link.StopResult
		err := a.withSession(request.SessionId, func(session *turn.Client) error {
			if d := a.delivered(); d != nil && d.Conversation != "" {
				result.Found = a.harness.StopNamed(d.Conversation)
			} else {
				result.Found = session.StopUnprompted()
			}
			return nil
		})
		return result, err
	}
	reply := link.SteerResult{Outcome: "promptRequired", Reason: "noRunningTurn"}
	err := a.withSession(request.SessionId, func(session *turn.Client) error {
		message, err := withContent(a.envelope(link.MetaOf(request.Meta).From), request.Prompt)
		if err != nil {
			return err
		}
		injected, err := session.Steer(message)
		if injected {
			reply = link.SteerResult{Outcome: link.Injected}
		}
		return err
	})
	return reply, err
}

// The SDK's interface requires these methods, though Initialize advertises none of them.

func (*agent) Authenticate(context.Context, acp.AuthenticateRequest) (none acp.AuthenticateResponse, err error) {
	return none, acp.NewMethodNotFound(acp.AgentMethodAuthenticate)
}

func (*agent) Logout(context.Context, acp.LogoutRequest) (none acp.LogoutResponse, err error) {
	return none, acp.NewMethodNotFound(acp.AgentMethodLogout)
}

func (*agent) DeleteSession(context.Context, acp.DeleteSessionRequest) (none acp.DeleteSessionResponse, err error) {
	return none, acp.NewMethodNotFound(acp.AgentMethodSessionDelete)
}

func (*agent) SetSessionConfigOption(context.Context, acp.SetSessionConfigOptionRequest) (none acp.SetSessionConfigOptionResponse, err error) {
	return none, acp.NewMethodNotFound(acp.AgentMethodSessionSetConfigOption)
}

func (*agent) SetSessionMode(context.Context, acp.SetSessionModeRequest) (none acp.SetSessionModeResponse, err error) {
	return none, acp.NewMethodNotFound(acp.AgentMethodSessionSetMode)
}
