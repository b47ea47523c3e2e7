package agent

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/lnk-sandbox/lnk/internal/agent/harness"
	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/base/tomlfile"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/spec"
)

const configVersion = 1

// Config is agent.toml. It contains an agent's settings, and no grants.
type Config struct {
	Version int    `toml:"version"`
	Harness string `toml:"harness"`
	Home    string `toml:"home"` // "" is the Home in the agent's folder
	// CopiedHome marks a Home in the agent's folder that a move filled from a folder of the user's choice.
	CopiedHome bool `toml:"copied_home"`
	NoSandbox  bool `toml:"no_sandbox"`
	// NoSetup keeps out what the user has set up for the harness outside lnk.
	NoSetup bool `toml:"no_setup"`
	// ModelPort is where a model is served on this machine. The harness alone reaches it.
	ModelPort uint16 `toml:"model_port"`
	// Login is "" unless the user chose a kind.
	Login LoginKind `toml:"login"`
	// Approval is "" unless the user chose a setting for this agent.
	Approval policy.Approval `toml:"approval"`
	// Backend is "" unless the user chose one for this agent.
	Backend backend.Name `toml:"backend"`
	// ProjectPolicy adds the policy of the project in its Home, and the hosts of its model.
	ProjectPolicy bool `toml:"project_policy"`

	linkconfig.Config
}

// configPath is the agent's agent.toml.
func (a *Agent) configPath() string { return a.Dir("Config", "agent.toml") }

func (a *Agent) configText() ([]byte, error) {
	text, err := store.ReadFile(a.configPath(), spec.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Appendf(nil, "version = %d\n", configVersion), nil
	}
	if err != nil {
		return nil, fault.New(fault.InvalidSpec, "can't read the settings of %s: %w", a.Name, err)
	}
	return text, nil
}

func (a *Agent) readConfig() error {
	text, err := a.configText()
	if err == nil {
		a.Config, err = a.parseConfig(text)
	}
	return err
}

func (a *Agent) parseConfig(text []byte) (Config, error) {
	config := Config{Version: configVersion, Harness: harness.Link}
	if err := tomlfile.Decode(fault.InvalidSpec, a.configPath(), text, configVersion, &config); err != nil {
		return config, err
	}
	if config.Login != "" && config.Login != Subscription && config.Login != APIKey {
		return config, fault.New(fault.InvalidSpec, "%s: login is %q", a.configPath(), config.Login).Fix("use %q or %q, or remove that line", Subscription, APIKey)
	}
	if _, err := policy.ParseApproval(string(config.Approval)); config.Approval != "" && err != nil {
		return config, fault.New(fault.InvalidSpec, "%s: approval is %q", a.configPath(), config.Approval).Fix("%v, or remove that line", err)
	}
	if _, err := backend.Choose(config.Backend); config.Backend != "" && err != nil {
		return config, fault.New(fault.InvalidSpec, "%s: %w, or remove that line", a.configPath(), err)
	}
	if err := config.Check(); err != nil {
		return config, fault.New(fault.InvalidSpec, "%s: %w", a.configPath(), err).Fix("correct that line")
	}
	return config, nil
}

// configWith returns agent.toml with settings changed and all else as the user wrote it.
func (a *Agent) configWith(settings []Setting) ([]byte, Config, error) {
	text, err := a.configText()
	if err != nil {
		return nil, Config{}, err
	}
	for _, setting := range settings {
		if text, err = setting.apply(text); err != nil {
			return nil, Config{}, fault.New(fault.InvalidSpec, "%s: %w", a.configPath(), err)
		}
	}
	config, err := a.parseConfig(text)
	return text, config, err
}
