// Package trust keeps what the user has decided for a project: a yes to its
// sandbox.toml, and defaults of their own. It all lies where no sandbox sees it.
package trust

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

const formatVersion = 1

// Scope is the folder of the user's decisions for one project, or for all.
type Scope string

// Everywhere is the scope of all projects.
func Everywhere(home state.Home) Scope { return Scope(home.State("defaults")) }

// Project is the scope of the project at a real path.
func Project(home state.Home, project string) Scope {
	return Scope(home.State("projects", Digest([]byte(project))[:32]))
}

// Digest identifies a file's bytes.
func Digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// Settings are the decisions that are no grants.
type Settings struct {
	Version  int              `toml:"version"`
	Approval sandbox.Approval `toml:"approval,omitempty"`
	// Project is for a person who reads the file.
	Project string `toml:"project,omitempty"`
	// Trusted is the Digest of the sandbox.toml that the user said yes to.
	Trusted string `toml:"trusted_sha256,omitempty"`
}

func (s Scope) settingsPath() string { return filepath.Join(string(s), "settings.toml") }

// GrantsPath is the scope's defaults, which are written as a sandbox.toml is.
func (s Scope) GrantsPath() string { return filepath.Join(string(s), "sandbox.toml") }

// Settings reads the scope's settings, which need not exist.
func (s Scope) Settings() (Settings, error) {
	settings, path := Settings{Version: formatVersion}, s.settingsPath()
	text, err := state.ReadFile(path, spec.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	} else if err == nil {
		err = state.DecodeTOML(fault.BadState, path, text, formatVersion, &settings)
	}
	switch {
	case fault.KindOf(err) != "":
		return Settings{}, err
	case settings.Version != formatVersion:
		err = fmt.Errorf("%s is of version %d, and this lnk reads version %d", path, settings.Version, formatVersion)
	case settings.Approval != "" && settings.Approval != sandbox.ApprovalAsk && settings.Approval != sandbox.ApprovalNever:
		err = fmt.Errorf("%s: approval is %q, and must be ask or never", path, settings.Approval)
	}
	if err != nil {
		return Settings{}, fault.New(fault.BadState, "%w", err).Fix("mend or remove the file")
	}
	return settings, nil
}

// Change edits the scope's settings.
func (s Scope) Change(change func(*Settings)) error {
	return s.rewrite(s.settingsPath(), func() ([]byte, error) {
		settings, err := s.Settings()
		if err != nil {
			return nil, err
		}
		change(&settings)
		return toml.Marshal(settings)
	})
}

// Grants returns the scope's defaults, or nil if it has none.
func (s Scope) Grants() (*spec.File, error) {
	text, err := state.ReadFile(s.GrantsPath(), spec.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fault.New(fault.BadState, "%w", err).Fix("mend or remove the file")
	}
	file, err := spec.Parse(s.GrantsPath(), text)
	if err == nil && file.For(spec.Linux).Mode != "" {
		return nil, fault.New(fault.InvalidSpec, "%s names a mode, but defaults only add to a project's own base", s.GrantsPath()).Fix("remove that line")
	}
	return file, err
}

// EditGrants replaces the scope's defaults.
func (s Scope) EditGrants(edit func(*spec.File) (*spec.File, error)) error {
	return s.rewrite(s.GrantsPath(), func() ([]byte, error) {
		file, err := s.Grants()
		if err == nil && file == nil {
			file, err = spec.Parse(s.GrantsPath(), []byte("# Your own defaults. `lnk sandbox defaults` shows them.\nversion = 1\n"))
		}
		if err == nil {
			file, err = edit(file)
		}
		if err != nil {
			return nil, err
		}
		return file.Bytes(), nil
	})
}

func (s Scope) rewrite(path string, content func() ([]byte, error)) error {
	unlock, err := state.Lock(filepath.Join(string(s), "edit.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	text, err := content()
	if err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return state.WriteFile(path, text)
}

// Approval is the stored setting for a project: its own, or else that for all.
func Approval(home state.Home, project string) (sandbox.Approval, error) {
	settings, err := Project(home, project).Settings()
	if err == nil && settings.Approval == "" {
		settings, err = Everywhere(home).Settings()
	}
	return settings.Approval, err
}
