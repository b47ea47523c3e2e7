package backend

import (
	"cmp"
	"os"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// Name names a back end.
type Name string

// The back ends. A user can choose only between the two of Linux.
const (
	// Auto is Container, or Landlock on a machine that gives lnk no namespaces.
	Auto       Name = "auto"
	Container  Name = "container"
	Landlock   Name = "landlock"
	Seatbelt   Name = "seatbelt"
	Unconfined Name = "none"
)

// Variable sets the back end of each sandbox for which no other is asked.
const Variable = "LNK_BACKEND"

// Choose checks the back end that a user has asked for. If that is empty, it takes the one in [Variable].
func Choose(asked Name) (Name, error) {
	source := "the back end"
	if asked == "" {
		asked, source = cmp.Or(Name(os.Getenv(Variable)), Auto), Variable
	}
	if asked != Auto && asked != Container && asked != Landlock {
		return "", fault.New(fault.Usage, "%s is %q", source, asked).Fix("use %s, %s or %s", Auto, Container, Landlock)
	}
	return asked, nil
}
