package landlock

import (
	"errors"
	"os"
	"runtime"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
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

func isolateThread() error {
	// A domain must handle some right, and no sandbox can make a block device anyway.
	attributes := ll.RulesetAttr{HandledAccessFS: ll.AccessFSMakeBlock | ll.AccessFSRefer}
	if ABI() >= abiScopes {
		attributes.Scoped = ll.ScopeAbstractUnixSocket | ll.ScopeSignal
	}
	ruleset, err := ll.LandlockCreateRuleset(&attributes, 0)
	if err != nil {
		return os.NewSyscallError("landlock_create_ruleset", err)
	}
	defer unix.Close(ruleset)
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open /", err)
	}
	defer unix.Close(root)
	var none [2]unix.CapUserData
	return errors.Join(
		os.NewSyscallError("landlock_add_rule", ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: ll.AccessFSRefer, ParentFd: root}, 0)),
		os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)),
		os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])),
		os.NewSyscallError("landlock_restrict_self", ll.LandlockRestrictSelf(ruleset, 0)))
}
