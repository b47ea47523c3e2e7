//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
)

// nameRights are the rights to add and remove names.
const nameRights = ll.AccessFSRemoveDir | ll.AccessFSRemoveFile | ll.AccessFSMakeChar | ll.AccessFSMakeDir | ll.AccessFSMakeReg |
	ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeBlock | ll.AccessFSMakeSym

// confinedThread is the thread from which every command is forked. Landlock and the broker's filter apply to that thread alone,
// so the init's main thread stays outside the commands' Landlock domain, and all commands share one domain and one listener.
type confinedThread chan func()

func (t confinedThread) run(job func()) {
	done := make(chan struct{})
	t <- func() {
		defer close(done)
		job()
	}
	<-done
}

// startConfinedThread may be called only when all mounts are in place. programs are for the broker's trace.
func (p *initProcess) startConfinedThread(programs []string) (err error) {
	p.confined = make(confinedThread)
	go func() {
		runtime.LockOSThread()
		for job := range p.confined {
			job()
		}
	}()
	p.confined.run(func() { err = p.confineThread(programs) })
	return err
}

// confineThread applies the rules that all commands share to this thread, and sends its file calls to the broker if there is one.
func (p *initProcess) confineThread(programs []string) error {
	hasBroker := p.plan.Traps != nil
	shared := layer{plan: p.plan.Landlock, isShared: true, sockets: p.plan.Sockets, limitsWrites: hasBroker, writable: p.plan.FreeAreas}
	open := shared.open
	if p.plan.Landlock.Alone {
		open = p.openLayerAlone
	}
	if err := apply(open); err != nil || !hasBroker {
		return err
	}
	listener, err := p.plan.Traps.Listen()
	if err != nil {
		return err
	}
	defer unix.Close(listener.FD)
	fields := proc.RunnerFields{Interruptible: listener.Interruptible, Programs: programs}
	return p.runner.Send(proc.Message{Op: proc.OpListener, RunnerFields: fields, FDs: []int{listener.FD}})
}

// commandLayer has the rules that depend on a command: which programs it may start and, with no broker, which streams it may open again.
func (p *initProcess) commandLayer(programs []string, streams [3]int) layer {
	return layer{plan: p.plan.Landlock, programs: programs, limitsWrites: p.plan.Traps == nil, writable: []string{"/"}, streams: streams[:]}
}

// layer describes a Landlock ruleset. The shared one restricts sockets and signals, and a command's own restricts programs.
type layer struct {
	plan                        landlock.Plan
	isShared, limitsWrites      bool
	writable, sockets, programs []string
	streams                     []int
}

// openLayerAlone returns the shared ruleset of the Landlock back end. The broker makes every other call, so it only lets programs start.
func (p *initProcess) openLayerAlone() (int, error) {
	const run = ll.AccessFSExecute | ll.AccessFSReadFile
	plan := p.plan.Landlock
	fd, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{
		HandledAccessFS: run | ll.AccessFSReadDir | ll.AccessFSWriteFile | ll.AccessFSRefer | nameRights |
			when(plan.Truncates, ll.AccessFSTruncate) | when(plan.Sockets, ll.AccessFSResolveUnix),
		HandledAccessNet: when(plan.TCP, ll.AccessNetBindTCP|ll.AccessNetConnectTCP),
		Scoped:           when(plan.Scopes, ll.ScopeAbstractUnixSocket|ll.ScopeSignal),
	}, 0)
	if err != nil {
		return -1, os.NewSyscallError("landlock_create_ruleset", err)
	}
	p.files.view.Place("/") // A rule needs the view's own folder to exist.
	if err := ruleset(fd).allowAll(run, p.plan.Runnable, view.OpenOnHost); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// apply restricts the calling thread with a ruleset.
func apply(open func() (int, error)) error {
	fd, err := open()
	if err != nil || fd < 0 {
		return err
	}
	defer unix.Close(fd)
	return os.NewSyscallError("landlock_restrict_self", ll.LandlockRestrictSelf(fd, 0))
}

// open returns the ruleset's descriptor, or -1 if it would restrict nothing.
func (l layer) open() (int, error) {
	plan := l.plan
	fileWrites := when(l.limitsWrites && plan.Writes, ll.AccessFSWriteFile|when(plan.Truncates, ll.AccessFSTruncate))
	writes := when(fileWrites != 0, fileWrites|nameRights)
	execute, connect := when(!l.isShared && plan.Programs, ll.AccessFSExecute), when(l.isShared && plan.Sockets, ll.AccessFSResolveUnix)
	// A layer that restricts files at all forbids renaming across folders, unless it allows that by name.
	rename := when(plan.Renames && writes|execute|connect != 0, ll.AccessFSRefer)
	attributes := ll.RulesetAttr{
		HandledAccessFS: writes | execute | connect | rename,
		Scoped:          when(l.isShared && plan.Scopes, ll.ScopeAbstractUnixSocket|ll.ScopeSignal),
	}
	if attributes == (ll.RulesetAttr{}) {
		return -1, nil
	}
	fd, err := ll.LandlockCreateRuleset(&attributes, 0)
	if err != nil {
		return -1, os.NewSyscallError("landlock_create_ruleset", err)
	}
	set := ruleset(fd)
	if writes == 0 {
		err = set.allow(rename, "/")
	} else {
		err = set.allow(writes|rename, l.writable...)
		// The standard streams are on the host's mounts, which are not beneath this root. A broker opens them itself.
		set.allowWritableStreams(fileWrites, l.streams)
	}
	if err = errors.Join(err, set.allow(connect, l.sockets...), set.allowReal(execute, l.programs...)); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func when(wanted bool, access uint64) uint64 {
	if wanted {
		return access
	}
	return 0
}

type ruleset int

// allow skips paths that don't exist.
func (r ruleset) allow(access uint64, paths ...string) error {
	return r.allowAll(access, paths, openPath)
}

// allowReal also skips a path that now leads through a symlink. A program that was replaced, as by an upgrade, is still allowed.
func (r ruleset) allowReal(access uint64, paths ...string) error {
	return r.allowAll(access, paths, openRealPath)
}

func (r ruleset) allowAll(access uint64, paths []string, open func(string) (int, error)) error {
	if access == 0 {
		return nil
	}
	for _, path := range paths {
		fd, err := open(path)
		if err != nil {
			continue
		}
		err = r.allowFD(access, fd)
		if _ = unix.Close(fd); err != nil {
			return fmt.Errorf("landlock rule for %s: %w", path, err)
		}
	}
	return nil
}

func openPath(path string) (int, error) { return unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0) }

// openRealPath does without openat2's RESOLVE_NO_SYMLINKS, since in a container the init's own filter may deny that call.
func openRealPath(path string) (int, error) {
	fd, err := openPath(path)
	if err != nil {
		return -1, err
	}
	if real, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)); real != path {
		return -1, errors.Join(unix.ELOOP, unix.Close(fd))
	}
	return fd, nil
}

func (r ruleset) allowFD(access uint64, fd int) error {
	return ll.LandlockAddPathBeneathRule(int(r), &ll.PathBeneathAttr{AllowedAccess: access, ParentFd: fd}, 0)
}

// allowWritableStreams keeps `> /dev/stdout` working when that is a file.
func (r ruleset) allowWritableStreams(access uint64, streams []int) {
	for _, fd := range streams {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY {
			_ = r.allowFD(access, fd) // pipes and sockets accept no rule, and need none
		}
	}
}
