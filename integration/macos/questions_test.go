//go:build linux || darwin

// Package macos_test tries one table of operations on each of this system's back ends and on a model of Seatbelt, and compares the
// answers. On Linux it also runs the Seatbelt back end, with a stand-in for sandbox-exec.
package macos_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/internal/testutil/sbpltest"
	"github.com/lnk-sandbox/lnk/macos"
)

// machine has a home and a project of the test's own. Paths start at the project, or with ~/.
type machine interface {
	Path(path string) string
	Write(path, text string) string
	Symlink(target, path string) string
	GitInit(dir string) string
	Listen(network, address string) net.Listener
	Setenv(name, value string)
	// lnk returns the output of a command that must succeed.
	lnk(args ...string) string
	asker() string
}

const odd = "q\"u'o (t) [e] \\ $x caf\u00e9 e\u0301"

func folders() []string {
	return []string{"src", "src/deep", "src/deep/er", "src-b", odd, "~/docs", "~/docs/in", "~/other"}
}

// populate creates the files and servers that the questions use, and returns the placeholders for their ports.
func populate(m machine) *strings.Replacer {
	for _, dir := range folders() {
		m.Write(dir+"/f", "text")
		m.Write(dir+"/run", "#!/bin/sh\n")
	}
	m.Write(".env", "secret")
	m.Write(".vscode/tasks.json", "{}")
	m.Write("~/.ssh/id", "key")
	m.Write("~/.lnk/note", "state")
	m.Symlink(m.Path("~/.ssh/id"), "to-key")
	m.Symlink("src/f", "to-src")
	m.GitInit(".")
	m.Listen("unix", m.Path("~/one.sock"))
	m.Listen("unix", m.Path("~/two.sock"))
	var ports []string
	for _, name := range []string{"PORT1", "PORT2", "FREE1", "FREE2"} {
		listener := m.Listen("tcp", "127.0.0.1:0")
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		if ports = append(ports, name, port); name[0] == 'F' {
			defer listener.Close()
		}
	}
	return strings.NewReplacer(ports...)
}

// A question is a verb of the asker's and its target.
type question struct{ verb, target string }

func (q question) on(m machine) question {
	if strings.Trim(q.target, "0123456789") != "" {
		q.target = m.Path(q.target)
	}
	return q
}

func TestTheKernelAndTheModelGiveTheExpectedAnswers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags, yes, no string
		differs        map[*difference]string
	}{
		"workspace-write": {
			yes: "read src/f, write src/f, create new, rename src, link src/f, exec src/run, exec /usr/bin/true, write to-src, read .git/config, " +
				"create .git/new, read .vscode/tasks.json, write /dev/null, read /dev/urandom",
			no: "read ~/.ssh/id, read to-key, create ~/docs/new, exec ~/docs/run, read ~/.lnk/note, write .git/config, link .git/config, rename .git/config, " +
				"create .git/hooks/pre-commit, rename .git/hooks, rename .git, rename ., write .vscode/tasks.json, rename .vscode, create .husky/pre-commit, " +
				"create .envrc, create /usr/local/lnk-question, connect PORT1, connect ~/one.sock",
			differs: map[*difference]string{privateTmp: "create /tmp/lnk-question", ownLoopback: "listen FREE1"},
		},
		"read-only": {flags: "--mode read-only", yes: "read src/f, exec src/run", no: "write src/f, create new, rename src/f, link src/f, read ~/docs/f"},
		"hide and protect": {
			flags: "--hide .env --hide src/deep/er --protect src-b/f --hide /usr/bin/true",
			yes:   "write src/deep/f, rename src/deep/f, read src-b/f, create src-b/new",
			no: "read .env, write .env, rename .env, link .env, read src/deep/er/f, exec src/deep/er/run, create src/deep/er/new, rename src/deep, " +
				"rename src, write src-b/f, link src-b/f, rename src-b, exec /usr/bin/true",
		},
		"the whole home": {
			flags: "--read ~ --write ~/docs --read ~/docs/in --hide ~/.ssh",
			yes:   "read ~/other/f, write ~/docs/f, read ~/docs/in/f, write src/f",
			no:    "write ~/other/f, write ~/docs/in/f, rename ~/docs/in, read ~/.ssh/id, read to-key, read ~/.lnk/note, create ~/.lnk/new",
		},
		"an opened hook": {flags: "--write .git/hooks", yes: "create .git/hooks/pre-commit", no: "write .git/config"},
		"commands":       {flags: "--command true", yes: "exec /usr/bin/true, read src/run", no: "exec /usr/bin/env, exec src/run"},
		"a script":       {flags: "--command @src/run", yes: "exec src/run", no: "exec src-b/run, exec /usr/bin/true"},
		"ports and sockets": {
			flags: "--port PORT1 --publish FREE1 --socket ~/one.sock",
			yes:   "connect PORT1, listen FREE1, connect ~/one.sock", no: "connect PORT2, connect ~/two.sock, listen PORT1",
			differs: map[*difference]string{ownLoopback: "listen FREE2"},
		},
		"listen":    {flags: "--listen", yes: "listen FREE1", no: "connect PORT1, connect ~/one.sock"},
		"host mode": {flags: "--network-mode host", yes: "connect PORT1, listen FREE1", no: "connect ~/one.sock, read ~/docs/f"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			ports := populate(m)
			flags := strings.Fields(strings.ReplaceAll(ports.Replace(c.flags), "@", m.Path(".")+"/"))
			var questions []question
			var want []expectation
			add := func(list string, e expectation) {
				for text := range strings.SplitSeq(ports.Replace(list), ", ") {
					verb, target, _ := strings.Cut(text, " ")
					questions, want = append(questions, question{verb, target}.on(m)), append(want, e)
				}
			}
			add(c.yes, expectation{isAllowed: true})
			add(c.no, expectation{})
			for d, list := range c.differs {
				add(list, expectation{differs: d})
			}
			for i, got := range askModel(t, m, flags, questions) {
				if got != want[i].isAllowed {
					t.Errorf("%q: the model says %v", questions[i], got)
				}
			}
			compare(t, m, flags, questions, want)
		})
	}
}

func TestTheKernelAndTheModelAgreeOnRandomSpecs(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	ports := populate(m)
	paths, questions := []string{".", "~", ".git", ".vscode"}, []question{{"write", ".git/config"}, {"rename", ".git"}, {"write", ".vscode/tasks.json"}}
	for _, dir := range folders() {
		paths = append(paths, dir, dir, dir+"/f")
		questions = append(questions, question{"create", dir + "/new"}, question{"create", dir + ".other"}, question{"rename", dir}, question{"exec", dir + "/run"})
		for _, verb := range []string{"read", "write", "rename", "link"} {
			questions = append(questions, question{verb, dir + "/f"})
		}
	}
	questions = append(questions, question{"exec", "/usr/bin/true"}, question{"connect", ports.Replace("PORT1")}, question{"connect", ports.Replace("PORT2")})
	for i := range questions {
		questions[i] = questions[i].on(m)
	}
	extras := [][]string{
		{"--command", "true"}, {"--command", m.Path("src/run")}, {"--command", m.Path("~/docs/run")}, {"--port", ports.Replace("PORT1")},
		{"--hide", m.Path("src/deep/missing")}, {"--protect", m.Path("~/docs/in/missing")},
	}
	seen := map[string]bool{}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		flags := []string{"--mode", []string{"read-only", "workspace-write"}[random.IntN(2)]}
		for range 1 + random.IntN(6) {
			flags = append(flags, []string{"--read", "--write", "--write", "--hide", "--protect"}[random.IntN(5)], m.Path(paths[random.IntN(len(paths))]))
		}
		for range random.IntN(3) {
			flags = append(flags, extras[random.IntN(len(extras))]...)
		}
		answers := askModel(t, m, flags, questions)
		want := make([]expectation, len(questions))
		for i, q := range questions {
			if want[i].isAllowed = answers[i]; !answers[i] && renamesAroundRule(q, flags, questions, answers) {
				want[i].differs = renameAroundRule
			}
		}
		compare(t, m, flags, questions, want)
		for i, answer := range answers {
			seen[fmt.Sprint(questions[i].verb, answer)] = true
		}
	}
	if len(seen) != 14 {
		t.Errorf("each of seven verbs should have had both answers: %v", seen)
	}
}

// renamesAroundRule reports whether q renames a folder that is writable throughout, to a place that is writable too,
// while a write grant or a rule for a missing path is in the folder.
func renamesAroundRule(q question, flags []string, questions []question, answers []bool) bool {
	if q.verb != "rename" {
		return false
	}
	for i, other := range questions {
		isChange := other.verb == "write" || other.verb == "create"
		if isChange && !answers[i] && (abspath.Within(other.target, q.target) || other.target == q.target+".other") {
			return false
		}
	}
	for flag := range slices.Chunk(flags, 2) {
		if (flag[0] == "--write" || filepath.Base(flag[1]) == "missing") && abspath.Within(flag[1], q.target) {
			return true
		}
	}
	return false
}

// compare puts the questions to a real sandbox of each back end.
func compare(t *testing.T, m machine, flags []string, questions []question, want []expectation) {
	t.Helper()
	args := slices.Concat([]string{"sandbox", "run", "--read", m.asker()}, flags, []string{"--", m.asker()})
	for _, q := range questions {
		args = append(args, q.verb, q.target)
	}
	for _, name := range backends() {
		if name != backend.Seatbelt {
			m.Setenv(backend.Variable, string(name))
		}
		answers := strings.Split(strings.TrimSpace(m.lnk(args...)), "\n")
		if len(answers) != len(questions) {
			t.Fatalf("%s with %q: got %q", name, flags, answers)
		}
		for i, answer := range answers {
			if !want[i].accepts(name, answer == "yes") {
				t.Errorf("%s with %q\n\t%q: the kernel says %s, want %v", name, flags, questions[i], answer, want[i])
			}
		}
	}
}

// askModel reads the profile that lnk prints, and wants one answer from every model.
func askModel(t *testing.T, m machine, flags []string, questions []question) (answers []bool) {
	t.Helper()
	var rendered macos.Profile
	text := m.lnk(slices.Concat([]string{"sandbox", "render", "--format", "seatbelt", "--json", "--read", m.asker()}, flags, []string{"--", m.asker()})...)
	must.OK(t, json.Unmarshal([]byte(text), &rendered))
	parameters := map[string]string{}
	for _, p := range rendered.Parameters {
		parameters[p.Name] = p.Value
	}
	profile := must.Get(sbpltest.Parse(rendered.Text, parameters))(t)
	for _, q := range questions {
		var votes []bool
		checks := q.checks()
		for _, model := range sbpltest.Models() {
			votes = append(votes, !slices.ContainsFunc(checks, func(c check) bool { return !profile.Allows(model, c.operation, c.Target) }))
		}
		if slices.Contains(votes, !votes[0]) {
			t.Errorf("with %q\n\t%q: the models disagree: %v", flags, q, votes)
		}
		answers = append(answers, votes[0])
	}
	return answers
}

type check struct {
	operation string
	sbpltest.Target
}

// checks are what a Mac's kernel asks Seatbelt for a question.
func (q question) checks() (checks []check) {
	need := func(operation, path string) {
		checks = append(checks, check{operation, sbpltest.Target{Path: realPath(path)}})
	}
	if !filepath.IsAbs(q.target) {
		operation := map[string]string{"connect": "network-outbound", "listen": "network-bind"}[q.verb]
		return []check{{operation, sbpltest.Target{Address: "tcp localhost:" + q.target}}}
	}
	switch q.verb {
	case "read":
		need("file-read-data", q.target)
		// Opening doesn't need this, but realpath and similar calls do.
		for dir := range abspath.Parents(realPath(q.target)) {
			need("file-read-metadata", dir)
		}
	case "write":
		need("file-write-data", q.target)
	case "create":
		need("file-write-create", q.target)
	case "rename", "link":
		need(map[string]string{"rename": "file-write-unlink", "link": "file-link"}[q.verb], q.target)
		need("file-write-create", q.target+".other")
	case "connect":
		need("network-outbound", q.target)
	case "exec":
		need("process-exec", q.target)
		if filepath.Base(q.target) == "run" {
			need("file-read-data", q.target)
			need("process-exec-interpreter", "/bin/sh")
		}
	}
	return checks
}

func realPath(path string) string {
	if _, err := os.Lstat(path); err != nil {
		return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
	}
	real, _ := filepath.EvalSymlinks(path)
	return real
}
