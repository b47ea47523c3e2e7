package landlock

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// StartIsolated calls start on a thread that has no capability, can't gain one, and is in a Landlock domain that restricts no file.
// A process that it starts inherits all that. So the runner, which makes calls for a sandbox, has no more privilege than that
// sandbox, and can't trace any process but its own descendants. From ABI 6 on, it can't signal another one either.
func StartIsolated(start func() error) error {
	result := make(chan error)
	go startOnSpareThread(start, result)
	return <-result
}

func startOnSpareThread(start func() error, result chan<- error) {
	// The thread is not unlocked, so it ends with this goroutine.
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// The main thread never ends, so keep it busy while another thread takes over.
		defer runtime.UnlockOSThread()
		result <- StartIsolated(start)
		return
	}
	if err := isolateThread(); err != nil {
		result <- err
		return
	}
	result <- start()
}

// isolateThread makes its own system calls, since go-landlock would add C code to each program that uses the Go API.
func isolateThread() error {
	// A domain must handle some right, and no sandbox can make a block device anyway.
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_REFER}
	if ABI() >= abiScopes {
		attributes.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return os.NewSyscallError("landlock_create_ruleset", errno)
	}
	defer unix.Close(int(ruleset))
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open /", err)
	}
	defer unix.Close(root)
	everywhere := unix.LandlockPathBeneathAttr{Allowed_access: unix.LANDLOCK_ACCESS_FS_REFER, Parent_fd: int32(root)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&everywhere)), 0, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_add_rule", errno)
	}
	var none [2]unix.CapUserData
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])); err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}
