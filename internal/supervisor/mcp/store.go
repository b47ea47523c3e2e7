package mcp

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/base/tomlfile"
	"github.com/lnk-sandbox/lnk/spec"
)

const (
	formatVersion = 1
	// DefaultTimeout is how long a server may be silent while a call waits.
	DefaultTimeout = 5 * time.Minute
	// anyCall in Allow lets every call through without approval.
	anyCall = "*"
)

// Tool is a registered MCP server that runs outside the sandbox. It stores the names of credentials, never their values.
type Tool struct {
	Version int      `toml:"version" json:"-"`
	Name    string   `toml:"-" json:"name"`
	Command []string `toml:"command,omitempty" json:"command,omitempty"`
	URL     string   `toml:"url,omitempty" json:"url,omitempty"`
	// Allow names the calls that need no approval.
	Allow []string `toml:"allow,omitempty" json:"allow"`
	// Env names the secrets that a command gets as variables.
	Env []string `toml:"env,omitempty" json:"env,omitempty"`
	// Variables maps further variables of a command to secrets of other names.
	Variables map[string]string `toml:"variables,omitempty" json:"variables,omitempty"`
	// Bearer names the secret that a URL gets as its token, and Headers those that it gets in other headers.
	Bearer  string            `toml:"bearer,omitempty" json:"bearer,omitempty"`
	Headers map[string]string `toml:"headers,omitempty" json:"headers,omitempty"`
	// Timeout is in seconds.
	Timeout int `toml:"timeout_seconds" json:"timeout_seconds"`
}

// Variable is the name under which a sandbox finds a tool's URL.
func Variable(name string) string {
	return "LNK_TOOL_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

// Secrets names all the secrets that the tool uses.
func (t Tool) Secrets() []string {
	names := slices.Concat(t.Env, slices.Sorted(maps.Values(t.Variables)), slices.Sorted(maps.Values(t.Headers)))
	if t.Bearer != "" {
		names = append(names, t.Bearer)
	}
	return names
}

func (t Tool) allows(call string) bool {
	return slices.Contains(t.Allow, call) || slices.Contains(t.Allow, anyCall)
}

func (t Tool) timeout() time.Duration { return time.Duration(t.Timeout) * time.Second }

func (t Tool) check() error {
	const longest = 24 * 60 * 60
	switch {
	case t.Version != formatVersion:
		return fmt.Errorf("it is of version %d, and this lnk reads version %d", t.Version, formatVersion)
	case (t.URL == "") == (len(t.Command) == 0):
		return errors.New("a tool is either a URL or a command")
	case t.Timeout < 1 || t.Timeout > longest:
		return errors.New("its timeout must be from 1s to 24h")
	case slices.ContainsFunc(t.Allow, func(call string) bool { return call != anyCall && strings.ContainsAny(call, "* ") }):
		return errors.New("a call is allowed by its whole name, or all of them by *")
	case slices.ContainsFunc(slices.AppendSeq(t.Secrets(), maps.Keys(t.Variables)), isInvalidVariable):
		return errors.New("its credentials take the name of a secret, never its value, which `lnk secret set NAME` stores")
	case t.URL == "" && (t.Bearer != "" || len(t.Headers) > 0):
		return errors.New("a command takes credentials in variables, not in headers")
	case t.URL == "":
		return nil
	case len(t.Env)+len(t.Variables) > 0:
		return errors.New("a URL takes credentials in headers, not in variables")
	}
	return t.checkURL()
}

func isInvalidVariable(name string) bool {
	return strings.Trim(strings.ToUpper(name), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != ""
}

func (t Tool) checkURL() error {
	target, err := url.Parse(t.URL)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" || target.User != nil {
		return errors.New("its URL must be http:// or https://, with a host and no password")
	}
	for header := range t.Headers {
		if !httpguts.ValidHeaderFieldName(header) {
			return fmt.Errorf("%q is not a header's name", header)
		}
	}
	if target.Scheme == "http" && !isLoopback(target.Hostname()) && (t.Bearer != "" || len(t.Headers) > 0) {
		return errors.New("its credentials would cross the network unencrypted, so its URL must be https://")
	}
	return nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

func path(home store.Home, name string) string { return home.State("tools", name+".toml") }

func stderrPath(home store.Home, name string) string { return home.State("tools", name+".stderr") }

// CheckName refuses a name that no tool can have.
func CheckName(name string) error {
	if _, err := spec.ParseFlag("tool", name); err != nil {
		return err
	}
	// A policy may list these names, but a registered tool would collide with the built-in one.
	if slices.Contains([]string{"run", "memory", "scheduler"}, strings.ToLower(name)) {
		return fault.New(fault.Usage, "%q is the name of one of Link Harness's own tools", name).Fix("give the tool another name")
	}
	return nil
}

// Check refuses a tool that can't be registered.
func Check(home store.Home, t Tool) error {
	if err := CheckName(t.Name); err != nil {
		return err
	}
	t.Version = formatVersion
	if err := t.check(); err != nil {
		return fault.New(fault.Usage, "%w", err).Fix("see `lnk sandbox tool add --help`")
	}
	if t.URL != "" {
		return nil
	}
	_, err := t.program(home)
	return err
}

// Add registers t, in place of any tool of the same name.
func Add(home store.Home, t Tool) (replaced bool, err error) {
	if err := Check(home, t); err != nil {
		return false, err
	}
	t.Version = formatVersion
	unlock, err := store.Lock(home.State("tools.lock"))
	if err != nil {
		return false, err
	}
	defer unlock()
	for _, other := range Names(home) {
		if replaced = replaced || other == t.Name; other != t.Name && Variable(other) == Variable(t.Name) {
			return false, fault.New(fault.Usage, "%s and the tool %s would both be $%s", t.Name, other, Variable(other)).Fix("choose another name")
		}
	}
	text, err := tomlfile.Marshal(t)
	if err != nil {
		return false, err
	}
	return replaced, store.WriteFile(path(home, t.Name), text)
}

// Names lists the registered tools.
func Names(home store.Home) (names []string) {
	files, _ := os.ReadDir(home.State("tools"))
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".toml"); ok && CheckName(name) == nil {
			names = append(names, name)
		}
	}
	return names
}

// Load reads one tool.
func Load(home store.Home, name string) (Tool, error) {
	t := Tool{Version: formatVersion, Name: name, Allow: []string{}, Timeout: int(DefaultTimeout.Seconds())}
	if err := CheckName(name); err != nil {
		return t, err
	}
	text, err := store.ReadFile(path(home, name), spec.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return t, fault.New(fault.InvalidSpec, "there is no tool %s here", name).Fix("register it with `lnk sandbox tool add %s`", name)
	}
	if err == nil {
		err = tomlfile.Decode(fault.BadState, path(home, name), text, formatVersion, &t)
	}
	if fault.KindOf(err) != "" {
		return t, err
	} else if err == nil {
		err = t.check()
	}
	if err != nil {
		return t, fault.New(fault.BadState, "the tool %s: %w", name, err).Fix("add it again, or remove it")
	}
	return t, nil
}

// Remove forgets a tool.
func Remove(home store.Home, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	_ = os.Remove(stderrPath(home, name)) // only a command that has run has one
	err := os.Remove(path(home, name))
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.NotFound, "there is no tool %s here", name).Fix("`lnk sandbox tool list` shows those that are")
	}
	return err
}
