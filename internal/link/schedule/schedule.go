// Package schedule gives an agent a prompt at set times, and passes on its answer. It runs outside the sandbox.
//
// The user and the model add to a [Store], by the rules in add.go. [Service] fires what is due, in the agent's supervisor.
// A firing is stored before it begins and until its answer has been passed on, so one that is cut short is taken up again.
package schedule

import (
	"fmt"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link"
)

// The limits that docs/schedules.md states.
const (
	maxSchedules = 50
	maxPerDay    = 100
	// Those who are not the owner share these parts of the two limits above, so that they can't crowd out the owner.
	maxGuestSchedules = 10
	maxGuestPerDay    = 25

	// maxMaker limits what a harness says of a schedule's maker, in bytes of JSON, so that the file can always be read and moved.
	maxMaker = 4 << 10

	// maxPrompt lets the owner read all of a prompt in a question on a chat service.
	maxPrompt  = 4000
	minSpacing = 5 * time.Minute
	maxLength  = 30 * time.Minute
	maxAtOnce  = 4
	maxRetries = 5
	firstRetry = time.Minute
	day        = 24 * time.Hour
)

// Schedule is a prompt, and when to give it to the agent.
type Schedule struct {
	ID     string `json:"id"`
	Prompt string `json:"prompt"`
	// Cron is "" for a schedule that fires once.
	Cron string `json:"cron,omitempty"`
	Zone string `json:"time_zone"`
	// Next is zero once the last firing has begun.
	Next  time.Time   `json:"next,omitzero"`
	To    Destination `json:"to"`
	Maker Maker       `json:"maker"`
	// Fired is when the latest firing began, and Firing is set until that has ended.
	Fired  time.Time `json:"fired,omitzero"`
	Firing *Firing   `json:"firing,omitempty"`
}

// Maker is the message that made a schedule. Its firings have no more authority than that.
type Maker struct {
	Standing link.Standing `json:"standing"`
	IsModel  bool          `json:"model,omitempty"`
	// From names the speaker, and is "" for the owner in person. It is untrusted.
	From   string      `json:"from,omitempty"`
	Kind   link.Kind   `json:"kind,omitempty"`
	Origin link.Origin `json:"origin,omitzero"`
	// Tools are the only ones that its conversation was offered. None means all.
	Tools []string `json:"tools,omitempty"`
}

// User is the maker of what is added on the command line.
func User() Maker { return Maker{Standing: link.Owner} }

// MakerOf returns the maker for a call of the model's.
func MakerOf(cause link.Meta) Maker {
	return Maker{Standing: cause.Standing.Least(link.Owner), IsModel: true, From: link.Cut(cause.From, link.MaxName), Kind: cause.Kind, Origin: cause.Origin, Tools: cause.Tools}
}

func (m Maker) isGuest() bool { return m.Standing != link.Owner }

// isFiring reports whether the message is a firing, or follows from one.
func (m Maker) isFiring() bool { return m.Origin.On == link.OnSchedule }

// mayFollowFiring also counts a teammate's message, which does not say what led to it.
func (m Maker) mayFollowFiring() bool { return m.isFiring() || m.Origin.On == link.OnTeam }

// manages reports whether m may see and remove s. Only the owner in person manages the schedules of others.
func (m Maker) manages(s Schedule) bool {
	switch {
	case !m.isGuest() && m.From == "":
		return true
	case m.isFiring() && m.From == s.ID:
		return m.Standing == s.Maker.Standing
	}
	speaker := link.Meta{From: m.From, Kind: m.Kind, Origin: m.Origin}
	return m.Standing == s.Maker.Standing && m.Origin.Conversation == s.Maker.Origin.Conversation && speaker.SpeaksFor(s.Maker.From, s.Maker.Origin.Account)
}

// Firing is one turn for a schedule, with its retries.
type Firing struct {
	// ID is that of its message, which is answered only once.
	ID       string    `json:"id"`
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
}

// Failure is why the latest firing of a schedule has no answer.
type Failure struct {
	Schedule string    `json:"schedule"`
	At       time.Time `json:"at"`
	Reason   string    `json:"reason"`
}

// Unread is an answer that had no chat to go to. Its text is untrusted.
type Unread struct {
	Schedule string    `json:"schedule"`
	At       time.Time `json:"at"`
	Text     string    `json:"text"`
	// Chat is the id of its conversation, if the harness is Link Harness.
	Chat string `json:"chat,omitempty"`
}

// guest is the Guest of delivery.Message.
func (s Schedule) guest() string {
	if !s.Maker.isGuest() {
		return ""
	}
	who := fmt.Sprintf("the schedule %s, which was made for %q", s.ID, s.Maker.From)
	if account := s.Maker.Origin.Account; account != "" {
		who += fmt.Sprintf(" (account %q)", link.Cut(account, link.MaxName))
	}
	return who
}

// due is when s next needs a turn.
func (s Schedule) due() time.Time {
	if s.Firing != nil {
		return s.Firing.RetryAt
	}
	return s.Next
}
