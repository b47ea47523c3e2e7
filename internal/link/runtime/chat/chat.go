// Package chat stores conversations, inside the sandbox, and turns them into messages for a model. Each
// is a folder in chats/ with its attachments and events.jsonl, a log to which events are only appended.
package chat

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/base/textfile"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
)

const (
	formatVersion = 1
	eventsName    = link.EventsName
)

// Kind is the type of an event.
type Kind string

// The kinds of event.
const (
	Start    Kind = "start"
	Message  Kind = "message"
	Answer   Kind = "answer"
	Result   Kind = "result"
	Failure  Kind = "failure"
	Refusal  Kind = "refusal"
	Summary  Kind = "summary"
	SetModel Kind = "model"
	SetTools Kind = "tools"
)

// Event is one line of events.jsonl.
type Event struct {
	Kind    Kind      `json:"kind"`
	Version int       `json:"version,omitempty"` // Start's
	Time    time.Time `json:"time"`

	On     link.Connection `json:"on,omitempty"`     // Start's and Message's
	From   string          `json:"from,omitempty"`   // Message's, unless it is the owner's
	Header string          `json:"header,omitempty"` // Message's Now line
	Text   string          `json:"text,omitempty"`
	Files  []Attachment    `json:"files,omitempty"`

	// ID names a Message that was delivered. Repeated marks its second copy, after the first one's turn was cut off.
	ID       string `json:"id,omitempty"`
	Repeated bool   `json:"repeated,omitempty"`
	// Standing and Origin are a Message's, and those of the turn in which a Result began a background run.
	Standing link.Standing `json:"standing,omitempty"`
	Origin   link.Origin   `json:"origin,omitzero"`
	Speaker  link.Kind     `json:"speaker,omitempty"` // Message's
	// Stop marks the Answer that completes a turn.
	Stop model.Stop `json:"stop,omitempty"`

	Model  linkconfig.Model `json:"model,omitempty"` // Answer's, Summary's and SetModel's
	Calls  []model.Call     `json:"calls,omitempty"`
	CallID string           `json:"call_id,omitempty"` // Result's
	Failed bool             `json:"failed,omitempty"`  // Result's
	// Run names the background run that a Result began, or whose end a Message reports.
	Run string `json:"run,omitempty"`
	// Transient marks a Failure that the message did not cause: the model was unreachable or busy.
	Transient bool `json:"passing,omitempty"`

	Left  int      `json:"left,omitempty"`  // how many events a Summary stands for, or come before a Refusal's turn
	Tools []string `json:"tools,omitempty"` // SetTools'; none means all
}

// Chat is a conversation that this process alone has open.
type Chat struct {
	ID     string
	Events []Event

	dir     string
	file    *os.File
	size    int64 // of its whole events
	unended bool  // the last of them has no newline
	pending pending
	tools   atomic.Pointer[[]string]
}

// Create starts a conversation in chats.
func Create(chats string, on link.Connection) (*Chat, error) {
	id := time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:6])
	if err := create(chats, id, on); err != nil {
		return nil, err
	}
	return Open(chats, id)
}

func create(chats, id string, on link.Connection) error {
	dir := filepath.Join(chats, id)
	start, err := json.Marshal(Event{Kind: Start, Version: formatVersion, Time: time.Now(), On: on})
	if err == nil {
		err = store.WriteFile(filepath.Join(dir, eventsName), append(start, '\n'))
	}
	if err != nil {
		_ = os.Remove(dir) // it may not have been made
		return cantStore("a new conversation", err)
	}
	return nil
}

// Open reads a conversation. A last line that a kill left unfinished is dropped.
func Open(chats, id string) (*Chat, error) {
	c := &Chat{ID: id, dir: filepath.Join(chats, id)}
	err := fs.ErrNotExist
	if store.CheckName("conversation", id) == nil {
		c.file, err = store.OpenLocked(filepath.Join(c.dir, eventsName), os.O_RDWR, store.Exclusive|store.NoWait)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no conversation %q in %s", id, chats)
	case errors.Is(err, store.ErrLocked):
		return nil, fmt.Errorf("the conversation %s is open elsewhere; close it there, or share it through `lnk agent start`", id)
	case err != nil:
		return nil, cantStore("the conversation", err)
	}
	if err = c.read(); err == nil {
		c.pending, err = readPending(c.dir)
	}
	if err == nil {
		return c, nil
	}
	c.Close()
	if errors.Is(err, errReplaced) {
		return Open(chats, id)
	}
	return nil, err
}

var errReplaced = errors.New("the file was replaced")

// read takes the file as an editor may have saved it. It rewrites one with a byte-order mark, since events are added in plain UTF-8.
func (c *Chat) read() error {
	data, err := io.ReadAll(c.file)
	if err != nil {
		return err
	}
	text := textfile.Decode(data)
	if err := c.parse(text); err != nil || bytes.Equal(text, data) {
		return err
	}
	if err := store.WriteFile(abspath.Follow(c.file.Name()), text); err != nil {
		return cantStore("the conversation", err)
	}
	return errReplaced
}

func (c *Chat) parse(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		var event Event
		err, unended := json.Unmarshal(line, &event), !bytes.HasSuffix(line, []byte("\n"))
		switch {
		case event.Version > formatVersion:
			return fault.NewerVersion(c.file.Name(), event.Version, formatVersion)
		case unended && len(c.Events) > 0 && !json.Valid(line):
			return nil
		case len(bytes.TrimSpace(line)) == 0:
		case err != nil || event.Left < 0 || event.Left > len(c.Events):
			return fmt.Errorf("%s:%d is damaged; repair or remove that line, or start another conversation", c.file.Name(), number)
		default:
			c.append(event)
		}
		c.size, c.unended = c.size+int64(len(line)), unended
	}
	if len(c.Events) == 0 {
		return fmt.Errorf("%s is empty; start another conversation", c.file.Name())
	}
	return nil
}

// Add stores an event durably, or not at all.
func (c *Chat) Add(event Event) error {
	event.Time = time.Now()
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	if c.unended {
		line = slices.Insert(line, 0, '\n')
	}
	if err = c.file.Truncate(c.size); err == nil {
		_, err = c.file.WriteAt(line, c.size)
	}
	if err = cmp.Or(err, c.file.Sync()); err != nil {
		return cantStore("the conversation", err)
	}
	c.append(event)
	c.size, c.unended = c.size+int64(len(line)), false
	return nil
}

func (c *Chat) append(event Event) {
	if c.Events = append(c.Events, event); event.Kind == SetTools {
		c.tools.Store(new(event.Tools))
	}
}

// Tools returns the only tools and servers that the conversation is offered, or nil for all. Any goroutine may call it, even during a turn.
func (c *Chat) Tools() []string {
	if only := c.tools.Load(); only != nil {
		return *only
	}
	return nil
}

func cantStore(what string, err error) error {
	return fmt.Errorf("can't store %s: %w; check that the agent's folder is writable and its disk has room", what, err)
}

// Last returns the latest event of a kind, or the zero Event.
func (c *Chat) Last(kind Kind) Event {
	for _, event := range slices.Backward(c.Events) {
		if event.Kind == kind {
			return event
		}
	}
	return Event{}
}

// Close lets another process open the conversation.
func (c *Chat) Close() { _ = c.file.Close() } // every event is synced already
