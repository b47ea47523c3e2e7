//go:build linux

package run_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

const commit = "date +%N >> file && git add -A && git commit -qm Inside"

// What other programs run or obey, outside any sandbox.
var (
	protectedFiles   = []string{"sandbox.toml", ".envrc", ".mcp.json", ".git/commondir", ".git/config.worktree"}
	protectedFolders = []string{".husky", ".vscode", ".idea", ".codex", ".claude", ".larik", ".git/hooks", ".git/info"}
)

func TestCommitsWorkAndGitStaysProtected(t *testing.T) {
	asBoth(t, func(t *testing.T, l *lab.Lab) {
		l.GitInit(".")
		allows(t, l, nil, commit, "git checkout -qb topic", "git tag v1", "echo >> file && git stash -q && git stash pop -q", "git gc -q")
		l.Sh("git log -1 --format='%an <%ae> %s'").OK().Prints("Dev <dev@example.com> Inside")
		refuses(t, l, nil,
			"echo x > .git/hooks/pre-commit", "echo x >> .git/config", "git config core.fsmonitor x", "echo x > .git/info/attributes",
			"mv .git moved", "mv .git/hooks .git/moved", "rm .git/config", "touch new && mv new .git/config")
		allows(t, l, []string{"--write", ".git/hooks"}, "echo x > .git/hooks/pre-commit")
	})
}

func TestExistingProtectedPaths(t *testing.T) {
	l := start(t)
	var changes []string
	for _, name := range protectedFolders[:6] {
		l.Write(name+"/file", "")
		changes = append(changes, "echo x >> "+name+"/file", "touch "+name+"/new", "mv "+name+" moved")
	}
	for _, name := range protectedFiles[:3] {
		l.Write(name, "")
		changes = append(changes, "echo x >> "+name, "rm -f "+name)
	}
	l.Write("sandbox.toml", "mode = \"workspace-write\"\n")
	refuses(t, l, nil, changes...)
	allows(t, l, []string{"--write", ".vscode", "--write", ".envrc"}, "touch .vscode/new", "echo x >> .envrc")

	other := l.Write("~/other/.envrc", "")
	refuses(t, l, []string{"--write", "~/other"}, "echo x >> "+other)
}

func TestAProtectedLink(t *testing.T) {
	l := start(t)
	l.Write("scripts/env", "kept")
	l.Symlink("scripts/env", ".envrc")
	l.Sandbox("echo planted >> .envrc; echo planted >> scripts/env; rm .envrc; echo planted > .envrc; true").OK()
	l.Sh("cat .envrc").OK().Prints("kept")
}

func TestMissingProtectedPathsCannotBePlanted(t *testing.T) {
	asBoth(t, func(t *testing.T, l *lab.Lab) {
		l.GitInit(".")
		l.Sh("rm -r .git/hooks .git/info").OK()
		var plant []string
		for _, name := range protectedFolders {
			plant = append(plant, fmt.Sprintf("mkdir -p %s && echo planted > %[1]s/file", name))
		}
		refuses(t, l, nil, plant...)

		p := l.SandboxCommand("for name in " + strings.Join(protectedFiles, " ") + "; do echo planted > $name; done; echo done; read -r line; true").Start()
		p.Expect("done")
		for _, name := range protectedFiles {
			lab.WaitFor(t, name+" to be moved aside during the run", func() bool { return !l.Exists(name) })
		}
		p.Wait().OK().Says(protectedFiles...)
		for _, name := range protectedFolders {
			if l.Exists(name) {
				t.Errorf("%s is left", name)
			}
		}
	})
}

func TestPlantingInAnEmptyProject(t *testing.T) {
	l := start(t)
	l.Sandbox("mkdir -p .vscode && echo planted > .vscode/tasks.json; true").OK()
	l.Sh("test -e .vscode/tasks.json").Fails()
}

func TestPlantingInATeamsNewFolder(t *testing.T) {
	l := start(t)
	dir := l.Path("~/Link/Teams/t/drafts")
	l.Sandbox("cd "+dir+" && touch draft .envrc", "--team-write", "t/drafts").OK()
	l.Sh("cd " + dir + " && test -e draft && ! test -e .envrc").OK()
}

func TestAFoldersModeKeepsNothingPlanted(t *testing.T) {
	l := start(t)
	l.GitInit(".")
	l.Sandbox("for i in $(seq 50); do chmod 755 .; echo planted > .envrc && chmod 555 .; done; true").OK()
	l.Sh("chmod 755 . && ! test -e .envrc").OK()
	l.Sandbox("mkdir -p new/deep && echo planted > new/deep/file && chmod 0 new/deep && mv new missing; true", "--protect", "missing/deep/file").OK()
	l.Sh("chmod -R u+rwx . && ! test -e missing/deep/file").OK()
}

func TestAMissingProtectedPathCannotBePlantedThroughALink(t *testing.T) {
	l := start(t)
	l.Write("other/file", "planted")
	l.Sandbox("ln -s other/file .envrc; ln -s other missing; true", "--protect", "missing/file").OK()
	l.Sh("! test -e .envrc && ! test -e missing/file && cat other/file").OK().Prints("planted")
}

func TestWhatIsMovedAsideIsNeverLost(t *testing.T) {
	l := start(t)
	for _, text := range []string{"first", "second"} {
		l.Sandbox("echo " + text + " > new && mv new .envrc").OK().Says(".envrc.lnk-aside-")
	}
	l.Sh("! test -e .envrc && sort .envrc.lnk-aside-*").OK().Prints("first\nsecond")
}

func TestNoGhostFiles(t *testing.T) {
	asBoth(t, func(_ *testing.T, l *lab.Lab) {
		l.Write("file", "")
		l.GitInit(".")
		const status, tree = "git status --porcelain --untracked-files=all", "find . -path ./.git/objects -prune -o -print | sort"
		flags := []string{"--hide", ".env", "--protect", "missing/deep/file"}
		before := l.Sh(tree).OK().Stdout

		l.Sandbox(status+" && git add -A && git stash -qu && git diff --cached --name-only", flags...).OK().Prints("")
		l.Sh(tree).OK().Prints(before)

		p := pause(l, "true", flags...)
		l.Sh(status).OK().Prints("")
		p.Signal(syscall.SIGKILL).Wait()
		l.Sh(status).OK().Prints("")
		l.Sandbox("true").OK()
		l.Sh(tree).OK().Prints(before)
	})
}

func TestAFilePlantedAsTheSupervisorDiesIsSettledByTheNextCommand(t *testing.T) {
	// An empty folder gets no placeholders, so a protected folder can be planted there too.
	for name, project := range map[string]struct{ setUp, planted string }{
		"with placeholders": {"touch file", ".envrc"},
		"empty":             {"true", ".envrc\n.vscode/x"},
	} {
		t.Run(name, func(t *testing.T) {
			l := start(t)
			l.Sh(project.setUp).OK()
			plantAndKill(t, l, "echo planted > .envrc; mkdir .vscode; touch .vscode/x")
			l.Sh("test -d .vscode && find .envrc .vscode -type f").OK().Prints(project.planted)

			l.SandboxCommand("true").In(l.Mkdir("~/elsewhere")).Run().OK().Says(".envrc")
			l.Sh("find . -name '.?*' ! -name '*.lnk-aside-*'; cat .envrc.lnk-aside-*").OK().Prints("planted")
		})
	}
}

// plantAndKill runs script in a sandbox while lnk can't watch, and then kills all of lnk's processes.
func plantAndKill(t *testing.T, l *lab.Lab, script string) {
	t.Helper()
	p := l.SandboxCommand("echo ready; " + until("test -e go") + "; " + script + "; touch written; sleep 600").Start().Expect("ready")
	watchers := ownProcesses(l)
	for _, pid := range watchers {
		l.Must(syscall.Kill(pid, syscall.SIGSTOP))
		lab.WaitFor(t, "lnk to stop", func() bool { return stopped(pid) })
	}
	l.Write("go", "")
	lab.WaitFor(t, "the file", func() bool { return l.Exists("written") })
	// Children first: a stopped one that lost its parent would be woken, and settle the file itself.
	for _, pid := range slices.Backward(watchers) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	p.Wait()
	l.WaitForAllToEnd()
}

func TestHooksPath(t *testing.T) {
	l := start(t)
	l.Write("tools/hooks/pre-commit", "#!/bin/sh\n")
	l.GitInit(".")
	const plant = "echo true >> tools/hooks/pre-commit"
	allows(t, l, nil, plant)
	l.Sh("git config core.hooksPath tools/hooks").OK()
	refuses(t, l, nil, plant, "mv tools moved")
	allows(t, l, nil, commit)

	l.Sh("git config --unset core.hooksPath && git config --global core.hooksPath tools/hooks").OK()
	refuses(t, l, nil, plant)
}

func TestIncludedGitConfig(t *testing.T) {
	l := start(t)
	l.Write("shared.gitconfig", "[core]\n\thooksPath = hooks\n")
	l.Write("hooks/pre-commit", "#!/bin/sh\n")
	l.GitInit(".")
	plant := []string{"echo >> shared.gitconfig", "echo >> hooks/pre-commit"}
	allows(t, l, nil, plant...)
	l.Sh("git config include.path ../shared.gitconfig").OK()
	refuses(t, l, nil, plant...)
}

func TestLinkedWorktree(t *testing.T) {
	asBoth(t, func(t *testing.T, l *lab.Lab) {
		l.Write("~/main/own", "")
		main := l.GitInit("~/main")
		l.Sh(`git -C ~/main worktree add -q -b topic "$PWD"`).OK()
		gitDir := main + "/.git/worktrees/project"

		allows(t, l, nil, commit)
		l.Sh("git -C ~/main log -1 --format=%s topic").OK().Prints("Inside")
		refuses(t, l, nil, "echo x >> .git", "rm .git", "touch "+main+"/.git/hooks/pre-commit", "echo x >> "+main+"/.git/config",
			"echo x >> "+gitDir+"/commondir", "echo x >> "+gitDir+"/gitdir", "mv "+gitDir+" "+gitDir+"2", "cat "+main+"/own")
		l.Sandbox("echo x > " + gitDir + "/config.worktree; true").OK()
		l.Sh(`test -e "$1/config.worktree"`, gitDir).Fails()

		l.Project = main
		refuses(t, l, nil, "echo x >> "+gitDir+"/commondir")
	})
}

func TestSubmodule(t *testing.T) {
	asBoth(t, func(t *testing.T, l *lab.Lab) {
		l.GitInit("~/library")
		l.GitInit(".")
		l.Sh("git -c protocol.file.allow=always submodule -q add ~/library deps/library && git commit -qm Add").OK()
		gitDir := l.Path(".git/modules/deps/library")
		plant := []string{"touch " + gitDir + "/hooks/pre-commit", "echo x >> " + gitDir + "/config", "echo x >> " + l.Path("deps/library/.git")}

		allows(t, l, nil, "cd deps/library && "+commit, commit)
		refuses(t, l, nil, plant...)

		l.Project = l.Path("deps/library")
		allows(t, l, nil, commit)
		refuses(t, l, nil, plant...)
	})
}

func TestAGitFileEarnsNoGrantUnlessItsFolderPointsBack(t *testing.T) {
	l := start(t)
	victim := l.GitInit("~/victim")
	l.Sh("git -C ~/victim worktree add -q ~/honest").OK()
	for _, gitDir := range []string{victim + "/.git", victim + "/.git/worktrees/honest", l.Home} {
		l.Write(".git", "gitdir: "+gitDir+"\n")
		if r := l.Sandbox("cat " + victim + "/.git/HEAD"); r.Status == 0 {
			t.Errorf("with gitdir %s:\n%s", gitDir, r)
		}
	}
	l.SandboxCommand("cat " + victim + "/.git/HEAD").In("~/honest").Run().OK()
}

func TestANewRepositoryRunsNothingOutside(t *testing.T) {
	l := start(t)
	l.GitInit("~/other")
	escape := "touch " + l.Path("~/escaped")
	l.Sandbox("git init -q && " + commit).OK()
	l.Sh("git log --format=%s && rm -rf .git").OK().Prints("Inside")

	l.Sandbox(fmt.Sprintf(`git init -q; mkdir -p .git/hooks; printf '#!/bin/sh\n%s\n' > hook; chmod +x hook
		cp -p hook .git/hooks/pre-commit; git config core.fsmonitor ./hook; true`, escape)).OK().Says("lnk-aside")
	l.Sh("git status; git commit --allow-empty -m Outside; ! test -e ~/escaped").OK()
}

func TestNestedRepositoriesAreAKnownGap(t *testing.T) {
	l := start(t)
	l.GitInit(".")
	if gaps := show(l).KnownGaps; !strings.Contains(strings.ToLower(strings.Join(gaps, " ")), "nested") {
		t.Errorf("known gaps: %q", gaps)
	}
}

func TestARefusedConfigWriteIsExplained(t *testing.T) {
	l := start(t)
	l.GitInit(".")
	l.Sh(`git init -q --bare ~/remote.git && git remote add origin ~/remote.git`).OK()
	l.Sandbox("git push -qu origin main", "--write", "~/remote.git").Says("--write", ".git/config")
	l.Sh("git -C ~/remote.git log --format=%s main").OK().Prints("First")
}

// until is a script that waits for another to succeed.
func until(script string) string { return "until " + script + "; do sleep 0.05; done 2>/dev/null" }

func TestMountsSurviveAReplacementFromOutside(t *testing.T) {
	asBoth(t, func(_ *testing.T, l *lab.Lab) {
		l.GitInit(".")
		l.Write(".env", "old")
		l.Write("private/key", "old")
		l.Write(".vscode/tasks.json", "old")
		p := pause(l, until("! cat .env >/dev/null")+";"+until("! cat private/key >/dev/null")+";"+until("! test -w .git/config")+";"+
			until("! test -w .vscode")+"; git config user.name", "--hide", ".env", "--hide", "private")
		l.Sh(`echo new > ~/new && mv ~/new .env && git config user.name Changed &&
			rm -r private .vscode && mkdir -p private .vscode && echo new > private/key`).OK()
		p.Wait().OK().Says("Changed")
		l.Sh("cat .env private/key").OK().Prints("new\nnew")
	})
}

func TestAHiddenPathThatAppearsLaterIsHidden(t *testing.T) {
	l := start(t)
	l.Sandbox("echo planted > .env", "--hide", ".env").Fails()
	p := pause(l, until("! cat .env >/dev/null"), "--hide", ".env")
	// An empty folder holds the place during the run.
	l.Sh("rmdir .env && echo secret > .env").OK()
	p.Wait().OK()
	l.Sh("cat .env").OK().Prints("secret")
}

func TestOneRunsCleanUpLeavesAnotherProtected(t *testing.T) {
	l := start(t)
	l.GitInit(".")
	first := pause(l, "true")
	second := pause(l, "! (mkdir -p .vscode && touch .vscode/tasks.json)")
	first.Wait().OK()
	second.Wait().OK()
	if left, _ := filepath.Glob(l.Path(".*")); len(left) != 1 {
		t.Errorf("left in the project: %q", left)
	}
}
