package bridge

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
)

// reportGap tells the owner of messages that were not read back. A lasting cause is told once a day.
func (s *session) reportGap(m connection.Message, c connections.Connection) error {
	gap := connections.Gap{
		Key:  fmt.Sprint("gap ", m.Chat.ID, " ", m.Chat.Thread, " ", m.Gap.From.Unix()),
		Chat: connections.Party{ID: m.Chat.ID}, From: m.Gap.From, To: m.Gap.To, Cause: s.tokens.Redact(m.Gap.Cause), Found: time.Now(),
	}
	if m.Gap.IsLasting {
		gap.Key = fmt.Sprint("gap ", m.Chat.ID, " ", gap.Found.Format(time.DateOnly))
	}
	for _, chat := range c.Shared {
		if chat.ID == m.Chat.ID {
			gap.Chat.Name = link.Cut(cmp.Or(chat.Name, chat.ID), link.MaxName)
		}
	}
	if err := s.store.AddGap(s.service(), gap); err != nil {
		return err
	}
	s.logf("%s", gap)
	return s.tell(connection.Chat{ID: c.OwnerChat}, gap.Key, "Some "+gap.String()+". Any that got no answer must be sent again.")
}
