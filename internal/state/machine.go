package state

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/lnk-sandbox/lnk/internal/fault"
)

const (
	systemMachineFile = "/etc/lnk/machine.toml"
	machineVersion    = 1
)

// Machine is what the machine's administrator and its user allow, together.
type Machine struct {
	// Unsandboxed says whether anything may run unconfined.
	Unsandboxed bool
	// File is the machine.toml that forbids it, if one does.
	File string
}

// Machine reads both machine.toml files. One that can't be read is an error,
// since it may forbid what is about to happen.
func (h Home) Machine() (Machine, error) {
	for _, file := range []string{systemMachineFile, h.State("machine.toml")} {
		allowed, err := allowsUnsandboxed(file)
		if fault.KindOf(err) != "" {
			return Machine{}, err
		} else if err != nil {
			return Machine{}, fault.New(fault.BadState, "%w", err).Fix("mend the file; its keys are `unsandboxed = false` and `version = 1`")
		}
		if !allowed {
			return Machine{File: file}, nil
		}
	}
	return Machine{Unsandboxed: true}, nil
}

// AllowUnsandboxed refuses where m forbids running unconfined.
func (m Machine) AllowUnsandboxed() error {
	if m.Unsandboxed {
		return nil
	}
	return fault.New(fault.Forbidden, "%s says unsandboxed = false, so nothing runs without a sandbox here", m.File).
		Fix("grant what is needed instead")
}

func allowsUnsandboxed(file string) (bool, error) {
	settings := struct {
		Version     int  `toml:"version"`
		Unsandboxed bool `toml:"unsandboxed"`
	}{Version: machineVersion, Unsandboxed: true}
	text, err := ReadFile(file, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	if err == nil {
		err = DecodeTOML(fault.BadState, file, text, machineVersion, &settings)
	}
	if err == nil && settings.Version != machineVersion {
		err = fmt.Errorf("%s is of version %d, and this lnk reads version %d", file, settings.Version, machineVersion)
	}
	return settings.Unsandboxed, err
}
