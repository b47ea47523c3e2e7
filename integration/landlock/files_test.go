//go:build linux

package landlock_test

import (
	"testing"

	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

func TestTheTemporaryFolderIsPrivateAndWorksByItsUsualPath(t *testing.T) {
	l := start(t)
	l.Sh("echo host > /tmp/taken").OK()
	l.Sandbox(`set -e; ls /tmp; echo own > /tmp/taken; mkdir /tmp/d; cd /tmp/d; pwd -P; readlink /proc/self/cwd
		cp /bin/echo say; /tmp/d/say absolute; ./say relative
		printf '#!/tmp/d/say from\n' > moved; printf '#!/bin/sh\necho $0 $1\n' > plain; chmod +x moved plain
		./moved script; /tmp/d/plain one; cd ..; cat taken`).OK().
		Prints("/tmp/d\n/tmp/d\nabsolute\nrelative\nfrom ./moved script\n/tmp/d/plain one\nown")
	l.Sh("cat /tmp/taken; ls /tmp").OK().Prints("host\ntaken")
}

func TestAnExecStartsAProgramAndAScriptInTheTemporaryFolder(t *testing.T) {
	l := start(t)
	l.Lnk("sandbox", "start", "--name", "live").OK()
	defer l.Lnk("sandbox", "kill", "live")
	l.Lnk("sandbox", "exec", "live", "--", "sh", "-c", `cp /bin/pwd /bin/echo /tmp; printf '#!/tmp/echo by\n' > /tmp/s; chmod +x /tmp/s`).OK()
	l.Lnk("sandbox", "exec", "live", "--cwd", "/tmp", "--", "/tmp/pwd").OK().Prints("/tmp")
	l.Lnk("sandbox", "exec", "live", "--", "/tmp/s", "name").OK().Prints("by /tmp/s name")
}

func TestGrantsKeepTheirBoundsWithNoMounts(t *testing.T) {
	l := start(t)
	l.Sh("mkdir /tmp/shown && echo kept > /tmp/shown/a").OK()
	l.Write("~/single", "old")
	l.Mkdir("~/empty")
	flags := []string{"--write", ".", "--read", "/tmp/shown", "--write", l.Path("~/single"), "--write", l.Path("~/empty")}
	for _, script := range []string{
		"mv /tmp/shown/a /tmp/shown/b", "ln /tmp/shown/a /tmp/a", "touch /tmp/shown/a", "rmdir " + l.Path("~/empty"), "rm " + l.Path("~/single"),
		"touch /tmp/own && ln /tmp/own linked", "chmod 666 /dev/null", "ln -s " + l.Path("~/.lnk") + " state && ls state/",
	} {
		l.Sandbox(script, flags...).Fails()
	}
	l.Sandbox("cat /tmp/shown/a && echo new > "+l.Path("~/single")+" && touch /tmp/own && mv /tmp/own moved", flags...).OK().Prints("kept")
	l.Sh("ls /tmp/shown; cat ~/single; ls -d ~/empty moved").OK().Prints("a\nnew\n" + l.Path("~/empty") + "\nmoved")
}

func TestAHiddenProgramNeverStartsAndTheGapIsNamed(t *testing.T) {
	l := start(t)
	l.Sh("mkdir private bin && cp /bin/echo private/say").OK()
	l.Sandbox("private/say hello").OK().Prints("hello")
	l.Sandbox("private/say hello", "--hide", "private").Fails()
	l.Lnk("sandbox", "run", "--hide", "private", "--", "private/say", "hello").Fails()
	l.Sandbox("cp /bin/echo bin/say && bin/say hello", "--hide", "private").OK().Prints("hello").Omits("next run")
	for _, build := range []string{"cp /bin/echo say && ./say", "rm say && cp /bin/echo say && ./say", "mkdir out && cp say out && out/say"} {
		l.Sandbox(build, "--hide", "private").Exits(126).Says("say can start only in the next run", "remove that one's execute permission")
	}
	l.Sandbox("./say hello && out/say again", "--hide", "private").OK().Prints("hello\nagain").Omits("next run")
	l.Lnk("sandbox", "show", "--hide", "private").OK().Says("only in the next run")

	l.Sh("chmod -x private/say").OK()
	l.Lnk("sandbox", "show", "--hide", "private").OK().Omits("only in the next run")
	l.Sandbox("cp /bin/echo new && ./new hello", "--hide", "private").OK().Prints("hello")
}

func TestAWhiteoutsModeCanChangeAndADevicesCannot(t *testing.T) {
	start(t).Sandbox("mknod deleted c 0 0 && chmod 640 deleted && stat -c %a deleted && ! chmod 666 /dev/null").OK().Prints("640").Says("Read-only file system")
}

func TestAGrantedFileThatYouReplaceIsFollowed(t *testing.T) {
	l := start(t)
	log := l.Write("~/log", "")
	running := l.SandboxCommand("echo ready; read -r line; echo inside >> "+log, "--write", ".", "--write", log).Start().Expect("ready")
	l.Sh("echo saved > ~/new && mv ~/new ~/log").OK()
	running.Wait().OK().Omits("old one")
	assert.Equal(t, l.Read("~/log"), "saved\ninside\n")
}

func TestAHomeSymlinkStaysInATemporaryHome(t *testing.T) {
	l := start(t)
	flags := []string{"--mode", "read-only", "--write", l.Write("~/log", "old\n")}
	l.Sandbox("sed -i s/old/lost/ ~/log", flags...).Fails().Says("must stay in place")
	l.Sandbox("echo new > ~/log", flags...).OK()
	assert.Equal(t, l.Read("~/log"), "new\n")
}

func TestChangesAreUndone(t *testing.T) {
	l := start(t)
	l.GitInit(".")
	l.Write("kept", "old")
	l.Write("dir/gone", "here")
	l.Sandbox("echo new > kept && rm -r dir && echo > added && ! echo > .envrc").OK()
	l.Lnk("sandbox", "undo", "--yes").OK()
	l.Sh("cat kept dir/gone; ls").OK().Prints("oldheredir\nkept")
}

func TestAFileThatWasMadeUnreadableIsStillUndone(t *testing.T) {
	l := start(t)
	l.Write("removed", "one")
	l.Write("closed/rewritten", "two")
	l.Sandbox("chmod 0 removed && rm -f removed && chmod 200 closed/rewritten && echo x > closed/rewritten && chmod 0 closed").OK().Omits("can't be undone")
	l.Lnk("sandbox", "undo", "--yes").OK()
	l.Sh("cat removed closed/rewritten").OK().Prints("onetwo")
}

func TestAWatchSeesTheSandboxsFilesAndNotTheHosts(t *testing.T) {
	l := start(t)
	l.Mkdir("private")
	running := python(l, `
import ctypes, os
libc = ctypes.CDLL(None)
for _ in range(300):  # more than the kernel allows at once
    os.close(libc.inotify_init())
watcher = libc.inotify_init()
print([libc.inotify_add_watch(watcher, path, 0x100) > 0 for path in (b"/proc/self/root/tmp", b".", b"private", b"/dev/pts")], "dnotify", libc.fcntl(os.open("/dev/pts", os.O_RDONLY), 1026, 4), "ready")
input()
open("/tmp/own", "w")
print(os.read(watcher, 4096).replace(b"\0", b""))
`, "--hide", "private").Start().Expect("ready")
	l.Sh("touch /tmp/hosts edited").OK()
	running.Type("\n").Wait().OK().Says("[True, True, False, False] dnotify -1", "edited", "own").Omits("hosts")
}

func TestTheBrokerOpensNothingButFilesAsGitsConfig(t *testing.T) {
	l := start(t)
	l.Sh("mkfifo ~/fifo").OK()
	writer := l.Command("sh", "-c", "echo ready; echo > ~/fifo; echo opened").Start().Expect("ready")
	l.Sandbox("mkdir -p d/HEAD && ln -s " + l.Path("~/fifo") + " d/config && sleep 0.6 && touch d/x").OK()
	assert.Equal(t, writer.Stdout(), "ready\n")
	l.Sh("cat ~/fifo").OK()
	writer.Expect("opened")
}

func TestATracedProcessIsToldWhyItCannotStartAProgramInTheTemporaryFolder(t *testing.T) {
	l := start(t)
	l.Need("strace")
	l.Sandbox("cp /bin/true /tmp && strace -o /dev/null /tmp/true").Fails().Says("being traced", "relative path")
	l.Sandbox("cp /bin/true /tmp && cd /tmp && strace -o /dev/null ./true").OK().Omits("being traced")
}
