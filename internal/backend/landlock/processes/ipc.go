//go:build linux

package processes

import (
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// IPC gives a sandbox System V objects of its own. The broker creates each without a key, and allows calls on those alone.
type IPC struct {
	mu    sync.Mutex
	kinds []*objectKind
}

// objectKind is shared memory, semaphores or message queues.
type objectKind struct {
	// get and control are the calls that create and change an object. The others take its id.
	get, control uint32
	others       []uint32
	// flagsArg is the argument of get that has the flags, and commandArg that of control which has the command.
	flagsArg, commandArg int
	// listing are the commands that take an index into the kernel's table, in place of an id.
	listing []int
	// keys has the sandbox's key for each of its objects, by id.
	keys map[int]int
}

// NewIPC returns an IPC with no objects.
func NewIPC() *IPC {
	const info = 3 // IPC_INFO. The numbers after it are those of STAT, INFO and STAT_ANY.
	return &IPC{kinds: []*objectKind{
		{unix.SYS_SHMGET, unix.SYS_SHMCTL, []uint32{unix.SYS_SHMAT}, 2, 1, []int{info, 13, 14, 15}, map[int]int{}},
		{unix.SYS_SEMGET, unix.SYS_SEMCTL, []uint32{unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP}, 2, 2, []int{info, 18, 19, 20}, map[int]int{}},
		{unix.SYS_MSGGET, unix.SYS_MSGCTL, []uint32{unix.SYS_MSGSND, unix.SYS_MSGRCV}, 1, 1, []int{info, 11, 12, 13}, map[int]int{}},
	}}
}

// Traps returns the rules for the calls on such objects. POSIX message queues have names that can't be kept apart, so there are none.
func (ipc *IPC) Traps() []trap.Trap {
	traps := []trap.Trap{{Trap: seccomp.Trap{Call: unix.SYS_MQ_OPEN, Errno: unix.ENOSYS}}, {Trap: seccomp.Trap{Call: unix.SYS_MQ_UNLINK, Errno: unix.ENOSYS}}}
	serving := func(number uint32, serve trap.Handler) {
		traps = append(traps, trap.Serving(number, nil, func(c trap.Caller) (int, error) {
			ipc.mu.Lock()
			defer ipc.mu.Unlock()
			return serve(c)
		}))
	}
	for _, kind := range ipc.kinds {
		serving(kind.get, kind.serveGet)
		serving(kind.control, kind.serveControl)
		for _, number := range kind.others {
			serving(number, kind.serveUse)
		}
	}
	return traps
}

func (k *objectKind) serveGet(c trap.Caller) (int, error) {
	const ownerOnly = ^0o077
	key, flags := c.Int(0), c.Int(k.flagsArg)
	if key != unix.IPC_PRIVATE {
		for id, known := range k.keys {
			if known == key && flags&unix.IPC_CREAT != 0 && flags&unix.IPC_EXCL != 0 {
				return 0, unix.EEXIST
			} else if known == key {
				return id, nil
			}
		}
		if flags&unix.IPC_CREAT == 0 {
			return 0, unix.ENOENT
		}
	}
	args := [3]uintptr{unix.IPC_PRIVATE, uintptr(c.Arg(1))}
	args[k.flagsArg] = uintptr(flags & ownerOnly)
	id, _, errno := unix.Syscall(uintptr(k.get), args[0], args[1], args[2])
	if errno != 0 {
		return 0, errno
	}
	k.keys[int(id)] = key
	return int(id), nil
}

func (k *objectKind) serveUse(c trap.Caller) (int, error) {
	if !k.isOwn(c.Int(0)) {
		return 0, unix.EINVAL
	}
	return 0, trap.ErrPassToKernel
}

// isOwn is also true of shared memory that was removed while it is attached. X11's clients leave that for the server to attach.
func (k *objectKind) isOwn(id int) bool {
	if _, isOwn := k.keys[id]; isOwn || k.get != unix.SYS_SHMGET {
		return isOwn
	}
	const removed = 0o1000 // SHM_DEST
	var segment unix.SysvShmDesc
	_, err := unix.SysvShmCtl(id, unix.IPC_STAT, &segment)
	return err == nil && int(segment.Cpid) == os.Getpid() && segment.Perm.Mode&removed != 0
}

func (k *objectKind) serveControl(c trap.Caller) (int, error) {
	const newLayout = 0x100 // IPC_64
	switch command := c.Int(k.commandArg) &^ newLayout; {
	case !k.isOwn(c.Int(0)) || slices.Contains(k.listing, command):
		return 0, unix.EINVAL
	case command == unix.IPC_RMID:
		return 0, k.remove(c.Int(0))
	}
	return 0, trap.ErrPassToKernel
}

func (k *objectKind) remove(id int) error {
	delete(k.keys, id)
	// IPC_RMID is 0, whichever argument has the command.
	if _, _, errno := unix.Syscall(uintptr(k.control), uintptr(id), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Close removes the objects that are left.
func (ipc *IPC) Close() {
	ipc.mu.Lock()
	defer ipc.mu.Unlock()
	for _, kind := range ipc.kinds {
		for _, id := range slices.Collect(maps.Keys(kind.keys)) {
			_ = kind.remove(id) // It fails only if the object is gone.
		}
	}
}
