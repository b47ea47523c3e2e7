// Package store knows where lnk keeps its files (see [Home]), and how to read and write them safely.
// It has the only implementations of atomic writes, bounded reads, versioned records and file locks.
package store

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// Home is the real path of the user's home folder.
type Home string

// Find returns the home that $HOME names.
func Find() (Home, error) { return findOn(runtime.GOOS) }

// findOn refuses Windows early, because all later code assumes Unix paths.
func findOn(system string) (Home, error) {
	if system == "windows" {
		return "", unsupportedSystem()
	}
	dir, err := os.UserHomeDir()
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fault.New(fault.BadState, "no home folder: %w", err).Fix("set HOME to a folder that you can write")
	}
	return Home(dir), nil
}

func unsupportedSystem() error {
	return fault.New(fault.CannotConfine, "lnk runs sandboxes on Linux and macOS only").
		Fix("on Windows, install and run it inside WSL 2 (`wsl --install`)")
}

// State returns a path in ~/.lnk, which no sandbox can see.
func (h Home) State(elem ...string) string { return h.join(".lnk", elem) }

// Agents returns a path in the folder that contains each agent's folder.
func (h Home) Agents(elem ...string) string { return h.join("Link/Agents", elem) }

// Sandboxes returns a path in the folder that contains the projects' persistent HOMEs.
func (h Home) Sandboxes(elem ...string) string { return h.join("Link/Sandboxes", elem) }

// Teams returns a path in the folder that contains each team's folder.
func (h Home) Teams(elem ...string) string { return h.join("Link/Teams", elem) }

func (h Home) join(dir string, elem []string) string {
	return filepath.Join(append([]string{string(h), dir}, elem...)...)
}

// CheckName refuses a name that is not a single, plain path element.
// what is the kind of name, such as "agent", for the error message.
func CheckName(what, name string) error {
	const longest = 100
	const first = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	if name != "" && len(name) <= longest && strings.Contains(first, name[:1]) && strings.Trim(name, first+"._-") == "" {
		return nil
	}
	return fault.New(fault.Usage, "%q is not a valid %s name", name, what).
		Fix("use up to %d letters, digits, '.', '_' and '-', starting with a letter or digit", longest)
}

// Unwritable explains an error from writing lnk's own files, unless it is nil or has a kind already.
func Unwritable(err error) error {
	if err == nil || fault.KindOf(err) != "" {
		return err
	}
	return fault.New(fault.BadState, "lnk can't save its state: %w", err).Fix("see that your home folder is writable and has room, or point HOME at one that is")
}
