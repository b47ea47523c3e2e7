//go:build linux

package run_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestReadAndWriteGrants(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		data := l.Path("~/data")
		l.Write("~/data/file", "content")
		l.Write("~/other/file", "content")
		read, write := "grep content "+data+"/file", "echo more >> "+data+"/file && touch "+data+"/new"

		refuses(t, l, nil, read, write, "ls "+data)
		allows(t, l, []string{"--read", data}, read)
		refuses(t, l, []string{"--read", data}, write, "rm "+data+"/file", "chmod 600 "+data+"/file", "cat "+data+"/../other/file")
		allows(t, l, []string{"--write", "~/data"}, read, write)
		l.Sh("cat ~/data/file ~/data/new").OK().Prints("contentmore")
	})
}

func TestGrantOfOneFile(t *testing.T) {
	l := lab.Start(t)
	file, sibling := l.Write("~/notes/today", "a"), l.Write("~/notes/other", "b")
	allows(t, l, []string{"--write", file}, "echo b >> "+file)
	refuses(t, l, []string{"--write", file}, "cat "+sibling, "touch "+file+".new")
	l.Sh("cat ~/notes/today").OK().Prints("ab")
}

func TestModes(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		key := l.Write("~/.ssh/id_ed25519", "key")
		l.Write("file", "content")
		readOnly := []string{"--mode", "read-only"}

		allows(t, l, readOnly, "cat file", "touch /tmp/a", "touch ~/thrown-away")
		refuses(t, l, readOnly, "touch new", "rm file", "cat "+key, "test -e ~/thrown-away", "test -e /tmp/a")
		allows(t, l, nil, "touch new", "touch /tmp/a", "touch ~/kept")
		allows(t, l, []string{"--mode", "workspace-write"}, "test -e ~/kept")
		refuses(t, l, nil, "cat "+key, "cat ~/.ssh/id_ed25519", "test -e /tmp/a", "touch /usr/new", "touch /etc/new", "touch /new")
		l.SandboxCommand("test -e ~/kept").In(l.Mkdir("~/second")).Run().Fails()
		l.Sh("test -e new && ! test -e ~/kept && ! test -e /tmp/a").OK()

		l.Sandbox("cat "+key, "--mode", "danger-full-access").OK().Prints("key").Says("no sandbox")
		l.Write("~/.lnk/machine.toml", "unsandboxed = false\n")
		l.Sandbox("touch ran", "--mode", "danger-full-access").Exits(125).Says("machine.toml")
		l.Sh("test -e ran").Fails()
	})
}

func TestSectionsLeftOutStayClosed(t *testing.T) {
	l := lab.Start(t)
	l.Write("file", "content")
	const commands = "[commands]\nallow = [\"*\"]\n"
	refuses(t, l, policy(l, commands), "cat "+l.Path("file"))
	allows(t, l, policy(l, commands+"[files]\nread = [\".\"]\n"), "cat file")
	allows(t, l, policy(l, "mode = \"read-only\"\n"), "cat file")
}

func TestTheProject(t *testing.T) {
	l := lab.Start(t)
	l.Write("top", "")
	l.Mkdir("sub/deep")
	l.SandboxCommand("cat ../../top").In("sub/deep").Run().Fails()
	l.GitInit(".")
	l.SandboxCommand("cat ../../top && pwd").In("sub/deep").Run().OK().Prints(l.Path("sub/deep"))

	secret := l.Write("~/secret", "private")
	for _, dir := range []string{"~", "/"} {
		l.SandboxCommand("cat " + secret).In(dir).Run().Fails().Says("--write").Omits("private")
	}
	l.SandboxCommand("cat "+secret, "--mode", "read-only", "--read", "~").In("sub").Run().OK().Prints("private")
}

func TestAHomeUnderGitIsNoProject(t *testing.T) {
	l := lab.Start(t)
	secret := l.Write("~/secret", "private")
	l.GitInit("~")
	if r := l.Sandbox("cat " + secret); r.Omits("private").Status == 0 {
		t.Error(r)
	}
}

func TestGrantingTheHomeNamesItsCredentials(t *testing.T) {
	l := lab.Start(t)
	key := l.Write("~/.ssh/id_ed25519", "key")
	l.Sandbox("cat "+key, "--read", "~").OK().Prints("key").Says(".ssh", "--hide")
	l.Sandbox("cat "+key, "--read", "~", "--hide", "~/.ssh").Fails()
}

func TestHide(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		l.Write("conf/.env", "secret")
		l.Write("private/inner/key", "secret")
		l.Symlink("conf/.env", "link")
		allows(t, l, nil, "cat conf/.env link private/inner/key")
		for _, flags := range [][]string{
			{"--hide", "conf/.env", "--hide", "private", "--write", "private/inner", "--read", "conf/.env"},
			{"--read", "conf/.env", "--write", "private/inner", "--hide", "private", "--hide", "conf/.env"},
		} {
			refuses(t, l, flags,
				"cat conf/.env", "cat link", "echo x > conf/.env", "rm -f conf/.env", "mv conf/.env moved", "ln conf/.env hard",
				"cat private/inner/key", "touch private/new", "mkdir -p private/inner/new", "chmod 777 private", "mv private moved",
				"mv conf moved", "cat /proc/1/root$PWD/conf/.env", "umount private")
		}
		l.Sh("cat conf/.env private/inner/key").OK().Prints("secretsecret")
	})
}

func TestHideHoldsUnderEveryNameOfAPath(t *testing.T) {
	l := lab.Start(t)
	l.Write("~/real/secret", "secret")
	l.Write("~/real/open", "open")
	real, alias := l.Path("~/real"), l.Symlink("real", "~/alias")
	for _, flags := range [][]string{
		{"--read", real, "--read", alias, "--hide", alias + "/secret"},
		{"--read", real, "--read", alias, "--hide", real + "/secret"},
	} {
		allows(t, l, flags, "cat "+real+"/open", "cat "+alias+"/open")
		refuses(t, l, flags, "cat "+real+"/secret", "cat "+alias+"/secret")
	}
}

func TestProtect(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		l.Write("a/b/file", "kept")
		l.Write("dir/file", "kept")
		flags := []string{"--protect", "a/b/file", "--protect", "dir"}
		changes := []string{
			"echo x >> a/b/file", "touch dir/new", "chmod 777 a/b/file", "ln a/b/file hard", "rm -f a/b/file",
			"mv dir moved", "mv a/b a/c", "mv a z",
		}
		allows(t, l, flags, "cat a/b/file dir/file", "touch a/b/sibling")
		refuses(t, l, flags, changes...)
		refuses(t, l, []string{"--read", "dir"}, "touch dir/new")
		allows(t, l, nil, changes...)
	})
}

func TestToolchains(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		l.Need("git")
		l.Write("~/.gitconfig", "[user]\n\tname = Dev\n\temail = dev@example.com\n[github]\n\ttoken = hunter2\n")
		tool := l.Write("~/.cargo/bin/mytool", "#!/bin/sh\n")
		l.Write("~/go/bin/gotool", "#!/bin/sh\n")
		token := l.Write("~/.cargo/credentials.toml", "hunter2")
		l.Setenv("PATH", filepath.Dir(tool)+":"+l.Path("~/go/bin")+":"+l.Getenv("PATH"))
		uses := []string{"mytool", "gotool", "git config user.email | grep dev@example.com"}

		allows(t, l, nil, uses...)
		refuses(t, l, nil, "cat "+token, "echo >> "+tool, "git config --list | grep hunter2", "grep hunter2 "+l.Path("~/.gitconfig"))
		closed := "[files]\nwrite = [\".\"]\n[commands]\nallow = [\"*\"]\n"
		refuses(t, l, policy(l, closed), uses...)
		allows(t, l, policy(l, closed, "--toolchains"), uses...)
	})
}

func TestSockets(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		socket := filepath.Join(l.TempDir(), "server.sock")
		greet(l.Listen("unix", socket))
		greet(l.Listen("unix", "@abstract"))
		l.Sh("probe connect unix @abstract").OK().Prints("hello")

		refuses(t, l, withProbe(), "probe connect unix "+socket, "probe connect unix @abstract")
		refuses(t, l, withProbe("--network-mode", "host"), "probe connect unix @abstract")
		l.Sandbox("probe connect unix "+socket, withProbe("--socket", socket)...).OK().Prints("hello")

		l.Setenv("SSH_AUTH_SOCK", socket)
		l.Sandbox(`echo "${SSH_AUTH_SOCK-unset}"`).OK().Prints("unset")
		l.Sandbox(`probe connect unix "$SSH_AUTH_SOCK"`, withProbe("--socket", "ssh-agent")...).OK().Prints("hello")
	})
}

func TestASocketInAReadableFolderIsClosedOrReported(t *testing.T) {
	l := lab.Start(t)
	dir := l.TempDir()
	greet(l.Listen("unix", dir+"/server.sock"))
	flags := withProbe("--read", dir)
	if r := l.Sandbox("probe connect unix "+dir+"/server.sock", flags...); r.Status != 0 {
		r.Exits(1)
	} else if got := show(l, flags...); got.Enforcement != "partial" || !strings.Contains(strings.Join(got.Gaps, " "), "socket") {
		t.Errorf("the socket is open, and show says %+v", got)
	}
}

func TestStateAndPolicyAreOutOfReachWhateverIsGranted(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		var scripts []string
		for _, path := range []string{"~/.lnk/secrets/x", "~/Link/Agents/other/Home/x", "~/Link/Sandboxes/other/x"} {
			file := l.Write(path, "secret")
			scripts = append(scripts, "cat "+file, "touch "+file+".new")
		}
		file := l.Write("policy.toml", "mode = \"workspace-write\"\n")
		flags := []string{"--sandbox-file", file, "--write", "~", "--write", lab.Bin()}
		scripts = append(scripts, "echo >> policy.toml", "mv policy.toml moved", "mv "+l.Path("~/.lnk")+" "+l.Path("~/moved"),
			"mv "+l.Path("~/Link")+" "+l.Path("~/moved"), "touch "+lab.Bin()+"/lnk", "chmod 775 "+lab.Bin()+"/lnk-box")
		refuses(t, l, flags, scripts...)
		allows(t, l, flags, "touch "+l.Path("~/new"), "cat policy.toml")

		if r := l.Sandbox("cat "+l.Path("~/.lnk/secrets/x"), "--read", "~/.lnk/secrets"); r.Status == 0 {
			t.Error(r)
		}
	})
}

func TestNoSecretOfEtcShows(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		paths := []string{"/etc/shadow", "/etc/lab/token", "/run/token"}
		if l.User == lab.Root {
			paths = append(paths, "/etc/ssh/ssh_host_lab_key", "/etc/ssl/private/lab.key")
		}
		var scripts []string
		for _, path := range paths {
			l.WriteSystem(path, "lab-secret")
			scripts = append(scripts, "grep lab-secret "+path)
			l.Sh("grep lab-secret " + path).OK()
		}
		refuses(t, l, nil, scripts...)
		allows(t, l, nil, "cat /etc/passwd /etc/hosts /etc/ssl/certs/ca-certificates.crt")
	})
}

func TestRootIsToldOfAProjectThatItCannotWrite(t *testing.T) {
	t.Parallel()
	if !lab.TrueRoot() {
		t.Skip("it needs root, to make another user's files")
	}
	l := lab.NewAs(t, lab.Root)
	l.Sandbox("touch file").OK().Omits("another user")
	l.Sh("chown 1234 .").OK()
	l.Sandbox("touch new").Fails().Says("belongs to another user")
}

func TestUnusualNames(t *testing.T) {
	l := lab.Start(t)
	for _, name := range []string{"with space", "comma,colon:equals=", "new\nline", `quo"te'\040`, "-dash", "ünï 日本", "glob*[a]?", strings.Repeat("long", 60)} {
		dir := l.GitInit("~/odd/" + name)
		data := l.Mkdir("~/data/" + name)
		l.Write(dir+"/.env", "secret")
		run(l, "--write", data, "--hide", ".env", "--", "sh", "-c",
			`touch made "$1/made" && ! cat .env && ! touch .git/hooks/x && git status -s`, "sh", data).In(dir).Run().OK()
		l.Sh(`test -e "$1/made" && test -e "$2/made"`, dir, data).OK()
	}
}

func TestGrantsAreNotPatterns(t *testing.T) {
	l := lab.Start(t)
	file := l.Write("~/data/a", "")
	l.Write("~/data/*", "")
	refuses(t, l, []string{"--read", "~/data/*"}, "cat "+file)
}

func TestLinkedFolders(t *testing.T) {
	l := lab.Start(t)
	l.Write("file", "content")
	through := l.Symlink(l.Project, "~/shortcut")
	l.SandboxCommand("cat file && touch made").In(through).With("PWD=" + through).Run().OK().Prints("content")

	data := l.TempDir()
	l.Write(data+"/file", "data")
	link := l.Symlink(data, "~/data")
	l.Sandbox("cat "+link+"/file", "--read", link).OK().Prints("data")

	home := l.Symlink(l.Home, l.TempDir()+"/home")
	l.SandboxCommand("touch ~/made && cat file").With("HOME=" + home).Run().OK().Prints("content")
}

func TestAProjectInTmp(t *testing.T) {
	l := lab.Start(t)
	l.Write(l.Tmp+"/project/file", "content")
	l.Write(l.Tmp+"/other", "")
	l.SandboxCommand("cat file && touch made /tmp/own && ! test -e /tmp/other").In("/tmp/project").Run().OK().Prints("content")
	l.Sh("test -e /tmp/project/made && ! test -e /tmp/own").OK()
}

func TestUnusualMounts(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		data := l.Mkdir("~/data")
		mount := func(dir string, flags uintptr) {
			l.Mkdir(dir)
			l.Must(l.Do(func() error { return unix.Mount("tmpfs", dir, "tmpfs", flags, "mode=777") }))
		}
		mount(data+"/sub", 0)
		mount(data+"/locked", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_NOATIME)
		mount(data+"/frozen", unix.MS_RDONLY)

		refuses(t, l, []string{"--read", data}, "touch "+data+"/sub/new", "touch "+data+"/locked/new")
		allows(t, l, []string{"--write", data}, "touch "+data+"/sub/new", "touch "+data+"/locked/new")
		allows(t, l, []string{"--read", data + "/locked", "--write", data + "/frozen"}, "cat "+data+"/locked/new")
		l.SandboxCommand("touch made").In(data + "/locked").Run().OK()
		l.SandboxCommand("ls").In(data + "/frozen").Run().OK()
	})
}

func TestTempFolder(t *testing.T) {
	l := lab.Start(t)
	l.Need("python3")
	long := l.Mkdir("~/" + strings.Repeat("long/", 40))
	const script = `python3 -c 'import socket, tempfile; socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/s")' && touch "${TMPDIR:-/tmp}/x"`
	for _, env := range []string{"TMPDIR=/missing", "TMPDIR=" + long, "HOME=" + long, "XDG_RUNTIME_DIR=/missing", "XDG_RUNTIME_DIR=" + long} {
		l.SandboxCommand(script).With(env).Run().OK()
	}
}

// A walk of the project would open its folders; the kernel tells whether anything did.
func TestTheProjectIsNotScanned(t *testing.T) {
	l := lab.Start(t)
	l.Write("src/deep/file", "")
	l.GitInit(".")
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	l.Must(err)
	defer unix.Close(watch)
	_, err = unix.InotifyAddWatch(watch, l.Path("src/deep"), unix.IN_OPEN)
	l.Must(err)
	opened := func() bool {
		n, _ := unix.Read(watch, make([]byte, os.Getpagesize()))
		return n > 0
	}
	if l.Sandbox("true").OK(); opened() {
		t.Error("lnk opened a folder deep in the project")
	}
	if l.Sandbox("ls src/deep").OK(); !opened() {
		t.Error("the watch missed ls")
	}
}

func TestAPlantedLinkWidensNoLaterRun(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, l *lab.Lab) {
		key := l.Write("~/.ssh/key", "private")
		l.Write("out/key", "harmless")
		for _, flag := range []string{"--write", "--read"} {
			l.Sandbox("cat out/key", flag, "out").OK().Prints("harmless")
		}
		l.Sandbox(fmt.Sprintf("rm -r out && ln -s %s out", filepath.Dir(key))).OK()
		for _, flag := range []string{"--write", "--read"} {
			l.Sandbox("cat out/key "+key, flag, "out").Exits(125).Says("out", "link").Omits("private")
			l.Sandbox("cat out/key "+key, flag, "out/key").Exits(125).Omits("private")
		}
		l.Sandbox("cat out/key").Fails()
	})
}

func TestLinksInThePersistentHomeAreNotFollowed(t *testing.T) {
	l := lab.Start(t)
	l.GitInit(".")
	victim := l.Write("~/victim", "untouched")
	l.Sandbox(`cd; for name in .gitconfig .config .ssh .cache; do rm -rf $name; ln -s ` + victim + ` $name; done; true`).OK()
	l.Sandbox("! cat ~/.gitconfig ~/.ssh | grep untouched").OK()
	l.Sandbox(`cd; rm -f .gitconfig; mkfifo .gitconfig; true`).OK()
	l.Sandbox("true").OK()
	l.Sh("cat ~/victim").OK().Prints("untouched")
}

func TestLnkRunsNoProgramThatASandboxWrote(t *testing.T) {
	l := lab.Start(t)
	l.GitInit(".")
	for _, name := range []string{"git", "lnk-box", "ssh-keygen", "id", "getent", "ldd"} {
		l.Write("bin/"+name, "#!/bin/sh\necho > "+l.Path("~/escaped")+"\n")
	}
	l.Setenv("PATH", l.Path("bin")+":"+l.Getenv("PATH"))
	l.Sandbox("true", "--command", "sh").OK()
	show(l)
	if l.Exists("~/escaped") {
		t.Error("lnk ran a program of the project's")
	}
}

func TestChattrFollowsTheGrantsOnEachBackEnd(t *testing.T) {
	for _, backend := range []string{"container", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			l := lab.Start(t)
			l.Need("chattr", "lsattr")
			l.Write("open", "")
			l.Write("kept", "")
			l.Sandbox("chattr +d open && ! chattr +d kept && ! chattr +i open", "--backend", backend, "--protect", "kept").OK().Says("Read-only file system")
			l.Sh("lsattr open kept | grep d | cut -d ' ' -f 2").OK().Prints("open")
		})
	}
}
