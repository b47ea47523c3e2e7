//go:build linux

// Command bench measures lnk beside its peers, in the lab, as an ordinary user. Contenders take turns, so that a
// change in the machine's load affects all alike, and each figure is a median. A peer that is not installed is skipped.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// size is how much work each section does.
type size struct {
	starts, files  int           // runs of each start benchmark, and files in the big repository
	rounds         int           // of each longer measurement
	downloads      int           // rounds of a bare download, which vary by a fifth
	roundLength    string        // how long one round of traffic lasts
	tunnels, units int           // idle tunnels, and C files to compile
	grants         int           // the smaller number of folders in the growth section
	archived       int           // files to unpack and delete
	changed        int           // the smaller number of files that a run changes
	projectFiles   int           // files in the large project
	sources        int           // files that a build copies
	turns          int           // of a connected agent
	rest           time.Duration // before its memory is measured
}

// bench is one section's lab and settings.
type bench struct {
	*lab.Lab
	size
	t        lab.T
	chart    string
	bin      string // the folder of the lnk to measure, or "" for the checkout's
	npmCache string
	peers    string // the folder of the peers inside the lab, or ""
}

type section struct {
	name string
	run  func(bench)
}

func main() {
	only := flag.String("only", "start,exec,mcp,big,image,build,proxy,requests,curl,events,tunnels,idle,compile,npm,unpack,status,undo,project,growth,agent", "the sections to run")
	peers := flag.String("peers", "", "a `folder` whose bin contains more peers")
	chart := flag.String("chart", "", "draw the start times in this SVG `file`")
	bin := flag.String("bin", "", "measure the lnk in this `folder`, instead of the checkout's")
	npmCache := flag.String("npm-cache", "", "an npm cache `folder` that contains the packages of bench/npm")
	quick := flag.Bool("quick", false, "only check that the sections work")
	flag.Parse()
	sections := []section{
		{"start", bench.start}, {"exec", bench.exec}, {"mcp", bench.mcp}, {"big", bench.startInBigRepository}, {"image", bench.startOnImage}, {"proxy", bench.traffic},
		{"build", bench.build}, {"requests", bench.requests}, {"curl", bench.curlRequests}, {"events", bench.events},
		{"tunnels", bench.idleTunnels}, {"idle", bench.idleSandbox}, {"compile", bench.compile}, {"npm", bench.npmInstall},
		{"unpack", bench.unpack}, {"status", bench.status}, {"undo", bench.undo}, {"project", bench.startInLargeProject}, {"growth", bench.growth}, {"agent", bench.connectedAgent},
	}
	var chosen []section
	for name := range strings.SplitSeq(*only, ",") {
		at := slices.IndexFunc(sections, func(s section) bool { return s.name == name })
		if at < 0 {
			fmt.Fprintf(os.Stderr, "bench: no section %q; choose from %s\n", name, flag.Lookup("only").DefValue)
			os.Exit(2)
		}
		chosen = append(chosen, sections[at])
	}
	work := size{starts: 101, files: 200_000, rounds: 5, downloads: 31, roundLength: "1s", tunnels: 2000, units: 60, grants: 100, archived: 10_000, changed: 1000, projectFiles: 100_000, sources: 2000, turns: 21, rest: 30 * time.Second}
	if *quick {
		work = size{starts: 1, files: 200, rounds: 1, downloads: 1, roundLength: "20ms", tunnels: 20, units: 2, grants: 1, archived: 100, changed: 10, projectFiles: 200, sources: 20, turns: 1}
	}
	os.Exit(lab.Enter(func() (status int) {
		for _, s := range chosen {
			if !measure(s, bench{size: work, chart: *chart, bin: *bin, npmCache: *npmCache}, *peers) {
				status = 1
			}
		}
		return status
	}, "./bench/load"))
}

// measure runs a section in a lab of its own, and reports whether it worked.
func measure(s section, b bench, peers string) bool {
	t := &sectionRun{section: s.name}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer t.cleanUp()
		b.Lab, b.t = lab.New(t), t
		b.install()
		if _, err := os.Stat(peers); err == nil {
			b.peers = b.Reveal(peers)
			b.Setenv("PATH", b.Getenv("PATH")+":"+b.peers+"/bin")
		}
		// Children would otherwise get the soft limit, which is too low for the idle tunnels.
		var files syscall.Rlimit
		b.Must(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
		b.Must(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files))
		began := b.cpuTime()
		s.run(b)
		b.printStolen(began)
	}()
	<-done
	return !t.failed
}

// sectionRun gives the lab the methods of testing.T that it needs.
type sectionRun struct {
	section  string
	failed   bool
	cleanups []func()
}

func (t *sectionRun) Helper()          {}
func (t *sectionRun) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *sectionRun) Errorf(format string, args ...any) {
	t.failed = true
	fmt.Fprintf(os.Stderr, "%s: %s\n", t.section, fmt.Sprintf(format, args...))
}

func (t *sectionRun) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *sectionRun) Skipf(format string, args ...any) {
	fmt.Printf("skipped %s: %s\n", t.section, fmt.Sprintf(format, args...))
	runtime.Goexit()
}

func (t *sectionRun) cleanUp() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

// isInstalled reports whether a peer's programs are installed, and prints a line if they are not.
func (b bench) isInstalled(peer string, programs ...string) bool {
	for _, program := range programs {
		if b.Which(program) == "" {
			fmt.Printf("skipped %s: %s is not installed\n", peer, program)
			return false
		}
	}
	return true
}
