//go:build linux

package load_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// tree has a line for each path of the project, with its type, mode and target, and one for each file's content.
func tree(l *lab.Lab) string {
	return l.Sh(`find . -printf '%p %y %m %l\n' && find . -type f -exec md5sum {} +`).OK().Stdout
}

func undo(l *lab.Lab, args ...string) {
	l.Lnk(append([]string{"sandbox", "undo", "--yes"}, args...)...).OK()
}

// history returns the ids of the recorded runs, newest first.
func history(l *lab.Lab) (ids []string) {
	var rows []struct{ ID string }
	l.Lnk("sandbox", "history", "--json").OK().JSON(&rows)
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

func TestALargeRunIsUndoneExactly(t *testing.T) {
	const script = `set -e
		find rewritten -type f -exec truncate -s 3 {} + &
		find replaced -type f -exec sed -i s/e/E/ {} + &
		cp -r deleted added; rm -r deleted; chmod -R go-r restricted
		mv moved elsewhere; cp -rs "$PWD/added" moved
		wait`
	l := inRepository(t)
	for _, kind := range []string{"rewritten", "replaced", "deleted", "restricted", "moved"} {
		for folder := range sized(2, 30) {
			dir := l.Mkdir(fmt.Sprint(kind, "/", folder))
			for file := range sized(10, 100) {
				name := fmt.Sprint(dir, "/", file)
				l.Must(os.WriteFile(name, []byte(strings.Repeat(name, 1+file)), 0o644))
			}
		}
		l.Own(kind)
	}
	before := tree(l)
	l.Sandbox(script).OK().Omits("can't be undone", "truncate:", "sed:")
	after := tree(l)
	var changed struct{ Changes []struct{ Path string } }
	l.Lnk("sandbox", "changes", "--json").OK().JSON(&changed)
	if t.Logf("%d changes", len(changed.Changes)); len(changed.Changes) < sized(120, 20_000) {
		t.Error("some changes are not listed")
	}

	undo(l)
	wantLines(t, "after the undo", tree(l), before)
	undo(l, history(l)[0])
	wantLines(t, "after undoing the undo", tree(l), after)
}

func TestManySmallRunsAreUndoneInTurn(t *testing.T) {
	l := inRepository(t)
	l.Mkdir("dir0")
	var trees []string
	for i := range sized(3, 60) {
		trees = append(trees, tree(l))
		l.Sandbox(fmt.Sprintf("echo %d >> file && mv dir%[1]d dir%d && rm -f dir%[2]d/*[05] && cp file dir%[2]d/%[1]d", i, i+1)).OK()
	}
	for i := len(trees) - 1; i >= 0; i-- {
		undo(l)
		wantLines(t, fmt.Sprint("after the undo of run ", i), tree(l), trees[i])
	}
}

func TestTheUndoStoreStaysWithinItsLimit(t *testing.T) {
	const limit, fileSize, atOnce = 1 << 20, 100_000, 4
	l := lab.Start(t)
	l.Write("~/.lnk/defaults/settings.toml", "[undo]\nmax_size = '1MiB'\n")
	wantWithinLimit := func(when string) {
		t.Helper()
		size, err := strconv.Atoi(l.Sh(`find ~/.lnk/undo-v1 -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum }'`).OK().Text())
		if err != nil || size > limit || size < fileSize {
			t.Fatalf("%s, the store has %d bytes (%v)", when, size, err)
		}
	}
	rewrite := func(name string) string { return fmt.Sprintf("head -c %d /dev/urandom > %s", fileSize, name) }
	for round := range sized(3, 25) {
		var runs []*lab.Process
		for i := range atOnce {
			runs = append(runs, l.SandboxCommand(rewrite(fmt.Sprint("file", i))).Start())
		}
		for _, run := range runs {
			run.Wait().OK().Omits("can't be undone")
		}
		// A run that ends during another's trim leaves its own to the next run.
		before := tree(l)
		l.Sandbox(rewrite("file0")).OK()
		wantWithinLimit(fmt.Sprint("after round ", round))
		undo(l)
		wantLines(t, "after the undo of the newest run", tree(l), before)
	}

	// One run alone replaces more than the store can take.
	all := fmt.Sprintf("for i in $(seq %d); do %s; done", sized(15, 200), rewrite("more$i"))
	l.Sh(all).OK()
	l.Sandbox(all).OK().Says("can't be undone", "max_size")
	wantWithinLimit("after a run that is too large")
}
