//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

const (
	host       = "bench.example"
	onLandlock = "--backend=landlock"
)

// contender is a command to time, in a folder; "" is the project.
type contender struct {
	Name, Dir string
	Args      []string
	Before    []string // a command that prepares each run, and is not timed
	Through   string   // how the Go API runs it, if it does: "create" or "open NAME"
	Env       []string // nil is the user's environment
	AsRoot    bool
}

// compare times the contenders in turn, and prints a table in which each is also a multiple of the first.
func (b bench) compare(title string, runs int, contenders []contender) (medians []bar) {
	cmd := b.Command("load", "time", strconv.Itoa(runs))
	work := struct {
		Commands []contender
		User     *syscall.Credential
	}{Commands: contenders}
	if slices.ContainsFunc(contenders, func(c contender) bool { return c.AsRoot }) {
		// The timer stays root, and starts the other contenders as the user.
		work.User, cmd.SysProcAttr.Credential = cmd.SysProcAttr.Credential, nil
	}
	text, err := json.Marshal(work)
	b.Must(err)
	cmd.Input(string(text))
	cmd.Timeout = time.Hour
	var times [][]float64
	cmd.Run().OK().JSON(&times)

	rows := []string{"\tmedian ms\t10%\t90%\tratio"}
	for i, c := range contenders {
		rows = append(rows, fmt.Sprintf("%s\t%.1f\t%.1f\t%.1f\t%.2f",
			c.Name, median(times[i]), quantile(times[i], 0.1), quantile(times[i], 0.9), median(times[i])/median(times[0])))
		medians = append(medians, bar{c.Name, median(times[i])})
	}
	printTable(fmt.Sprintf("%s (%d runs each)", title, runs), rows)
	return medians
}

// install copies the programs under test to the front of PATH. A program's start time varies by a tenth with how
// its pages entered the page cache (from a linker, a disk or a copy), so all of them must enter it the same way.
func (b bench) install() {
	dir, bin := b.TempDir(), lab.Bin()
	if b.bin != "" {
		bin = b.Reveal(b.bin)
	}
	b.Sh(`cp "$2"/lnk* "$1" && for peer in runc bwrap; do if path=$(command -v $peer); then cp "$path" "$1"; fi; done`, dir, bin).OK()
	b.Setenv("PATH", dir+":"+b.Getenv("PATH"))
}

func lnkRun(args ...string) []string {
	return append([]string{"lnk", "sandbox", "run", "--internet-host", host}, args...)
}

// srt is the start of a command line for Anthropic's sandbox runtime with the same grants, or nil.
func (b bench) srt() []string {
	if !b.isInstalled("srt", "srt", "bwrap", "socat", "rg") {
		return nil
	}
	settings := b.Write("~/srt.json", `{"network": {"allowedDomains": ["`+host+`"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
	// The Node that was installed beside it, if there is one.
	return []string{"env", "PATH=" + filepath.Dir(b.Which("srt")) + ":" + b.Getenv("PATH"), "srt", "--settings", settings}
}

// bubblewrap is a command line that runs `true` in it, or nil.
func (b bench) bubblewrap() []string {
	if !b.isInstalled("bubblewrap", "bwrap") {
		return nil
	}
	return []string{"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", b.Project, b.Project, "true"}
}

func (b bench) start() {
	b.GitInit(".")
	contenders := []contender{{Name: "lnk", Args: lnkRun("--", "true")}, {Name: "lnk, Landlock", Args: lnkRun(onLandlock, "--", "true")}}
	// Every start does this first, on one processor, so no back end can be faster.
	contenders = append(contenders, contender{Name: "lnk, config.json only", Args: []string{"lnk", "sandbox", "render", "--internet-host", host, "--", "true"}})
	if b.isInstalled("runc", "runc") {
		same, state := b.TempDir(), b.TempDir()
		b.Lnk("sandbox", "render", "--internet-host", host, "--bundle", same, "--", "true").OK()
		runc := []string{"runc", "--root", state, "run", "lnk-bench"}
		contenders = append(contenders,
			contender{Name: "runc, lnk's bundle", Dir: same, Args: runc}, contender{Name: "runc, plain bundle", Dir: b.plainBundle(), Args: runc})
	}
	if bubblewrap := b.bubblewrap(); bubblewrap != nil {
		contenders = append(contenders, contender{Name: "bubblewrap", Args: bubblewrap})
	}
	if srt := b.srt(); srt != nil {
		contenders = append(contenders, contender{Name: "srt", Args: append(srt, "true")})
	}
	medians := b.compare("Start of `true`", b.starts, append(contenders, contender{Name: "no sandbox", Args: []string{"true"}}))
	if b.chart != "" {
		b.Must(os.WriteFile(b.chart, []byte(barChart("Start of true, median ms", medians)), 0o644))
	}
}

// plainBundle is runc's own rootless example, running `true` on the system's programs with no network.
func (b bench) plainBundle() string {
	dir := b.TempDir()
	b.Mkdir(dir + "/rootfs")
	b.Run("runc", "spec", "--rootless", "--bundle", dir).OK()
	var config specs.Spec
	b.Must(json.Unmarshal([]byte(b.Read(dir+"/config.json")), &config))
	config.Process.Terminal, config.Process.Args = false, []string{"true"}
	config.Linux.Namespaces = append(config.Linux.Namespaces, specs.LinuxNamespace{Type: specs.NetworkNamespace})
	config.Mounts = slices.DeleteFunc(config.Mounts, func(m specs.Mount) bool { return strings.HasPrefix(m.Destination, "/sys") })
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(path); err == nil {
			b.Symlink(target, dir+"/rootfs"+path)
		} else if b.Exists(path) {
			config.Mounts = append(config.Mounts, specs.Mount{Source: path, Destination: path, Type: "bind", Options: []string{"rbind", "ro"}})
		}
	}
	text, err := json.Marshal(config)
	b.Must(err)
	b.Write(dir+"/config.json", string(text))
	return dir
}

func (b bench) startInBigRepository() {
	b.GitInit(".")
	big := b.GitInit(b.fill("~/big", b.files, ""))
	contenders := []contender{
		{Name: "lnk, empty repository", Args: lnkRun("--", "true")}, {Name: "lnk", Dir: big, Args: lnkRun("--", "true")},
		{Name: "lnk --no-undo", Dir: big, Args: lnkRun("--no-undo", "--", "true")},
	}
	if srt := b.srt(); srt != nil {
		contenders = append(contenders, contender{Name: "srt", Dir: big, Args: append(srt, "true")})
	}
	b.compare(fmt.Sprintf("Start of `true` in a repository of %d files", b.files), b.starts, contenders)
}

func (b bench) startOnImage() {
	b.Need("umoci", "busybox")
	b.GitInit(".")
	b.Sh(`cd "$1" && mkdir -p root/bin && cp "$2" root/bin/true && umoci init --layout layout && umoci new --image layout:latest &&
		umoci insert --rootless --image layout:latest root / && lnk image import layout --name bench:latest`, b.TempDir(), b.Which("busybox")).OK()
	b.compare("Start of `true` on a cached image", b.starts, []contender{
		{Name: "lnk, no image", Args: lnkRun("--", "true")}, {Name: "lnk", Args: lnkRun("--image", "bench:latest", "--", "/bin/true")},
	})
}

func (b bench) startInLargeProject() {
	tiny, large := b.fill("~/tiny", 10, ""), b.fill("~/large", b.projectFiles, "")
	for _, dir := range []string{tiny, large} {
		b.GitInit(dir)
		b.Write(dir+"/.env", "private")
	}
	plain, hiding := lnkRun("--", "true"), lnkRun("--hide", ".env", "--", "true")
	b.compare("Start of `true` by the size of the project", b.starts, []contender{
		{Name: "lnk, 10 files", Dir: tiny, Args: plain},
		{Name: fmt.Sprintf("lnk, %d files", b.projectFiles), Dir: large, Args: plain},
		{Name: "lnk --hide .env, 10 files", Dir: tiny, Args: hiding},
		{Name: fmt.Sprintf("lnk --hide .env, %d files", b.projectFiles), Dir: large, Args: hiding},
		{Name: "no sandbox", Dir: tiny, Args: []string{"true"}},
	})
}

// growth times each job at one size and at ten times that.
func (b bench) growth() {
	b.serve()
	b.GitInit(".")
	tenfold := func(what string, size int, command func(size int) []string) {
		b.compare("Ten times the "+what, 2*b.rounds-1, []contender{
			{Name: strconv.Itoa(size), Args: command(size)}, {Name: strconv.Itoa(10 * size), Args: command(10 * size)},
		})
	}
	listing := func(table, key string, item func(i int) string) func(int) []string {
		return func(size int) []string {
			items := make([]string, size)
			for i := range items {
				items[i] = strconv.Quote(item(i))
			}
			file := b.Write(fmt.Sprintf("~/%s-%d.toml", key, size), fmt.Sprintf("[%s]\n%s = [%s]\n", table, key, strings.Join(items, ", ")))
			return lnkRun("--sandbox-file", file, "--write", ".", "--", "true")
		}
	}
	calls := func(size int, flags ...string) []string {
		prefix := b.lnkRoute().prefix
		return slices.Concat(prefix[:len(prefix)-1], flags, []string{"--", "load", "idle", echo, strconv.Itoa(size)})
	}
	tenfold("granted folders", b.grants, listing("files", "read", func(i int) string { return b.Mkdir(fmt.Sprint("~/read/", i)) }))
	tenfold("hidden folders", b.grants, listing("files", "hide", func(i int) string { return b.Mkdir(fmt.Sprint(b.Project, "/hide/", i)) }))
	tenfold("hosts", 10*b.grants, listing("internet", "hosts", func(i int) string { return fmt.Sprintf("host%d.example", i) }))
	tenfold("connections", b.tunnels/10, func(size int) []string { return calls(size) })
	tenfold("calls in the log", b.tunnels/10, func(size int) []string {
		name := fmt.Sprint("log-", size)
		b.Run("lnk", calls(size, "--name", name)[1:]...).OK()
		return []string{"lnk", "sandbox", "log", "--name", name}
	})
}
