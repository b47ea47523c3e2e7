//go:build linux

// Package landlock_test checks what the Landlock back end does in place of namespaces.
package landlock_test

import (
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func start(t *testing.T) *lab.Lab {
	t.Helper()
	l := lab.Start(t)
	l.Setenv("LNK_BACKEND", "landlock")
	return l
}

// python prepares a sandbox that runs a script.
func python(l *lab.Lab, script string, flags ...string) *lab.Cmd {
	l.Need("python3")
	l.Write("script.py", script)
	return l.SandboxCommand("exec python3 -u script.py", flags...)
}
