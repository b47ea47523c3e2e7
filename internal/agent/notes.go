package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// NotesPath is the file of the agent's notes. It is in the data folder, where no grant can make it writable.
func (a *Agent) NotesPath() string { return a.DataDir(linkconfig.NotesFile) }

// makeNotesFolder creates the folder of the notes, and migrates the notes that an earlier lnk kept in the agent's Home. It
// does so only once, because a file that appears there later may come from a repository or another harness.
func (a *Agent) makeNotesFolder() error {
	folder := filepath.Dir(a.NotesPath())
	if err := os.Mkdir(folder, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	notes, err := linkconfig.ReadNotes(a.Dir("Home"))
	if err != nil || notes == nil {
		return nil // what can't be taken now stays where it is, and is offered for import
	}
	if err := store.WriteFile(a.NotesPath(), notes); err != nil {
		return errors.Join(err, os.Remove(folder))
	}
	if a.Config.Harness != harness.Link { // another harness sees only Home, and may use that file too
		return nil
	}
	if home, err := os.OpenRoot(a.Dir("Home")); err == nil {
		defer home.Close()
		_ = home.Remove(linkconfig.NotesFile) // a copy that stays behind is not read
	}
	a.Notice("the notes of " + a.Name + " have moved from its Home to " + a.NotesPath())
	return nil
}
