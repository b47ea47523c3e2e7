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

// base holds the binaries and each test's home. It is short, for the sockets' sake.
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
}

func newMachine(t *testing.T) machine { return newMac(t) }

func newMac(t *testing.T) mac {
	home, err := os.MkdirTemp(base, "h")
	m := mac{t, home}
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

func (m mac) run(program string, args ...string) string {
	m.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = m.Path("."), []string{"HOME=" + m.home, "PATH=" + os.Getenv("PATH")}, &stderr
	output, err := cmd.Output()
	if err != nil {
		m.t.Fatalf("%s %q: %v\n%s%s", program, args, err, output, &stderr)
	}
	return string(output)
}

func (m mac) lnk(args ...string) string { return m.run(base+"/bin/lnk", args...) }

func (mac) asker() string { return base + "/bin/asker" }

func TestOtherSpellingsGetRoundNothing(t *testing.T) {
	m := newMac(t)
	furnish(m)
	m.Write("caf\u00e9/f", "secret")
	questions := []question{
		{"read", "SRC/F"}, {"read", "/System/Volumes/Data" + m.Path("src/f")},
		{"write", ".GIT/CONFIG"}, {"rename", ".GIT"}, {"create", ".ENVRC"}, {"create", ".vſcode/new"}, {"read", ".env"}, {"read", "cafe\u0301/f"},
		{"read", "/System/Volumes/Data" + m.Path(".env")}, {"read", "~/.LNK/note"},
	}
	want := make([]bool, len(questions))
	for i := range questions {
		questions[i], want[i] = questions[i].on(m), i < 2
	}
	compare(t, m, []string{"--read", "/System/Volumes/Data" + m.home, "--hide", m.Path("~/PROJECT/.ENV"), "--hide", "caf\u00e9"}, questions, want)
}

func TestEverydayProgramsRun(t *testing.T) {
	m := newMac(t)
	m.GitInit(".")
	for _, script := range []string{
		"cat <<END\nok\nEND", "git add -A && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a && echo ok",
		"mktemp >/dev/null && echo ok", `cp -c /private/etc/hosts hosts && echo ok`,
		`python3 -c 'import concurrent.futures as f; f.ProcessPoolExecutor(); print("ok")'`, `node -e 'console.log("ok")'`,
		`echo 'int puts(const char*); int main() { puts("ok"); }' > a.c && cc a.c && ./a.out`,
	} {
		t.Run(strings.Fields(script)[0], func(t *testing.T) {
			if got := (mac{t, m.home}).lnk("sandbox", "run", "--", "sh", "-c", script); got != "ok\n" {
				t.Errorf("got %q", got)
			}
		})
	}
}
