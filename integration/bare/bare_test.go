//go:build linux

// Package bare_test tests the Landlock back end with no lab, so that it also runs where there are no namespaces, as in a
// default container. The tests share this machine's network, and connect only to servers of their own.
package bare_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// bin is the folder of the built programs.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("/var/tmp", "lnk-bare-"); err == nil {
		defer os.RemoveAll(bin)
		err = lab.Install(context.Background(), bin)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// user has an empty home with a project in it.
type user struct {
	t             *testing.T
	home, project string
}

func newUser(t *testing.T) user {
	t.Helper()
	t.Parallel()
	if err := landlock.Unusable(landlock.ABI()); err != nil {
		lab.Lacks(t, "Landlock: "+err.Error())
	}
	lab.NoteSources()
	home := t.TempDir()
	u := user{t, home, filepath.Join(home, "project")}
	must.OK(t, os.Mkdir(u.project, 0o700))
	return u
}

// lnk expects a status, and returns all that lnk printed.
func (u user) lnk(status int, args ...string) string {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "lnk"), args...)
	cmd.Dir, cmd.Env = u.project, []string{"HOME=" + u.home, "PATH=/usr/bin:/bin:/usr/local/bin", "LNK_BACKEND=landlock"}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		u.t.Errorf("lnk %q: got %v, want the status %d:\n%s", args, err, status, output)
	}
	return string(output)
}

func (u user) write(path, text string) string {
	u.t.Helper()
	path = filepath.Join(u.project, path)
	must.OK(u.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// read returns a file of the project, or "missing".
func (u user) read(path string) string {
	text, err := os.ReadFile(filepath.Join(u.project, path))
	if err != nil {
		return "missing"
	}
	return string(text)
}

func TestFiles(t *testing.T) {
	u := newUser(t)
	assert.Contains(t, u.lnk(0, "sandbox", "show"), "Back end: landlock")
	private := u.write("../private", "the user's own")
	u.write(".env", "a hidden value")

	const script = `cat "$0" .env; printf changed > "$0"; printf made > .envrc; printf made > plain`
	assert.Lacks(t, u.lnk(0, "run", "--hide=.env", "--", "sh", "-c", script, private), "the user's own", "a hidden value")
	assert.EqualItems(t, []string{u.read("../private"), u.read(".envrc"), u.read("plain")}, []string{"the user's own", "missing", "made"})

	assert.Contains(t, u.lnk(0, "run", "--write", private, "--", "sh", "-c", script, private), "the user's own", "a hidden value")
	assert.Equal(t, u.read("../private"), "changed")
}

func TestUndo(t *testing.T) {
	u := newUser(t)
	u.write("edited", "old")
	u.write("deleted", "old")
	state := func() []string { return []string{u.read("edited"), u.read("deleted"), u.read("folder/made")} }
	u.lnk(0, "run", "--", "sh", "-ec", "printf new > edited; rm deleted; mkdir folder; printf new > folder/made")
	assert.EqualItems(t, state(), []string{"new", "missing", "new"})
	u.lnk(0, "sandbox", "undo", "--yes")
	assert.EqualItems(t, state(), []string{"old", "old", "missing"})
}

func TestExec(t *testing.T) {
	u := newUser(t)
	private := u.write("../private", "the user's own")
	u.lnk(0, "sandbox", "start", "--name=dev", "--idle=1m")
	defer u.lnk(0, "sandbox", "kill", "dev")
	note := "/tmp/" + filepath.Base(bin)
	u.lnk(7, "sandbox", "exec", "dev", "--", "sh", "-c", `printf kept > "$0"; exit 7`, note)
	assert.Equal(t, u.lnk(0, "sandbox", "exec", "dev", "--", "cat", note), "kept")
	if _, err := os.Stat(note); err == nil {
		t.Errorf("%s is in this machine's /tmp", note)
	}
	assert.Lacks(t, u.lnk(1, "sandbox", "exec", "dev", "--", "cat", private), "the user's own")
}

func TestAPortOfThisMachine(t *testing.T) {
	u := newUser(t)
	lab.Need(t, "curl")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "request ", requests.Add(1))
	}))
	defer server.Close()
	port := must.Get(url.Parse(server.URL))(t).Port()
	const couldNotConnect = 7
	assert.Contains(t, u.lnk(couldNotConnect, "run", "--", "curl", "-sS", server.URL), "--port "+port)
	assert.Equal(t, u.lnk(0, "run", "--port", port, "--", "curl", "-sS", server.URL), "request 1")
}
