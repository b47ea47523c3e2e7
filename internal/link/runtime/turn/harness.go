// Package turn is the core of Link Harness, inside the sandbox. A Harness has the open conversations,
// each a Session, which Clients join. Client.Send runs a turn (turn.go): it asks the model, makes the
// tool calls that the model wants, and repeats until the model answers. On the way it retries or falls
// back to another model (fallback.go), and summarises older turns to fit the context window (window.go).
package turn

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/prompt"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/toolbox"
)

// Harness manages an agent's open conversations. Set its fields before its first use.
type Harness struct {
	link.Settings
	Disk     fs.FS
	Provider model.Provider
	Tools    *toolbox.Box

	subagents subagents
	arrivals  link.Broadcast // of owed answers

	mu               sync.Mutex
	sessions         map[string]*Session
	unavailableUntil map[linkconfig.Model]time.Time
}

// Chats is the folder of its conversations.
func (h *Harness) Chats() string { return h.Locate("chats") }

// Open returns the conversation id. If id is "", it creates one, and records on as where it began.
// The caller must Release it.
func (h *Harness) Open(id string, on link.Connection) (*Session, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.sessions[id]
	if s == nil {
		conversation, err := h.openChat(id, on)
		if err != nil {
			return nil, err
		}
		s = &Session{
			harness: h, chat: conversation, turnLock: make(chan struct{}, 1), clients: map[*Client]bool{}, background: map[chan struct{}]*Client{},
		}
		if err := s.reportLostRuns(); err != nil {
			conversation.Close()
			return nil, err
		}
		if h.sessions == nil {
			h.sessions = map[string]*Session{}
		}
		h.sessions[s.ID()] = s
	}
	s.references++
	return s, nil
}

// Named returns the id of the conversation that key stands for. With fresh, it stands for a new one from now on.
func (h *Harness) Named(key string, on link.Connection, fresh bool) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return chat.Named(h.Chats(), key, on, fresh)
}

// StopNamed is [Session.StopUnprompted] for each conversation that key has stood for. One with work left is open.
func (h *Harness) StopNamed(key string) (found bool) {
	h.mu.Lock()
	sessions := maps.Clone(h.sessions)
	h.mu.Unlock()
	for id, s := range sessions {
		if chat.IsNamed(id, key) && s.StopUnprompted() {
			found = true
		}
	}
	return found
}

// AtWork lists the conversations whose background runs or subagents have yet to be answered.
func (h *Harness) AtWork() (ids []string) {
	h.mu.Lock()
	sessions := maps.Clone(h.sessions)
	h.mu.Unlock()
	for id, s := range sessions {
		s.mu.Lock()
		if len(s.background) > 0 {
			ids = append(ids, id)
		}
		s.mu.Unlock()
	}
	return ids
}

func (h *Harness) openChat(id string, on link.Connection) (*chat.Chat, error) {
	if id == "" {
		return chat.Create(h.Chats(), on)
	}
	return chat.Open(h.Chats(), id)
}

// Retain keeps s open until one more Release.
func (s *Session) Retain() {
	s.harness.mu.Lock()
	defer s.harness.mu.Unlock()
	s.references++
}

// Release closes the conversation once nothing else retains it.
func (s *Session) Release() {
	s.harness.mu.Lock()
	defer s.harness.mu.Unlock()
	if s.references--; s.references == 0 {
		delete(s.harness.sessions, s.ID())
		s.chat.Close()
	}
}

// Report is the prompt that a new conversation would be sent now.
func (h *Harness) Report(ctx context.Context) link.Report {
	now := link.Part{Name: linkconfig.Now, Source: string(h.Instructions.Source(linkconfig.Now))}
	now.Text = link.Header(h.Instructions, time.Now(), link.OwnerOn(link.OnChat))
	now.Size = len(now.Text)
	return link.Report{Model: h.Model, Fallback: h.Fallback, Sections: append(h.prompt(h.Model, h.Offer(ctx)), now)}
}

func (h *Harness) prompt(answering linkconfig.Model, tools []toolbox.Tool) []link.Part {
	var offered []prompt.Server
	for _, tool := range tools {
		offered = append(offered, prompt.Server{Name: tool.Server, Instructions: tool.Instructions})
	}
	return prompt.Build(prompt.Input{Settings: h.Settings, Disk: h.Disk, Answering: answering, Offered: slices.Compact(offered)})
}

// An unavailable model is skipped for minCooldown, or for up to maxCooldown if it asks for longer.
const minCooldown, maxCooldown = 3 * time.Minute, time.Hour

func (h *Harness) isUnavailable(m linkconfig.Model) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Now().Before(h.unavailableUntil[m])
}

func (h *Harness) markUnavailable(m linkconfig.Model, err error) {
	cooldown := minCooldown
	if busy, ok := errors.AsType[*model.BusyError](err); ok {
		cooldown = min(max(cooldown, busy.RetryAfter), maxCooldown)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unavailableUntil == nil {
		h.unavailableUntil = map[linkconfig.Model]time.Time{}
	}
	h.unavailableUntil[m] = time.Now().Add(cooldown)
}
