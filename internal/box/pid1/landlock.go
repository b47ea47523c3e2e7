//go:build linux

package pid1

import (
	"errors"
	"fmt"
	"os"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/landlock"
	"github.com/lnk-sandbox/lnk/oci"
)

// restrict applies Landlock to this thread. Mounts decide what is read and
// written; Landlock holds what they can't.
func restrict(config *oci.Config, program string, streams []int) error {
	plan, err := landlock.For(config.Policy, landlock.ABI())
	if err != nil {
		return err
	}
	writes := when(plan.Writes, ll.AccessFSWriteFile) | when(plan.Truncates, ll.AccessFSTruncate)
	everywhere := writes | when(plan.Renames, ll.AccessFSRefer)
	attributes := ll.RulesetAttr{
		HandledAccessFS: everywhere | when(plan.Programs, ll.AccessFSExecute) | when(plan.Sockets, ll.AccessFSResolveUnix),
		Scoped:          when(plan.Scopes, ll.ScopeAbstractUnixSocket|ll.ScopeSignal),
	}
	if attributes == (ll.RulesetAttr{}) {
		return nil
	}
	fd, err := ll.LandlockCreateRuleset(&attributes, 0)
	if err != nil {
		return os.NewSyscallError("landlock_create_ruleset", err)
	}
	defer unix.Close(fd)
	rules := ruleset(fd)
	if plan.Writes {
		// The standard streams lie on the host's mounts, which are not beneath this root.
		err = rules.allow(everywhere, "/")
		rules.allowWritableStreams(writes, streams)
	}
	if plan.Sockets {
		err = errors.Join(err, rules.allow(ll.AccessFSResolveUnix, config.Policy.Files.Sockets...))
	}
	if plan.Programs {
		err = errors.Join(err, rules.allow(ll.AccessFSExecute, programs(config.Policy.Commands, program)...))
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("landlock_restrict_self", ll.LandlockRestrictSelf(fd, 0))
}

func when(wanted bool, access uint64) uint64 {
	if wanted {
		return access
	}
	return 0
}

type ruleset int

// allow skips paths that are not there: what is missing can't be used.
func (r ruleset) allow(access uint64, paths ...string) error {
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		err = r.allowFD(access, fd)
		_ = unix.Close(fd)
		if err != nil {
			return fmt.Errorf("landlock rule for %s: %w", path, err)
		}
	}
	return nil
}

func (r ruleset) allowFD(access uint64, fd int) error {
	return ll.LandlockAddPathBeneathRule(int(r), &ll.PathBeneathAttr{AllowedAccess: access, ParentFd: fd}, 0)
}

// allowWritableStreams keeps `> /dev/stdout` working when that is a file.
func (r ruleset) allowWritableStreams(access uint64, streams []int) {
	for _, fd := range streams {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE != unix.O_RDONLY {
			_ = r.allowFD(access, fd) // pipes and sockets take no rule, and need none
		}
	}
}
