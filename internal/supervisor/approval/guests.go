package approval

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// Guests is a folder that names those for whom an agent is at work, other than the user. Any of the agent's sandboxes may
// ask a question, so each name is a file, which counts while it is locked or kept.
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
	file, err := g.create(rand.Text(), guest)
	if err != nil {
		return nil, err
	}
	return func() { _, _ = os.Remove(file.Name()), file.Close() }, nil // the next question removes what is left
}

// keptSuffix ends the name of a file that counts also while it is not locked.
const keptSuffix = ".kept"

func workPrefix(work string) string { return fmt.Sprintf("%.10x-", sha256.Sum256([]byte(work))) }

// Keep has each question name a guest for some work that may outlast this process. Unless leave is told that the work is
// over, the guest is named until [Guests.Sweep] finds that.
func (g Guests) Keep(guest, work string) (leave func(isOver bool), err error) {
	file, err := g.create(workPrefix(work)+rand.Text()+keptSuffix, guest)
	if err != nil {
		return nil, err
	}
	return func(isOver bool) {
		if isOver {
			_ = os.Remove(file.Name()) // Sweep removes what is left
		}
		_ = file.Close()
	}, nil
}

// Sweep forgets the kept guests whom no process follows, unless their work is ongoing. It reports whether any guest is still kept.
func (g Guests) Sweep(ongoing func() ([]string, error)) (hasMore bool, err error) {
	var left []string
	entries, _ := os.ReadDir(string(g)) // most agents never had a guest
	for _, entry := range entries {
		// An empty file is about to be locked.
		if info, err := entry.Info(); err != nil || info.Size() == 0 || !strings.HasSuffix(entry.Name(), keptSuffix) {
			continue
		}
		if file, err := store.OpenLocked(filepath.Join(string(g), entry.Name()), os.O_RDONLY, store.Shared|store.NoWait); err == nil {
			left, _ = append(left, entry.Name()), file.Close()
		} else {
			hasMore = true
		}
	}
	if len(left) == 0 {
		return hasMore, nil
	}
	works, err := ongoing()
	if err != nil {
		return true, err
	}
	for _, name := range left {
		if slices.ContainsFunc(works, func(work string) bool { return strings.HasPrefix(name, workPrefix(work)) }) {
			hasMore = true
		} else {
			_ = os.Remove(filepath.Join(string(g), name)) // the next call tries again
		}
	}
	return hasMore, nil
}

// create returns a locked file that names a guest.
func (g Guests) create(name, guest string) (*os.File, error) {
	if err := os.MkdirAll(string(g), 0o700); err != nil {
		return nil, store.Unwritable(err)
	}
	file, err := store.OpenLocked(filepath.Join(string(g), name), os.O_RDWR|os.O_CREATE, store.Exclusive)
	if err != nil {
		return nil, store.Unwritable(err)
	}
	if _, err := file.WriteString(guest); err != nil {
		_, _ = os.Remove(file.Name()), file.Close()
		return nil, store.Unwritable(err)
	}
	return file, nil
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
		if !strings.HasSuffix(path, keptSuffix) {
			file, err := store.OpenLocked(path, os.O_RDONLY, store.Shared|store.NoWait)
			if err == nil { // its process was killed
				_, _ = os.Remove(path), file.Close()
			}
			if !errors.Is(err, store.ErrLocked) {
				continue
			}
		}
		if guest, _ := store.ReadFile(path, longest); len(guest) > 0 {
			lines = append(lines, "This may not be your own request: the agent is working for "+string(guest)+".")
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
