// Package serve is the harness's side of a connection: the Agent Client Protocol.
package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/chat"
	"github.com/lnk-sandbox/lnk/internal/link/model"
	"github.com/lnk-sandbox/lnk/internal/link/turn"
	"github.com/lnk-sandbox/lnk/internal/sibling"
)

// Serve answers one client until it hangs up, which cancels its turns.
func Serve(harness *turn.Harness, in io.Reader, out io.Writer) {
	a := &agent{harness: harness, on: link.OnEditor, held: map[acp.SessionId]*held{}}
	a.mu.Lock() // no request is answered before conn is set
	a.conn = acp.NewAgentSideConnection(a, out, in)
	a.conn.SetLogger(slog.New(slog.DiscardHandler))
	a.mu.Unlock()
	<-a.conn.Done()
	a.mu.Lock()
	a.closed = true
	for id := range a.held {
		a.drop(id)
	}
	a.mu.Unlock()
	a.using.Wait()
}

type agent struct {
	harness *turn.Harness
	using   sync.WaitGroup

	mu     sync.Mutex
	conn   *acp.AgentSideConnection
	on     link.Connection
	held   map[acp.SessionId]*held
	closed bool
}

type held struct {
	*turn.Session
	unwatch func()
}

// failure gives the client err's words as the message, which is what an editor shows.
func failure(err error) error {
	if err == nil {
		return nil
	}
	return acp.NewRequestError(-32603, err.Error(), nil)
}

func metaOf(meta acp.Meta) (ours link.Meta) {
	_ = meta.Get(link.MetaKey, &ours) // other clients send none
	return ours
}

func withMeta(ours link.Meta) (meta acp.Meta) {
	_ = meta.Set(link.MetaKey, ours) // it has a JSON form
	return meta
}

func (a *agent) Initialize(_ context.Context, request acp.InitializeRequest) (acp.InitializeResponse, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.on = cmp.Or(metaOf(request.Meta).On, link.OnEditor)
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
		Meta: acp.Meta{"steering": json.RawMessage(`{"supported":true}`)},
	}, nil
}

func (a *agent) connection() link.Connection {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.on
}

// hold makes the conversation chatID, or a new one for "", that of the session id, or of a new one for "".
func (a *agent) hold(id acp.SessionId, chatID string) (acp.SessionId, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return "", io.ErrClosedPipe
	}
	session, err := a.harness.Open(chatID, a.on)
	if err != nil {
		return "", err
	}
	id = cmp.Or(id, acp.SessionId(session.ID()))
	a.drop(id)
	a.held[id] = &held{session, session.Watch(func(event chat.Event) { a.send(id, updatesOf(event)...) })}
	return id, nil
}

func (a *agent) drop(id acp.SessionId) {
	if h := a.held[id]; h != nil {
		h.unwatch()
		h.Release()
		delete(a.held, id)
	}
}

// with keeps a session's conversation open while use runs.
func (a *agent) with(id acp.SessionId, use func(*turn.Session) error) error {
	a.mu.Lock()
	h := a.held[id]
	if h == nil {
		a.mu.Unlock()
		return acp.NewRequestError(-32002, "there is no such session; send session/new or session/load first", nil)
	}
	h.Hold()
	a.using.Add(1)
	a.mu.Unlock()
	defer a.using.Done()
	defer h.Release()
	return failure(use(h.Session))
}

func (a *agent) send(id acp.SessionId, updates ...acp.SessionUpdate) {
	for _, update := range updates {
		// A client that has gone is noticed by the reading side.
		_ = a.conn.SessionUpdate(context.Background(), acp.SessionNotification{SessionId: id, Update: update})
	}
}

// greet sends updates once the request of ctx has been answered, when the client knows the session.
func (a *agent) greet(ctx context.Context, id acp.SessionId, updates ...acp.SessionUpdate) {
	context.AfterFunc(ctx, func() { a.send(id, append(updates, commandsUpdate())...) })
}

func (a *agent) NewSession(ctx context.Context, request acp.NewSessionRequest) (acp.NewSessionResponse, error) {
	var last string
	if metaOf(request.Meta).Continue {
		list := chat.List(a.harness.Chats())
		if at := slices.IndexFunc(list, func(info chat.Info) bool { return info.On == a.connection() }); at >= 0 {
			last = list[at].ID
		}
	}
	var notices []acp.SessionUpdate
	id, err := a.hold("", last)
	if err != nil && last != "" {
		notices = append(notices, acp.UpdateAgentThoughtText("this is a new conversation: "+err.Error()))
		id, err = a.hold("", "")
	}
	if err == nil {
		a.greet(ctx, id, notices...)
	}
	return acp.NewSessionResponse{SessionId: id}, failure(err)
}

func (a *agent) ResumeSession(ctx context.Context, request acp.ResumeSessionRequest) (acp.ResumeSessionResponse, error) {
	return acp.ResumeSessionResponse{}, a.resume(ctx, request.SessionId)
}

func (a *agent) resume(ctx context.Context, id acp.SessionId) error {
	if id == "" {
		return failure(errors.New("sessionId is empty"))
	}
	_, err := a.hold(id, string(id))
	if err == nil {
		a.greet(ctx, id)
	}
	return failure(err)
}

func (a *agent) LoadSession(ctx context.Context, request acp.LoadSessionRequest) (acp.LoadSessionResponse, error) {
	id := request.SessionId
	if err := a.resume(ctx, id); err != nil {
		return acp.LoadSessionResponse{}, err
	}
	return acp.LoadSessionResponse{}, a.with(id, func(session *turn.Session) error {
		return session.Between(ctx, func(conversation *chat.Chat) error {
			for _, event := range conversation.Events {
				a.send(id, replayOf(event)...)
			}
			return nil
		})
	})
}

func (a *agent) ListSessions(_ context.Context, request acp.ListSessionsRequest) (acp.ListSessionsResponse, error) {
	cwd := a.harness.Home
	if request.Cwd != nil { // its conversations are the same from every folder
		cwd = *request.Cwd
	}
	sessions := []acp.SessionInfo{}
	for _, info := range chat.List(a.harness.Chats()) {
		sessions = append(sessions, acp.SessionInfo{
			SessionId: acp.SessionId(info.ID), Cwd: cwd, Title: &info.Title, UpdatedAt: new(info.Updated.Format(time.RFC3339)),
		})
	}
	return acp.ListSessionsResponse{Sessions: sessions}, nil
}

func (a *agent) CloseSession(ctx context.Context, request acp.CloseSessionRequest) (acp.CloseSessionResponse, error) {
	err := a.Cancel(ctx, acp.CancelNotification{SessionId: request.SessionId})
	a.mu.Lock()
	defer a.mu.Unlock()
	a.drop(request.SessionId)
	return acp.CloseSessionResponse{}, err
}

// Cancel also ends a turn that a background run began. The SDK ends the client's own.
func (a *agent) Cancel(_ context.Context, request acp.CancelNotification) error {
	return a.with(request.SessionId, func(session *turn.Session) error {
		session.Cancel()
		return nil
	})
}

func (a *agent) Prompt(ctx context.Context, request acp.PromptRequest) (acp.PromptResponse, error) {
	id, meta := request.SessionId, metaOf(request.Meta)
	outcome := turn.Outcome{Stop: model.Done}
	var chatID string
	err := a.with(id, func(session *turn.Session) error {
		chatID = session.ID()
		message, err := messageOf(request.Prompt, a.connection(), meta.From)
		if err != nil {
			return err
		}
		if line, ok := commandIn(message); ok {
			return a.obey(ctx, id, session, line, &chatID)
		}
		if outcome, err = session.Say(ctx, message); err == nil && meta.Linger {
			session.Linger(ctx)
		}
		return err
	})
	if ctx.Err() != nil {
		outcome.Stop, err = model.Cancelled, nil
	}
	return acp.PromptResponse{StopReason: acp.StopReason(outcome.Stop), Meta: withMeta(link.Meta{Chat: chatID, Model: outcome.Model})}, err
}

// HandleExtensionMethod serves steering. It never starts a turn, which no request would own.
func (a *agent) HandleExtensionMethod(_ context.Context, method string, params json.RawMessage) (any, error) {
	if method != "_session/steering" {
		return nil, acp.NewMethodNotFound(method)
	}
	var request acp.PromptRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, acp.NewInvalidParams(err.Error())
	}
	reply := map[string]string{"outcome": "promptRequired", "reason": "noRunningTurn"}
	err := a.with(request.SessionId, func(session *turn.Session) error {
		message, err := messageOf(request.Prompt, a.connection(), metaOf(request.Meta).From)
		if err != nil {
			return err
		}
		injected, err := session.Steer(message)
		if injected {
			reply = map[string]string{"outcome": "injected"}
		}
		return err
	})
	return reply, err
}

// The SDK's interface has these too. Initialize offers none of them.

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
