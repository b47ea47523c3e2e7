// Package learn drafts a sandbox.toml from what one run lacked.
package learn

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/abspath"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/proxy"
	"github.com/lnk-sandbox/lnk/spec"
)

// The limits that docs/approval.md states.
const (
	maxHosts    = 256
	maxHints    = 40
	longestLine = 4096
)

// Lesson gathers what a run lacks. As an io.Writer it reads the command's output.
type Lesson struct {
	// Config is the sandbox that runs, made from Spec, whose paths are absolute.
	Config  *oci.Config
	Spec    spec.Spec
	OS      spec.OS
	Home    state.Home
	Project string

	mu      sync.Mutex
	hosts   []spec.Grant
	hints   []spec.Grant
	partial []byte
}

// Note records a host's grant, and reports whether there was room for it.
func (l *Lesson) Note(grant spec.Grant) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return add(&l.hosts, grant, maxHosts)
}

func add(grants *[]spec.Grant, grant spec.Grant, most int) bool {
	grant.Origin = spec.Origin{}
	if !slices.Contains(*grants, grant) && len(*grants) < most {
		*grants = append(*grants, grant)
	}
	return slices.Contains(*grants, grant)
}

func (l *Lesson) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range bytes.Lines(output) {
		l.partial = append(l.partial, line[:min(len(line), longestLine-len(l.partial))]...)
		if bytes.HasSuffix(line, []byte("\n")) {
			l.readLine(string(l.partial))
			l.partial = l.partial[:0]
		}
	}
	return len(output), nil
}

var patterns = sync.OnceValue(func() (p struct{ path, port, program *regexp.Regexp }) {
	p.path = regexp.MustCompile(`'(/[^']+)'|"(/[^"]+)"|‘(/[^’]+)’|(?:^|[\s(=])(/[^\s:,;)'"]+)`)
	p.port = regexp.MustCompile(`(?:localhost|127\.0\.0\.1|::1\]?)(?::|"?,? port |', )(\d{1,5})\b`)
	p.program = regexp.MustCompile(`([\w.+-]+)['’]?: Permission denied`)
	return p
})

// readLine guesses from an error's words, since the kernel tells lnk of no refused path or program.
func (l *Lesson) readLine(line string) {
	lower := strings.ToLower(line)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) })
	}
	if len(l.hints) >= maxHints {
		return
	}
	if has("refused", "failed to connect") {
		if match := patterns().port.FindStringSubmatch(line); match != nil {
			l.hint(spec.KeyPorts, match[1])
		}
	}
	denied := has("permission denied", "eacces", "not permitted")
	if denied && !l.Spec.Commands.Any() {
		if match := patterns().program.FindStringSubmatch(line); match != nil && isSystemProgram(match[1]) {
			l.hint(spec.KeyCommands, match[1])
			return
		}
	}
	writing := has("read-only file system", "erofs", "cannot create", "cannot touch")
	if denied || writing || has("no such file", "enoent", "not found", "cannot find", "can't open", "cannot open") {
		for _, match := range patterns().path.FindAllStringSubmatch(line, 4) {
			l.hintPath(filepath.Clean(strings.Join(match[1:], "")), writing)
		}
	}
}

func isSystemProgram(name string) bool {
	return slices.ContainsFunc([]string{"/usr/local/bin", "/usr/bin", "/bin", "/opt/homebrew/bin"}, func(dir string) bool {
		info, err := os.Stat(filepath.Join(dir, name))
		return err == nil && info.Mode().IsRegular()
	})
}

// hintPath names a path that exists outside and was not open inside. What is hidden or protected is so on purpose.
func (l *Lesson) hintPath(path string, writing bool) {
	if rest, ok := strings.CutPrefix(path, l.innerHome()+"/"); ok {
		path = filepath.Join(string(l.Home), rest)
	}
	_, err := os.Stat(path)
	if err != nil && writing {
		path = filepath.Dir(path)
		_, err = os.Stat(path)
	}
	switch access := l.Config.View().At(path); {
	case err != nil, abspath.Within(string(l.Home), path), abspath.Within(path, l.Home.State()):
	case writing && (access == oci.None || access == oci.Private || access == oci.Read):
		l.hint(spec.KeyWrite, l.portable(path))
	case access == oci.None || access == oci.Private:
		l.hint(spec.KeyRead, l.portable(path))
	}
}

func (l *Lesson) innerHome() string {
	for _, variable := range l.Config.Runtime.Process.Env {
		if home, ok := strings.CutPrefix(variable, "HOME="); ok {
			return home
		}
	}
	return string(l.Home)
}

func (l *Lesson) hint(key spec.Key, value string) {
	if grant, err := spec.ParseFlag(strings.TrimPrefix(key.Flag(), "--"), value); err == nil {
		add(&l.hints, grant, maxHints)
	}
}

// portable writes a path as a file does: from the project, or from the home.
func (l *Lesson) portable(path string) string {
	if path == l.Project {
		return "."
	} else if rest, ok := strings.CutPrefix(path, l.Project+"/"); ok && !strings.HasPrefix(rest, "~") {
		return rest
	} else if rest, ok := strings.CutPrefix(path, string(l.Home)+"/"); ok {
		return "~/" + rest
	}
	return path
}

// Draft is the policy that the run had, with the hosts and ports that it lacked.
// What rests on the command's own words is only in comments.
func (l *Lesson) Draft(refusals []proxy.Refusal) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.readLine(string(l.partial))
	var closed []string
	for _, refusal := range refusals {
		switch refusal.Grant.Key {
		case spec.KeyHosts, spec.KeyTCP, spec.KeyRequests, spec.KeyPorts, spec.KeyLANHosts:
			add(&l.hosts, refusal.Grant, maxHosts)
		default:
			closed = append(closed, refusal.Host+": "+refusal.Reason)
		}
	}
	head := "# Drafted by `lnk sandbox learn`. The command chose what to ask for, so read it all\n# before you name this file with --sandbox-file, or run `lnk sandbox trust`.\n"
	head += comment("Added, since the command tried to reach it:", describe(l.hosts))
	head += comment("Not added, since only its error messages suggest it:", describe(l.hints))
	head += comment("Refused, and no grant would help:", closed)
	head += "\nversion = 1\n"
	if l.Spec.Mode != "" {
		head += fmt.Sprintf("mode = %q\n", l.Spec.Mode)
	}
	file, err := spec.Parse("the draft", []byte(head))
	if err != nil {
		return nil, err
	}
	if grants := append(l.beyond(file.For(l.OS)), l.hosts...); len(grants) > 0 {
		if file, err = file.Allow(l.OS, grants...); err != nil {
			return nil, err
		}
	}
	return file.Bytes(), nil
}

// beyond returns the run's grants that base lacks.
func (l *Lesson) beyond(base spec.Spec) (grants []spec.Grant) {
	have := map[string]bool{}
	for _, grant := range base.Anchor(l.Project, string(l.Home)).Grants() {
		have[grant.String()] = true
	}
	for _, grant := range l.Spec.Grants() {
		if have[grant.String()] || grant.Key == spec.KeyMode {
			continue
		}
		if slices.Contains([]spec.Key{spec.KeyRead, spec.KeyWrite, spec.KeyHide, spec.KeyProtect, spec.KeySockets}, grant.Key) {
			grant.Value = l.portable(grant.Value)
		}
		grants = append(grants, grant)
	}
	return grants
}

func describe(grants []spec.Grant) (lines []string) {
	for _, grant := range grants {
		lines = append(lines, fmt.Sprintf("%s (%s)", grant, grant.Opens()))
	}
	return lines
}

func comment(title string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	text := "#\n# " + title + "\n"
	for _, line := range lines {
		text += "#   " + plain.Line(line) + "\n"
	}
	return text
}
