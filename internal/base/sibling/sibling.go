// Package sibling finds lnk's other programs, which are installed in the same
// folder as lnk, and checks that they are of the same version.
package sibling

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// Version is the release that this program belongs to. A release build sets it.
var Version = "0.1.0-dev"

// VersionVariable carries lnk's version to a program that it starts.
const VersionVariable = "LNK_VERSION"

// Program is one of lnk's binaries.
type Program string

// The binaries.
const (
	Lnk     Program = "lnk"
	Box     Program = "lnk-box"
	Bridge  Program = "lnk-bridge"
	Harness Program = "lnk-harness"
	Image   Program = "lnk-image"
	Tools   Program = "lnk-tools"
	Watch   Program = "lnk-watch"
)

// All lists the binaries, none of which a sandbox may write.
var All = []Program{Lnk, Box, Bridge, Harness, Image, Tools, Watch}

const reinstall = "install lnk's programs together, with `make install` or `go install ./cmd/...`"

// Dir returns the real path of the folder that contains the running program.
func Dir() (string, error) { return ownDir() }

var ownDir = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	return filepath.Dir(self), err
})

// Path returns the real path of p. It never looks on PATH, where a sandbox may
// have put a program of its own.
func (p Program) Path() (string, error) {
	dir, err := Dir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, string(p))
	info, err := os.Lstat(path)
	if err == nil && info.Mode().Type() == os.ModeSymlink {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fault.New(fault.CannotConfine, "%s is not in %s", p, dir).Fix(reinstall)
	}
	return path, nil
}

// Env returns the environment variable that a sibling must be started with, for its call of Check.
func Env() string { return VersionVariable + "=" + Version }

// Check is called by p itself. It fails if p was started by another version of lnk.
func (p Program) Check() error {
	if caller := os.Getenv(VersionVariable); caller != Version {
		return fault.New(fault.CannotConfine, "%s is version %s, but lnk is version %q", p, Version, caller).Fix(reinstall)
	}
	return nil
}
