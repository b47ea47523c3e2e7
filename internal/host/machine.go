package host

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/base/tomlfile"
)

const (
	systemMachineFile = "/etc/lnk/machine.toml"
	machineVersion    = 1
)

// Machine is what the two machine.toml files allow together: the administrator's and the user's.
type Machine struct {
	// Unsandboxed says whether anything may run unconfined.
	Unsandboxed bool
	// File is the machine.toml that forbids it, if one does.
	File string
	// WithoutFileBroker accepts the gaps of a writable sandbox where the file broker is unavailable.
	WithoutFileBroker bool
	// NoLandlockFile is the machine.toml that forbids the Landlock back end, if one does.
	NoLandlockFile string
}

// ReadMachine reads both machine.toml files. One that can't be read is an error,
// since it may forbid what is about to happen.
func ReadMachine(home store.Home) (Machine, error) {
	machine := Machine{Unsandboxed: true}
	var withoutBroker []bool
	for _, file := range []string{systemMachineFile, home.State("machine.toml")} {
		settings, err := readMachineFile(file)
		if fault.KindOf(err) != "" {
			return Machine{}, err
		} else if err != nil {
			return Machine{}, fault.New(fault.BadState, "%w", err).Fix("fix the file; its keys are `unsandboxed`, `landlock_backend`, `without_file_broker` and `version = 1`")
		}
		if !settings.Unsandboxed && machine.Unsandboxed {
			machine.Unsandboxed, machine.File = false, file
		}
		if !settings.LandlockBackend && machine.NoLandlockFile == "" {
			machine.NoLandlockFile = file
		}
		if settings.WithoutFileBroker != nil {
			withoutBroker = append(withoutBroker, *settings.WithoutFileBroker)
		}
	}
	// Either file may accept the gaps, unless the other refuses them.
	machine.WithoutFileBroker = len(withoutBroker) > 0 && !slices.Contains(withoutBroker, false)
	return machine, nil
}

// AllowUnsandboxed returns an error if m forbids running unconfined.
func (m Machine) AllowUnsandboxed() error {
	if m.Unsandboxed {
		return nil
	}
	return fault.New(fault.Forbidden, "%s says unsandboxed = false, so nothing runs without a sandbox here", m.File).
		Fix("grant what is needed instead")
}

type machineFile struct {
	Version           int   `toml:"version"`
	Unsandboxed       bool  `toml:"unsandboxed"`
	LandlockBackend   bool  `toml:"landlock_backend"`
	WithoutFileBroker *bool `toml:"without_file_broker"`
}

func readMachineFile(file string) (machineFile, error) {
	settings := machineFile{Version: machineVersion, Unsandboxed: true, LandlockBackend: true}
	text, err := store.ReadFile(file, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	}
	if err == nil {
		err = tomlfile.Decode(fault.BadState, file, text, machineVersion, &settings)
	}
	if err == nil && settings.Version != machineVersion {
		err = fmt.Errorf("%s has version %d, and this lnk reads version %d", file, settings.Version, machineVersion)
	}
	return settings, err
}
