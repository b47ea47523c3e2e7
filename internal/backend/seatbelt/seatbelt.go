package seatbelt

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/macos"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Backend implements backend.Backend. Its Check and SampleProfile work on any system.
type Backend struct {
	Home store.Home
	// PATH is the value of that variable if the policy passes it in.
	PATH string
}

// facts returns what package macos needs to know for a run with this folder.
func (b Backend) facts(runDir string) (macos.Facts, error) {
	lnk, err := sibling.Lnk.Path()
	if real, err := host.RealPath(runDir); err == nil {
		runDir = real
	}
	return macos.Facts{Disk: os.DirFS("/"), Private: filepath.ToSlash(runDir), Helper: lnk, PATH: b.PATH}, err
}

// SampleProfile compiles a config with sample values for the run's folder and the proxy's port.
func (b Backend) SampleProfile(config *oci.Config) (*macos.Profile, error) {
	facts, err := b.facts(b.Home.State("run", "RUN"))
	if err != nil {
		return nil, err
	}
	facts.ProxyPort = oci.ProxyPort
	return macos.Compile(config, facts)
}

// Check implements backend.Backend. On a Mac it also tests that Seatbelt works.
func (b Backend) Check(config *oci.Config) (backend.Report, error) {
	report := backend.Report{Backend: backend.Seatbelt}
	fields, err := macos.Fields(config)
	if err == nil {
		_, err = b.SampleProfile(config)
	}
	if err != nil {
		return report, err
	}
	report.Gaps, report.KnownGaps = convertGaps(macos.Gaps(fields)), convertGaps(macos.KnownGaps(config.Policy))
	if config.Policy.Network.Mode == spec.NetworkHost {
		report.KnownGaps = append(report.KnownGaps, backend.HostNetwork)
	}
	if runtime.GOOS != "darwin" {
		return report, nil
	}
	if output, err := exec.Command(launcher, "-p", "(version 1) (allow default)", "/usr/bin/true").CombinedOutput(); err != nil {
		return report, fault.New(fault.CannotConfine, "%s does not work here: %w %s", launcher, err, bytes.TrimSpace(output)).
			Fix("Seatbelt sandboxes don't nest, so run lnk outside any that it is in")
	}
	return report, nil
}

func convertGaps(gaps []macos.Gap) (converted []backend.Gap) {
	for _, gap := range gaps {
		converted = append(converted, backend.Gap{ID: backend.GapID(gap.ID), Text: gap.Text})
	}
	return converted
}
