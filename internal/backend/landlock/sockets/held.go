//go:build linux

package sockets

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/processes"
)

const (
	sweepInterval = time.Second
	// firstSweepAt is how many sockets are held before the next sweep is brought forward.
	firstSweepAt = 256
)

// socket is one that the sandbox has, and that is not yet connected or listening.
type socket struct {
	fd           int
	inode        uint64
	family, kind int
	// process and number are where the sandbox last had it.
	process, number int
	// bound is the TCP address that the caller has asked for, and port the real one.
	bound netip.AddrPort
	port  uint16

	isOnlyIPv6 bool

	// isBusy is set while a call uses it. misses counts the sweeps in a row that did not find it.
	isBusy bool
	misses int
}

// heldSockets are the broker's copies. Nothing tells the broker when the sandbox closes a socket, so it looks from time to time.
type heldSockets struct {
	processes processes.Tree
	mu        sync.Mutex
	byInode   map[uint64]*socket
	sweepAt   int
	timer     *time.Timer
}

// add takes a socket that is busy.
func (h *heldSockets) add(k *socket) {
	h.mu.Lock()
	h.byInode[k.inode] = k
	isCrowded := len(h.byInode) > max(h.sweepAt, firstSweepAt)
	if h.timer == nil {
		h.timer = time.AfterFunc(sweepInterval, h.sweep)
	}
	h.mu.Unlock()
	if isCrowded {
		h.dropClosed(1)
	}
}

// take returns a socket for one call, or missing if the broker has no copy.
func (h *heldSockets) take(inode uint64, missing error) (*socket, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	k := h.byInode[inode]
	switch {
	case k == nil:
		return nil, missing
	case k.isBusy:
		return nil, unix.EALREADY
	}
	k.isBusy, k.misses = true, 0
	return k, nil
}

// release follows take or add. If the broker is done with the socket, it closes the copy.
func (h *heldSockets) release(k *socket, isDone bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if k.isBusy = false; isDone {
		h.drop(k)
	}
}

func (h *heldSockets) drop(k *socket) {
	delete(h.byInode, k.inode)
	_ = unix.Close(k.fd)
}

func (h *heldSockets) sweep() {
	// One look can miss a descriptor that is on its way to another process.
	h.dropClosed(2)
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.byInode) == 0 {
		h.timer = nil
	} else {
		h.timer.Reset(sweepInterval)
	}
}

// dropClosed drops the sockets that the sandbox has not had for that many looks, and reports whether there was one.
func (h *heldSockets) dropClosed(looks int) (dropped bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	missing := map[string]*socket{}
	for _, k := range h.byInode {
		if k.isBusy {
			continue
		}
		if link := fmt.Sprintf("socket:[%d]", k.inode); link != descriptorAt(k.process, k.number) {
			missing[link] = k
		}
	}
	if len(missing) > 0 {
		h.findElsewhere(missing)
	}
	for _, k := range slices.Collect(maps.Values(missing)) {
		if k.misses++; k.misses >= looks {
			h.drop(k)
			dropped = true
		}
	}
	h.sweepAt = 2 * len(h.byInode)
	return dropped
}

// findElsewhere takes the sockets that any process has out of missing.
func (h *heldSockets) findElsewhere(missing map[string]*socket) {
	for _, pid := range h.processes.List() {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		for _, entry := range entries {
			number, _ := strconv.Atoi(entry.Name())
			link := descriptorAt(pid, number)
			if k := missing[link]; k != nil {
				k.process, k.number, k.misses = pid, number, 0
				delete(missing, link)
			}
		}
	}
}

func descriptorAt(pid, number int) string {
	link, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, number))
	return link
}
