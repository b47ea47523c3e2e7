package chat

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/link"
)

// Named returns the id of the conversation that key stands for, and creates it if there is none or fresh is set.
// The id follows from the key, so no kill and no move can part the two. The caller keeps calls from overlapping.
func Named(chats, key string, on link.Connection, fresh bool) (string, error) {
	prefix := namePrefix(key)
	id := func(number int) string { return fmt.Sprint(prefix, number) }
	count := 0
	for ; ; count++ {
		if _, err := os.Stat(filepath.Join(chats, id(count+1), eventsName)); err != nil {
			break
		}
	}
	if count > 0 && !fresh {
		return id(count), nil
	}
	return id(count + 1), create(chats, id(count+1), on)
}

// IsNamed reports whether key stands for the conversation id, or did so before a fresh one.
func IsNamed(id, key string) bool { return strings.HasPrefix(id, namePrefix(key)) }

func namePrefix(key string) string { return fmt.Sprintf("%.10x-", sha256.Sum256([]byte(key))) }

// Find returns the latest event of the message id, or 0 if it is not stored.
func (c *Chat) Find(id string) int {
	for i, event := range slices.Backward(c.Events) {
		if id != "" && event.Kind == Message && event.ID == id {
			return i
		}
	}
	return 0
}

// AnswerTo returns all that the agent wrote for the message at first, as one event. Its Stop is "" unless the turn was completed.
func (c *Chat) AnswerTo(first int) (whole Event) {
	var texts []string
	for _, event := range c.Events[first+1:] {
		if event.Kind == Message {
			break
		}
		if event.Kind == Answer && event.Text != "" {
			texts = append(texts, event.Text)
		}
		if event.Stop != "" {
			whole = event
		}
	}
	whole.Text = strings.Join(texts, "\n\n")
	return whole
}

// CanContinue reports whether the unfinished turn of the message at first can go on from where it stopped.
// A model can't be asked to continue half an answer.
func (c *Chat) CanContinue(first int) bool {
	return !slices.ContainsFunc(c.Events[first+1:], func(e Event) bool { return e.Kind == Message || e.Kind == Answer && len(e.Calls) == 0 })
}

// StartOf returns the result of the call that began a background run, or the zero Event.
func (c *Chat) StartOf(run string) Event {
	for _, event := range slices.Backward(c.Events) {
		if event.Kind == Result && event.Run == run {
			return event
		}
	}
	return Event{}
}
