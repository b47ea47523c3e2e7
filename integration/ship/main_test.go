//go:build linux

// Package ship_test tests lnk as it is delivered: installed, in a container, in CI jobs and on Kubernetes.
package ship_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestMain(m *testing.M) { lab.Main(m) }

func goEnv(t *testing.T, name string) string {
	t.Helper()
	value := must.Get(exec.Command("go", "env", name).Output())(t)
	return strings.TrimSpace(string(value))
}

// lendGo shows the machine one of Go's folders, wherever that lies, and returns its path.
func lendGo(t *testing.T, l *lab.Lab, name string) string {
	t.Helper()
	dir := goEnv(t, name)
	tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	l.Must(err)
	defer unix.Close(tree)
	l.Must(l.Do(func() error {
		return errors.Join(os.MkdirAll(dir, 0o755), unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
	}))
	return dir
}

func inCheckout(path string) string { return filepath.Join(lab.Checkout(), path) }

// forgetBuiltLnk takes the lab's own lnk off PATH.
func forgetBuiltLnk(l *lab.Lab) {
	l.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
}

// doesItsJob checks an installed lnk: a command writes its project and reaches a granted host, and no more.
func doesItsJob(t *testing.T, l *lab.Lab, want string) {
	t.Helper()
	if got := l.Which("lnk"); got != want {
		t.Fatalf("lnk is at %q, want %q", got, want)
	}
	l.Need("curl")
	l.Internet.Handle("example.com", lab.Text("hello"))
	secret := l.Write("~/secret", "the key")
	l.Sandbox("curl -fsS https://example.com").Fails().Says("--internet-host")
	l.Sandbox("cat " + secret).Fails().Omits("the key")
	l.Sandbox("cat "+secret, "--read", secret).OK().Prints("the key")
	l.Sandbox("curl -fsS -o page https://example.com", "--internet-host", "example.com").OK()
	l.Run("cat", "page").OK().Prints("hello")
	l.Lnk("doctor").OK()
}

// hasAllItsParts checks the programs, manuals and profile beneath a prefix.
func hasAllItsParts(l *lab.Lab, prefix string) {
	l.Need("man", "bash")
	commands, err := os.ReadDir(inCheckout("cmd"))
	l.Must(err)
	for _, command := range commands {
		l.Run("test", "-x", prefix+"/bin/"+command.Name()).OK()
	}
	l.Run("man", "-M", prefix+"/share/man", "lnk-sandbox-run").OK().Says("Run a command in a sandbox", "--secret NAME@HOST")
	l.Run("man", "--warnings", "-M", prefix+"/share/man", "lnk").OK().Says("lnk-sandbox(1)", "FILES").Omits("warning")
	// The manual's links to files outside docs/ lead somewhere.
	l.Sh(`cd "$1"/share/doc/lnk/docs && ls -d ../CHANGELOG.md $(grep -oh '](\.\./[^)#]*' *.md | cut -c3-)`, prefix).OK().Says("deploy/ci/github.yml")
	l.Run("bash", "-c", `. "$0"/share/bash-completion/completions/lnk && complete -p lnk`, prefix).OK().Says("__start_lnk")
	l.Sh(`"$1"/bin/lnk doctor profile seccomp | cmp - "$1"/share/lnk/seccomp.json`, prefix).OK()
}
