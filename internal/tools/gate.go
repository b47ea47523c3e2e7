package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/ask"
	"github.com/lnk-sandbox/lnk/internal/calllog"
)

// The limits that docs/tools.md states.
const (
	maxMessage = 4 << 20
	maxName    = 200
	// maxReading bounds the memory that messages take before they are decided.
	maxReading = 4
)

// Gate serves one tool to one sandbox, as streamable HTTP. It decides on each
// message, and passes the server's replies on as they come.
type Gate struct {
	*Server
	Desk *ask.Desk
	Log  *calllog.Writer

	// asking holds the cancel function of each call that waits for the user, by session and id.
	asking sync.Map
}

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	origin, err := url.Parse(cmp.Or(r.Header.Get("Origin"), "http://localhost"))
	switch {
	case err != nil || !isLoopback(origin.Hostname()) || !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		http.Error(w, "lnk: tools are served to localhost alone", http.StatusForbidden)
	case r.Method == http.MethodGet, r.Method == http.MethodDelete:
		_ = g.relay(w, r, nil) // the client has been told
	case r.Method == http.MethodPost:
		g.post(w, r)
	default:
		w.Header().Set("Allow", "GET, POST, DELETE")
		http.Error(w, "lnk: this is an MCP server", http.StatusMethodNotAllowed)
	}
}

func (g *Gate) read(w http.ResponseWriter, r *http.Request) (*message, error) {
	select {
	case g.reading <- struct{}{}:
		defer func() { <-g.reading }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessage))
	if err != nil {
		return nil, fmt.Errorf("a message may have up to %d MiB: %w", maxMessage>>20, err)
	}
	return parseMessage(body)
}

func (g *Gate) post(w http.ResponseWriter, r *http.Request) {
	m, err := g.read(w, r)
	if err != nil {
		http.Error(w, "lnk: "+err.Error(), http.StatusBadRequest)
		return
	}
	m.dropRoots()
	switch {
	case m.method == rootsChanged:
		w.WriteHeader(http.StatusAccepted)
		return
	case m.method == "notifications/cancelled":
		if withdraw, ok := g.asking.Load(callKey(r, m.params["requestId"])); ok {
			withdraw.(context.CancelFunc)()
		}
	case m.call() != "", m.method == "resources/read", m.method == "prompts/get":
		g.serveCall(w, r, m)
		return
	}
	_ = g.relay(w, r, m) // the client has been told
}

func callKey[ID any](r *http.Request, id ID) string {
	return r.Header.Get("Mcp-Session-Id") + " " + string(encode(id, ""))
}

func (g *Gate) serveCall(w http.ResponseWriter, r *http.Request, m *message) {
	entry := calllog.Entry{Kind: calllog.Tool, Host: g.Name + " " + cmp.Or(m.call(), m.method), Verdict: calllog.Allowed, Rule: "--tool " + g.Name}
	err := g.decide(r, m)
	if err != nil {
		entry.Verdict, entry.Rule, entry.Reason = calllog.Blocked, "", err.Error()
		_ = g.Log.Append(entry) // it is refused either way
	} else {
		entry, err = g.Log.Begin(entry)
	}
	if err != nil {
		fail(w, m, http.StatusForbidden, fmt.Sprintf("the call was not made: %v", err))
		return
	}
	if err := g.relay(w, r, m); err != nil {
		entry.Reason = err.Error()
	}
	_ = g.Log.End(entry) // its start is on record
}

func (g *Gate) decide(r *http.Request, m *message) error {
	call := m.call()
	if call == "" || g.allows(call) {
		return nil
	}
	if len(call) > maxName {
		return fmt.Errorf("its name is longer than %d bytes", maxName)
	}
	ctx, withdraw := context.WithCancel(r.Context())
	defer withdraw()
	key := callKey(r, m.fields["id"])
	g.asking.Store(key, withdraw)
	defer g.asking.Delete(key)
	_, err := g.Desk.Ask(ctx, ask.Question{
		Kind: ask.Tool, Subject: g.Name + " " + call, Details: m.details(),
		Text: fmt.Sprintf("call %q of the tool %s, which runs outside the sandbox?", call, g.Name),
	})
	return err
}

func fail(w http.ResponseWriter, m *message, status int, reason string) {
	if !m.wantsReply() {
		http.Error(w, "lnk: "+reason, status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(m.failure(reason))
}

// relay sends a request once, whatever becomes of it. m is nil unless it is a POST.
func (g *Gate) relay(w http.ResponseWriter, r *http.Request, m *message) error {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	progressed := func() {}
	// lnk-tools times a command's silence itself, since it must start it again.
	if g.URL != "" && m != nil && m.method != "subscriptions/listen" {
		silence := time.AfterFunc(g.patience(), func() { cancel(fmt.Errorf("it was silent for %s", g.patience())) })
		defer silence.Stop()
		progressed = func() { silence.Reset(g.patience()) }
	}
	reply, err := g.send(ctx, r, m)
	if err != nil {
		err = fmt.Errorf("the tool %s failed, and nothing is sent again: %w", g.Name, cmp.Or(context.Cause(ctx), err))
		fail(w, m, http.StatusBadGateway, err.Error())
		return err
	}
	defer reply.Body.Close()
	copyHeaders(w.Header(), reply.Header)
	w.WriteHeader(reply.StatusCode)
	if err = stream(w, reply.Body, progressed); err == nil {
		return nil
	}
	err = fmt.Errorf("the tool %s broke off, and nothing is sent again: %w", g.Name, cmp.Or(context.Cause(ctx), withoutAddresses(err)))
	if m.wantsReply() && strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream") {
		fmt.Fprintf(w, "\n\ndata: %s\n", m.failure(err.Error()))
	}
	return err
}

func (g *Gate) send(ctx context.Context, r *http.Request, m *message) (*http.Response, error) {
	target, credentials, err := g.endpoint()
	if err != nil {
		return nil, err
	}
	var body io.Reader
	if m != nil {
		body = bytes.NewReader(encode(m.fields, ""))
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, target, body)
	if err != nil {
		return nil, errors.New("its URL is malformed")
	}
	copyHeaders(request.Header, r.Header)
	if m != nil { // in another charset, the bytes could read as another call
		request.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(request.Header, credentials)
	reply, err := g.transport.RoundTrip(request)
	if err != nil {
		return nil, withoutAddresses(err)
	}
	// A redirect or a challenge would send the sandbox's client after credentials of its own.
	if status := reply.StatusCode; status/100 == 3 || status == http.StatusUnauthorized {
		_ = reply.Body.Close()
		return nil, fmt.Errorf("it answered %d %s; see to its URL and credentials", status, http.StatusText(status))
	}
	return reply, nil
}

// withoutAddresses keeps the innermost cause, which tells the sandbox nothing of where the server is.
func withoutAddresses(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// copyHeaders passes those of MCP, and so no cookie or credential in either direction.
func copyHeaders(to, from http.Header) {
	for name, values := range from {
		if strings.HasPrefix(name, "Mcp-") || name == "Accept" || name == "Content-Type" || name == "Last-Event-Id" || name == "Allow" || name == "Cache-Control" {
			to[name] = values
		}
	}
}

func stream(w http.ResponseWriter, body io.Reader, progressed func()) error {
	for buffer := make([]byte, 16<<10); ; {
		_ = http.NewResponseController(w).Flush() // a client that has gone ends the request's context
		count, err := body.Read(buffer)
		progressed()
		_, _ = w.Write(buffer[:count])
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
