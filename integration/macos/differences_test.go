//go:build linux || darwin

package macos_test

import (
	"runtime"

	"github.com/lnk-sandbox/lnk/internal/backend"
)

func backends() []backend.Name {
	if runtime.GOOS == "linux" {
		return []backend.Name{backend.Container, backend.Landlock}
	}
	return []backend.Name{backend.Seatbelt}
}

// A difference is a kind of question that Seatbelt refuses and the Linux back ends allow.
type difference struct {
	name string
	// isOptional is set if they may refuse it too.
	isOptional bool
}

// These are all the differences in the answers. The two Linux back ends have none between them.
var (
	// On Linux a sandbox has a /tmp of its own.
	privateTmp = &difference{name: "private-tmp"}
	// On Linux it has ports of its own, so it may listen on any.
	ownLoopback = &difference{name: "own-loopback"}
	// A Mac pins each folder that contains a write grant, or a rule for a missing path.
	renameAroundRule = &difference{name: "rename-around-a-rule", isOptional: true}
)

// expectation is the answer of the Seatbelt model, and the difference that lets Linux give another.
type expectation struct {
	isAllowed bool
	differs   *difference
}

func (e expectation) accepts(name backend.Name, isAllowed bool) bool {
	if e.differs == nil || name == backend.Seatbelt {
		return isAllowed == e.isAllowed
	}
	return isAllowed || e.differs.isOptional
}

func (e expectation) String() string {
	switch {
	case e.differs != nil:
		return "yes only on Linux, by the difference " + e.differs.name
	case e.isAllowed:
		return "yes"
	}
	return "no"
}
