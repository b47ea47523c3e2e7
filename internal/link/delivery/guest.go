package delivery

import (
	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
)

// withGuestNamed has the agent's questions name m's Guest until endTurn is called, or longer if the turn leaves work in the background.
func (m Message) withGuestNamed(to agent.Handle) (_ Message, endTurn func(), err error) {
	if m.Guest == "" {
		return m, func() {}, nil
	}
	end, err := approval.GuestsOf(to.User, to.Name).Begin(m.Guest)
	isInBackground := false
	m.onBackground = func() func() {
		isInBackground = true
		return end
	}
	return m, func() {
		if !isInBackground {
			end()
		}
	}, err
}
