//go:build !unix

package state

import (
	"os"

	"github.com/lnk-sandbox/lnk/internal/fault"
)

// Flock refuses: lnk keeps no state on a system where it can run no sandbox.
func Flock(*os.File, LockMode) error {
	return fault.New(fault.CannotConfine, "lnk runs sandboxes on Linux and macOS only").
		Fix("on Windows, install and run it inside WSL 2 (`wsl --install`)")
}
