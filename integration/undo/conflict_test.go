//go:build linux

package undo_test

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestALaterEditIsAConflict(t *testing.T) {
	p := newProject(t)
	p.outside("put a old; put b old; put c old; put same old")
	p.inside("put a new; put b new; rm c; put dir/d new; put same new")
	p.outside("put a own; put dir/mine own; rm same; put same new")
	edited := p.list(".")

	p.undo().Exits(1).Says("a: it was changed after the run", "--force").Omits("same", "b:")
	p.undo("--", "a").Exits(1)
	p.undo("--dry-run", "--force").OK()
	p.Lnk("sandbox", "undo", "--force").Exits(1).Says("--yes")
	p.undo("--", "nowhere").Exits(1).Says("no recorded change")
	p.undo("--", "").Exits(2)
	p.undo("b").Exits(1).Says("put -- before a path")
	p.wantTree("after undos that were refused", p.list("."), edited)

	p.undo("--", "b").OK()
	p.wantFile("b", "old")
	p.wantFile("same", "new")

	p.undo("--keep-edits").OK().Says("dir: it has files that the run did not make")
	p.outside("test $(cat a) = own; test $(cat c) = old; test -e dir/mine; test ! -e dir/d")
	p.undo(p.history()[0].ID).OK()

	p.undo("--force").OK().Says("These lose", "a: it was changed")
	p.wantFile("a", "old")
	p.Lnk("sandbox", "undo").Exits(1).Says("has been undone")
	p.undo(p.history()[0].ID).OK()
	p.wantFile("a", "own")
}

func TestUndoAsksOnATerminal(t *testing.T) {
	p := newProject(t)
	p.inside("put made x")
	p.Command("lnk", "sandbox", "undo").StartOnTerminal().Expect("made").Expect("Undo this?").Type("n\n").Wait().Exits(1)
	// Nobody would see this question.
	p.Command("sh", "-c", "lnk sandbox undo 2> ~/errors; cat ~/errors").StartOnTerminal().Wait().Says("no terminal to ask on").Omits("Undo this?")
	// The plan is made again after the answer.
	asking := p.Command("lnk", "sandbox", "undo").StartOnTerminal().Expect("Undo this?")
	p.outside("put made own")
	asking.Type("y\n").Wait().Exits(1).Says("changed after the run")
	p.outside("put made x")
	p.Command("lnk", "sandbox", "undo").StartOnTerminal().Expect("Undo this?").Type("y\n").Wait().OK()
	p.outside("test ! -e made")
}

// waitUntilSettled waits for the record of a live run to have the state in which the run left a file.
func (p project) waitUntilSettled(name string) {
	lab.WaitFor(p.t, name+" to be recorded", func() bool {
		journal := p.Sh(`cat ~/.lnk/undo-v1/*/journal | grep -F "/$1\"" | tail -n 1`, name).Stdout
		return strings.Contains(journal, `"after"`)
	})
}

func TestAnEditDuringTheRunIsNotLost(t *testing.T) {
	p := newProject(t)
	p.outside("put edited old; put destroyed old; put opened old")
	run := p.SandboxCommand(prelude + "put edited new; : >> opened; put destroyed new; echo written; read line; rm destroyed opened").Start().Expect("written")
	for _, name := range []string{"edited", "opened", "destroyed"} {
		p.waitUntilSettled(name)
	}
	p.outside("put edited own; put destroyed own; put opened own")
	run.Type("\n").Wait().OK()
	p.undo().Exits(1).Says("edited: it was changed after", "destroyed: it was also changed from outside").Omits("opened")
	p.undo("--keep-edits").OK()
	for _, name := range []string{"edited", "destroyed", "opened"} {
		p.wantFile(name, "own")
	}
}

func TestAFileThatStaysOpenIsRecordedAcrossAnUndo(t *testing.T) {
	p := newProject(t)
	p.outside("put log first; put a old")
	run := p.SandboxCommand("exec 3>> log; echo new > a; echo opened; read line; echo second >&3").Start().Expect("opened")
	p.undo().OK()
	p.wantFile("a", "old")
	run.Type("\n").Wait().OK()
	p.wantFile("log", "first\nsecond")
	p.undo().OK()
	p.wantFile("log", "first")
}

func TestUndoFollowsNoSymlink(t *testing.T) {
	p := newProject(t)
	p.outside("put dir/file old; put link old; put ~/private/file secret; put ~/private/other secret; chmod 600 ~/private/file")
	before, private := p.list("."), p.list("~/private")
	redirect := "rm -r dir link; ln -s " + p.Path("~/private") + " dir; ln -s " + p.Path("~/private/other") + " link"
	p.inside(redirect)
	p.undo().OK()
	p.wantTree("the project", p.list("."), before)

	p.inside("rm dir/file; put dir/other new; chmod 777 link")
	first := p.history()[0].ID
	p.inside(redirect)
	p.undo(first, "--force").Exits(3).Says("is no longer a folder")
	p.wantTree("where the symlinks lead", p.list("~/private"), private)
}

func TestHardLinksAndSingleFilesAreRewrittenInPlace(t *testing.T) {
	p := newProject(t)
	p.outside("put one old; ln one two; ln one untouched; put ~/notes old; put ~/data/file old")
	p.inside("put one new; put two newer; put "+p.Path("~/notes")+" new; rm "+p.Path("~/data/file"), "--write", "~/notes", "--write", "~/data")
	inode := p.outside("stat -c %i ~/notes").Stdout
	p.undo().OK()
	p.outside(`test one -ef two; test "$(cat two untouched ~/notes ~/data/file | sort -u)" = old; stat -c %i ~/notes`).Prints(strings.TrimSpace(inode))
}

func TestAReplacedFileLooksNewToABuildTool(t *testing.T) {
	p := newProject(t)
	p.outside("put changed old; put removed old; head -c 9 /dev/zero > built; touch -d 2020-01-01 *")
	p.inside("put changed new; put built new; rm removed")
	p.undo().OK()
	for name, isOld := range map[string]bool{"changed": false, "removed": true, "built": true} {
		info, err := os.Stat(p.Path(name))
		if p.Must(err); info.ModTime().Before(time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)) != isOld {
			t.Errorf("%s has the time %s", name, info.ModTime())
		}
	}
}

func TestARenamedFileComesBackAfterItsNewNameWasEdited(t *testing.T) {
	p := newProject(t)
	p.outside("put a old; truncate -s 100M large")
	p.inside("sed -i.bak s/old/new/ a; mv large moved")
	p.outside("rm a.bak; test $(du -sm ~/.lnk/undo-v1 | cut -f1) -lt 5")
	p.undo().OK()
	p.outside("test $(cat a) = old; test -s large; test ! -e moved")

	p.inside("mv large moved")
	p.outside("put moved own")
	p.undo("--force").Exits(3).Says("large: the run moved it")
	p.wantFile("moved", "own")
}

func TestWhatWasLeftCanStillBeUndone(t *testing.T) {
	p := newProject(t)
	p.inside("put a new; put b new")
	run := p.history()[0].ID
	p.outside("put a own")
	p.undo("--keep-edits").OK()
	p.undo().Exits(1).Says("has been undone")
	p.undo(run, "--force").OK()
	p.outside("test ! -e a; test ! -e b")
}

func TestAFileThatAProgramWritesToIsAConflict(t *testing.T) {
	p := newProject(t)
	p.outside("put log old")
	p.inside("echo run >> log")
	writer := p.Command("sh", "-c", "exec 3>> log; echo opened; read line; echo own >&3").Start().Expect("opened")
	p.undo().Exits(1).Says("log: a program has it open")
	p.undo("--force").OK()
	writer.Type("\n").Wait().OK()
	p.wantFile("log", "old\nown")

	// A sandbox that keeps writing to a file which was undone has not deleted that file.
	server := p.SandboxCommand("exec 3> server.log; echo opened; read line").Start().Expect("opened")
	p.undo("--force").OK()
	server.Type("\n").Wait().OK()
	p.undo().Exits(1).Says("has been undone")
}

func TestADatabaseStaysWithItsLog(t *testing.T) {
	p := newProject(t)
	p.Need("python3")
	sql := func(statement string) string {
		return `python3 -c "import os, sqlite3; c = sqlite3.connect('d.db', isolation_level=None); print(c.execute('` + statement + `').fetchall(), flush=True); os._exit(0) if os.getenv('CRASH') else c.close()"; `
	}
	p.outside(sql("pragma journal_mode=wal") + sql("create table t(x)"))
	p.inside(sql("insert into t values(zeroblob(50000))"))
	p.outside("CRASH=1 " + sql("insert into t values(3)"))
	p.undo().Exits(1).Says("d.db", "-wal")
	p.undo("--force").OK()
	p.outside(sql("pragma integrity_check") + sql("select count(*) from t")).Prints("[('ok',)]\n[(0,)]")
}

func TestAnEditWhileTheUndoRunsIsKept(t *testing.T) {
	p := newProject(t)
	p.Need("strace")
	p.outside("put a old")
	p.inside("put a new")
	// The undo stops when it has saved what it will replace.
	undo := p.Command("strace", "-f", "-o", p.Path("~/trace"), "-e", "trace=fsync", "-e", "inject=fsync:signal=STOP:when=1", "lnk", "sandbox", "undo", "--yes").Start()
	lab.WaitFor(t, "the undo to stop", func() bool { return p.Exists("~/trace") && strings.Contains(p.Read("~/trace"), "stopped by SIGSTOP") })
	p.outside("put a own")
	lab.WaitFor(t, "the undo to end", func() bool {
		for pid, line := range p.Running() {
			if strings.HasPrefix(line, "lnk") {
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}
		}
		return undo.Exited()
	})
	undo.Wait().Exits(1).Says("was changed while the undo ran")
	p.wantFile("a", "own")
}

func TestSetIDBitsComeBackOnlyWithTheirContent(t *testing.T) {
	p := newProject(t)
	p.outside("for f in rewritten kept removed; do put $f old; chmod 4755 $f; done")
	p.inside("chmod 755 rewritten kept; rm removed")
	first := p.history()[0].ID
	p.inside("put rewritten new")
	p.undo(first).OK()
	p.outside("stat -c %a rewritten kept removed").Prints("755\n4755\n4755")
}

func TestRecordsFollowAProjectThatMoves(t *testing.T) {
	p := newRepository(t)
	p.outside("truncate -s 50M sparse")
	p.inside("rm a; echo more >> sparse")
	p.outside("mv $PWD ~/moved; cd ~/moved; lnk sandbox undo --yes; cat a; test $(du -k sparse | cut -f1) -lt 100").Says("deleted")
}
