package chat

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/store"
)

const (
	pendingName    = "pending.json"
	pendingVersion = 1
)

// pending records a conversation's unfinished background runs, unread events and owed answers. It has a file of its own,
// which exists only while there is any, so that it is found without reading every conversation.
type pending struct {
	Version int `json:"version"`
	// Runs are the background runs whose end is not stored.
	Runs []string `json:"runs,omitempty"`
	// Unread is the first event that no client was shown, or 0.
	Unread int `json:"unread,omitempty"`
	// Owed is the first event whose answer a chat service may still lack, or 0. Attempts counts the harnesses that have taken that up.
	Owed     int `json:"owed,omitempty"`
	Attempts int `json:"attempts,omitempty"`
}

func (p pending) isEmpty() bool { return len(p.Runs) == 0 && p.Unread == 0 && p.Owed == 0 }

func readPending(dir string) (p pending, err error) {
	err = store.ReadRecord(filepath.Join(dir, pendingName), pendingVersion, &p, "remove it, which loses nothing of the conversation")
	return p, err
}

func (c *Chat) setPending(runs []string, unread int) error {
	return c.writePending(pending{pendingVersion, runs, unread, c.pending.Owed, c.pending.Attempts})
}

func (c *Chat) setOwed(first, attempts int) error {
	return c.writePending(pending{pendingVersion, c.pending.Runs, c.pending.Unread, first, attempts})
}

func (c *Chat) writePending(next pending) (err error) {
	path := filepath.Join(c.dir, pendingName)
	if next.isEmpty() {
		err = os.RemoveAll(path)
	} else {
		err = store.WriteRecord(path, next)
	}
	if err != nil {
		return cantStore("the conversation", err)
	}
	c.pending = next
	return nil
}

// BeginRun records that the background run id has begun, so that a later harness can report it.
func (c *Chat) BeginRun(id string) error {
	return c.setPending(append(c.Running(), id), c.pending.Unread)
}

// EndRun adds the message that reports the end of its Run, unless one was stored just before a kill.
func (c *Chat) EndRun(message Event) error {
	if !slices.ContainsFunc(c.Events, func(e Event) bool { return e.Kind == Message && e.Run == message.Run }) {
		if err := c.Add(message); err != nil {
			return err
		}
	}
	return c.setPending(slices.DeleteFunc(c.Running(), func(id string) bool { return id == message.Run }), c.pending.Unread)
}

// Running lists the background runs that have begun, and whose end is not stored.
func (c *Chat) Running() []string { return slices.Clone(c.pending.Runs) }

// MarkUnread records that no client was shown the events from first on.
func (c *Chat) MarkUnread(first int) error {
	if c.pending.Unread > 0 && c.pending.Unread <= first {
		return nil
	}
	return c.setPending(c.pending.Runs, first)
}

// Unread returns the events that no client was shown.
func (c *Chat) Unread() []Event {
	if c.pending.Unread <= 0 {
		return nil
	}
	return c.Events[min(c.pending.Unread, len(c.Events)):]
}

// MarkRead records that a client was shown every event.
func (c *Chat) MarkRead() error {
	if c.pending.Unread == 0 {
		return nil
	}
	return c.setPending(c.pending.Runs, 0)
}

// WithRuns lists the conversations in chats that wait for a background run, or owe the answer to one, the oldest first.
func WithRuns(chats string) []string {
	return withPending(chats, func(p pending) bool { return len(p.Runs) > 0 || p.Owed > 0 })
}

// WithUnread lists the conversations in chats that have unread events, the oldest first.
func WithUnread(chats string) []string {
	return withPending(chats, func(p pending) bool { return p.Unread > 0 })
}

func withPending(chats string, wanted func(pending) bool) (ids []string) {
	entries, _ := os.ReadDir(chats)
	for _, entry := range entries {
		if p, err := readPending(filepath.Join(chats, entry.Name())); err == nil && wanted(p) {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

// Recent returns the last messages and answers before those that are unread, at most count of them.
func (c *Chat) Recent(count int) (recent []Event) {
	for _, event := range slices.Backward(c.Events[:len(c.Events)-len(c.Unread())]) {
		if len(recent) == count {
			break
		}
		if event.Kind == Message || event.Kind == Answer && event.Text != "" {
			recent = append(recent, event)
		}
	}
	slices.Reverse(recent)
	return recent
}
