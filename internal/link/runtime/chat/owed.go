package chat

import (
	"strings"

	"github.com/lnk-sandbox/lnk/internal/link"
)

// IsForService reports whether a message is the end of a background run whose answer belongs in the chat that this conversation is held in.
func (c *Chat) IsForService(message Event) bool {
	key := message.Origin.Conversation
	return message.Kind == Message && message.Run != "" && strings.HasPrefix(key, link.ChatKeyPrefix) && IsNamed(c.ID, key)
}

// OweNext records that a chat service is to get the answer to the next event.
func (c *Chat) OweNext() error {
	if c.pending.Owed > 0 {
		return nil
	}
	return c.setOwed(len(c.Events), 0)
}

// Owed returns the messages whose answers a chat service may still lack.
func (c *Chat) Owed() (messages []int) {
	for i := c.pending.Owed; i > 0 && i < len(c.Events); i++ {
		if c.IsForService(c.Events[i]) {
			messages = append(messages, i)
		}
	}
	return messages
}

// CountAttempt records that a new harness takes up an owed answer, and returns how many have.
func (c *Chat) CountAttempt() (int, error) {
	attempts := c.pending.Attempts + 1
	return attempts, c.setOwed(c.pending.Owed, attempts)
}

// ClearOwed records that the owed answers have been passed on.
func (c *Chat) ClearOwed() error {
	if c.pending.Owed == 0 {
		return nil
	}
	return c.setOwed(0, 0)
}
