// Package diagnose says why this machine won't let lnk confine, and what would mend it.
package diagnose

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/sibling"
)

// Namespaces explains an error from starting a process in new namespaces.
func Namespaces(err error) error {
	cause := err
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno
	}
	failure := fault.New(fault.CannotConfine, "lnk can't make user namespaces here: %w", cause)
	switch {
	case errors.Is(err, syscall.EACCES) && !restrictedByAppArmor(), errors.Is(err, syscall.ENOEXEC):
		return fault.New(fault.CannotConfine, "%s can't be started: %w", sibling.Box, err).Fix("install lnk again")
	case errors.Is(err, syscall.ENOSPC):
		return failure.Fix("raise the limits, as in `sudo sysctl -w user.max_user_namespaces=15000` (it is %s); each sandbox takes three", sysctl("user/max_user_namespaces"))
	case errors.Is(err, syscall.EAGAIN), errors.Is(err, syscall.ENOMEM):
		return failure.Fix("this user is out of processes or memory; end some and try again")
	}
	return failure.Fix("%s", remedy())
}

// Runner adds a remedy to an error of lnk-box's, where the kernel's refusal has a usual cause.
func Runner(err error) error {
	text := err.Error()
	switch {
	case strings.Contains(text, "was ended") || strings.Contains(text, "; "):
		return err
	case strings.Contains(text, syscall.ENOSPC.Error()) && (strings.Contains(text, "unshare") || strings.Contains(text, "fork")):
		return Namespaces(syscall.ENOSPC)
	case strings.Contains(text, syscall.ENOSYS.Error()):
		return fault.New(fault.CannotConfine, "%w", err).Fix("lnk needs Linux 5.12 or later; if this is one, %s", remedy())
	case strings.Contains(strings.ToLower(text), syscall.EPERM.Error()), strings.Contains(text, "mounting proc"):
		return fault.New(fault.CannotConfine, "%w", err).Fix("%s", remedy())
	}
	return fault.New(fault.CannotConfine, "%w", err).Fix("`lnk doctor` tries each thing that lnk needs")
}

func remedy() string {
	switch {
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		return "allow them with `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case inContainer():
		return "a container must allow them: start it with " + ContainerFlags
	case restrictedByAppArmor():
		return "AppArmor restricts them, as on Ubuntu 24.04; allow them to lnk alone with:\n" + appArmorCommand()
	}
	return "see that the kernel has CONFIG_USER_NS, and that no seccomp filter, chroot or outer sandbox forbids them (in lnk's own: --user-namespaces)"
}

// ContainerFlags are what `docker run` or `podman run` needs for lnk to confine inside.
const ContainerFlags = "--security-opt seccomp=unconfined --security-opt systempaths=unconfined --security-opt apparmor=unconfined"

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(value))
}

func restrictedByAppArmor() bool {
	return sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1"
}

func inContainer() bool {
	for _, marker := range []string{"/.dockerenv", "/run/.containerenv"} {
		if _, err := os.Stat(marker); err == nil {
			return true
		}
	}
	return os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}

func appArmorCommand() string {
	dir, _ := sibling.Dir()
	profile := fmt.Sprintf(`abi <abi/4.0>, profile lnk %q flags=(unconfined) { userns, }`, dir+"/{lnk,lnk-box}")
	return "  echo " + plain.Word(profile) + " | sudo tee /etc/apparmor.d/lnk && sudo apparmor_parser -r /etc/apparmor.d/lnk"
}
