//go:build linux

package container

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
)

// isMountedByLibcontainer reports whether libcontainer makes a mount, rather than bindAll.
func isMountedByLibcontainer(m specs.Mount) bool {
	return abspath.Within(m.Destination, "/proc") || abspath.Within(m.Destination, "/dev")
}

// bindAll puts the mounts into root, which libcontainer then takes over as a whole.
//
// It works on descriptors and follows no symlink, so another sandbox can't swap a
// source after it was resolved. Mounts that cross into the sandbox's user
// namespace are locked there. It also takes a tenth of libcontainer's time.
func bindAll(mounts []specs.Mount, scratch, root string) error {
	// A recursive bind of the home folder would otherwise copy everything that is mounted here so far.
	if err := mount("", scratch, "", unix.MS_UNBINDABLE, ""); err != nil {
		return err
	}
	rootFD, err := openWithoutSymlinks(root)
	if err != nil {
		return err
	}
	defer unix.Close(rootFD)
	var hidingMounts []int
	defer func() { proc.CloseFDs(hidingMounts) }()
	for _, m := range mounts {
		if isMountedByLibcontainer(m) {
			continue
		}
		detached, err := newDetachedMount(m)
		if err == nil {
			err = attach(detached, rootFD, m.Destination)
			if m.Type == "tmpfs" && oci.MountAccess(m) == oci.Hide {
				hidingMounts = append(hidingMounts, detached)
			} else {
				_ = unix.Close(detached)
			}
		}
		if err != nil {
			return fmt.Errorf("mounting %s: %w", m.Destination, err)
		}
	}
	// These become read-only last, since lnk's own grants beneath them needed mount points.
	for _, hiding := range hidingMounts {
		if err := unix.MountSetattr(hiding, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return os.NewSyscallError("mount_setattr", err)
		}
	}
	return mount("", scratch, "", unix.MS_PRIVATE, "")
}

// newDetachedMount creates a mount that is not attached anywhere yet.
func newDetachedMount(m specs.Mount) (int, error) {
	attributes := uint64(unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV)
	if slices.Contains(m.Options, "noexec") || slices.Contains(m.Options, "rnoexec") {
		attributes |= unix.MOUNT_ATTR_NOEXEC
	}
	if m.Type == "tmpfs" {
		return newTmpfs(attributes, m.Options...)
	}
	if oci.MountAccess(m) != oci.Write {
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	source, err := unix.Openat2(unix.AT_FDCWD, m.Source, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		return -1, fmt.Errorf("%s was replaced by a symlink while the sandbox started", m.Source)
	} else if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	// Without private propagation, what the host mounts there later would appear inside, writable.
	return clone(source, "", unix.AT_RECURSIVE, unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE})
}

// newTmpfs applies the options that have a value, such as mode=1777.
func newTmpfs(attributes uint64, options ...string) (int, error) {
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for _, option := range options {
		if key, value, ok := strings.Cut(option, "="); ok {
			err = errors.Join(err, unix.FsconfigSetString(context, key, value))
		}
	}
	if err := errors.Join(err, unix.FsconfigCreate(context)); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attributes))
}

func attach(detached, root int, destination string) error {
	var info unix.Stat_t
	if err := unix.Fstat(detached, &info); err != nil {
		return err
	}
	target, err := mountPoint(root, destination, info.Mode&unix.S_IFMT == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return moveOnto(detached, target)
}

// mountPoint opens name beneath root, and creates it and its parents if they are missing.
func mountPoint(root int, name string, folder bool) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH}
	fd, err := unix.Openat2(root, "."+name, how)
	if !errors.Is(err, unix.ENOENT) || name == "/" {
		return fd, err
	}
	parent, err := mountPoint(root, path.Dir(name), true)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if folder {
		err = unix.Mkdirat(parent, path.Base(name), 0o755)
	} else {
		err = unix.Mknodat(parent, path.Base(name), unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return -1, err
	}
	return unix.Openat2(parent, path.Base(name), how)
}
