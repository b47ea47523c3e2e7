package link

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/textfile"
)

// EventsName is the log in the folder of a conversation.
const EventsName = "events.jsonl"

// ChatInfo describes a conversation without all of it being read.
type ChatInfo struct {
	ID      string     `json:"id"`
	On      Connection `json:"on"`
	Title   string     `json:"title"`
	Updated time.Time  `json:"updated"`
	// From names the speaker of its first message.
	From string `json:"-"`
}

// ListChats describes the conversations in chats, the last used first. The harness writes that folder, so no link out of it is followed.
func ListChats(chats string) []ChatInfo {
	list := []ChatInfo{}
	root, err := os.OpenRoot(chats)
	if err != nil {
		return list
	}
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if info, ok := describeChat(root, entry.Name()); ok {
			list = append(list, info)
		}
	}
	slices.SortStableFunc(list, func(a, b ChatInfo) int { return b.Updated.Compare(a.Updated) })
	return list
}

func describeChat(chats *os.Root, id string) (ChatInfo, bool) {
	file, err := chats.OpenFile(filepath.Join(id, EventsName), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ChatInfo{}, false
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil || !stat.Mode().IsRegular() {
		return ChatInfo{}, false
	}
	var start, first struct {
		Kind, Text, From string
		On               Connection
	}
	events := json.NewDecoder(textfile.NewReader(io.LimitReader(file, 64<<10)))
	err = events.Decode(&start)
	for first.Kind != "message" && events.Decode(&first) == nil { // it may have no message yet
	}
	title, _, _ := strings.Cut(first.Text, "\n")
	return ChatInfo{id, start.On, Cut(title, 80), stat.ModTime(), first.From}, err == nil
}
