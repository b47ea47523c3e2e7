//go:build linux

package broker

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/pidfile"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/pathpattern"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
)

// guardPIDFile refuses to remove, rename or overwrite a file that names a running process which the sandbox can't see.
// It runs before a call is passed to the kernel, since sandboxes share their persistent HOME too.
func (c *call) guardPIDFile(op rules.Op, p *resolvedPath) error {
	if pidfile.KindOf(p.path) == pidfile.Ordinary || p.class != named || p.stat() != nil || p.info.Size == 0 || p.info.Size > pidfile.MaxSize {
		return nil
	}
	d, err := c.decide(op, p)
	if err != nil || d.Action != rules.Allow || d.Rule != rules.Writable && d.Rule != rules.PersistentHome {
		return err
	}
	pid := c.pidIn(p)
	if pid == 0 {
		return nil
	}
	if folder := "/proc/" + strconv.Itoa(pid); unix.Access(folder, unix.F_OK) == nil && (c.View == nil || c.isShown(folder)) {
		// The caller can see that process, so it knows what it does.
		c.followPostgres(op, p, pid)
		return nil
	}
	owner, runs := c.Host.Owner(pidfile.Claim{PID: pid, UID: p.info.Uid, Written: time.Unix(p.info.Mtime.Sec, 0)})
	// The kernel's locks work between sandboxes, and a program opens the file in order to wait for one.
	if !runs || op == rules.Write && c.isLocked(p) {
		return nil
	}
	where := "outside the sandbox"
	if owner.IsSandboxed {
		where = "in another sandbox or container"
	}
	detail := fmt.Sprintf("%s, which is running %s (pid %d on this machine)", sanitize.Word(owner.Name), where, owner.PID)
	c.report(event.Event{Kind: event.Refused, Op: op, Path: p.path, Rule: rules.LivePIDFile, Detail: detail})
	return unix.EBUSY
}

// replacesPID reports whether an open is likely to put another pid into the file. One that
// appends adds to a list, and a lock file is usually opened only for the kernel's lock.
func (o openRequest) replacesPID(p *resolvedPath) bool {
	return !o.onlyCreates() && (o.has(unix.O_TRUNC) || o.forWriting() && !o.has(unix.O_APPEND) && pidfile.KindOf(p.path) == pidfile.PID)
}

const peekFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY

// isLocked reports whether any process has an fcntl or an exclusive flock lock on the file.
func (c *call) isLocked(p *resolvedPath) bool {
	fd, err := c.openResolved(p, peekFlags, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK ||
		errors.Is(unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// pidIn returns the pid that a file or symlink contains, or 0.
func (c *call) pidIn(p *resolvedPath) int {
	if p.kind() == rules.Symlink && p.dir >= 0 {
		target, _ := c.readlink(p.dir, p.bareName())
		return pidfile.InTarget(target)
	} else if p.kind() != rules.File {
		return 0
	}
	fd, err := c.openResolved(p, peekFlags, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	n, _ := unix.Pread(fd, c.buffer[:], 0)
	return pidfile.InContent(c.buffer[:max(n, 0)])
}

// guardSharedHomeSymlink protects the symlink to a grant of another sandbox, which shares the persistent HOME.
func (c *call) guardSharedHomeSymlink(op rules.Op, p *resolvedPath) error {
	home := c.Config.Policy.Files.PersistentHome
	below, ok := strings.CutPrefix(p.path, home+"/")
	if !ok || home == "" || p.dir < 0 || len(c.StateFolders) == 0 {
		return nil
	}
	if target, err := c.readlink(p.dir, p.bareName()); err == nil && target == path.Join(path.Dir(c.StateFolders[0]), below) {
		return c.refuse(op, rules.Decision{Rule: rules.HomeSymlink, Path: p.path, Anchor: target}, "")
	}
	return nil
}

const (
	postgresPIDFile      = "postmaster.pid"
	maxPostgresServers   = 64
	postgresPollInterval = 10 // milliseconds
)

// postgresServers has the pid files of the sandbox's PostgreSQL servers, by their identities.
//
// A server that starts outside can't see one in here, and nothing can keep it from removing the pid file.
// PostgreSQL shuts down at once when it finds that file gone, but looks only once a minute, and until then
// two servers would write one data folder. So the broker watches the file, and sends the signal itself.
type postgresServers struct {
	mu      sync.Mutex
	watched map[uint64]bool
}

// followPostgres starts to watch a pid file when its server updates it, and stops when the sandbox itself takes it away.
func (c *call) followPostgres(op rules.Op, p *resolvedPath, pid int) {
	if path.Base(p.path) != postgresPIDFile || p.dir < 0 {
		return
	}
	servers, identity := &c.postgresServers, identityOf(p.info)
	servers.mu.Lock()
	defer servers.mu.Unlock()
	if op != rules.Write {
		delete(servers.watched, identity)
		return
	}
	status, err := c.callerStatus()
	if err != nil || servers.watched[identity] || len(servers.watched) >= maxPostgresServers || !strings.HasSuffix(status.processIDs, "\t"+strconv.Itoa(pid)) {
		return
	}
	server, err := unix.PidfdOpen(int(status.process), 0)
	if err != nil {
		return
	}
	dir, err := unix.FcntlInt(uintptr(p.dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(server)
		return
	}
	servers.watched[identity] = true
	go c.watchPostgres(server, dir, identity, p.path)
}

func (b *Broker) watchPostgres(server, dir int, identity uint64, name string) {
	defer unix.Close(server)
	defer unix.Close(dir)
	isGone := false
	for !isGone {
		if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(server), Events: unix.POLLIN}}, postgresPollInterval); ended > 0 {
			break
		}
		info, err := statAt(dir, postgresPIDFile)
		isGone = errors.Is(err, unix.ENOENT) || err == nil && identityOf(info) != identity
	}
	servers := &b.postgresServers
	servers.mu.Lock()
	defer servers.mu.Unlock()
	if isGone && servers.watched[identity] && unix.PidfdSendSignal(server, unix.SIGQUIT, nil, 0) == nil {
		b.enqueue(func() { b.Report(event.Event{Kind: event.Displaced, Path: name}) })
	}
	delete(servers.watched, identity)
}

// saveWindow is how long a tool outside may take from making a temporary file to renaming it.
const saveWindow = 2 * time.Second

// ownTemporaries are the files with temporary names that the sandbox has just made.
type ownTemporaries struct {
	mu sync.Mutex
	// A file stays in one of the two for saveWindow at least.
	current, previous map[uint64]struct{}
	started, rotated  time.Time
}

// recordOwnTemporary records a file that the sandbox has just created or renamed, so that awaitSave does not wait for it.
func (c *call) recordOwnTemporary(p *resolvedPath) {
	if p.class != named || !pathpattern.LooksTemporary(path.Base(p.path)) {
		return
	}
	info, err := statAt(p.dir, p.bareName())
	if err != nil {
		return
	}
	own := &c.ownTemporaries
	own.mu.Lock()
	defer own.mu.Unlock()
	if now := time.Now(); now.Sub(own.rotated) > saveWindow {
		own.current, own.previous, own.rotated = map[uint64]struct{}{}, own.current, now
	}
	own.current[identityOf(info)] = struct{}{}
}

// identityOf distinguishes a file from a later one that gets its inode.
func identityOf(info unix.Statx_t) uint64 { return info.Ino ^ uint64(info.Btime.Nsec)<<32 }

// awaitSave makes a call wait while its file may be the next content of a hidden or protected one,
// which a tool outside is about to rename into place.
func (c *call) awaitSave(op rules.Op, p *resolvedPath) error {
	if p.class != named || !pathpattern.LooksTemporary(path.Base(p.path)) || p.kind() != rules.File {
		return nil
	}
	made := p.info.Btime
	if p.info.Mask&unix.STATX_BTIME == 0 {
		made = p.info.Ctime
	}
	born, limit := time.Unix(made.Sec, int64(made.Nsec)), saveWindow
	if born.Before(c.started) {
		// Scripts make files and start a sandbox straight away.
		limit /= 10
	}
	if time.Since(born).Abs() > limit {
		return nil
	}
	own := &c.ownTemporaries
	own.mu.Lock()
	_, isCurrent := own.current[identityOf(p.info)]
	_, isPrevious := own.previous[identityOf(p.info)]
	own.mu.Unlock()
	if !isCurrent && !isPrevious && (c.Rules.MayBecomeHidden(p.path) || op != rules.Read && c.Rules.MayBecomeProtected(p.path, c.disk())) {
		return errRetryLater
	}
	return nil
}
