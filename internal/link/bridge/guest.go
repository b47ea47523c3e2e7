package bridge

import (
	"cmp"
	"fmt"

	"github.com/lnk-sandbox/lnk/internal/link"
)

// guest is the Guest of delivery.Message. The owner's own message has one if it quotes somebody else, whose words may steer the turn.
func (r *reply) guest() string {
	m := &r.item.Value.Message
	where := "your direct chat"
	if !m.Chat.IsDirect {
		where = fmt.Sprintf("the chat %q", link.Cut(cmp.Or(m.Chat.Title, m.Chat.ID), link.MaxName))
	}
	where += " on " + r.adapter.Title
	sender := fmt.Sprintf("%q (id %s)", link.Cut(m.From.Name, link.MaxName), m.From.ID)
	switch {
	case m.IsForwarded:
		return fmt.Sprintf("the author of a message that %s forwarded in %s", sender, where)
	case r.item.Value.Standing != link.Owner:
		return sender + " in " + where
	case m.RepliesTo == "", m.QuotedID != "" && (m.QuotedID == m.From.ID || m.QuotedID == r.paired.Bot.ID):
		return ""
	}
	return "a reply of yours that quotes somebody else's message, in " + where
}
