// Package autostart has a program started when the user logs in, by a systemd user unit or a launchd agent.
// It only writes files, which the service manager reads at the next login.
package autostart

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/spec"
)

// Entry is the entry that starts one agent.
type Entry struct {
	User  store.Home
	OS    spec.OS
	Agent string
}

// RestartDelay is how long the service manager waits before it replaces a supervisor that was killed.
const RestartDelay = restartSeconds * time.Second

const restartSeconds = 10

// Path is the entry's file.
func (e Entry) Path() string {
	if e.OS == spec.MacOS {
		return filepath.Join(string(e.User), "Library", "LaunchAgents", e.label()+".plist")
	}
	config := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(string(e.User), ".config")
	}
	return filepath.Join(config, "systemd", "user", "lnk-agent-"+e.Agent+".service")
}

func (e Entry) label() string { return "dev.lnk.agent." + e.Agent }

// wantedPath is the symlink that `systemctl --user enable` would make.
func (e Entry) wantedPath() string {
	dir, name := filepath.Split(e.Path())
	return filepath.Join(dir, "default.target.wants", name)
}

// IsInstalled reports whether the entry's file exists.
func (e Entry) IsInstalled() bool {
	_, err := os.Lstat(e.Path())
	return err == nil
}

// Install writes the entry. command starts with an absolute path. It gets HOME, the given PATH and
// this process's choice of a back end, and nothing else of this environment.
func (e Entry) Install(command []string, path string) error {
	env := [][2]string{{"HOME", string(e.User)}, {"PATH", path}}
	chosen, err := backend.Choose("")
	if err != nil {
		return err
	} else if chosen != backend.Auto {
		env = append(env, [2]string{backend.Variable, string(chosen)})
	}
	for _, word := range append([]string{string(e.User), path}, command...) {
		if !utf8.ValidString(word) || strings.ContainsFunc(word, unicode.IsControl) {
			return fault.New(fault.Refused, "a service's file can't contain %q", word).Fix("use a path that is plain text")
		}
	}
	if e.OS == spec.MacOS {
		return store.Unwritable(store.WriteFile(e.Path(), e.plist(command, env)))
	}
	if strings.ContainsAny(command[0], `"'\`) {
		return fault.New(fault.Refused, "systemd runs no program with a quotation mark or a backslash in its path, as %s has", command[0]).Fix("install lnk in another folder")
	}
	err = store.WriteFile(e.Path(), e.unit(command, env))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(e.wantedPath()), 0o700)
	}
	if err == nil {
		err = removeIfThere(e.wantedPath())
	}
	if err == nil {
		err = os.Symlink(e.Path(), e.wantedPath())
	}
	return store.Unwritable(err)
}

// Remove deletes the entry, and reports whether there was one.
func (e Entry) Remove() (bool, error) {
	was := e.IsInstalled()
	return was, store.Unwritable(errors.Join(removeIfThere(e.wantedPath()), removeIfThere(e.Path())))
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (e Entry) unit(command []string, env [][2]string) []byte {
	quote := func(word string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(word) + `"`
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, "# Written by `lnk agent service install`.\n[Unit]\nDescription=The lnk agent %s\n\n[Service]\nExecStart=", e.Agent)
	text.WriteString(quote(command[0]))
	for _, word := range command[1:] { // only here does systemd expand variables
		text.WriteString(" " + strings.ReplaceAll(quote(word), "$", "$$"))
	}
	for _, variable := range env {
		text.WriteString("\nEnvironment=" + quote(variable[0]+"="+variable[1]))
	}
	// With KillMode=mixed only the supervisor gets SIGTERM, and ends the harness in its own way.
	fmt.Fprintf(&text, "\nKillMode=mixed\nRestart=on-failure\nRestartSec=%d\n\n[Install]\nWantedBy=default.target\n", restartSeconds)
	return text.Bytes()
}

func (e Entry) plist(command []string, env [][2]string) []byte {
	element := func(name, value string) string {
		var escaped strings.Builder
		_ = xml.EscapeText(&escaped, []byte(value)) // a Builder never fails
		return fmt.Sprintf("<%s>%s</%[1]s>", name, &escaped)
	}
	var arguments, variables strings.Builder
	for _, word := range command {
		arguments.WriteString("\n\t\t" + element("string", word))
	}
	for _, variable := range env {
		variables.WriteString("\n\t\t" + element("key", variable[0]) + element("string", variable[1]))
	}
	return fmt.Appendf(nil, xml.Header+`<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key>%s
	<key>ProgramArguments</key><array>%s
	</array>
	<key>EnvironmentVariables</key><dict>%s
	</dict>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>ThrottleInterval</key><integer>%d</integer>
	<key>ExitTimeOut</key><integer>30</integer>
</dict>
</plist>
`, element("string", e.label()), &arguments, &variables, restartSeconds)
}
