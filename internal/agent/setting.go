package agent

import (
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/tomlfile"
)

// SettingKey is a top-level key of agent.toml.
type SettingKey string

// The keys that lnk edits.
const (
	KeyHarness       SettingKey = "harness"
	KeyHome          SettingKey = "home"
	KeyCopiedHome    SettingKey = "copied_home"
	KeyNoSandbox     SettingKey = "no_sandbox"
	KeyNoSetup       SettingKey = "no_setup"
	KeyModelPort     SettingKey = "model_port"
	KeyLogin         SettingKey = "login"
	KeyApproval      SettingKey = "approval"
	KeyBackend       SettingKey = "backend"
	KeyProjectPolicy SettingKey = "project_policy"
	KeyModel         SettingKey = "model"
	KeyFallback      SettingKey = "fallback"
)

// Setting is a key with its new value.
type Setting struct {
	key   string
	value any // nil removes the key
}

// Set makes a Setting. The zero value removes the key.
func Set[T string | bool | int](key SettingKey, value T) Setting {
	var zero T
	if value == zero {
		return Setting{key: string(key)}
	}
	return Setting{string(key), value}
}

// apply changes nothing in text but the setting's own key.
func (s Setting) apply(text []byte) ([]byte, error) {
	doc, err := tomlfile.Parse(text)
	if err != nil {
		return nil, err
	}
	// The decoder ignores case, so No_Sandbox must go with no_sandbox.
	doc, err = doc.Delete(slices.DeleteFunc(slices.Clone(doc.Root.Items), func(n *tomlfile.Node) bool {
		return !strings.EqualFold(n.Name, s.key) || n.Name == s.key && s.value != nil
	})...)
	if err == nil && s.value != nil {
		doc, err = doc.Set(nil, tomlfile.Pair{Name: s.key, Value: s.value})
	}
	if err != nil {
		return nil, err
	}
	return doc.Bytes(), nil
}
