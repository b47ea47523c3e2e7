//go:build !linux

package sandbox

import (
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/fault"
)

func newBackend(*Sandbox) (backend, error) {
	return nil, fault.New(fault.CannotConfine, "this lnk confines on Linux only").Fix("on Windows, install and run it inside WSL 2 (`wsl --install`)")
}

func inspectLinux(p *plan, report *Report) error {
	report.Gaps = append(report.Gaps, "what the kernel holds can be told only on Linux")
	report.KnownGaps = append(report.KnownGaps, linuxKnownGaps(p.config)...)
	return nil
}

func endsWithParent() *syscall.SysProcAttr { return nil }
