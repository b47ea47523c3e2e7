//go:build !cgo

package main

// libcontainer can't enter namespaces without cgo. Stop the build here, with
// the reason in the error, and not every later run.
var _ = lnkBoxNeedsACCompilerAndCGOEnabled
