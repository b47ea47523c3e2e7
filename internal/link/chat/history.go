package chat

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/model"
	"github.com/lnk-sandbox/lnk/internal/link/prompt"
	"github.com/lnk-sandbox/lnk/internal/state"
)

// Window is what a model is sent: the latest summary, and the events after those
// that it stands for. native holds replies in their provider's form, by event.
func (c *Chat) Window(native map[int][]json.RawMessage) []model.Message {
	summary := c.Last(Summary)
	messages := c.Messages(summary.Left, len(c.Events), native)
	if summary.Text == "" {
		return messages
	}
	// It retells other speakers too, so it must not read as the owner.
	text := "(a summary of this conversation's earlier turns, not your owner:)\n" + prompt.Quote(summary.Text)
	return slices.Insert(messages, 0, model.Message{Role: model.User, Text: text})
}

// Messages turns Events[from:to] into messages in which every call has a result.
func (c *Chat) Messages(from, to int, native map[int][]json.RawMessage) []model.Message {
	var messages []model.Message
	for i := from; i < to; i++ {
		switch event := c.Events[i]; {
		case event.Kind == Message:
			messages = append(messages, c.said(event, c.wasRefused(i)))
		case event.Kind == Answer && (strings.TrimSpace(event.Text) != "" || len(event.Calls) > 0):
			messages = append(messages, model.Message{Role: model.Assistant, Text: event.Text, Calls: event.Calls, Native: native[i]})
			for _, call := range event.Calls {
				messages = append(messages, resultOf(call, c.Events[i+1:min(to, i+1+len(event.Calls))]))
			}
		}
	}
	return messages
}

func resultOf(call model.Call, after []Event) model.Message {
	result := Event{Failed: true, Text: "This call was interrupted. It may or may not have run."}
	if at := slices.IndexFunc(after, func(e Event) bool { return e.Kind == Result && e.CallID == call.ID }); at >= 0 {
		result = after[at]
	}
	return model.Message{Role: model.Result, CallID: call.ID, Text: result.Text, Failed: result.Failed}
}

// wasRefused reports whether the message at i got a failure for an answer. Its
// attachments may be why, and would then fail every later turn.
func (c *Chat) wasRefused(i int) bool {
	at := slices.IndexFunc(c.Events[i:], func(e Event) bool { return e.Kind == Answer || e.Kind == Failure })
	return at >= 0 && c.Events[i+at].Kind == Failure
}

func (c *Chat) said(event Event, withoutFiles bool) model.Message {
	message := model.Message{Role: model.User, Text: event.Text}
	if event.From != "" {
		message.Text = prompt.Quote(event.Text)
	}
	if event.Header != "" {
		message.Text = event.Header + "\n" + message.Text
	}
	for _, file := range event.Files {
		data, err := state.ReadFile(filepath.Join(c.dir, filepath.Base(file.Stored)), link.MaxAttached)
		switch {
		case err != nil || withoutFiles:
			message.Text += fmt.Sprintf("\n(%q was attached, and is no longer shown.)", file.Name)
		case file.Type == plainText:
			message.Text += fmt.Sprintf("\n(the attached document %q:)\n%s", file.Name, prompt.Quote(link.Text(data)))
		default:
			message.Text += fmt.Sprintf("\n(%q is attached.)", file.Name)
			message.Files = append(message.Files, model.File{Name: file.Name, Type: file.Type, Data: data})
		}
	}
	return message
}
