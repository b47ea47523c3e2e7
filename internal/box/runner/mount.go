//go:build linux

package runner

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openExactly opens a path that leads through no link. It may be one itself.
func openExactly(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// mountMaker returns a detached mount to put over target, or -1 if target needs none.
type mountMaker func(target int, info unix.Statx_t) (int, error)

// mountOver skips a path that is missing, or lies in a hidden folder.
func mountOver(path string, makeMount mountMaker) error {
	err := tryMountOver(path, makeMount)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

func tryMountOver(path string, makeMount mountMaker) error {
	target, err := openExactly(path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	var info unix.Statx_t
	if err := unix.Statx(target, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_NLINK, &info); err != nil {
		return err
	}
	mount, err := makeMount(target, info)
	if mount < 0 || err != nil {
		// The host replaced it again meanwhile, and that brings another event.
		if unix.Statx(target, "", unix.AT_EMPTY_PATH, unix.STATX_NLINK, &info) == nil && info.Nlink == 0 {
			return nil
		}
		return err
	}
	defer unix.Close(mount)
	return moveOnto(mount, target)
}

func moveOnto(mount, target int) error {
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func isMounted(info unix.Statx_t) bool { return info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 }

func isReadOnly(fd int) bool {
	var info unix.Statfs_t
	return unix.Fstatfs(fd, &info) == nil && info.Flags&unix.ST_RDONLY != 0
}

func sameCopy(target int, info unix.Statx_t) (int, error) {
	if isMounted(info) {
		return -1, nil
	}
	return clone(target, "", 0, unix.MountAttr{})
}

// readOnlyCopy leaves the mounts beneath as they are: a deeper grant may have made one writable.
func readOnlyCopy(target int, info unix.Statx_t) (int, error) {
	if isMounted(info) && isReadOnly(target) {
		return -1, nil
	}
	return clone(target, "", 0, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// nothing is an empty folder, or a device that can't be opened.
func nothing(target int, info unix.Statx_t) (int, error) {
	const closed = unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID
	if info.Mode&unix.S_IFMT != unix.S_IFDIR {
		if isMounted(info) && info.Mode&unix.S_IFMT == unix.S_IFCHR {
			return -1, nil
		}
		return clone(unix.AT_FDCWD, os.DevNull, 0, unix.MountAttr{Attr_set: closed})
	}
	var system unix.Statfs_t
	if isMounted(info) && unix.Fstatfs(target, &system) == nil && system.Type == unix.TMPFS_MAGIC && system.Flags&unix.ST_RDONLY != 0 {
		return -1, nil
	}
	return newTmpfs(closed, "mode=0")
}

// clone copies the mounts at path, and sets attributes on the first, or with AT_RECURSIVE on all.
func clone(dir int, path string, reach uint, attributes unix.MountAttr) (int, error) {
	mount, err := unix.OpenTree(dir, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH|reach, &attributes); err != nil {
		_ = unix.Close(mount)
		return -1, err
	}
	return mount, nil
}

// sealDevices keeps root, who owns the host's device nodes, from changing their modes.
func sealDevices() error {
	for _, name := range []string{"full", "null", "random", "tty", "urandom", "zero"} {
		if err := unix.MountSetattr(unix.AT_FDCWD, "/dev/"+name, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return &os.PathError{Op: "make read-only", Path: "/dev/" + name, Err: err}
		}
	}
	return nil
}
