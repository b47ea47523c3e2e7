package slack

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// overlap is how long a message may come after a later one. Slack keeps no order, and tries an event for about six minutes.
	overlap = 10 * time.Minute
	// maxPassed bounds the cursor. The bridge recognizes a repeat too, but only for a week.
	maxPassed = 500
)

// position is where receiving goes on. Slack's ids are times with a fixed number of digits, so they compare as text.
type position struct {
	// floor is an id up to which every message has been passed on, in all chats.
	floor string
	// passed are the later messages to the bot that have been passed on.
	passed []messageKey
	// ceiling, if set, is the id from which messages may be missing although later ones are passed on.
	ceiling string
}

type messageKey struct{ channel, id string }

func timeOf(id string) time.Time {
	whole, _, _ := strings.Cut(id, ".")
	seconds, _ := strconv.ParseInt(whole, 10, 64)
	return time.Unix(seconds, 0)
}

func idAt(t time.Time) string { return strconv.FormatInt(max(t.Unix(), 0), 10) + ".000000" }

func parsePosition(cursor string) (p position) {
	for field := range strings.FieldsSeq(cursor) {
		if channel, id, ok := strings.Cut(field, "/"); ok {
			p.passed = append(p.passed, messageKey{channel, id})
		} else {
			p.floor = cmp.Or(p.floor, field)
		}
	}
	return p
}

func (p *position) String() string {
	fields := []string{p.floor}
	for _, key := range p.passed {
		fields = append(fields, key.channel+"/"+key.id)
	}
	return strings.Join(fields, " ")
}

func (p *position) has(channel, id string) bool {
	return id <= p.floor || slices.Contains(p.passed, messageKey{channel, id})
}

// advance moves the floor as far as a message with this id allows.
func (p *position) advance(id string) {
	p.floor = max(cmp.Or(p.floor, id), idAt(timeOf(min(id, cmp.Or(p.ceiling, id))).Add(-overlap)))
	p.passed = slices.DeleteFunc(p.passed, func(key messageKey) bool { return key.id <= p.floor })
}

// remember keeps a message from being read back. Anybody can address the bot, and must not push out one of a heard chat's.
func (p *position) remember(key messageKey, heard []string) {
	if len(heard) == 0 { // What came before the pairing is never answered.
		p.floor = max(p.floor, key.id)
	}
	if !p.has(key.channel, key.id) {
		p.passed = append(p.passed, key)
	}
	if len(p.passed) > maxPassed {
		at := max(0, slices.IndexFunc(p.passed, func(key messageKey) bool { return !slices.Contains(heard, key.channel) }))
		p.passed = slices.Delete(p.passed, at, at+1)
	}
}
