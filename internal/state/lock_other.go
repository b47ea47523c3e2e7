//go:build !unix

package state

import "os"

// Flock refuses: lnk keeps no state on a system where it can run no sandbox.
func Flock(*os.File, LockMode) error { return noSandboxHere() }
