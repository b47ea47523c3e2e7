//go:build linux

package broker

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/disk"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/ledger"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/pidfile"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/processes"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/internal/undo/recorder"
	"github.com/lnk-sandbox/lnk/oci"
)

// Options describe the sandbox that a Broker serves.
type Options struct {
	Config *oci.Config
	Rules  *rules.Rules
	Mode   Mode
	// InitPID is the sandbox's init, whose mount namespace the broker enters.
	InitPID int
	// View is set if the sandbox has no namespaces. The broker then resolves every path through it, and shows only the Processes in /proc.
	// Others serve the calls that are not on files.
	View      *view.View
	Processes processes.Tree
	Others    []trap.Trap
	// Runnable serves only to explain why Landlock refuses a program.
	Runnable view.Runnable
	// NetworkTables give the files of /proc/net by their names, unless the sandbox may see the host's.
	NetworkTables map[string]func() string
	// Ledger is the folder that records what sandboxes did to repositories. Journal is a private one for the files that a checkout replaces.
	Ledger, Journal string
	// StateFolders contain the HOMEs of other sandboxes, to which git must not be led.
	StateFolders []string
	// Current returns the config in force, whose hosts may have changed since the start.
	Current func() (*oci.Config, error)
	Deputy  Deputy // makes calls from a process in the caller's user namespace
	// Host shows the processes that pid files may name.
	Host pidfile.Host
	// Undo is nil if no changes are recorded.
	Undo *recorder.Settings
	// Report and Ask are called on one goroutine, and may block. A Question with no changes withdraws the one with its ID.
	Report func(event.Event)
	Ask    func(event.Question)
}

// Broker serves one sandbox.
type Broker struct {
	Options
	listener seccomp.Listener
	handlers map[uint32]handler
	// programs are the files and folders that may be executed, or nil if all may.
	programs []string
	// programFiles are the files among them, and beneath them, in a writable root.
	programFiles func() map[inode]bool

	ledger   *ledger.Ledger
	disks    *disk.Source
	recorder *recorder.Recorder
	// proc is the /proc of the broker's own pid namespace, ownFDs its self/fd, and hostRoot the root outside the sandbox.
	proc, ownFDs, hostRoot, mountNamespace, journalStore int
	ownMounts                                            func() ([]*mountinfo.Info, error)
	procDevice, socketDevice                             func() uint64

	pool
	locks
	reporter
	lostReplies
	ownTemporaries
	notGitApply
	postgresServers
	watchers    watchers
	terminals   terminals
	sharedUmask sharedUmask
	// detoured has the threads whose calls are being redirected.
	detoured sync.Map
	// modes is locked for reading while a call changes a file's metadata, and for writing while the recorder has widened a mode.
	modes sync.RWMutex
	// answers maps the ID of a Question to the user's answer, a bool.
	answers sync.Map
	// lingering is locked for reading while the broker still has a copy of a descriptor that it has sent; see sendFD.
	lingering sync.RWMutex

	// These change only under the exclusive lock.
	stages       []*stage
	hasStages    atomic.Bool
	checkouts    []*checkout
	approved     map[approvedContent]bool
	lastQuestion int
}

// New prepares a broker, and its first thread. Call it once the sandbox's mounts are in place.
func New(o Options) (*Broker, error) {
	b := &Broker{Options: o, handlers: map[uint32]handler{}, approved: map[approvedContent]bool{}}
	b.watched = map[uint64]bool{}
	for _, trapped := range trappedCalls(o.Mode) {
		b.handlers[trapped.number] = trapped.serve
	}
	b.addOtherHandlers()
	var failures [6]error
	const folder = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	b.proc, failures[0] = unix.Open("/proc", folder, 0)
	b.ownFDs, failures[1] = unix.Open("/proc/self/fd", folder, 0)
	b.hostRoot, failures[2] = unix.Open("/", folder, 0)
	if o.View == nil {
		b.mountNamespace, failures[3] = unix.Open(fmt.Sprintf("/proc/%d/ns/mnt", o.InitPID), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	} else {
		failures[3] = unix.Chdir("/proc")
	}
	b.ledger, failures[4] = ledger.Open(o.Ledger)
	b.journalStore, failures[5] = unix.Open(o.Journal, folder, 0)
	if err := errors.Join(failures[:]...); err != nil {
		return nil, fmt.Errorf("starting the file broker: %w", err)
	}
	b.disks = disk.NewSource(b.ledger)
	if o.View != nil {
		b.disks.View = o.View
		b.watchers.Processes, b.watchers.Identify, b.watchers.Few = o.Processes, watcherAt, fewWatchers
	}
	b.disks.Remember(o.Rules.FoldersWithRules())
	b.ownMounts = sync.OnceValues(func() ([]*mountinfo.Info, error) { return b.mountsOf("thread-self") })
	b.procDevice = sync.OnceValue(func() uint64 {
		var info unix.Stat_t
		_ = unix.Stat("/proc", &info)
		return info.Dev
	})
	b.grants = hostGrants(o.Config, o.Rules)
	b.started = time.Now()
	b.startReporting()
	if err := errors.Join(b.announcePresence(), b.startRecorder(), b.startPool()); err != nil {
		return nil, fmt.Errorf("starting the file broker: %w", err)
	}
	return b, nil
}

// Serve starts to answer the calls that come to the listener. programs are what [commands] allows, if it limits them.
func (b *Broker) Serve(listener seccomp.Listener, programs []string) {
	b.listener, b.programs, b.programFiles = listener, programs, sync.OnceValue(b.findProgramFiles)
	listener.WakeOnSameCPU()
	b.serving.Store(true)
	b.addReceiver()
}

// Finish completes what is still staged and sends the last events. Call it once no process of the sandbox is left.
func (b *Broker) Finish() {
	b.mutex.RLock()
	hasWork := len(b.stages)+len(b.checkouts) > 0
	b.mutex.RUnlock()
	if hasWork {
		done := make(chan struct{})
		b.submit(func(w *worker) {
			defer close(done)
			w.finishClosedStages()
			w.abortCheckouts(func(co *checkout) bool { return co.isWaiting })
			w.exclusively(func(c *call) { c.pruneCheckouts("") })
		})
		<-done
	}
	b.stopRecorder()
	b.stopReporting()
}

func (b *Broker) mountsOf(process string) ([]*mountinfo.Info, error) {
	fd, err := unix.Openat(b.proc, process+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "mountinfo")
	defer file.Close()
	return mountinfo.GetMountsFromReader(file, nil)
}

// Mode says which calls the broker must see, and which of them it may pass to the kernel.
type Mode struct {
	// LandlockBacked is set if Landlock refuses every write outside the rules' free areas, even a truncation.
	LandlockBacked bool
	// ChecksReads is set if something is hidden. Landlock can't enforce that, since execve needs its right to read.
	ChecksReads bool
	// Nested is set if the command may have namespaces, and so mounts and a root, of its own.
	Nested bool
	// Traces is set if failed reads and program starts are reported too.
	Traces bool
	// MakesWrites is set if the broker makes some allowed writes itself, rather than passing them all to the kernel.
	MakesWrites bool
	// AsRoot is set if the command is to believe that it can change its ids, and the owners of files.
	AsRoot bool
	// ChecksDescriptors is set if no read-only mount keeps a descriptor for reading from changing the times or flags of a file that the policy protects.
	ChecksDescriptors bool
	// HasView is set if the sandbox has no mounts of its own, so that the broker serves every call that takes a path.
	HasView bool
}

// ModeOf returns the mode of a sandbox.
func ModeOf(config *oci.Config, r *rules.Rules, plan landlock.Plan, trace bool) Mode {
	if plan.Alone {
		return Mode{HasView: true, ChecksDescriptors: true, ChecksReads: true, MakesWrites: true, Traces: trace}
	}
	return Mode{
		LandlockBacked: plan.Truncates, ChecksReads: r.ChecksReads(), Nested: config.Policy.Commands.UserNamespaces, Traces: trace,
		MakesWrites: !plan.Truncates || len(hostGrants(config, r)) > 0 || config.Policy.Image.Writable && !r.IsFree("/"),
		AsRoot:      config.Policy.Image.AsRoot, ChecksDescriptors: config.Policy.Commands.UserNamespaces || r.HasUserProtections(),
	}
}

// IsNeeded reports whether mounts alone would leave the sandbox wider than its config.
func IsNeeded(config *oci.Config) bool {
	r := rules.New(config)
	return r.ChecksReads() || len(hostGrants(config, r)) > 0
}

// hostGrants returns the outermost writable folders of the host in which rules apply.
func hostGrants(config *oci.Config, r *rules.Rules) []string {
	var grants []string
	for _, mount := range config.Runtime.Mounts {
		if oci.MountAccess(mount) == oci.Write && !r.IsFree(mount.Destination) && grantAbove(grants, mount.Destination) == "" {
			grants = append(grants, mount.Destination)
		}
	}
	return slices.Clip(grants)
}
