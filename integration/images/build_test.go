//go:build linux

package images_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/lnk-sandbox/lnk/images"
	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	it "github.com/lnk-sandbox/lnk/internal/testutil/imagetest"
)

// storeBase imports BusyBox with its applets and two users as "base".
func storeBase(l *lab.Lab, more ...it.Entry) images.Image {
	entries := []it.Entry{
		it.Dir("tmp", 0o1777), it.File("etc/group", 0o644, "root:x:0:\napp:x:700:\n"),
		it.File("etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\napp:x:600:700::/home/app:/bin/sh\n"),
	}
	for applet := range strings.FieldsSeq("chmod chown cp dd find ln mkdir mkfifo mv pwd rm sleep sort stat test true") {
		entries = append(entries, it.Symlink("bin/"+applet, "/bin/busybox"))
	}
	blobs := it.Blobs{}
	return importImage(l, writeLayout(l, blobs, blobs.Image(busybox(l), it.Layer(append(entries, more...)...)).Seal()), "base")
}

// tryBuild builds a Dockerfile as "dev", with the project as its context.
func tryBuild(l *lab.Lab, dockerfile string, flags ...string) *lab.Result {
	return l.Lnk(append([]string{"image", "build", "--json", "--name", "dev", "--file", l.Write("~/Dockerfile", dockerfile)}, flags...)...)
}

func build(l *lab.Lab, dockerfile string, flags ...string) (image images.Image) {
	tryBuild(l, dockerfile, flags...).OK().JSON(&image)
	return image
}

func onBuilt(l *lab.Lab, script string) *lab.Result {
	return l.Sandbox(script, "--image", "dev", "--no-entrypoint")
}

// listLayers lists the members of every layer of "dev", in order, as MODE UID/GID NAME.
func listLayers(l *lab.Lab) *lab.Result {
	return l.Sh(`cd "$1" && lnk image export dev - | tar -x &&
		for layer in $(grep -o '"Layers":[^]]*' manifest.json | grep -o 'blobs[^"]*'); do tar --numeric-owner -tvf $layer; done |
		while read -r mode owner size day time name; do echo "$mode $owner $name"; done`, l.TempDir()).OK()
}

func TestABuildAppliesEachInstruction(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		storeBase(l, it.File("old/file", 0o644, "old"), it.File("moved/file", 0o644, "moved"))
		l.Write("src/main.txt", "source\n")
		l.Write("packed/inner/file", "packed\n")
		l.Sh("tar -cJf packed.tar.xz -C packed . && tar -czf packed.tgz -C packed inner").OK()
		build(l, `# syntax=docker/dockerfile:1
ARG BASE=missing
FROM $BASE AS maker
ARG WORD=default UNSET
ENV GREETING="hello ${WORD}"
WORKDIR /work
COPY src src
RUN cat src/main.txt > /tmp/kept && rm -r /old && mv /moved /renamed
RUN <<END
echo "$GREETING in $(pwd) as $(id -u), HOME $HOME, ${UNSET-unset}" > out
cat /tmp/kept >> out
END
RUN <<END
#!/bin/sh -e
echo script >> out
END
RUN cat <<'A' >> out && cat <<B >> out
$WORD
A
$WORD
B

FROM missing.invalid/never AS unused
RUN false

FROM maker
COPY --from=maker /work/out /result/
COPY --from=base /old/file /result/from-image
ADD packed.tar.xz packed.tgz /unpacked/
COPY packed.tgz none-such* /copied/
COPY --chmod=755 <<END /bin/start
#!/bin/sh
echo "$WORD \$*"
END
ENTRYPOINT ["/bin/start"]
CMD ["argument"]
`, "--build-arg", "BASE=base", "--build-arg", "WORD=given")
		runOnImage(l).OK().Prints("given argument")
		onBuilt(l, "cat /result/out /unpacked/inner/file /result/from-image; echo; ls /copied /renamed; echo $GREETING $WORD; ! test -e /old").OK().
			Prints("hello given in /work as 0, HOME /root, unset\nsource\nscript\n$WORD\ngiven\npacked\nold\n/copied:\npacked.tgz\n\n/renamed:\nfile\nhello given")
		listLayers(l).Says(".wh.old", "renamed/file").Omits(".lnk", "etc/hosts", "resolv.conf", " proc", " dev")
		l.Internet.SawNothing()
	})
}

func TestStepsAreCachedByWhatTheyRead(t *testing.T) {
	l := lab.Start(t)
	storeBase(l, it.Dir("closed", 0o555), it.File("closed/shadow", 0, "secret"))
	l.Write("a", "1")
	l.Write("b", "1")
	const dockerfile = `FROM base
COPY a /closed/
RUN cat /proc/sys/kernel/random/uuid > /first; ln /first /link; mkdir -m 500 /made
COPY b /
RUN cat /proc/sys/kernel/random/uuid > /second
`
	const show = "cat /first /second"
	first := build(l, dockerfile)
	before := strings.Fields(onBuilt(l, show).OK().Stdout)
	l.Sh("touch a b").OK()
	assert.Equal(t, strings.Count(tryBuild(l, dockerfile).OK().Says(first.Digest).Stderr, "(cached)"), 4)

	l.Write("b", "2")
	build(l, dockerfile)
	after := strings.Fields(onBuilt(l, show).OK().Stdout)
	if after[0] != before[0] || after[1] == before[1] {
		t.Errorf("a change of b turned %q into %q", before, after)
	}
	onBuilt(l, "stat -c '%n %a' /closed /closed/shadow /made; stat -c %h /link").OK().Prints("/closed 555\n/closed/shadow 0\n/made 500\n2")

	build(l, dockerfile, "--no-cache")
	onBuilt(l, show).OK().Omits(before[0])
	l.Lnk("image", "prune", "--all").OK()
	wantNoFiles(l)
}

func TestABuiltImageEqualsItsLayers(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		// Every file of the base belongs to 70001/70002.
		storeBase(l, it.Dir("home/app", 0o750), it.File("bin/setgid", 0o2755, "old"),
			it.Symlink("lib", "usr/lib"), it.Dir("usr/lib", 0o555), it.File("becomes-file/x", 0o644, "x"))
		l.Write("overlay/lib/added", "through the symlink")
		built := build(l, `FROM base
COPY overlay /
COPY --chown=app overlay/lib/added /home/app/copied
RUN echo new >> /bin/setgid; rm -r /becomes-file; touch /becomes-file /given /setuid; mkfifo /pipe
RUN chown 5:6 /given; chmod 4755 /setuid; mv /home/app/copied /home/app/moved
RUN rm /home/app/moved; touch /home/app/anew; mv /home/app/anew /home/app/moved; cp /etc/group /g; chown 0:0 /g; mv /g /etc/group
USER app
RUN touch ~/made
`)
		listLayers(l).Says("drwxr-x--- 70001/70002 home/app/", "600/700 home/app/moved", "600/700 home/app/made", "5/6 given",
			"-rwsr-xr-x 0/0 setuid", "0/0 home/app/moved", "0/0 usr/lib/added").Omits("0/0 home/app/\n", "0/0 bin/setgid", "0/0 etc/group")

		// Another store has to unpack the layers.
		l.Lnk("image", "export", "dev", "dev.tar").OK()
		var imported images.Image
		l.Command("lnk", "image", "import", "--json", "--name", "dev", l.Path("dev.tar")).With("HOME=" + l.TempDir()).Run().OK().JSON(&imported)
		assert.Equal(t, imported.Digest, built.Digest)
		const describe = `cd "$1" && find . -mindepth 1 -printf '%p %y %m %l' \( -type f -printf ' %n %s\n' -o -printf '\n' \) | sort`
		l.Sh(describe, built.Root).OK().Says("./setuid f 755", "./usr/lib d 555", "./lib l").Prints(l.Sh(describe, imported.Root).OK().Stdout)
	})
}

func TestCopyReadsOnlyWhatItMay(t *testing.T) {
	l := lab.Start(t)
	storeBase(l)
	outside := l.Write("~/outside/key", "private outside")
	for _, name := range []string{"visible", ".env", "sub/.env", "logs/keep.log", "logs/drop.log", "node_modules/x"} {
		l.Write(name, "text of "+name)
	}
	l.Write(".dockerignore", "\uFEFFnode_modules\r\nlogs\r\n!logs/keep.log\r\n")
	l.Write("sandbox.toml", "mode = 'workspace-write'\n[files]\nhide = ['**/.env']\n")
	l.Symlink(outside, "to-file")
	l.Symlink(l.Path("~/outside"), "to-folder")
	l.Symlink(".env", "to-hidden")

	tryBuild(l, "FROM base\nCOPY . /all/\nCOPY .* /dots/\n").OK().Says("left out of the image", "sub/.env")
	onBuilt(l, "find /all /dots").OK().Says("/all/visible", "/all/logs/keep.log", "/all/to-file", "/dots/.dockerignore").Omits(".env", "drop.log", "node_modules", "key")
	for source, cause := range map[string]string{
		"to-file": "has no", "to-folder/key": "has no", "../outside/key": "has no", outside: "has no",
		".env": "is hidden", "to-hidden": "is hidden", "logs/drop.log": ".dockerignore",
	} {
		tryBuild(l, "FROM base\nCOPY "+source+" /x\n").Fails().Says("Dockerfile:2", cause)
		tryBuild(l, "FROM base\nRUN --mount=type=bind,source="+source+",target=/x cat /x\n").Fails().Says(cause).Omits("private outside", "text of")
	}
	tryBuild(l, "FROM base\nRUN --mount=type=bind,target=/x cat /x/visible /x/.env\n").Fails().Says("text of visible").Omits("text of .env")
	tryBuild(l, "FROM base\nRUN cat "+l.Path("visible")+"\n").Fails().Omits("text of")

	l.Write("~/Dockerfile", "FROM base\nCOPY outside /\n")
	l.Command("lnk", "image", "build", "--name", "dev").In("~").Run().Fails().Says("may hold your keys")
	l.Sandbox("true", "--dockerfile", l.Path("~/Dockerfile")).Exits(125).Says("may hold your keys")

	// Nor does a symlink of the image lead a COPY or a mount out of it.
	target := l.Mkdir("~/target")
	build(l, fmt.Sprintf("FROM base\nRUN ln -s %s /out\nCOPY visible /out/\nRUN --mount=type=cache,target=/out/cache touch /out/cache/x\n", target))
	l.Sh(`ls -A "$1"`, target).OK().Prints("")
	onBuilt(l, "cat /out/visible").OK().Prints("text of visible")
}

func TestMountsStayOutOfTheImage(t *testing.T) {
	l := lab.Start(t)
	storeBase(l, it.File("covered/file", 0o644, "the image's"))
	l.Write("input", "from the context")
	const dockerfile = `FROM base
ARG N
RUN --mount=type=cache,target=/root/.cache/tool --mount=type=tmpfs,target=/covered --mount=source=input,target=/in \
	echo $N >> /root/.cache/tool/runs && cp /root/.cache/tool/runs /runs && cp /in /copy && ! test -e /covered/file && touch /covered/new
`
	build(l, dockerfile, "--build-arg", "N=1")
	build(l, dockerfile, "--build-arg", "N=2")
	onBuilt(l, "cat /runs /copy; echo; ls /covered").OK().Prints("1\n2\nfrom the context\nfile")
	listLayers(l).Omits(".cache", " in\n", "covered/new")

	// Neither a hard link nor a renamed folder ties a mount to the image.
	linked := build(l, "FROM base\nRUN --mount=type=cache,target=/c echo good > /c/f && ln /c/f /text && ln /c/f /same\n")
	build(l, "FROM base\nRUN --mount=type=cache,target=/c echo changed > /c/f\n")
	wantText(t, l, linked, "good\n")
	build(l, "FROM base AS one\nRUN mkdir /p; mv /covered /p/m; ln /p/m/file /p/link\nRUN --mount=target=/p/m mv /p /q\nFROM base\nCOPY --from=one /q /q\n")
	onBuilt(l, "ls /q/m; stat -c %h /q/link").OK().Prints("file\n2")

	other := l.Mkdir("~/other")
	l.Write("~/other/input", "another")
	build(l, dockerfile, "--build-arg", "N=3", other)
	onBuilt(l, "cat /runs").OK().Prints("3")
}

func TestABuildReachesOnlyGrantedHostsAndKeepsNoSecret(t *testing.T) {
	l := lab.Start(t)
	importDebian(l)
	const host, value = "api.example.com", "the-real-value-of-the-token"
	l.Internet.Handle(host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != value {
			http.Error(w, "wrong token", http.StatusForbidden)
			return
		}
		_, _ = fmt.Fprint(w, "private package for ", value)
	}))
	const dockerfile = `FROM debian
RUN --mount=type=secret,id=token,required env > /env && cp /run/secrets/token /token && \
	/usr/lib/apt/apt-helper download-file "https://user:$(cat /run/secrets/token)@api.example.com/" /got
`
	l.Setenv("TOKEN", value)
	tryBuild(l, dockerfile).Fails().Says("Dockerfile:2", "--secret")
	tryBuild(l, dockerfile, "--secret", "TOKEN@other.example.com").Fails().Says("Dockerfile:2", "--internet-host "+host)
	tryBuild(l, strings.Replace(dockerfile, "RUN", "RUN --network=none", 1), "--secret", "TOKEN@"+host, "--internet-host", host).Fails()
	l.Internet.SawNothing()

	tryBuild(l, dockerfile, "--secret", "TOKEN@"+host, "--internet-host", host).OK().Omits(value)
	onBuilt(l, "cat /got /env; test -s /token && ! test -e /run/secrets").OK().Says("private package for", "TOKEN=").Omits(value)
	l.Lnk("sandbox", "log").OK().Says(host)
	l.Sh(`cd "$1" && lnk image export dev - | tar -x && for blob in blobs/*/*; do gzip -dcf $blob; done | grep -aoF -e "$2" -e 'private package' | sort -u`, l.TempDir(), value).
		OK().Prints("private package")
}

func TestAStepThatWasRefusedAHostRunsAgainOnceThatIsGranted(t *testing.T) {
	l := lab.Start(t)
	storeBase(l)
	l.Internet.Handle("packages.example.com", lab.Text("the index"))
	const dockerfile = "FROM base\nRUN wget -qO /index http://packages.example.com/ || rm -f /index\nRUN cat /index\n"
	for range 2 {
		tryBuild(l, dockerfile).Fails().Says("Dockerfile:3", "--internet-host packages.example.com")
	}
	tryBuild(l, dockerfile, "--internet-host", "packages.example.com").OK().Says("the index")

	setup := []string{"--image", "base", "--setup", "wget -qO /index http://packages.example.com/ || echo none > /index"}
	l.Sandbox("cat /index", setup...).OK().Prints("none").Says("--internet-host packages.example.com")
	l.Sandbox("cat /index", setup...).OK().Omits("set-up")
	l.Sandbox("cat /index", append(setup, "--internet-host", "packages.example.com")...).OK().Prints("the index")
}

func TestWhatIsNotSupportedIsRefusedBeforeAnythingRuns(t *testing.T) {
	l := lab.Start(t)
	storeBase(l)
	for instruction, cause := range map[string]string{
		"ONBUILD RUN true": "ONBUILD", "FETCH x": "unknown instruction", "ADD https://example.com/x /": "URL",
		"RUN --mount=type=ssh true": "ssh", "RUN --network=host true": "--network=host", "RUN --security=insecure true": "insecure",
		"COPY --parents a /": "--parents", "COPY --chmod=+x a /": "octal", "COPY --nonsense a /": "nonsense", "COPY --from=7 a /": "no earlier stage",
		"FROM --platform=linux/s390x base": "s390x", "RUN <<END": "unterminated",
	} {
		tryBuild(l, "FROM base\nRUN echo step$((1+1))\n"+instruction+"\n").Fails().Says("Dockerfile:3", cause).Omits("step2")
	}
	tryBuild(l, "# syntax=example.com/other\nFROM base\n").Fails().Says("Dockerfile:1", "syntax")
	tryBuild(l, "").Fails().Says("no instructions")
	tryBuild(l, "FROM base\n", "--target", "none").Fails().Says("no stage")
	tryBuild(l, "FROM base\n", "--write", ".").Fails().Says("means nothing to a build")
	tryBuild(l, "FROM base\nENV A=aaaaaaaa\n"+strings.Repeat("ENV A=$A$A\n", 60)).Fails().Says("limit")
	tryBuild(l, "FROM base\nRUN touch /.wh.bin\n").Fails().Says("Dockerfile:2", "deletion")
	tryBuild(l, `FROM base`+"\n"+`RUN printf '\033]0;title\007'; exit 3`).Fails().Says("status 3").Omits("\x1b")
	l.Lnk("image", "list").OK().Omits("dev")
}

func TestADockerfileBuildsAsUsersSaveIt(t *testing.T) {
	l := lab.Start(t)
	storeBase(l)
	const clean = "FROM base\nRUN echo é \\\n  > /text\nRUN <<END\necho two >> /text\nEND\n"
	want, windows := build(l, clean), strings.ReplaceAll(clean, "\n", "\r\n")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{windows, "\uFEFF" + clean, string(wide), strings.TrimSpace(clean)} {
		assert.Equal(t, build(l, saved).Digest, want.Digest)
	}
	tryBuild(l, strings.Replace(clean, "é", "\xe9", 1)).Fails().Says("UTF-8")
}

func TestAFailedOrKilledBuildLeavesTheNameAndASoundStore(t *testing.T) {
	l := lab.Start(t)
	storeBase(l)
	const start = "FROM base\nRUN echo good > /text\n"
	good := build(l, start)
	tryBuild(l, start+"RUN echo bad > /text; false\n").Fails()
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		l.Write("Dockerfile", start+"RUN --mount=type=cache,target=/cache echo bad > /text; echo wai''ting; sleep 600\n")
		running := l.Command("lnk", "image", "build", "--name", "dev").Start()
		lab.WaitFor(t, "the step", func() bool { return strings.Contains(running.Stderr(), "waiting") })
		running.Signal(signal).Wait().Fails()
		l.WaitForAllToEnd()
		onBuilt(l, "cat /text").OK().Prints("good")
	}
	assert.Equal(t, build(l, start).Digest, good.Digest)
	l.Lnk("image", "prune", "--all").OK()
	wantNoFiles(l)
}

func TestAnImageOfTheFirstReleaseCanBeBuiltOn(t *testing.T) {
	l := lab.Start(t)
	base := storeBase(l)
	// That release kept neither an imported image's layers nor its manifest.
	l.Sh(`rm -r "$1/../source-v1.json" ~/.lnk/images/content`, base.Root).OK()
	l.Lnk("image", "export", "base", "base.tar").Fails().Says("import")
	tryBuild(l, "FROM base\nRUN echo new > /text\n").OK().Says("only the files")
	listLayers(l).Says("bin/busybox", " text")
	l.Sandbox("cat /text", "--image", "base", "--setup", "echo set up > /text").OK().Prints("set up")

	storeBase(l)
	l.Lnk("image", "export", "base", "base.tar").OK()
}

// A change that is undone a moment later would stay after a kill.
func TestABuildNeverChangesAnUnreadableFileOfItsBase(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, l *lab.Lab) {
		base := storeBase(l, it.File("etc/shadow", 0, "secret"), it.File(".lnk/planted", 0o755, "planted"))
		changed := func() string { return l.Sh(`stat -c '%a %z' "$1/etc/shadow"`, base.Root).OK().Text() }
		before := changed()
		build(l, "FROM base\nRUN test ! -e /.lnk/planted && cat /etc/shadow >/seen && stat -c ' %a' / /etc/shadow >>/seen")
		assert.Equal(t, changed(), before)
		onBuilt(l, "cat /seen").OK().Prints("secret 755\n 0")
	})
}
