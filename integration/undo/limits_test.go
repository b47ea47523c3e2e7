//go:build linux

package undo_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

const settingsFile = "~/.lnk/defaults/settings.toml"

func TestCachesAndTheHomeAreNotSaved(t *testing.T) {
	p := newRepository(t)
	p.outside(`printf 'node_modules\n/target\nbuild\n' > .gitignore; put Cargo.toml x; put src/target/code tracked; put app/package.json x; commit More
		put node_modules/dep x; put target/out x; put build/ignored x; put app/node_modules/dep x; put precious/work x; put linked x`)
	p.inside(`rm -r node_modules/dep target src/target build; mv app web; mv precious node_modules/; rm -r node_modules/precious
		ln linked node_modules/link; put node_modules/link changed; put new/node_modules/dep x; put new/file x; put ~/cached x`)
	p.Lnk("sandbox", "changes").OK().Says("node_modules", "HOME").Omits("dep", "cached")
	p.undo().OK().Says("new: it has a cache")
	p.outside(`test ! -e node_modules/dep; test ! -e target; test ! -e web; test ! -e new/file; test -e new/node_modules/dep
		cat build/ignored app/node_modules/dep precious/work linked src/target/code`).Prints("x\nx\nx\nx\ntracked")
	p.inside("test -e ~/cached")

	// The sandbox can't turn a folder of the user's into a cache.
	p.outside("put lib/__pycache__/mine x")
	p.inside("echo __pycache__ >> .gitignore; rm -r lib")
	p.undo().OK()
	p.wantFile("lib/__pycache__/mine", "x")
}

func TestWhatCantBeSavedIsReportedAtOnce(t *testing.T) {
	p := newProject(t)
	p.Write(settingsFile, "[undo]\nmax_file_size = '1MiB'\nmax_size = '5MiB'\n")
	p.outside("put small old; for f in rewritten removed1 removed2; do head -c 3000000 /dev/urandom > $f; done")
	run := p.SandboxCommand("echo new > small; echo new > rewritten; rm removed1 removed2; read line").Start()
	run.Expect("rewritten can't be undone").Expect("max_file_size").Expect("removed2 can't be undone").Expect("max_size").Type("\n").Wait().OK()
	p.undo().Exits(3).Says("rewritten", "removed2", "only partly")
	p.outside("test $(cat small) = old; test $(cat rewritten) = new; test -s removed1")
}

func TestTheOldestRecordsGoFirst(t *testing.T) {
	p := newProject(t)
	p.Write(settingsFile, "[undo]\nmax_size = '1MiB'\n")
	p.outside("for f in 1 2 3; do head -c 400000 /dev/urandom > $f; done")
	for _, name := range []string{"1", "2", "3"} {
		p.inside("rm " + name)
	}
	p.outside("test $(ls -d ~/.lnk/undo-v1/*.* | wc -l) = 2")
	p.Lnk("sandbox", "history").OK().Says("ID")
	if rows := p.history(); len(rows) != 2 || !strings.HasSuffix(rows[1].Command[2], "rm 2") {
		t.Errorf("the history is %v", rows)
	}
	p.Write(settingsFile, "[undo]\nkeep = '1ms'\n")
	if rows := p.history(); len(rows) != 0 {
		t.Errorf("past their time, the history has %v", rows)
	}
}

func TestUndoCanBeTurnedOff(t *testing.T) {
	p := newProject(t)
	p.inside("put a 1", "--no-undo")
	p.Write(settingsFile, "\ufeff[undo]\r\nenabled = false\r\nkeep = '30d'\r\n")
	p.inside("put a 2")
	p.undo().Exits(1).Says("no changes are on record")
	p.inside("put a 3", "--undo")
	p.undo().OK()
	p.wantFile("a", "2")

	p.Write(settingsFile, "[undo]\nkeep = 'a week'\n")
	p.Sandbox("true").Exits(125).Says("settings.toml", "undo.keep", "7d")
	p.Write(settingsFile, "")
	p.Write("sandbox.toml", "[undo]\nenabled = false\n")
	p.Sandbox("true").Exits(125).Says("undo")
}

func TestTheStoreIsPrivateAndVersioned(t *testing.T) {
	p := newProject(t)
	p.outside("put .env secret")
	p.inside("umask 0; rm .env")
	p.outside("grep -rq secret ~/.lnk/undo-v1; find ~/.lnk/undo-v1 -perm /077").Prints("")
	p.Sandbox("grep -rl secret "+p.Home, "--write", "~").Fails().Omits("undo-v1")
	p.outside(`sed -i 's/"version":1/"version":2/' ~/.lnk/undo-v1/*/record.json`)
	p.undo().Exits(1).Says("newer lnk")
}

func TestAKilledRunIsUndone(t *testing.T) {
	p := newProject(t)
	p.eachSeed(600_000, func(dir string, seed int) {
		before := p.list(dir)
		run := p.SandboxCommand(": > "+dir+"/.begun; "+mutate(dir, seed, 50, "")+"; echo started; "+mutate(dir, seed+1, 1e6, ""), canMutate()...).Start().Expect("started")
		// Only if the runner is killed too does nothing complete the record.
		for pid, line := range p.Running() {
			if strings.Contains(line, "lnk-box") && (strings.HasSuffix(line, " run") || strings.HasSuffix(line, " landlock")) && seed%3 > 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		run.Signal(syscall.SIGKILL).Wait()
		p.WaitForAllToEnd()
		if state, want := p.history()[0].State, map[bool]string{true: "interrupted", false: "ended"}[seed%3 > 0]; state != want {
			t.Fatalf("with seed %d the run is %s, want %s", seed, state, want)
		}
		p.undo().OK()
		p.wantTree(fmt.Sprint("after the undo of seed ", seed), p.list(dir), before)
	})
}

func TestAKilledUndoIsFinishedByTheNext(t *testing.T) {
	p := newProject(t)
	p.Need("strace")
	p.eachSeed(700_000, func(dir string, seed int) {
		before := p.list(dir)
		p.inside(mutate(dir, seed, 200, "")+"; for i in $(seq 30); do put "+dir+"/.made/$i x; done", canMutate()...)
		after := p.list(dir)
		// strace kills the undo at one of its system calls.
		kill := []string{"unlinkat:when=3", "renameat:when=2", "renameat:when=9", "fchmodat2:when=4", "fsync:when=1", "unlinkat:when=12"}[seed%6]
		call, when, _ := strings.Cut(kill, ":")
		first := p.Run("strace", "-f", "-o", "/dev/null", "-e", "trace=?"+call, "-e", "inject=?"+call+":signal=KILL:"+when, "lnk", "sandbox", "undo", "--yes")
		if first.Status != 0 {
			p.undo().OK().Says("was interrupted")
		} else if call == "fsync" {
			t.Fatalf("the undo was not killed: %s", first)
		}
		p.wantTree(fmt.Sprint("after the undo of seed ", seed), p.list(dir), before)
		p.undo(p.history()[0].ID).OK()
		p.wantTree(fmt.Sprint("after undoing the undo of seed ", seed), p.list(dir), after)
	})
}

func TestAFullDiskLosesNothingThatWasSaved(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		p := project{l, t}
		p.MountTmpfs(p.Mkdir("~/.lnk/undo-v1"), "size=800k")
		p.outside("for i in $(seq 10 29); do head -c 50000 /dev/urandom > $i; done")
		before := p.list(".")
		p.inside("for i in $(seq 10 29); do put $i new; done").Says("can't be undone", "full")
		p.wantFile("29", "new")
		p.Sh("cat /dev/zero > ~/.lnk/undo-v1/filler")
		p.undo().Exits(1).Says("nothing was undone", "full")
		p.wantFile("10", "new")

		p.outside("rm ~/.lnk/undo-v1/filler")
		var result struct{ Unrestorable []struct{ Path string } }
		p.undo("--json").Exits(3).JSON(&result)
		got := p.list(".")
		for _, lost := range result.Unrestorable {
			before[lost.Path] = got[lost.Path]
		}
		if p.wantTree("apart from what was reported", got, before); len(result.Unrestorable) > 12 {
			t.Errorf("too few files were saved: %v", result)
		}
	})
}

func TestAnUndoThatFillsTheDiskCanBeFinished(t *testing.T) {
	p := newProject(t)
	p.MountTmpfs(p.Project, "size=1m")
	p.outside("for i in 1 2 3; do head -c 300000 /dev/urandom > $i; done")
	before := p.list(".")
	p.inside("rm 1 2 3")
	p.outside("head -c 600000 /dev/zero > filler")
	p.undo().Exits(1).Says("no space left", "run the undo again")
	p.outside("rm filler")
	p.undo().OK()
	p.wantTree("after the second undo", p.list("."), before)
}

func TestTrackedAndLinkedFilesInACacheAreSaved(t *testing.T) {
	p := newRepository(t)
	p.outside(`put node_modules/patched x; commit Vendored; put .gitignore node_modules; put node_modules/patched own
		put web/node_modules/dep x; ln a web/node_modules/link
		git init -q --template= sub; put sub/pom.xml x; put sub/target/source x`)
	before := p.list(".")
	p.inside("git checkout -q node_modules; put web/node_modules/link changed; rm -rf sub/.git sub/target")
	p.undo().OK()
	got := p.list(".")
	got[".git/index"] = before[".git/index"]
	p.wantTree("after the undo", got, before)
}

func TestTheUndoOfARemovedCacheLeavesEarlierRuns(t *testing.T) {
	p := newProject(t)
	p.outside("put node_modules/dep x")
	p.inside("put wanted x")
	p.inside("rm -r node_modules")
	p.undo().Exits(3).Says("only removed caches")
	p.wantFile("wanted", "x")
	p.undo().OK()
	p.outside("test ! -e wanted")
}

func TestAnUndoSaysWhenPartOfTheRecordIsMissing(t *testing.T) {
	p := newProject(t)
	p.MountTmpfs(p.Mkdir("~/.lnk/undo-v1"), "size=16k")
	p.outside("mkdir many; cd many; touch $(seq 300)")
	p.inside("rm -r many").Says("can't be undone")
	p.Must(p.Do(func() error { return syscall.Mount("", p.Path("~/.lnk/undo-v1"), "", syscall.MS_REMOUNT, "size=9m") }))
	p.undo().Exits(3).Says("was full", "only partly")
}
