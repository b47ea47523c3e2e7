//go:build linux

// Command filecalls makes random raw file system calls. It prints each call with its result, and after each round the
// tree that the calls left. The output depends only on the arguments and on how the calls are answered.
//
//	filecalls -seed N -rounds N [-openat2-path] [-searchable] FOLDER    FOLDER is an absolute path that does not exist yet
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// firstDescriptor is the lowest descriptor that a random call can get or name.
const firstDescriptor = 32

func main() {
	log.SetFlags(0)
	seed := flag.Uint64("seed", 1, "the seed of the random choices")
	rounds := flag.Int("rounds", 1, "how many fresh trees to work on")
	openat2Path := flag.Bool("openat2-path", false, "also call openat2 with O_PATH")
	searchable := flag.Bool("searchable", false, "keep every folder readable and searchable, and its path within PATH_MAX")
	flag.Parse()
	if !filepath.IsAbs(flag.Arg(0)) {
		log.Fatal("give the absolute path of a new folder")
	}
	runtime.LockOSThread()
	refuseCapabilities()
	reserveLowDescriptors()

	out, memory := bufio.NewWriter(os.Stdout), newMemory()
	for number := range *rounds {
		r := round{random: rand.New(rand.NewPCG(*seed, uint64(number))), out: out, memory: memory, openat2Path: *openat2Path, searchable: *searchable}
		r.run(filepath.Join(flag.Arg(0), fmt.Sprint(number)))
	}
	check(out.Flush())
}

func refuseCapabilities() {
	var sets [2]unix.CapUserData
	check(unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
	if sets[0].Effective|sets[1].Effective != 0 {
		log.Fatal("this process has capabilities; drop them with setpriv")
	}
}

// reserveLowDescriptors makes descriptor numbers independent of how many the Go runtime has opened.
func reserveLowDescriptors() {
	time.Sleep(time.Millisecond) // The first timer makes the runtime open its poller.
	for {
		if fd := must(unix.Dup(unix.Stderr)); fd >= firstDescriptor {
			check(unix.Close(fd))
			return
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[V any](value V, err error) V {
	check(err)
	return value
}
