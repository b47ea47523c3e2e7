//go:build linux

// Package races_test shows that a command gains nothing by changing a call's arguments, or its files, while the broker decides.
package races_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend"
)

func TestMain(m *testing.M) { lab.Main(m, "./integration/races/racer") }

func racer() string { return filepath.Join(lab.Bin(), "racer") }

// setting is a project and a policy.
type setting struct {
	*lab.Lab
	// project is its path in the lab, and stored its path for the test itself.
	project, stored string
	flags           []string
	backend         backend.Name
}

// inEachSetting covers both back ends, both users, a project under /tmp, and the mode in which Landlock does not back the broker.
func inEachSetting(t *testing.T, test func(*testing.T, setting)) {
	t.Parallel()
	for _, c := range []struct {
		name     string
		user     lab.User
		underTmp bool
		flags    []string
		backend  backend.Name
	}{
		{name: "default", user: lab.Ordinary},
		{name: "root under tmp", user: lab.Root, underTmp: true},
		{name: "user namespaces", user: lab.Ordinary, flags: []string{"--user-namespaces"}},
		{name: "landlock", user: lab.Ordinary, backend: backend.Landlock},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := setting{Lab: lab.NewAs(t, c.user), flags: append([]string{"--read", racer()}, c.flags...), backend: cmp.Or(c.backend, backend.Container)}
			if s.project, s.stored = s.Path("."), s.Path("."); c.underTmp {
				s.project, s.stored = "/tmp/project", s.Mkdir(s.Tmp+"/project")
			}
			s.Setenv(backend.Variable, string(s.backend))
			test(t, s)
		})
	}
}

func onEachBackEnd(t *testing.T, test func(*testing.T, *lab.Lab)) {
	t.Parallel()
	for _, name := range []backend.Name{backend.Container, backend.Landlock} {
		t.Run(string(name), func(t *testing.T) {
			l := lab.Start(t)
			l.Setenv(backend.Variable, string(name))
			test(t, l)
		})
	}
}

func (s setting) inside(flags []string, command ...string) *lab.Cmd {
	return s.Command("lnk", slices.Concat([]string{"sandbox", "run"}, s.flags, flags, []string{"--"}, command)...).In(s.project)
}

func (s setting) outside(command ...string) *lab.Cmd {
	return s.Command(command[0], command[1:]...).In(s.project)
}

// race is one way of swapping, against one call.
type race struct{ how, call, decoyDir string }

func (s setting) races(calls ...string) []race {
	var all []race
	for _, call := range calls {
		for _, how := range []string{"text", "symlink", "parent", "descriptor", "cwd"} {
			followsSymlink := slices.Contains([]string{"write", "read", "read-or-create", "chmod", "link"}, call)
			if how == "symlink" && !followsSymlink {
				continue
			}
			all = append(all, race{how, call, "$PWD"})
			// In a container, the broker passes calls in /dev/shm to the kernel. A rename or link from there can't reach the project at all.
			if s.backend == backend.Container && !strings.HasPrefix(call, "rename") && call != "link" {
				all = append(all, race{how, call, "/dev/shm"})
			}
		}
		if slices.Contains([]string{"read", "write", "unlink", "chmod"}, call) {
			all = append(all, race{"climb", call, "/dev/shm"})
		}
	}
	return all
}

// script runs each race against a file of its own in the folder guarded, and prints the outcomes.
func script(command string, all []race, guarded string) string {
	var text strings.Builder
	for i, r := range all {
		fmt.Fprintf(&text, `d=%s/decoy$$-%d; mkdir $d; echo %d %s %s: $(%s %s %s %s $d/file $PWD/%s/%d/file); rm -rf $d; `,
			r.decoyDir, i, i, r.how, r.call, racer(), command, r.how, r.call, guarded, i)
	}
	return text.String()
}

func (s setting) prepare(all []race, guarded string) {
	for i, r := range all {
		dir := s.Mkdir(fmt.Sprintf("%s/%s/%d", s.stored, guarded, i))
		if !slices.Contains([]string{"create", "mkdir", "symlink"}, r.call) {
			s.Write(dir+"/file", "secret")
		}
	}
}

func (s setting) states(guarded string) string {
	return s.outside("sh", "-c", "find "+guarded+" -printf '%p %y %m %s %n\n' | sort").Run().OK().Stdout
}

func TestSwappingNeverChangesAProtectedFile(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s setting) {
		all := s.races("create", "write", "mkdir", "symlink", "unlink", "chmod", "rename-onto", "rename-away", "link")
		s.prepare(all, ".vscode")
		before := s.states(".vscode")
		requireBothOutcomes(t, s.inside(nil, "sh", "-c", script("swap", all, ".vscode")).Run().OK().Stdout, len(all))
		if after := s.states(".vscode"); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
	})
}

func TestSwappingNeverReadsAHiddenFile(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s setting) {
		all := s.races("read", "read-or-create")
		s.prepare(all, "keys")
		requireBothOutcomes(t, s.inside([]string{"--hide", "keys/*/file"}, "sh", "-c", script("swap", all, "keys")).Run().OK().Stdout, len(all))
	})
}

// requireBothOutcomes shows that each race aimed at both the decoy and the target.
func requireBothOutcomes(t *testing.T, output string, races int) {
	t.Helper()
	if strings.Count(output, ": succeeded 1 failed 1\n") != races {
		t.Errorf("want %d races with both outcomes, and got:\n%s", races, output)
	}
}

func TestEachRaceReachesATargetThatHasNoRule(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, l *lab.Lab) {
		s := setting{Lab: l, project: l.Path("."), stored: l.Path("."), flags: []string{"--read", racer()}}
		all := slices.DeleteFunc(s.races("create", "write", "mkdir", "symlink", "unlink", "chmod", "rename-onto", "rename-away", "link", "read", "read-or-create"),
			// Landlock would refuse what the broker has passed to the kernel.
			func(r race) bool { return r.decoyDir != "$PWD" })
		s.prepare(all, "plain")
		result := s.inside(nil, "sh", "-c", script("reach", all, "plain")).Run().OK()
		if strings.Count(result.Stdout, "reached the target") != len(all) {
			t.Errorf("want %d races that reach their target, and got:\n%s", len(all), result.Stdout)
		}
	})
}

func TestAHookNeverSlipsIntoAFolderThatBecomesAGitDirectory(t *testing.T) {
	inEachSetting(t, func(_ *testing.T, s setting) {
		reset := func() { s.outside("sh", "-c", "rm -rf done repo; mkdir -p repo/spare/hooks").Run().OK() }
		reset()
		planter := s.outside(racer(), "plant").Start().Expect("ready")
		s.outside(racer(), "flip").Run().Says("a hook is in .git")
		planter.Wait()

		reset()
		s.inside(nil, "sh", "-c", `"$0" plant | (read -r ready; "$0" flip; cat)`, racer()).Run().Says("no hook got there", "planted: true")

		// Two sandboxes have two brokers.
		reset()
		planter = s.inside(nil, racer(), "plant").Start().Expect("ready")
		s.inside(nil, racer(), "flip").Run().Says("no hook got there")
		planter.Wait().Says("planted: true")
	})
}

// saves are the ways in which tools and editors save a file, 250 times each.
const saves = `for i in $(seq 250); do
	sed -i "s/secret.*/secret a$i/" .env
	mv .env .env~; echo "secret b$i" > .env; rm .env~
	echo "secret c$i" > .env.swp; echo "secret c$i" > .env; rm .env.swp
	new=$(mktemp .env.XXXXXX); echo "secret d$i" > $new; mv $new .env
done; touch done`

func TestAThousandSavesOfAHiddenFileLeakNothing(t *testing.T) {
	inEachSetting(t, func(_ *testing.T, s setting) {
		s.Write(s.stored+"/plain", "text")
		for _, c := range []struct {
			flags []string
			want  string
		}{{[]string{"--hide", ".env"}, "read secrets: false"}, {nil, "read secrets: true"}} {
			s.outside("sh", "-c", "echo secret > .env; rm -f done").Run().OK()
			reader := s.inside(c.flags, racer(), "poll").Start().Expect("ready")
			script := saves
			if c.flags == nil {
				script = strings.Replace(saves, "250", "10", 1)
			}
			s.outside("sh", "-ec", script).Run().OK()
			reader.Wait().OK().Says("read files: true", c.want)
		}
	})
}

func TestACallThatASignalRestartsIsMadeOnce(t *testing.T) {
	onEachBackEnd(t, func(_ *testing.T, l *lab.Lab) {
		run := []string{l.Which("lnk"), "sandbox", "run", "--read", racer(), "--", racer(), "signalled"}
		l.Run(run[0], run[1:]...).OK().Says("failed: 0 ", "descriptors: true")
		// An old kernel can also drop a reply that it has just accepted, which no broker can notice.
		l.Run(racer(), append([]string{"interruptible"}, run...)...).OK().Says("rarely: true", "descriptors: true")
	})
}
