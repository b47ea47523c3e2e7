// Package gitconfig reads git's settings without running git, which a sandbox
// may have replaced or configured.
package gitconfig

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-git/gcfg"
)

// MaxSize is the size of the largest file that is read.
const MaxSize = 4 << 20

// Setting is one line of a config file. Section and Key are in lower case.
type Setting struct{ Section, Subsection, Key, Value string }

// Name returns section.key.
func (s Setting) Name() string { return s.Section + "." + s.Key }

// Parse returns the settings in order. With an error, it returns those before it.
func Parse(text []byte) ([]Setting, error) {
	var settings []Setting
	reader := bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))
	err := gcfg.ReadWithCallback(reader, func(section, subsection, key, value string, blank bool) error {
		if blank {
			value = "true"
		}
		if key != "" {
			settings = append(settings, Setting{strings.ToLower(section), subsection, strings.ToLower(key), value})
		}
		return nil
	})
	return settings, err
}

// Inert reports whether s is among the settings that `git init`, `git clone`
// and a first commit write, none of which can make git start a program.
func (s Setting) Inert() bool {
	switch s.Name() {
	case "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
		"core.symlinks", "core.precomposeunicode", "core.autocrlf", "extensions.objectformat", "extensions.refstorage",
		"extensions.partialclone", "user.name", "user.email", "init.defaultbranch", "commit.gpgsign",
		"remote.fetch", "remote.tagopt", "remote.promisor", "remote.partialclonefilter", "branch.merge", "branch.rebase":
		return true
	case "remote.url", "branch.remote":
		return !strings.Contains(s.Value, "::") // transport::address starts a helper
	}
	return false
}

// String writes s so that git reads it back unchanged.
func (s Setting) String() string {
	section := s.Section
	if s.Subsection != "" {
		section += " " + quote(s.Subsection)
	}
	return "[" + section + "]\n\t" + s.Key + " = " + quote(s.Value) + "\n"
}

func quote(value string) string {
	printable := strings.Map(func(r rune) rune {
		if !strconv.IsGraphic(r) {
			return ' '
		}
		return r
	}, value)
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(printable) + `"`
}
