//go:build !linux

package linux

import (
	"runtime"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Create implements backend.Backend.
func (Backend) Create(*oci.Config, backend.Run) (backend.Instance, error) {
	return nil, fault.New(fault.CannotConfine, "lnk confines on Linux and macOS only").Fix("run it in a Linux virtual machine")
}

// CanHaveBroker reports whether the file broker can run here.
func CanHaveBroker() bool { return false }

func (b Backend) testKernel(*oci.Config) (backend.Report, error) {
	if runtime.GOOS != "darwin" {
		_, err := b.Create(nil, backend.Run{})
		return backend.Report{}, err
	}
	return backend.Report{Backend: backend.Container, Gaps: []backend.Gap{{ID: backend.GapKernelUnknown, Text: "what the kernel enforces can be tested only on Linux"}}}, nil
}

// Prestarted is used on Linux only.
type Prestarted struct{}

// Prestart does nothing on this system.
func (Backend) Prestart(spec.Spec) *Prestarted { return nil }

// Discard does nothing on this system.
func (*Prestarted) Discard() {}

// NeedContainer accepts everything on this system, where the back end refuses an image before any work.
func NeedContainer(backend.Name, string) error { return nil }
