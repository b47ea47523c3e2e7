package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/harness"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/spec"
)

const configVersion = 1

// Config is agent.toml: an agent's settings, none of which is a grant.
type Config struct {
	Version   int    `toml:"version"`
	Harness   string `toml:"harness"`
	Home      string `toml:"home"` // "" is the Home in the agent's folder
	NoSandbox bool   `toml:"no_sandbox"`
	// ModelPort is where a model is served on this machine. The harness alone reaches it.
	ModelPort uint16 `toml:"model_port"`

	link.Config
}

// Setting is a top-level key of agent.toml, with its new value as a line of TOML.
type Setting struct {
	key  string
	line []byte
}

// Set makes a Setting. The zero value removes the key.
func Set[T string | bool | int | []string](key string, value T) Setting {
	var zero T
	if fmt.Sprintf("%#v", value) == fmt.Sprintf("%#v", zero) {
		return Setting{key: key}
	}
	line, _ := toml.Marshal(map[string]T{key: value}) // each of these types has a TOML form
	return Setting{key, line}
}

// ConfigPath is the agent's agent.toml.
func (a *Agent) ConfigPath() string { return a.Dir("Config", "agent.toml") }

func (a *Agent) configText() ([]byte, error) {
	text, err := state.ReadFile(a.ConfigPath(), spec.MaxSize)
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
	if err := harness.DecodeTOML(a.ConfigPath(), text, configVersion, &config); err != nil {
		return config, err
	}
	if err := config.Check(); err != nil {
		return config, fault.New(fault.InvalidSpec, "%s: %w", a.ConfigPath(), err).Fix("correct that line")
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
		text = setting.apply(text)
	}
	config, err := a.parseConfig(text)
	return text, config, err
}

func (s Setting) apply(text []byte) []byte {
	const mark = "\ufeff"
	text = bytes.TrimPrefix(text, []byte(mark))
	top, tables := text, []byte(nil)
	if at := regexp.MustCompile(`(?m)^(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*\[`).FindIndex(text); at != nil {
		top, tables = text[:at[0]], text[at[0]:]
	}
	const value = `(?:\[[^\]]*\]|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s#]+)`
	pair := regexp.MustCompile(`(?m)^[ \t]*["']?` + regexp.QuoteMeta(s.key) + `["']?[ \t]*=[ \t]*` + value + `([ \t]*\r?\n)?`)
	at := pair.FindSubmatchIndex(top)
	switch {
	case at == nil && len(top) > 0 && !bytes.HasSuffix(top, []byte("\n")):
		return slices.Concat(top, []byte("\n"), s.line, tables)
	case at == nil:
		return slices.Concat(top, s.line, tables)
	case at[2] < 0: // a comment follows the value
		return slices.Concat(top[:at[0]], bytes.TrimSpace(s.line), top[at[1]:], tables)
	}
	return slices.Concat(top[:at[0]], s.line, top[at[1]:], tables)
}
