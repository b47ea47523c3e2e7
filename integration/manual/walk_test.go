//go:build linux

package manual_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/russross/blackfriday/v2"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/integration/modeltest"
)

// step is one command of a page. One that is shown with no output must succeed.
type step struct {
	command string
	// shown are lines of its output, in which … stands for any text.
	shown []string
}

// steps reads a page's sh and console blocks, and the toml blocks whose first line names their file.
// Building and `make test` are CI's own steps.
func steps(t *testing.T, page string) (all []step) {
	for _, block := range nodes(t, page, blackfriday.CodeBlock) {
		text, language := string(block.Literal), string(block.Info)
		if name := regexp.MustCompile(`^# (\S+\.toml)\n`).FindStringSubmatch(text); name != nil {
			all = append(all, step{command: "cat > " + name[1] + " <<'END'\n" + text + "END"})
		}
		for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
			switch command, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ "); {
			case language != "sh" && language != "console", command == "", strings.HasPrefix(command, "make "):
			case language == "sh" || prompted:
				all = append(all, step{command: command})
			default:
				all[len(all)-1].shown = append(all[len(all)-1].shown, command)
			}
		}
	}
	return all
}

// model answers a request that has the key which the pages export.
func model(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Api-Key") != "..." && r.Header.Get("Authorization") != "Bearer ..." {
		http.Error(w, "no key", http.StatusUnauthorized)
		return
	}
	new(modeltest.Model).Messages(modeltest.Events(w), false)
}

// walk types a page's commands into one shell on a terminal, and returns everything that it displayed.
func walk(t *testing.T, l *lab.Lab, page string) *lab.Result {
	l.Need("git", "curl")
	l.Internet.Handle("example.com", lab.Text("<html><title>Example Domain</title></html>\n"))
	l.Internet.Handle("api.anthropic.com", http.HandlerFunc(model))
	// The real harnesses have tests of their own.
	l.Write("~/bin/claude", "#!/bin/sh\necho claude runs in $PWD\n")
	l.Setenv("PATH", l.Path("~/bin")+":"+l.Getenv("PATH"))
	all, script := steps(t, page), ""
	for i, s := range all {
		script += fmt.Sprintf("%s\necho \"[status $? of step %d]\"\n", s.command, i)
	}
	shell := l.Command("sh", "-c", script).StartOnTerminal()
	done := 0
	for i, s := range all {
		if strings.Contains(s.command, "lnk agent chat") {
			shell.Expect("> ").Type("hello\n").Expect(modeltest.Answer).Expect("> ").Type("/exit\n")
		}
		end, output, answered := fmt.Sprintf(" of step %d]", i), "", 0
		lab.WaitFor(t, "the end of "+s.command, func() (ended bool) {
			output, _, ended = strings.Cut(shell.Stdout()[done:], end)
			if !ended && strings.Count(output, prompt) > answered {
				shell.Type(s.answer() + "\n")
				answered++
			}
			return ended
		})
		done += len(output) + len(end)
		if s.shown == nil && !strings.HasSuffix(output, "[status 0") {
			t.Fatalf("%s failed:%s]", s.command, output)
		}
		for _, line := range s.shown {
			if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*") + `\r*$`).MatchString(output) {
				t.Errorf("%s did not show %q:%s]", s.command, line, output)
			}
		}
	}
	return shell.Wait().OK()
}

const prompt = "[y/N]: "

// answer returns what the page shows being typed at a prompt. If it shows nothing, the reader accepts the default.
func (s step) answer() string {
	for _, line := range s.shown {
		if _, answer, asks := strings.Cut(line, prompt); asks {
			return answer
		}
	}
	return ""
}

func TestTheReadmesCommands(t *testing.T) {
	l := lab.Start(t)
	l.Run("git", "init", "-q").OK()
	l.Setenv("ANTHROPIC_API_KEY", "...")
	walk(t, l, "README.md").Says("No commits yet", "Example Domain", modeltest.Answer, "claude runs in "+l.Project)
}

func TestGettingStarted(t *testing.T) {
	walk(t, lab.Start(t), "docs/getting-started.md").Says(modeltest.Answer).Omits("the-real-value", "API_KEY=1234")
}
