package approval

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// Guests is a folder that names those for whom an agent is at work, other than the user. Any of the agent's sandboxes may
// ask a question, so each name is a file, which counts while it is locked.
type Guests string

// GuestsOf returns the guests of an agent. For "" there are none.
func GuestsOf(user store.Home, agent string) Guests {
	if agent == "" {
		return ""
	}
	return Guests(user.State("agents", agent, "guests-v1"))
}

// Begin has each question name a guest, until end is called or this process ends.
func (g Guests) Begin(guest string) (end func(), err error) {
	if err := os.MkdirAll(string(g), 0o700); err != nil {
		return nil, store.Unwritable(err)
	}
	file, err := store.OpenLocked(filepath.Join(string(g), rand.Text()), os.O_RDWR|os.O_CREATE, store.Exclusive)
	if err != nil {
		return nil, store.Unwritable(err)
	}
	end = func() { _, _ = os.Remove(file.Name()), file.Close() } // the next question removes what is left
	if _, err := file.WriteString(guest); err != nil {
		end()
		return nil, store.Unwritable(err)
	}
	return end, nil
}

// warnings returns a line for each guest.
func (g Guests) warnings() (lines []string) {
	const longest = 4 << 10
	if g == "" {
		return nil
	}
	entries, _ := os.ReadDir(string(g)) // most agents never had a guest
	for _, entry := range entries {
		path := filepath.Join(string(g), entry.Name())
		file, err := store.OpenLocked(path, os.O_RDONLY, store.Shared|store.NoWait)
		if err == nil { // its process was killed
			_, _ = os.Remove(path), file.Close()
		} else if guest, _ := store.ReadFile(path, longest); errors.Is(err, store.ErrLocked) && len(guest) > 0 {
			lines = append(lines, "This may not be your own request: the agent is working for "+string(guest)+".")
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
