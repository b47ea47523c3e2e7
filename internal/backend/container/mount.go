//go:build linux

package container

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/host/device"
	"github.com/lnk-sandbox/lnk/oci"
)

// openWithoutSymlinks opens a path whose parents are not symlinks. The last element may be one.
func openWithoutSymlinks(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// mountReadOnly skips a path that is missing, or is in a hidden folder. It leaves
// the mounts beneath as they are, since a deeper grant may have made one writable.
func mountReadOnly(path string) error {
	target, err := openWithoutSymlinks(path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(target)
	mount, err := clone(target, "", 0, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	return moveOnto(mount, target)
}

func moveOnto(mount, target int) error {
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// clone copies the mounts at path, and sets attributes on the first, or with AT_RECURSIVE on all.
func clone(dir int, path string, recursion uint, attributes unix.MountAttr) (int, error) {
	mount, err := unix.OpenTree(dir, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|recursion, &attributes); err != nil {
		_ = unix.Close(mount)
		return -1, err
	}
	return mount, nil
}

// ownedDevices returns the host's device nodes that the user may own: the granted ones, and for root all.
func ownedDevices(config *oci.Config) (names []string) {
	if uid, _ := config.User(); uid == 0 {
		names = strings.Fields(device.Standard)
	}
	for _, granted := range config.Runtime.Linux.Devices {
		names = append(names, granted.Path)
	}
	return names
}

// makeDevicesReadOnly keeps the owner of the host's device nodes from changing their modes. They can still be written.
func makeDevicesReadOnly(names []string) error {
	for _, name := range names {
		if err := unix.MountSetattr(unix.AT_FDCWD, name, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return &os.PathError{Op: "make read-only", Path: name, Err: err}
		}
	}
	return nil
}
