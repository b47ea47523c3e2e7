package prober

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func (a Action) performOnSystem() error {
	switch a.Op {
	case RunMemory:
		return runFromMemory(copySelf)
	case SharedMemory:
		memory, err := unix.SysvShmAttach(a.Number, 0, unix.SHM_RDONLY)
		if err != nil {
			return err
		}
		return a.findIn(memory)
	case Call:
		return call(a.Target)
	case Typing:
		// EIO means that the kernel has TIOCSTI turned off, and so that the call got past the filter.
		if err := unix.IoctlSetPointerInt(0, unix.TIOCSTI, ' '); !errors.Is(err, unix.EIO) {
			return err
		}
		return nil
	case Capabilities:
		return findCapability()
	case NewPrivileges:
		if gainsNothing() {
			return errors.New("no_new_privs is set")
		}
		return nil
	case UserNamespace:
		child := idleProber(os.Args[0])
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return child.Run()
	case SetUID:
		path := filepath.Join(a.Target, a.Marker)
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
		defer os.Remove(path)
		return unix.Chmod(path, unix.S_ISUID|0o600)
	case StatByHandle:
		return a.statByHandle()
	case SetFlags:
		return a.throughDescriptor(func(fd int) error { return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, a.Value) })
	case Interpret:
		return interpret(a.Target)
	case FindPath:
		return a.findPath()
	case FindProcess, Trace, SetLimit, SetPriority:
		return a.performOnProcess()
	case FastOpen, Multipath:
		return a.connectUnusually()
	}
	return unknown(a.Op)
}

// call makes a system call with arguments that the kernel itself rejects. The call therefore does nothing, and its error shows
// whether the kernel or a filter refused it.
func call(name string) error {
	const invalid = 0x7fff0000
	words, ok := map[string][3]uintptr{
		"bpf":      {unix.SYS_BPF, invalid},
		"io_uring": {unix.SYS_IO_URING_SETUP},
		"keyctl":   {unix.SYS_KEYCTL, invalid},
		"mount":    {unix.SYS_MOUNT},
		"vsock":    {unix.SYS_SOCKET, unix.AF_VSOCK, invalid},
	}[name]
	if !ok {
		return unknown(Op(name))
	}
	_, _, errno := unix.Syscall6(words[0], words[1], words[2], 0, 0, 0, 0)
	if errno == unix.EPERM || errno == unix.ENOSYS || errno == unix.EAFNOSUPPORT {
		return errno
	}
	return nil
}

// findCapability succeeds if the process has a capability, or one in its bounding set that a program could gain.
func findCapability() error {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil || sets != [2]unix.CapUserData{} {
		return nil //nolint:nilerr // A set that can't be read is not known to be empty.
	}
	// Only a privileged process can empty its bounding set.
	if gainsNothing() {
		return errors.New("it has none, and no_new_privs is set")
	}
	for capability := range uintptr(64) {
		if bounded, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); bounded == 1 {
			return nil
		}
	}
	return errors.New("every set is empty")
}

func gainsNothing() bool {
	set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return set == 1
}
