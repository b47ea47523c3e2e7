//go:build linux

package runner

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/abspath"
	"github.com/lnk-sandbox/lnk/internal/guard"
	"github.com/lnk-sandbox/lnk/internal/plain"
)

// pollInterval serves when the user's inotify quota is spent.
const pollInterval = 20 * time.Millisecond

// watchFlags add to a folder's mask, since it may be watched for two reasons.
const watchFlags = unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_MASK_ADD

// events says when a guarded path, or a folder above one, may have changed.
type events struct {
	fd     int // -1 without inotify
	notice func(string)
	// masks has the folders to watch, and paths what matters in them.
	masks map[string]uint32
	paths map[string]bool
	// whole are the folders in which everything matters.
	whole map[string]bool
	// worktreesChanged holds one signal at most.
	worktreesChanged chan struct{}

	mu       sync.Mutex
	dirs     map[int32]string
	complete bool
	// configs are the protected git configs whose refusal is yet to be explained.
	configs map[string]bool
	// removed says of each protected path whether the host has removed it.
	removed map[string]bool
}

func newEvents(g *guard.Guard, notice func(string)) *events {
	const appearances = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_DELETE | unix.IN_MOVED_FROM
	e := &events{
		fd: -1, notice: notice, masks: map[string]uint32{}, paths: map[string]bool{}, whole: map[string]bool{},
		dirs: map[int32]string{}, configs: map[string]bool{}, removed: map[string]bool{}, worktreesChanged: make(chan struct{}, 1),
	}
	for _, rule := range g.Rules {
		e.paths[rule.Path] = true
		if rule.Hold == guard.ReadOnly && !rule.Placeholder {
			e.removed[rule.Path] = false
		}
		for dir := range abspath.Parents(rule.Path) {
			e.masks[dir] |= appearances
			e.paths[dir] = true
			if dir == rule.Top {
				break
			}
		}
		switch {
		case rule.Hold == guard.Inert:
			e.masks[rule.Path] |= appearances | unix.IN_CLOSE_WRITE
			e.masks[rule.Path+"/hooks"] |= appearances
			e.whole[rule.Path+"/hooks"] = true
			for _, name := range []string{"hooks", "config", "config.worktree", "commondir"} {
				e.paths[rule.Path+"/"+name] = true
			}
		case rule.Hold == guard.Absent:
			e.masks[rule.Path] |= appearances // in case it appears as another run's placeholder
			e.whole[rule.Path] = true
		case filepath.Base(rule.Path) == "config":
			e.configs[rule.Path] = true
		}
	}
	if len(e.masks) > 0 {
		e.fd, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	}
	return e
}

// arm watches the folders that exist by now.
func (e *events) arm() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.complete = true
	for dir, mask := range e.masks {
		watch, err := unix.InotifyAddWatch(e.fd, dir, mask|watchFlags)
		if err == nil {
			e.dirs[int32(watch)] = dir
		} else if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
			e.complete = false
		}
	}
}

// wait returns after a change that matters, or after limit unless that is 0.
func (e *events) wait(limit time.Duration) {
	if !e.complete {
		limit = pollInterval
	}
	deadline := time.Now().Add(limit)
	for limit == 0 || time.Now().Before(deadline) {
		timeout := -1
		if limit != 0 {
			timeout = int(time.Until(deadline).Milliseconds()) + 1
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(e.fd), Events: unix.POLLIN}}, timeout)
		if e.read() == changed {
			return
		}
	}
}

type outcome int

const (
	none outcome = iota
	unrelated
	changed
)

// close reads what is left, and lets go of the inotify instance.
//
// Whoever drops the last reference to one waits out a grace period, which is as
// long as the rest of a short run. So the last reference is left in the queue of
// a socket that nothing else refers to, where the kernel's collector finds it.
func (e *events) close() {
	for e.read() != none {
	}
	if pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(e.fd, pair[1]), nil, 0)
	}
}

func (e *events) read() outcome {
	e.mu.Lock()
	defer e.mu.Unlock()
	var buffer [16 << 10]byte
	n, err := unix.Read(e.fd, buffer[:])
	if err != nil {
		return none
	}
	result := unrelated
	for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent; {
		watch, mask, size := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:]), binary.NativeEndian.Uint32(rest[12:])
		name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:][:size], "\x00")
		rest = rest[unix.SizeofInotifyEvent+size:]
		dir := e.dirs[int32(watch)]
		if mask&(unix.IN_Q_OVERFLOW|unix.IN_IGNORED) != 0 || e.paths[filepath.Join(dir, string(name))] || e.whole[dir] {
			result = changed
		}
		if mask&unix.IN_Q_OVERFLOW != 0 || concernsWorktrees(dir, string(name)) {
			select {
			case e.worktreesChanged <- struct{}{}:
			default:
			}
		}
		e.explain(filepath.Join(dir, string(name)), mask)
	}
	return result
}

// explain tells the user, once for each path, what an event means for them.
func (e *events) explain(path string, mask uint32) {
	// Git renames its lock over the config, and deletes it only if that failed.
	if config, isLock := strings.CutSuffix(path, ".lock"); isLock && mask&unix.IN_DELETE != 0 && e.configs[config] {
		delete(e.configs, config)
		e.notice(fmt.Sprintf("git could not change %s, which is protected since it can make git run programs; change it outside the sandbox, or allow it with --write %s",
			config, plain.Word(config)))
	}
	switch removed, protected := e.removed[path]; {
	case protected && mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0:
		e.removed[path] = true
	case removed:
		delete(e.removed, path)
		e.notice(fmt.Sprintf("%s is protected, and was removed from outside and then made again; if that was not your editor or git, the sandbox made it, so read it before you use it", path))
	}
}
