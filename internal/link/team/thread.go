package team

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link"
)

// threadLife is how long a reply finds its way back to the conversation that asked.
const threadLife = 7 * 24 * time.Hour

// thread is a conversation that has written to a teammate. Only that teammate's replies are delivered there.
type thread struct {
	Version  int           `json:"version"`
	Chat     string        `json:"chat"`
	Origin   link.Origin   `json:"origin"`
	Standing link.Standing `json:"standing"`
}

func digest(text string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(text))) }

func threadPath(h agent.Handle, mate, name string) string {
	return statePath(h, "threads", digest(mate+"/"+name)+".json")
}

// conversationKey names the receiver's conversation for one thread of a teammate's.
func conversationKey(mate, thread string) string { return "team/" + mate + "/" + thread }

func seriesOf(origin link.Origin) string {
	if origin.Schedule == "" {
		return ""
	}
	return digest("schedule/" + origin.Schedule)
}

// threadFor returns the thread of a message: the receiver's own if that is where the sender's turn came from, and otherwise the sender's.
func threadFor(from agent.Handle, m Message) (name string, isReply bool, err error) {
	origin := m.Cause.Origin
	if name, isReply = strings.CutPrefix(origin.Conversation, conversationKey(m.To, "")); isReply {
		return link.Cut(name, link.MaxName), true, nil
	}
	name = digest(m.Cause.Chat)
	if store.CheckName("conversation", m.Cause.Chat) != nil || len(origin.On)+len(origin.Conversation)+len(origin.Account)+len(origin.Schedule) > 1<<10 {
		return name, false, nil
	}
	record := thread{version, m.Cause.Chat, origin, m.Cause.Standing}
	return name, false, store.Unwritable(store.WriteRecord(threadPath(from, m.To, name), record))
}

// threadOf returns the conversation that a letter replies to, if it is a reply. Its Chat is "" if it has been deleted, as an old firing's is.
func threadOf(to agent.Handle, l letter) (t thread, found bool) {
	if !l.IsReply || store.ReadRecord(threadPath(to, l.From, l.Thread), version, &t, "") != nil || t.Chat == "" {
		return t, false
	}
	a, err := agent.OpenSettings(to, nil)
	if err == nil {
		_, err = os.Stat(a.DataDir(agent.Chats, t.Chat))
	}
	if err != nil {
		t.Chat = ""
	}
	return t, true
}

func pruneThreads(h agent.Handle, now time.Time) {
	entries, _ := os.ReadDir(statePath(h, "threads"))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > threadLife {
			_ = os.Remove(statePath(h, "threads", entry.Name())) // the next call tries again
		}
	}
}
