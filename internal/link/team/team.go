// Package team carries messages between agents that share a team. It runs in lnk, outside both sandboxes, and keeps its
// counts in lnk's state, where no harness can change them.
//
// Send puts a letter in the receiver's inbox (team.go), from which the receiver's supervisor delivers it (inbox.go). A reply
// returns to the conversation that asked (thread.go).
package team

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
)

// The limits that docs/subagents.md states.
const (
	// MaxHops limits a chain of messages, each of which led to the next.
	MaxHops = 10
	// MaxDaily limits the messages that one agent sends in a calendar day.
	MaxDaily = 100
	// MaxWaiting limits the messages that wait for one agent.
	MaxWaiting = 200
	// MaxText limits a message, in bytes.
	MaxText = 64 << 10
)

const version = 1

// letter is a message that waits for its receiver.
type letter struct {
	From     string        `json:"from"`
	Standing link.Standing `json:"standing"`
	Hops     int           `json:"hops"`
	Text     string        `json:"text"`
	// Thread stands for a conversation of the sender's, or with IsReply for one of the receiver's.
	Thread  string `json:"thread"`
	IsReply bool   `json:"is_reply,omitempty"`
	// Series stands for the schedule that led to the message. All its firings share one conversation of the receiver's.
	Series string `json:"series,omitempty"`

	Failures int       `json:"failures,omitempty"`
	Due      time.Time `json:"due,omitzero"`
}

func statePath(h agent.Handle, elem ...string) string {
	return filepath.Join(h.TeamStatePath(), filepath.Join(elem...))
}

func inboxOf(h agent.Handle) spool.Spool[letter] { return spool.Spool[letter](statePath(h, "inbox")) }

// Message is a message to a teammate.
type Message struct {
	To, Text string
	// Cause is what the sender's harness says of its turn. It can lower the message's standing and raise its hops, and not the reverse.
	Cause link.Meta

	key string // keeps a message from being accepted twice
}

// Send returns once the message is on disk, and reports whether the receiver is running.
func Send(from agent.Handle, m Message) (runs bool, err error) {
	if err := accept(from, m, time.Now()); err != nil {
		return false, err
	}
	return wake(from.Named(m.To)), nil
}

func accept(from agent.Handle, m Message, now time.Time) error {
	switch {
	case strings.TrimSpace(m.Text) == "":
		return fault.New(fault.Usage, "the message is empty")
	case len(m.Text) > MaxText:
		return fault.New(fault.Usage, "a message to a teammate may have %d bytes", MaxText).Fix("send less, or use a folder that you share")
	}
	to := from.Named(m.To)
	if shares, _ := shareATeam(from, to); !shares { // the sender is not told of other agents or their files
		return fault.New(fault.Refused, "%q is not your teammate", link.Cut(m.To, link.MaxName)).Fix("your owner can add you both to a team with `lnk agent team`")
	}
	inbox, key := inboxOf(to), cmp.Or(m.key, rand.Text())
	received, err := readHops(from, now)
	hops := max(received, m.Cause.Origin.Hops)
	switch {
	case err != nil || inbox.Has(key):
		return err
	case hops >= MaxHops:
		return fault.New(fault.Refused, "this exchange between agents has reached its limit of %d messages", MaxHops).Fix("stop here, and tell your owner how far you got")
	case inbox.Len() >= MaxWaiting:
		return fault.New(fault.Refused, "%d messages are waiting for %s", MaxWaiting, to.Name).Fix("your owner can check it with `lnk agent status --agent %s`", to.Name)
	}
	if err := countForToday(from, now); err != nil {
		return err
	}
	pruneThreads(from, now)
	// One agent can't vouch to another that the owner has spoken.
	l := letter{From: from.Name, Standing: m.Cause.Standing.Least(link.Member), Hops: hops + 1, Text: m.Text, Series: seriesOf(m.Cause.Origin)}
	if l.Thread, l.IsReply, err = threadFor(from, m); err != nil {
		return err
	}
	return inbox.Put(spool.Item[letter]{Key: key, Added: now, Value: l})
}

func shareATeam(one, other agent.Handle) (bool, error) {
	var teams [2][]string
	for i, h := range []agent.Handle{one, other} {
		if store.CheckName("agent", h.Name) != nil || one.Name == other.Name {
			return false, nil
		}
		if _, err := os.Stat(h.Dir()); errors.Is(err, os.ErrNotExist) {
			return false, nil
		}
		a, err := agent.Open(h, nil)
		if err != nil {
			return false, err
		}
		teams[i] = a.Teams()
	}
	return slices.ContainsFunc(teams[0], func(name string) bool { return slices.Contains(teams[1], name) }), nil
}

// wake tells a running agent to look in its inbox. One that is too busy to hear it looks within a minute anyway.
func wake(h agent.Handle) (runs bool) {
	if status, err := h.Status(); err != nil || !status.Active() {
		return false
	}
	told := make(chan struct{})
	go func() {
		defer close(told)
		_, _ = h.NotifyServices()
	}()
	select {
	case <-told:
	case <-time.After(5 * time.Second):
	}
	return true
}
