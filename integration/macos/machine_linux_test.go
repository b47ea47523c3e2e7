package macos_test

import (
	"path/filepath"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestMain(m *testing.M) { lab.Main(m, "./integration/macos/asker", "./integration/macos/standin") }

type labMachine struct{ *lab.Lab }

func newMachine(t *testing.T) machine { return labMachine{lab.New(t)} }

func (m labMachine) lnk(args ...string) string { return m.Lnk(args...).OK().Stdout }

func (labMachine) asker() string { return filepath.Join(lab.Bin(), "asker") }
