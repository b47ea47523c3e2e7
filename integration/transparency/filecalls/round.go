//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A round is short, because random calls soon wear a tree down until most calls fail.
const callsPerRound = 150

// round is a series of calls on a fresh tree.
//
// The tree lies below two read-only folders, the fence, which contain none of the names that calls use. A path climbs
// at most two levels before it names something, and never ends at the fence. So no call changes anything outside the
// tree, wherever renames and symlinks lead it.
type round struct {
	random      *rand.Rand
	out         *bufio.Writer
	memory      *memory
	openat2Path bool
	searchable  bool

	tree  string
	fence []uint64 // the inodes of the fence
	open  []int    // the descriptors that calls may use
}

func (r *round) run(folder string) {
	fmt.Fprintf(r.out, "round in %s\n", folder)
	r.plant(folder)
	for range callsPerRound {
		r.memory.reset()
		r.closeDeepFiles()
		pick(r, operations...)(r)
	}
	for _, fd := range r.open {
		check(unix.Close(fd))
	}
	r.list(unix.AT_FDCWD, r.tree, "tree")
}

// closeDeepFiles closes each file, other than a folder, whose path is longer than PATH_MAX. The
// kernel can't tell a sandbox's broker which file that is, so only what it is open for is allowed.
func (r *round) closeDeepFiles() {
	r.open = slices.DeleteFunc(r.open, func(fd int) bool {
		var stat unix.Stat_t
		_, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
		return errors.Is(err, unix.ENAMETOOLONG) && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR && unix.Close(fd) == nil
	})
}

// plant makes the tree, enters it, and opens the first descriptors.
func (r *round) plant(folder string) {
	unix.Umask(0o022)
	r.tree = folder + "/fence/tree"
	check(os.MkdirAll(r.tree, 0o755))
	for _, path := range []string{folder, folder + "/fence"} {
		var stat unix.Stat_t
		check(unix.Stat(path, &stat))
		check(unix.Chmod(path, 0o555))
		r.fence = append(r.fence, stat.Ino)
	}
	for _, dir := range []string{"", "/dir", "/dir/dir", "/sub"} {
		check(os.MkdirAll(r.tree+dir, 0o755))
		check(unix.Chdir(r.tree + dir))
		r.furnish()
		r.keep(".", pick(r, unix.O_RDONLY, unix.O_PATH))
	}
	check(unix.Chdir(r.tree))
	r.keep("file", unix.O_RDWR)
	r.keep("dir/file", unix.O_RDONLY)
	r.keep("to-file", unix.O_PATH|unix.O_NOFOLLOW)
	r.keep(".", unix.O_TMPFILE|unix.O_RDWR)
	check(unix.Mkdir("deleted", 0o755))
	r.keep("deleted", unix.O_RDONLY)
	check(unix.Rmdir("deleted"))
	for name, mode := range map[string]uint32{"no-search": 0o600, "no-write": 0o500, "no-read": 0o300} {
		check(unix.Mkdir(name, 0o755))
		check(os.WriteFile(name+"/file", []byte(name), 0o644))
		if r.searchable {
			mode |= unix.S_IRUSR | unix.S_IXUSR
		}
		check(unix.Chmod(name, mode))
	}
	if r.oneIn(3) && !r.searchable {
		r.descendPastPathMax()
	}
}

// furnish fills the working directory.
func (r *round) furnish() {
	check(os.WriteFile("file", []byte("first contents"), 0o644))
	check(os.WriteFile(notUTF8, []byte("other contents"), 0o644))
	check(unix.Mkdir("empty", 0o755))
	for _, name := range []string{".", "file", "empty"} {
		check(unix.Setxattr(name, "user.a", []byte("first value"), 0))
	}
	check(unix.Mkfifo("fifo", 0o644))
	for name, target := range map[string]string{
		"to-file": "file", "to-dir": "dir/", "absolute": r.tree + "/dir", "dangling": "new", "loop": "loop", "up": "../sub",
	} {
		check(unix.Symlink(target, name))
	}
}

// descendPastPathMax enters a folder whose absolute path is longer than PATH_MAX.
func (r *round) descendPastPathMax() {
	for range unix.PathMax/len(deepName) + 1 {
		check(unix.Mkdir(deepName, 0o755))
		check(unix.Chdir(deepName))
	}
	check(unix.Mkdir("dir", 0o755))
	r.furnish()
	r.keep(".", unix.O_RDONLY)
}

func (r *round) keep(path string, flags int) {
	r.open = append(r.open, must(unix.Open(path, flags, 0o644)))
}

// call makes a system call and prints it. It reports whether the call succeeded.
func (r *round) call(name string, args ...argument) (result int, ok bool) {
	var values [6]uintptr
	texts := make([]string, len(args))
	for i, arg := range args {
		values[i], texts[i] = arg.value, arg.text
	}
	number, known := numbers[name]
	if !known {
		if number, known = legacyNumbers[name]; !known {
			return 0, false // This architecture has only the call's *at form.
		}
	}
	// The call is printed first, so that the output shows one that never returns.
	fmt.Fprintf(r.out, "%s(%s) = ", name, strings.Join(texts, ", "))
	check(r.out.Flush())
	value, errno := uintptr(0), unix.EAGAIN
	// A rename or a mount anywhere on the machine can make openat2's restricted lookup of ".." fail with EAGAIN.
	for try := 0; try < 100 && errno == unix.EAGAIN; try++ {
		value, _, errno = unix.Syscall6(number, values[0], values[1], values[2], values[3], values[4], values[5])
	}
	if errno != 0 {
		fmt.Fprintln(r.out, unix.ErrnoName(errno))
		return 0, false
	}
	fmt.Fprintln(r.out, value)
	return int(value), true
}

func (r *round) oneIn(n int) bool { return r.random.IntN(n) == 0 }

func pick[V any](r *round, choices ...V) V { return choices[r.random.IntN(len(choices))] }

// someOf combines flags, each of which has a chance of one in n.
func (r *round) someOf(n int, flags ...int) (combined int) {
	for _, flag := range flags {
		if r.oneIn(n) {
			combined |= flag
		}
	}
	return combined
}
