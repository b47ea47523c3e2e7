// Package diagnose explains why the container back end can't start a sandbox on this machine. It looks
// for the usual causes, such as an outer container, AppArmor or a sysctl, and adds a remedy to the error.
package diagnose

import (
	"errors"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
)

const (
	moreDescriptors = "start lnk where `ulimit -n` is higher, such as 1024"
	moreNamespaces  = "sudo sysctl -w user.max_user_namespaces=15000"
)

// ErrNoNamespaces matches an error that says that this machine gives lnk no namespaces, as opposed to one that may pass.
var ErrNoNamespaces = errors.New("lnk can't make user namespaces here")

// ShortRemedy returns a clause that fits in a notice, for an error that matches ErrNoNamespaces.
func ShortRemedy(err error) string {
	if errors.Is(err, syscall.ENOSPC) {
		return "run `" + moreNamespaces + "`"
	}
	return thisMachine().shortRemedy()
}

// FirstMounts explains an error from a runner that has its namespaces, and has yet to be told what to create.
// AppArmor and a masked /proc let a process make namespaces in which it can't mount.
func FirstMounts(err error) error {
	if !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.EACCES) && !errors.Is(err, syscall.ENOSYS) {
		return Runner(err)
	}
	return fault.New(fault.CannotConfine, "%w that it can use: %w", ErrNoNamespaces, err).Fix("%s", thisMachine().remedy())
}

// Namespaces explains an error from starting a process in new namespaces.
func Namespaces(err error) error {
	cause := err
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno
	}
	here := thisMachine()
	failure := fault.New(fault.CannotConfine, "%w: %w", ErrNoNamespaces, cause)
	switch {
	case errors.Is(err, syscall.EACCES) && !here.restrictedByAppArmor(), errors.Is(err, syscall.ENOEXEC):
		return NotAProgram(err)
	case errors.Is(err, syscall.ENOSPC):
		return failure.Fix("raise the limits, as in `%s` (it is %s); each sandbox takes three", moreNamespaces, here.sysctl("user/max_user_namespaces"))
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return fault.New(fault.CannotConfine, "%s can't be started: %w", sibling.Box, cause).Fix(moreDescriptors)
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM):
		return fault.New(fault.CannotConfine, "%s can't be started: %w", sibling.Box, cause).Fix("this user is out of processes or memory; end some and try again")
	}
	return failure.Fix("%s", here.remedy())
}

// NotAProgram explains the error for an lnk-box that the kernel would not execute.
func NotAProgram(err error) error {
	return fault.New(fault.CannotConfine, "%s can't be started: %w", sibling.Box, err).Fix("install lnk again")
}

// Runner adds a remedy to an error from the runner. libcontainer passes on the errors of its
// child processes only as text, so an errno has to be recognized by its message.
func Runner(err error) error {
	text := err.Error()
	known, isKnown := errors.AsType[*fault.Error](err)
	switch {
	case isKnown && known.Remedy != "":
		return err
	case strings.Contains(text, syscall.ENOSPC.Error()) && (strings.Contains(text, "unshare") || strings.Contains(text, "fork")):
		return Namespaces(syscall.ENOSPC)
	case strings.Contains(text, syscall.ENOSPC.Error()) && strings.HasPrefix(text, "mkdir "):
		return fault.New(fault.BadState, "%w", err).Fix("free some room in your home folder")
	case errors.Is(err, syscall.EMFILE):
		return fault.New(fault.CannotConfine, "%w", err).Fix(moreDescriptors)
	case strings.Contains(text, syscall.ENOSYS.Error()):
		return fault.New(fault.CannotConfine, "%w", err).Fix("lnk needs Linux 5.12 or later; if this is one, %s", thisMachine().remedy())
	case strings.Contains(strings.ToLower(text), syscall.EPERM.Error()), strings.Contains(text, "mounting proc"):
		return fault.New(fault.CannotConfine, "%w", err).Fix("%s", thisMachine().remedy())
	}
	return fault.New(fault.CannotConfine, "%w", err).Fix("`lnk doctor` tests everything that lnk needs")
}
