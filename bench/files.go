//go:build linux

package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// job is file work in the project, to be timed outside and in sandboxes.
type job struct {
	title        string
	args, before []string
	flags        []string // for lnk
}

// againstOutside times a job with no sandbox, in a default one, in one that hides a file, and with the Landlock back end.
func (b bench) againstOutside(j job) {
	b.Write(".env", "private")
	inside := func(flags ...string) []string {
		return lnkRun(slices.Concat(j.flags, flags, []string{"--"}, j.args)...)
	}
	b.compare(j.title+", the sandbox's start included", 2*b.rounds-1, []contender{
		{Name: "no sandbox", Args: j.args, Before: j.before},
		{Name: "lnk", Args: inside(), Before: j.before},
		{Name: "lnk --hide .env", Args: inside("--hide", ".env"), Before: j.before},
		{Name: "lnk, Landlock", Args: inside(onLandlock), Before: j.before},
	})
}

// fill writes files into a folder, a hundred to a subfolder, and returns the folder's path.
func (b bench) fill(dir string, files int, text string) string {
	for i := range files {
		b.Write(fmt.Sprintf("%s/%d/%d/%d.txt", dir, i/10_000, i/100, i), text)
	}
	return b.Path(dir)
}

// compile builds many small files, so that the sandbox's cost for each process and system call counts.
func (b bench) compile() {
	b.Need("make", "cc")
	b.Write("Makefile", "all: $(patsubst %.c,%.o,$(wildcard *.c))\n")
	for unit := range b.units {
		var source strings.Builder
		source.WriteString("#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n")
		for function := range 20 {
			fmt.Fprintf(&source, "void f%d(double *a, int n) { while (n--) printf(\"%%f\", sin(a[n] * %[1]d)); }\n", function)
		}
		b.Write(fmt.Sprintf("unit%d.c", unit), source.String())
	}
	b.GitInit(".")
	for _, jobs := range []int{1, max(2, runtime.NumCPU())} {
		b.againstOutside(job{
			title: fmt.Sprintf("Compile of %d C files with make -j%d", b.units, jobs),
			args:  []string{"make", "--silent", "--always-make", fmt.Sprint("-j", jobs), "CFLAGS=-O2"},
		})
	}
}

// status looks at every file of a repository, and changes none.
func (b bench) status() {
	b.GitInit(".")
	b.fill("tree", b.archived, "A small file.\n")
	b.Sh("git add . && git -c user.name=bench -c user.email=bench@example.com commit --quiet --message files").OK()
	b.againstOutside(job{title: fmt.Sprintf("`git status` of %d files", b.archived), args: []string{"git", "status", "--short", "tree"}})
}

func (b bench) unpack() {
	b.Need("tar")
	b.GitInit(".")
	source := b.fill(b.TempDir(), b.archived, strings.Repeat("A line of a small source file.\n", 64))
	b.Run("tar", "-cf", "files.tar", "-C", source, ".").OK()
	b.againstOutside(job{
		title: fmt.Sprintf("Unpacking and deleting %d files", b.archived),
		args:  []string{"sh", "-c", "mkdir tree && tar -xf files.tar -C tree && rm -r tree"},
		// Otherwise a run would pay for writing out what the one before it did.
		before: []string{"sync", "--file-system", "."},
	})
}

var (
	//go:embed npm/package.json
	npmManifest string
	//go:embed npm/package-lock.json
	npmLock []byte
)

// npmRegistry is never contacted: npm finds each package in the cache, by its hash.
const npmRegistry = "https://registry.example"

func (b bench) npmInstall() {
	b.Need("npm")
	if _, err := os.Stat(filepath.Join(b.npmCache, "_cacache")); err != nil {
		b.Must(fmt.Errorf("there is no npm cache; run `make bench`, which fills one: %w", err))
	}
	cache := b.Mkdir("~/npm-cache")
	b.Run("cp", "-R", b.Reveal(b.npmCache)+"/_cacache", cache).OK()
	lock, packages := b.lockWithURLs()
	b.Write("package.json", npmManifest)
	b.Write("package-lock.json", lock)
	b.GitInit(".")
	install := job{
		args: []string{
			"npm", "ci", "--offline", "--cache", cache, "--registry", npmRegistry,
			"--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error",
		},
		before: []string{"sh", "-c", "rm -rf node_modules && sync --file-system ."},
		flags:  []string{"--write", ".", "--write", cache},
	}
	// Undo leaves node_modules out only if git ignores it.
	for _, ignored := range []string{"node_modules", "nothing"} {
		b.Write(".gitignore", ignored+"\n")
		install.title = fmt.Sprintf("`npm ci` of %d packages from a cache, where git ignores %s", packages, ignored)
		b.againstOutside(install)
	}
}

// lockWithURLs gives each package of the lock file a URL, as most lock files do. Without one, npm would also read the
// package's metadata, and that work would dilute the cost of the file calls.
func (b bench) lockWithURLs() (text string, packages int) {
	var lock struct {
		Version  int                                   `json:"lockfileVersion"`
		Packages map[string]map[string]json.RawMessage `json:"packages"`
	}
	b.Must(json.Unmarshal(npmLock, &lock))
	for location, fields := range lock.Packages {
		const folder = "node_modules/"
		at := strings.LastIndex(location, folder)
		if at < 0 {
			continue // the project itself
		}
		name, version := location[at+len(folder):], strings.Trim(string(fields["version"]), `"`)
		fields["resolved"] = fmt.Appendf(nil, `"%s/%s/-/%s-%s.tgz"`, npmRegistry, name, path.Base(name), version)
		packages++
	}
	data, err := json.Marshal(lock)
	b.Must(err)
	return string(data), packages
}
