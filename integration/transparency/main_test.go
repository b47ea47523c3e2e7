//go:build linux

// Package transparency_test checks that file system calls in a project give the same results in a sandbox as outside.
package transparency_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

var otherBin = flag.String("bin", "", "test the lnk in this `folder`, instead of the checkout's")

var full = flag.Bool("full", false, "try each user with each policy, as `make load` does")

// policiesFor shares the policies out between the users, unless all pairs are asked for.
func policiesFor(user lab.User) []policy {
	switch {
	case *full:
		return []policy{byDefault, withHide, onLandlock}
	case user == lab.Root:
		return []policy{withHide}
	}
	return []policy{byDefault}
}

func TestMain(m *testing.M) { lab.Main(m, "./integration/transparency/filecalls") }

// policy is a named set of flags for `lnk sandbox run`.
type policy struct {
	name  string
	flags []string
}

var (
	byDefault              = policy{"default", nil}
	withHide               = policy{"hide", []string{"--hide", ".env"}}
	onLandlock             = policy{"landlock", nil}
	withUserNamespaces     = policy{"user-namespaces", []string{"--user-namespaces"}}
	withUserNamespacesHide = policy{"user-namespaces-and-hide", slices.Concat(withUserNamespaces.flags, withHide.flags)}
)

// workspace runs commands outside and inside a sandbox. Each starts in an empty folder of the project, always at the
// same path, so that their outputs can be compared.
type workspace struct {
	*lab.Lab
	project      string // as commands see it
	stored       string // as the test sees it
	isOnLandlock bool
}

func newWorkspace(t *testing.T, user lab.User) workspace {
	t.Helper()
	l := lab.NewAs(t, user)
	if *otherBin != "" {
		l.Setenv("PATH", l.Reveal(*otherBin)+":"+l.Getenv("PATH"))
	}
	l.Write(".env", "private")
	return workspace{Lab: l, project: l.Project, stored: l.Project}
}

func (w workspace) underTmp() workspace {
	w.project, w.stored = "/tmp/project", filepath.Join(w.Tmp, "project")
	w.Write(w.stored+"/.env", "private")
	return w
}

// folder is where commands start.
func (w workspace) folder() string { return w.project + "/work" }

func (w workspace) command(prefix, args []string) *lab.Cmd {
	w.Must(os.RemoveAll(w.stored + "/work"))
	w.Mkdir(w.stored + "/work")
	line := slices.Concat(prefix, []string{"env", "--chdir", w.folder(), "TMPDIR=" + w.folder()}, args)
	return w.Command(line[0], line[1:]...).In(w.project)
}

// outside prepares a command that runs without lnk. Root loses its capabilities, as it does in a sandbox.
func (w workspace) outside(args ...string) *lab.Cmd {
	if w.User != lab.Root {
		return w.command(nil, args)
	}
	w.Need("setpriv")
	return w.command([]string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}, args)
}

// inside prepares a command that runs in a sandbox.
func (w workspace) inside(p policy, args ...string) *lab.Cmd {
	if p.name == onLandlock.name {
		w.Setenv("LNK_BACKEND", "landlock")
	}
	return w.command(slices.Concat([]string{"lnk", "sandbox", "run", "--read", filecalls()}, p.flags, []string{"--"}), args)
}

// prepare makes a command that runs either outside or inside a sandbox.
type prepare func(args ...string) *lab.Cmd

func (w workspace) under(p policy) prepare {
	return func(args ...string) *lab.Cmd { return w.inside(p, args...) }
}

// addTestdata copies a file of testdata into the project, and returns its path there.
func (w workspace) addTestdata(name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	w.Must(err)
	w.Write(filepath.Join(w.stored, name), string(text))
	return filepath.Join(w.project, name)
}

func filecalls() string { return filepath.Join(lab.Bin(), "filecalls") }

// asEachUser runs a test in parallel as an ordinary user and as root. The test makes its own workspaces.
func asEachUser(t *testing.T, test func(t *testing.T, user lab.User)) {
	t.Helper()
	t.Parallel()
	for _, user := range []lab.User{lab.Ordinary, lab.Root} {
		t.Run(user.Name, func(t *testing.T) {
			t.Parallel()
			test(t, user)
		})
	}
}
