package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// runDiff compares two texts in a project of its own. A text of "-" makes no file.
func runDiff(t *testing.T, before, after string, flags ...string) (stdout string, status int) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"old.toml": before, "new.toml": after} {
		if text == "-" {
			continue
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	defer func(saved *os.File) { os.Stdout = saved }(os.Stdout)
	os.Stdout = out
	status = Main(append([]string{"sandbox", "diff", "old.toml", "new.toml"}, flags...))
	printed, err := os.ReadFile(out.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(printed), status
}

func TestDiff(t *testing.T) {
	for _, c := range []struct {
		before, after string
		status        int
		says          string
	}{
		{"[internet]\nhosts = ['a.com']", "internet.hosts = ['A.com.'] # the same", 0, "mean the same"},
		{"files = {write = ['.'], read = ['/srv/data']}", "files.write = ['.']", 0, "closes both without --read /srv/data old.toml:1 reading /srv/data"},
		{"files = {write = ['.'], hide = ['.env']}", "files.write = ['.']", 1, "opens both without --hide .env old.toml:1 changing ./.env"},
		{"", "\ninternet.macos.hosts = ['a.com']", 1, "opens macos --internet-host a.com new.toml:2 GET https://a.com/"},
		{"", `files.read = ["\u001b[2J"]`, 1, `\x1b[2J`},
		{"", "internet.host = []", 2, ""},
		{"-", "", 2, ""},
	} {
		stdout, status := runDiff(t, c.before, c.after)
		if status != c.status || !strings.Contains(strings.Join(strings.Fields(stdout), " "), c.says) {
			t.Errorf("%q to %q: status %d, want %d and %q in\n%s", c.before, c.after, status, c.status, c.says, stdout)
		}
	}
}

func TestDiffJSON(t *testing.T) {
	stdout, status := runDiff(t, "", "localhost.ports = [5432]", "--json")
	got, err := json.Marshal(json.RawMessage(stdout))
	const want = `{"opens":[{"flag":"--port","value":"5432","removed":false,"origin":"new.toml:1",` +
		`"example":"connecting to localhost:5432","os":["linux","macos"]}],"closes":[]}`
	if err != nil || status != 1 || string(got) != want {
		t.Errorf("status %d, %v:\n%s", status, err, stdout)
	}
}
