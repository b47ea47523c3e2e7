package diagnose

import (
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
)

// remedy returns the advice for a kernel that refused a namespace or a mount.
func (m machine) remedy() string {
	switch {
	case m.sysctl("kernel/unprivileged_userns_clone") == "0":
		return "allow user namespaces with `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case m.inSandbox():
		return "this is a sandbox of lnk's, whose /proc is masked, so lnk can't make another in it; run lnk outside"
	case m.inPod:
		return "this pod" + m.findings() + " needs:\n" + m.podSettings()
	case m.inDocker() || m.inPodman():
		return "this container" + m.findings() + " must be started with other flags:\n" + m.containerFlags()
	case m.procMasked() || m.hasSeccompFilter():
		return "what started lnk" + m.findings() + " forbids it; if that is a container, start it with other flags:\n" + m.containerFlags() +
			"\nif it is a systemd service, leave out RestrictNamespaces, SystemCallFilter, ProtectKernelTunables and ProtectKernelLogs"
	case m.restrictedByAppArmor():
		return "AppArmor restricts user namespaces, as on Ubuntu 24.04; allow them to lnk alone with:\n  " + loadAppArmor(sanitize.Word(m.lnk))
	case m.lacksSetfcap():
		return "root needs CAP_SETFCAP to make a user namespace; keep that capability, or run lnk as another user"
	}
	return "see that the kernel has CONFIG_USER_NS, and that no chroot or outer sandbox forbids user namespaces"
}

// shortRemedy is the remedy itself where that is one command or two flags, and otherwise a pointer to it.
func (m machine) shortRemedy() string {
	const longest, seeDoctor = 135, "see `lnk doctor`"
	text := seeDoctor
	switch flags := m.flags(); {
	case m.sysctl("kernel/unprivileged_userns_clone") == "0":
		text = "run `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case m.inSandbox(), m.inPod:
	case m.inDocker() || m.inPodman():
		if len(flags) == 2 {
			text = "start this container with " + strings.Join(flags, " ") + " (" + seeDoctor + ")"
		}
	case m.procMasked() || m.hasSeccompFilter():
	case m.restrictedByAppArmor():
		text = "run `" + loadAppArmor(sanitize.Word(m.lnk)) + "`"
	}
	if len(text) > longest {
		return seeDoctor
	}
	return text
}

// findings lists the likely obstacles, in parentheses.
func (m machine) findings() string {
	var found []string
	if m.hasSeccompFilter() {
		found = append(found, "a seccomp filter")
	}
	if m.procMasked() {
		found = append(found, "a masked /proc")
	}
	if m.lacksSetfcap() {
		found = append(found, "root without CAP_SETFCAP")
	}
	if len(found) == 0 {
		return ""
	}
	return " (" + strings.Join(found, ", ") + ")"
}

// flags lists every flag that the container needs, including those that it already
// has, since a process can't read its own seccomp filter.
func (m machine) flags() []string {
	unmask := "systempaths=unconfined"
	if m.inPodman() {
		unmask = "'unmask=/proc/*'" // which leaves /sys masked
	}
	flags := []string{"--security-opt seccomp=lnk-seccomp.json", "--security-opt " + unmask}
	switch {
	case m.restrictedByAppArmor():
		flags = append(flags, "--security-opt apparmor=lnk")
	case m.hasAppArmor():
		flags = append(flags, "--security-opt apparmor=unconfined")
	case m.confinedBySELinux():
		flags = append(flags, "--security-opt label=disable")
	}
	if m.lacksSetfcap() {
		flags = append(flags, "--cap-add SETFCAP")
	}
	return flags
}

// containerFlags is the flags, and what else they take.
func (m machine) containerFlags() string {
	text := "  " + strings.Join(m.flags(), " ") + "\nmake that file with `lnk doctor profile seccomp > lnk-seccomp.json`"
	if m.restrictedByAppArmor() {
		text += "\nthe host must have loaded that AppArmor profile:\n  " + loadAppArmor("lnk")
	}
	if m.uid == 0 {
		text += "\nprefer --user to root, who can write the host's /proc/sys once it is unmasked"
	}
	return text
}

func (m machine) podSettings() string {
	appArmor := "{type: Unconfined}"
	if m.restrictedByAppArmor() {
		appArmor = "{type: Localhost, localhostProfile: lnk}"
	}
	settings := "  hostUsers: false\n  securityContext: {runAsNonRoot: true, procMount: Unmasked, seccompProfile: {type: Unconfined}, appArmorProfile: " + appArmor + "}"
	if m.restrictedByAppArmor() {
		settings += "\nthe node must have loaded the profile of `lnk doctor profile apparmor`"
	}
	return settings + "\n`lnk sandbox render --format kubernetes --backend container` writes such a Job"
}

func loadAppArmor(lnk string) string {
	return lnk + " doctor profile apparmor | sudo tee /etc/apparmor.d/lnk && sudo apparmor_parser -r /etc/apparmor.d/lnk"
}

// lnkPath is an absolute path, because the AppArmor profile is for one installation and PATH may lead to another.
func lnkPath() string {
	if path, err := sibling.Lnk.Path(); err == nil {
		return path
	}
	return string(sibling.Lnk)
}
