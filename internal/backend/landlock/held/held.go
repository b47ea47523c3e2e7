//go:build linux

// Package held keeps the broker's copies of the sockets and inotify instances that it has made for a sandbox.
// It makes later calls on those copies, since a container's filter lets it borrow no descriptor.
// Nothing tells the broker when the sandbox closes one, so it looks from time to time.
package held

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/processes"
)

const (
	sweepInterval = time.Second
	// looksInTransit is how often a file may be missed while descriptors wait in a Unix socket, where no look finds them.
	looksInTransit = 120
)

// File is one such copy.
type File struct {
	FD int
	// Identity is the same for each descriptor of the file.
	Identity string
	// Process and Number are where the sandbox last had it.
	Process, Number int
	// isBusy is set while a call uses it. misses counts the sweeps in a row that did not find it.
	isBusy bool
	misses int
}

// Held returns f, so that a type which embeds it can be in a Table.
func (f *File) Held() *File { return f }

// Table has files of one kind. It is safe for concurrent use.
type Table[T interface{ Held() *File }] struct {
	Processes processes.Tree
	// Identify returns the identity of a process's descriptor, or any other text if that is not of this kind.
	Identify func(pid, number int) string
	// Few is how many files it holds before it brings the next sweep forward.
	Few int

	mu      sync.Mutex
	files   map[string]T
	sweepAt int
	timer   *time.Timer
}

// Link returns what /proc shows for a descriptor, such as "socket:[1234]".
func Link(pid, number int) string {
	link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, number))
	return link
}

// Add takes over a file, which is busy until Release.
func (t *Table[T]) Add(file T) {
	t.mu.Lock()
	if t.files == nil {
		t.files = map[string]T{}
	}
	file.Held().isBusy, t.files[file.Held().Identity] = true, file
	isCrowded := len(t.files) > max(t.sweepAt, t.Few)
	if t.timer == nil {
		t.timer = time.AfterFunc(sweepInterval, t.sweep)
	}
	t.mu.Unlock()
	if isCrowded {
		t.DropClosed()
	}
}

// Take returns a file for one call. Its error is missing if there is no such file, and busy if another call has it.
func (t *Table[T]) Take(identity string, missing, busy error) (none T, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	file, exists := t.files[identity]
	switch {
	case !exists:
		return none, missing
	case file.Held().isBusy:
		return none, busy
	}
	file.Held().isBusy, file.Held().misses = true, 0
	return file, nil
}

// Release follows Take or Add. If the broker is done with the file, it closes the copy.
func (t *Table[T]) Release(file T, isDone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if file.Held().isBusy = false; isDone {
		t.drop(file.Held())
	}
}

func (t *Table[T]) drop(f *File) {
	delete(t.files, f.Identity)
	_ = unix.Close(f.FD)
}

// DropClosed drops the files that the sandbox does not have just now, and reports whether there was one.
func (t *Table[T]) DropClosed() bool { return t.dropMissed(1) }

func (t *Table[T]) sweep() {
	// One look can miss a descriptor that is on its way to another process.
	t.dropMissed(2)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.files) == 0 {
		t.timer = nil
	} else {
		t.timer.Reset(sweepInterval)
	}
}

func (t *Table[T]) dropMissed(looks int) (dropped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	missing := map[string]*File{}
	for identity, file := range t.files {
		if f := file.Held(); !f.isBusy && t.Identify(f.Process, f.Number) != identity {
			missing[identity] = f
		}
	}
	if len(missing) > 0 && t.findElsewhere(missing) {
		looks = looksInTransit
	}
	for _, f := range missing {
		if f.misses++; f.misses >= looks {
			t.drop(f)
			dropped = true
		}
	}
	t.sweepAt = 2 * len(t.files)
	return dropped
}

// findElsewhere takes the files that any process has out of missing, and reports whether the rest could be in transit.
func (t *Table[T]) findElsewhere(missing map[string]*File) (anyInTransit bool) {
	for _, pid := range t.Processes.List() {
		thread, numbers := descriptorsOf(pid)
		for _, number := range numbers {
			if f := missing[t.Identify(thread, number)]; f != nil {
				f.Process, f.Number, f.misses = thread, number, 0
				if delete(missing, f.Identity); len(missing) == 0 {
					return false
				}
			}
			anyInTransit = anyInTransit || hasDescriptorsQueued(thread, number)
		}
	}
	return anyInTransit
}

// descriptorsOf returns a process's descriptors, and a thread that has them. The first thread has none once it has ended.
func descriptorsOf(pid int) (thread int, numbers []int) {
	if numbers = numbersIn(pid, "fd"); len(numbers) > 0 {
		return pid, numbers
	}
	for _, thread = range numbersIn(pid, "task") {
		if numbers = numbersIn(thread, "fd"); len(numbers) > 0 {
			break
		}
	}
	return thread, numbers
}

func numbersIn(pid int, folder string) (numbers []int) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/%s", pid, folder))
	for _, entry := range entries {
		number, _ := strconv.Atoi(entry.Name())
		numbers = append(numbers, number)
	}
	return numbers
}

func hasDescriptorsQueued(pid, number int) bool {
	// The fdinfo of an epoll or an inotify instance can be long.
	if !strings.HasPrefix(Link(pid, number), "socket:") {
		return false
	}
	info, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/%d", pid, number))
	_, count, isUnixSocket := bytes.Cut(info, []byte("\nscm_fds: "))
	return isUnixSocket && !bytes.HasPrefix(count, []byte("0"))
}
