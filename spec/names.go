package spec

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"

	star = "*"
	on   = "true"
	off  = "false"

	maxShortName = 64  // of a tool or a team
	maxFileName  = 255 // NAME_MAX
)

// madeOf reports whether text has characters, all of them in set.
func madeOf(text, set string) bool { return text != "" && strings.Trim(text, set) == "" }

// Command is a program's name, its absolute path, or AnyCommand.
type Command string

// AnyCommand lets every program start.
const AnyCommand Command = star

// Any reports whether every program may start.
func (c Commands) Any() bool { return slices.Contains(c.Allow, AnyCommand) }

// parseCommand checks a command, and cleans it if it is a path.
func parseCommand(text string) (Command, error) {
	if text == star || isProgramName(text) {
		return Command(text), nil
	}
	if p, err := parsePath(text); err == nil && path.IsAbs(text) && p != "/" && !strings.HasSuffix(text, "/") {
		return Command(p), nil
	}
	return "", refuse("%s is not a program's name or an absolute path", quote(text)).
		fix(`write it with no arguments, as "git" or "/opt/tools/bin/convert", or "*" for any`)
}

func isProgramName(text string) bool {
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-+@[:=,", r)
	}
	return strings.Trim(text, ".") != "" && len(text) <= maxFileName && text[0] != '-' && !strings.ContainsFunc(text, foreign)
}

// parseNetworkMode checks a network mode's name.
func parseNetworkMode(text string) (NetworkMode, error) {
	if mode := NetworkMode(text); mode == NetworkProxy || mode == NetworkHost {
		return mode, nil
	}
	return "", refuse("%s is not a network mode", quote(text)).fix("use %q or %q", NetworkProxy, NetworkHost)
}

func parseSwitch(text string) (bool, error) {
	set, err := strconv.ParseBool(text)
	if text != "" && err != nil {
		return false, refuse("%s is neither true nor false", quote(text)).fix("give the flag no value to turn it on")
	}
	return set || text == "", nil
}

func checkShortName(what, name string) error {
	if len(name) > maxShortName || !madeOf(name, lower+upper+digits+"._-") || !madeOf(name[:1], lower+upper+digits) {
		return refuse("%s is not a %s's name", quote(name), what).
			fix("use up to %d letters, digits, dots, hyphens and underscores, and start with a letter or a digit", maxShortName)
	}
	return nil
}

func parseTool(name string) (string, error) {
	if err := checkShortName("tool", name); err != nil {
		return "", err
	}
	// As $LNK_TOOL_<NAME>, these spellings are one name.
	folded := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
	if slices.Contains([]string{"task", "tool", "file", "agent"}, folded) {
		return "", refuse("%s is one of Link Harness's namespaces (task, tool, file, agent)", quote(name)).fix("give the tool another name")
	}
	if kind, _, found := strings.Cut(folded, "-"); found && slices.Contains([]string{"memory", "scheduler", "run", "file"}, kind) {
		return "", refuse("%s names another agent's %s", quote(name), kind).
			fix("an agent reaches only its own; give a tool of yours a name that does not start with %s-", kind)
	}
	return name, nil
}

func checkTeam(name string) error {
	if slices.Contains(systems(), OS(name)) {
		return refuse("a team can't be called %s", quote(name)).fix("a team's table for one OS is [teams.NAME.%s]", name)
	}
	return checkShortName("team", name)
}

// parseTeamPath normalises TEAM/DIR. TEAM alone is TEAM/., the whole folder.
func parseTeamPath(text string) (string, error) {
	team, dir, found := strings.Cut(text, "/")
	if err := checkTeam(team); err != nil {
		return "", err
	}
	if !found {
		dir = "."
	}
	p, err := parsePath(dir)
	if err != nil {
		return "", err
	}
	if p[0] == '/' || p[0] == '~' || p == ".." || strings.HasPrefix(string(p), "../") {
		return "", refuse("%s is not inside the folder of team %s", quote(dir), team).
			fix(`write a path relative to it, such as "drafts", or "." for all of it`)
	}
	return team + "/" + string(p), nil
}

func parseVariable(name string) (string, error) {
	if len(name) > maxFileName || !madeOf(name, lower+upper+digits+"_") || madeOf(name[:1], digits) {
		return "", refuse("%s is not a variable's name", quote(name)).
			fix("use letters, digits and underscores, with no digit first and no pattern")
	}
	return name, nil
}

func parseAssignment(text string) (string, error) {
	name, value, found := strings.Cut(text, "=")
	if _, err := parseVariable(name); err != nil {
		return "", err
	}
	if !found || !isText(value) {
		return "", refuse("the value of %s is missing, contains a NUL or is not UTF-8", name).fix("write NAME=VALUE, as text")
	}
	return text, nil
}

// The errors about a secret never quote what may be its value.
func checkSecretName(name string) error {
	if before, _, found := strings.Cut(name, "="); found {
		return refuse("the secret %s is given a value", quote(before)).
			fix("write NAME@HOST, and keep the value in lnk's environment or in `lnk secret set`")
	}
	if slices.Contains(systems(), OS(name)) {
		return refuse("a secret can't be called %s", quote(name)).fix("the secrets of one OS go in [secrets.%s]", name)
	}
	_, err := parseVariable(name)
	return err
}

// parseSecret normalises NAME@HOST.
func parseSecret(text string) (string, error) {
	name, hostText, found := strings.Cut(text, "@")
	if err := checkSecretName(name); err != nil {
		return "", err
	}
	if !found {
		return "", refuse("the secret names no host").fix("write NAME@HOST, such as GITHUB_TOKEN@api.github.com")
	}
	host, err := ParseHost(hostText)
	if err != nil {
		return "", err
	}
	if host.IsAny() || host.wildcard && !strings.Contains(host.name.dns, ".") {
		return "", refuse("the secret %s would go to %q, which is anyone's server", name, host).fix("name each host that needs it")
	}
	return name + "@" + host.String(), nil
}

func parseImage(ref string) (string, error) {
	if len(ref) > maxPath || !madeOf(ref, lower+upper+digits+"._-/:@[]") || strings.Contains(ref, "://") ||
		!madeOf(ref[:1], lower+upper+digits+"[") {
		return "", refuse("%s is not an image's reference", quote(ref)).fix(`write one such as "debian:13" or "ghcr.io/acme/dev:1"`)
	}
	return ref, nil
}
