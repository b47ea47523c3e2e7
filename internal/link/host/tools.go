package host

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// maxCalls limits how many tool calls one harness can have running at a time.
const maxCalls = 16

// toolHost serves the built-in tools of one harness, and starts the sandboxes that their calls run in.
type toolHost struct {
	handle         agent.Handle
	harnessOptions sandbox.Options
	running        atomic.Int32
	files          fileSandboxes

	mu       sync.Mutex
	reported map[notice.Notice]bool
}

// grants reads the agent's current policy.
func (h *toolHost) grants() (*agent.Agent, spec.Spec, error) {
	a, err := agent.Open(h.handle, nil)
	if err != nil {
		return nil, spec.Spec{}, err
	}
	grants, err := a.ToolSpec()
	return a, grants, err
}

// notice reports a notice from a call's sandbox, unless an earlier call has reported the same.
func (h *toolHost) notice(n notice.Notice) {
	const maxRemembered = 1000
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reported[n] {
		return
	}
	if len(h.reported) >= maxRemembered {
		clear(h.reported)
	}
	h.reported[n] = true
	h.harnessOptions.Notice(n)
}

// serve serves s, and logs each call by name. Of its arguments, the log has only what a refusal names.
func (h *toolHost) serve(s server) http.Handler {
	s.called = func(tool string, got result) {
		entry := auditlog.Entry{Kind: auditlog.Tool, Host: s.name + " " + tool, Verdict: auditlog.Allowed}
		if got.refused {
			entry.Verdict, entry.Reason = auditlog.Blocked, strings.TrimSpace(got.text)
		}
		log := auditlog.NewWriter(h.handle.User.State("logs"), h.harnessOptions.Name)
		defer log.Close()
		_ = log.Append(entry) // the proxy has logged the request
	}
	return closingHandler{s, &h.files}
}

// closingHandler is closed when the harness's sandbox ends.
type closingHandler struct {
	http.Handler
	io.Closer
}

// options describes a call's sandbox. It gets nothing that only the harness has: its HOME, chats, keys, model and built-in tools.
func (h *toolHost) options(a *agent.Agent, grants spec.Spec, args ...string) sandbox.Options {
	o := sandbox.Options{
		Spec: grants, Name: h.harnessOptions.Name + "-run", Agent: a.Name, Project: a.Home(), Dir: a.Home(), Args: args, NoEntrypoint: true,
		Own: a.OwnFolders(), PolicyFiles: h.harnessOptions.PolicyFiles, Notice: h.notice, Approval: h.harnessOptions.Approval, Backend: h.harnessOptions.Backend,
		Undo: h.harnessOptions.Undo, UndoLabels: sandbox.UndoLabels{Session: h.harnessOptions.UndoLabels.Session, Skip: h.harnessOptions.UndoLabels.Skip},
	}
	a.UseTrustIn(&o)
	return o
}

// turnOf returns the id under which a call's changes are recorded. It is a digest, so that the harness can't choose it.
func (h *toolHost) turnOf(cause link.Meta) string {
	sum := sha256.Sum256([]byte(h.harnessOptions.UndoLabels.Session + cause.Turn))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:12])
}

// beginCall counts a call as running until endCall, or refuses it.
func (h *toolHost) beginCall() error {
	if h.running.Add(1) > maxCalls {
		h.endCall()
		return fmt.Errorf("%d calls are running already; wait for one to end", maxCalls)
	}
	return nil
}

func (h *toolHost) endCall() { h.running.Add(-1) }

func (h *toolHost) start(ctx context.Context, o sandbox.Options) (*sandbox.Sandbox, error) {
	if err := h.beginCall(); err != nil {
		return nil, err
	}
	box, err := sandbox.Start(ctx, o)
	if err != nil {
		h.endCall()
		return nil, err
	}
	go func() {
		defer h.endCall()
		_, _ = box.Wait() // the caller waits too
	}()
	return box, nil
}
