package macos_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// base holds the binaries and each test's home. It is short, because a socket's path is limited in length.
var base string

func TestMain(m *testing.M) {
	var err error
	if base, err = os.MkdirTemp("/private/tmp", "lnk-"); err == nil {
		build := exec.Command("go", "build", "-o", base+"/bin/", "../../cmd/...", "./asker")
		build.Stderr = os.Stderr
		err = build.Run()
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(base)
	os.Exit(status)
}

type mac struct {
	t    *testing.T
	home string
	env  *[]string
}

func newMachine(t *testing.T) machine { return newMac(t) }

func newMac(t *testing.T) mac {
	home, err := os.MkdirTemp(base, "h")
	m := mac{t, home, &[]string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}}
	m.must(err)
	m.must(os.Mkdir(m.Path("."), 0o755))
	return m
}

func (m mac) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m mac) Path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		return m.home + rest
	} else if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(m.home, "project", path)
}

func (m mac) Write(path, text string) string {
	path = m.Path(path)
	m.must(os.MkdirAll(filepath.Dir(path), 0o755))
	m.must(os.WriteFile(path, []byte(text), 0o755))
	return path
}

func (m mac) Symlink(target, path string) string {
	m.must(os.Symlink(target, m.Path(path)))
	return m.Path(path)
}

func (m mac) GitInit(dir string) string {
	m.run("git", "init", "-q", dir)
	return m.Path(dir)
}

func (m mac) Listen(network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	m.must(err)
	m.t.Cleanup(func() { listener.Close() })
	return listener
}

func (m mac) Setenv(name, value string) { *m.env = append(*m.env, name+"="+value) }

func (m mac) run(program string, args ...string) string {
	m.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = m.Path("."), *m.env, &stderr
	output, err := cmd.Output()
	if err != nil {
		m.t.Fatalf("%s %q: %v\n%s%s", program, args, err, output, &stderr)
	}
	return string(output)
}

func (m mac) lnk(args ...string) string { return m.run(base+"/bin/lnk", args...) }

func (mac) asker() string { return base + "/bin/asker" }

func TestOtherSpellingsBypassNothing(t *testing.T) {
	m := newMac(t)
	populate(m)
	m.Write("caf\u00e9/f", "secret")
	questions := []question{
		{"read", "SRC/F"}, {"read", "/System/Volumes/Data" + m.Path("src/f")},
		{"write", ".GIT/CONFIG"}, {"rename", ".GIT"}, {"create", ".ENVRC"}, {"create", ".vſcode/new"}, {"read", ".env"}, {"read", "cafe\u0301/f"},
		{"read", "/System/Volumes/Data" + m.Path(".env")}, {"read", "~/.LNK/note"},
	}
	want := make([]expectation, len(questions))
	for i := range questions {
		questions[i], want[i].isAllowed = questions[i].on(m), i < 2
	}
	compare(t, m, []string{"--read", "/System/Volumes/Data" + m.home, "--hide", m.Path("~/PROJECT/.ENV"), "--hide", "caf\u00e9"}, questions, want)
}

func TestEverydayProgramsRun(t *testing.T) {
	m := newMac(t)
	m.GitInit(".")
	for _, script := range []string{
		"cat <<END\nok\nEND", "git add -A && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a && echo ok",
		`test "$(dirname "$(mktemp -d)")" -ef "$TMPDIR" && echo ok`, `zsh -lc 'test "$PATH" = "$0" && echo ok' "$PATH"`,
		`cp -c /private/etc/hosts hosts && echo ok`,
		`python3 -c 'import concurrent.futures as f; f.ProcessPoolExecutor(); print("ok")'`, `node -e 'console.log("ok")'`,
		`echo 'int puts(const char*); int main() { puts("ok"); }' > a.c && cc a.c && ./a.out`,
	} {
		t.Run(strings.Fields(script)[0], func(t *testing.T) {
			if got := (mac{t, m.home, m.env}).lnk("sandbox", "run", "--", "sh", "-c", script); got != "ok\n" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAWatcherSeesTheProjectAndNothingElse(t *testing.T) {
	m := newMac(t)
	closed := filepath.Dir(m.Write("~/closed/first", ""))
	// A writer outside changes both folders until the watcher has ended.
	writer := exec.CommandContext(t.Context(), "sh", "-c", `while :; do date > "$0/private"; date > "$1/public"; sleep 0.1; done`, closed, m.Path("."))
	m.must(writer.Start())
	t.Cleanup(func() { _ = writer.Wait() })
	const watch = `for (const dir of process.argv.slice(1)) {
		try { fs.watch(dir, {recursive: true}, (_, name) => console.log(name)).on("error", () => {}) } catch {}
	}
	setTimeout(process.exit, 3000)`
	if seen := m.lnk("sandbox", "run", "--", "node", "-e", watch, ".", m.home, closed); !strings.Contains(seen, "public") || strings.Contains(seen, "private") {
		t.Errorf("the watcher saw:\n%s", seen)
	}
}

func TestTheUsersPreferencesAreUnreadable(t *testing.T) {
	m := newMac(t)
	domain := "dev.lnk.test." + filepath.Base(m.home)
	m.run("defaults", "write", domain, "note", "private")
	defer m.run("defaults", "delete", domain)
	script := `defaults write "$0" note changed; defaults read "$0" note || true`
	if got := m.lnk("sandbox", "run", "--", "sh", "-c", script, domain); strings.Contains(got, "private") {
		t.Errorf("it read %q", got)
	}
	if got := m.run("defaults", "read", domain, "note"); got != "private\n" {
		t.Errorf("outside, the preference is %q", got)
	}
}

func TestACheckoutOfAProtectedFileIsUndone(t *testing.T) {
	m := newMac(t)
	m.GitInit(".")
	m.Write(".vscode/settings.json", "old")
	m.run("sh", "-ec", `commit() { git add -A; git -c user.name=a -c user.email=a@example.com commit -qm a; }
		commit; git branch -M main; git checkout -qb other; echo new | tee a > .vscode/settings.json; commit; git checkout -q main`)
	if got := m.lnk("sandbox", "run", "--", "sh", "-c", "git checkout other || git status --short --branch"); got != "## main\n" {
		t.Errorf("got %q", got)
	}
}

func TestConnectBackReachesAServerOnAnyPort(t *testing.T) {
	m := newMac(t)
	const script = `python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print("listens", flush=True)
socket.create_connection(s.getsockname()); print("connects")' || true`
	for flag, want := range map[string]string{"--listen=false": "", "--listen": "listens\n", "--connect-back": "listens\nconnects\n"} {
		if got := m.lnk("sandbox", "run", flag, "--", "sh", "-c", script); got != want {
			t.Errorf("with %s, got %q", flag, got)
		}
	}
}
