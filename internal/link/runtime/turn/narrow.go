package turn

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/toolbox"
)

// ancestors returns the conversations whose subagent this one is, directly or not.
func (s *Session) ancestors() (ids []string, err error) {
	for id := s.ID(); len(ids) < maxDepth; ids = append(ids, id) {
		task, err := link.ReadTask(s.harness.Chats(), id)
		if id = task.Parent; id == "" {
			return ids, err
		}
	}
	return ids, nil
}

// toolsOf is [chat.Chat.Tools] for a conversation that need not be open. One that can't be read allows no tool.
func (h *Harness) toolsOf(id string) []string {
	h.mu.Lock()
	s := h.sessions[id]
	h.mu.Unlock()
	if s != nil {
		return s.chat.Tools()
	}
	events, err := chat.Peek(h.Chats(), id)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []string{noTools}
	}
	return (&chat.Chat{Events: events}).Last(chat.SetTools).Tools
}

// keepOnly drops the turn's tools that only does not name. With nil it drops none.
func (t *turn) keepOnly(only []string) {
	t.tools = slices.DeleteFunc(t.tools, func(tool toolbox.Tool) bool {
		return only != nil && !slices.Contains(only, tool.Server) && !slices.Contains(only, tool.Name)
	})
}

// followAncestors drops the tools that a subagent's parent or grandparent lacks now. They may lose one at any moment of its turn.
func (t *turn) followAncestors() {
	for _, id := range t.ancestors {
		only := t.toolsOf(id)
		t.keepOnly(only)
		t.isNarrowed = t.isNarrowed || only != nil
	}
}

// onlyTools is the Tools of link.Meta.
func (t *turn) onlyTools() (names []string) {
	if !t.isNarrowed {
		return t.chat.Tools()
	}
	for _, tool := range t.tools {
		names = append(names, tool.Name)
	}
	if names == nil {
		return []string{noTools}
	}
	return names
}
