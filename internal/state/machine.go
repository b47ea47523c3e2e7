package state

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pelletier/go-toml/v2"

	"github.com/lnk-sandbox/lnk/internal/fault"
)

const systemMachineFile = "/etc/lnk/machine.toml"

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
		if err != nil {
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
	}{Version: 1, Unsandboxed: true}
	text, err := ReadFile(file, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	if err == nil {
		err = DecodeTOML(file, text, &settings)
	}
	if err == nil && settings.Version != 1 {
		err = fmt.Errorf("%s is of version %d, and this lnk reads version 1", file, settings.Version)
	}
	return settings.Unsandboxed, err
}

// DecodeTOML reads one of lnk's settings files. It refuses unknown keys, and
// its errors start with file:line.
func DecodeTOML[T any](file string, text []byte, into *T) error {
	err := toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q", file, line, unknown.Errors[0].Key()[len(unknown.Errors[0].Key())-1])
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("%s:%d: %w", file, line, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}
