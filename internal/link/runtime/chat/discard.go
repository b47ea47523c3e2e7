package chat

import (
	"os"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/link"
)

// Discard deletes conversations, the last one first. It leaves them all if one is open, can't be read, has anything
// pending, or has a message that a person wrote.
func Discard(chats string, ids []string) error {
	var opened []*Chat
	defer func() {
		for _, c := range opened {
			c.Close()
		}
	}()
	isByPerson := func(e Event) bool { return e.Kind == Message && e.Speaker == link.KindChat }
	for _, id := range ids {
		c, err := Open(chats, id)
		if err != nil {
			return nil //nolint:nilerr // it stays, as it should
		}
		if opened = append(opened, c); !c.pending.isEmpty() || slices.ContainsFunc(c.Events, isByPerson) {
			return nil
		}
	}
	for _, c := range slices.Backward(opened) {
		if err := os.RemoveAll(c.dir); err != nil {
			return err
		}
	}
	return nil
}
