package turn

import (
	"log"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
)

// How many conversations of firings are kept for each schedule, and for all of them together.
const maxFiringsEach, maxFirings = 20, 500

// PruneFirings deletes the oldest conversations of schedules' firings, each with those of its subagents. It spares those
// in keep, and whatever [chat.Discard] does.
func (h *Harness) PruneFirings(keep []string) {
	spared := map[string]bool{}
	for _, id := range keep {
		spared[id] = true
	}
	old := slices.DeleteFunc(oldFirings(link.ListChats(h.Chats())), func(id string) bool { return spared[id] })
	if len(old) == 0 {
		return
	}
	tasks, _ := link.ListTasks(h.Chats()) // one that can't be read stays
	children := map[string][]string{}
	for _, task := range tasks {
		children[task.Parent] = append(children[task.Parent], task.ID)
	}
	for _, id := range old {
		family := []string{id}
		for i := 0; i < len(family); i++ {
			family = append(family, children[family[i]]...)
			delete(children, family[i]) // an edited file may have made a cycle
		}
		h.discard(family)
	}
}

// oldFirings returns the firings that are past the limits. The list has the last used first.
func oldFirings(list []link.ChatInfo) (ids []string) {
	kept, keptOf := 0, map[string]int{}
	for _, info := range list {
		switch {
		case info.On != link.OnSchedule:
		case kept == maxFirings || keptOf[info.From] == maxFiringsEach:
			ids = append(ids, info.ID)
		default:
			kept++
			keptOf[info.From]++
		}
	}
	return ids
}

func (h *Harness) discard(family []string) {
	h.mu.Lock() // so that Open does not find one of them locked
	defer h.mu.Unlock()
	if err := chat.Discard(h.Chats(), family); err != nil {
		log.Print("the conversation of an old firing is not deleted: ", err)
	}
}
