//go:build linux

package broker

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

// maxPathLength bounds the paths that a command can build by changing folder again and again.
const maxPathLength = 16 * unix.PathMax

// locateAndLock sets the class and path of p to those of fd, and locks that path until the attempt ends.
func (c *call) locateAndLock(p *resolvedPath, fd int, readOnly bool) (err error) {
	for {
		if p.class, p.path, err = c.locate(fd); err != nil || readOnly || p.path == "" {
			return err
		}
		if took, err := c.lockPath(p.path); !took || err != nil {
			return err
		}
	}
}

// locate finds the path by which the sandbox's own mounts lead to a file.
func (c *call) locate(fd int) (fileClass, string, error) {
	where, name, err := c.locateOnHost(fd)
	where, name = nameInView(c.View, where, name)
	return where, name, err
}

// locateOnHost differs from locate only if there is a view.
func (c *call) locateOnHost(fd int) (where fileClass, name string, err error) {
	if where, name, err = c.locateAsIs(fd); where == descriptorOnly {
		c.withReadSearch(func() { where, name, err = c.locateAsIs(fd) })
	}
	return where, name, err
}

func (c *call) locateAsIs(fd int) (fileClass, string, error) {
	info, err := statAt(fd, "")
	if err != nil {
		return descriptorOnly, "", err
	}
	shown, err := c.readlink(c.ownFDs, strconv.Itoa(fd))
	switch {
	case errors.Is(err, unix.ENAMETOOLONG) && kindOf(info.Mode) == rules.Folder:
		return c.locateDeepFolder(fd)
	case err != nil && info.Nlink == 0:
		return unlinked, "", nil
	case err != nil:
		return descriptorOnly, "", nil //nolint:nilerr // a file whose path is too long for the kernel to report allows only what its descriptor does
	case !strings.HasPrefix(shown, "/"):
		return commandOwned, "", nil
	}
	found, err := statPath(shown)
	if err == nil && sameFileAndMount(found, info) {
		return named, shown, nil
	}
	if again, _ := c.readlink(c.ownFDs, strconv.Itoa(fd)); again != shown {
		return descriptorOnly, "", errPathChanged
	}
	if last, isDeleted := strings.CutSuffix(shown, deletedSuffix); isDeleted && !errors.Is(err, unix.EACCES) {
		switch {
		case mountAround(last) == info.Mnt_id:
			return unlinked, last, nil
		case info.Nlink == 0 && strings.HasPrefix(last, "/memfd:"):
			return commandOwned, "", nil
		case info.Nlink == 0:
			return unlinked, "", nil
		}
	}
	if c.Mode.Nested {
		where, name := c.locateInOtherMount(shown, info)
		return where, name, nil
	}
	return descriptorOnly, "", nil
}

func statPath(name string) (unix.Statx_t, error) {
	fd, err := openNoSymlinks(unix.AT_FDCWD, name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return unix.Statx_t{}, err
	}
	defer unix.Close(fd)
	return statAt(fd, "")
}

// mountAround returns the ID of the mount on which a path would be.
func mountAround(name string) uint64 {
	for dir := range abspath.Parents(name) {
		if info, err := statPath(dir); err == nil {
			return info.Mnt_id
		}
	}
	return 0
}

// locateInOtherMount serves a file on a mount of the command's own, which may show any of the sandbox's folders anywhere.
func (c *call) locateInOtherMount(shown string, info unix.Statx_t) (fileClass, string) {
	own, err := c.ownMounts()
	theirs, _ := c.mountsOf(strconv.Itoa(int(c.Thread)))
	i := slices.IndexFunc(theirs, func(m *mountinfo.Info) bool { return uint64(m.ID) == info.Mnt_id })
	if err != nil || i < 0 {
		return descriptorOnly, ""
	}
	mount, isOwnDevice := theirs[i], false
	for _, m := range own {
		if m.Major != mount.Major || m.Minor != mount.Minor {
			continue
		}
		isOwnDevice = true
		// Some end of the path that is shown lies within the mount. The inode says which.
		for start := range len(shown) + 1 {
			if start < len(shown) && shown[start] != '/' {
				continue
			}
			if inDevice := path.Join(mount.Root, shown[start:]); abspath.Within(inDevice, m.Root) {
				name := path.Join(m.Mountpoint, strings.TrimPrefix(inDevice, m.Root))
				if found, err := statPath(name); err == nil && sameFile(found, info) {
					return named, name
				}
			}
		}
	}
	// An overlay reads and writes other folders, which the rules would not see.
	if isOwnDevice || mount.FSType == "overlay" {
		return descriptorOnly, ""
	}
	return commandOwned, ""
}

// locateDeepFolder serves a folder whose path is too long for the kernel to report, by looking for it in each parent.
func (c *call) locateDeepFolder(fd int) (fileClass, string, error) {
	below := ""
	for len(below) < maxPathLength {
		info, err := statAt(fd, "")
		if err != nil {
			return descriptorOnly, "", err
		}
		if fd, err = c.closeLater(unix.Openat(fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0)); err != nil {
			return descriptorOnly, "", err
		}
		name, err := nameIn(fd, info)
		if err != nil {
			return descriptorOnly, "", err
		}
		below = "/" + name + below
		if _, err := c.readlink(c.ownFDs, strconv.Itoa(fd)); err == nil {
			where, above, err := c.locateAsIs(fd)
			return where, path.Join(above, below), err
		}
	}
	return descriptorOnly, "", unix.ENAMETOOLONG
}

func nameIn(parent int, child unix.Statx_t) (string, error) {
	fd, err := openNoSymlinks(parent, ".", unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return "", err
	}
	dir := os.NewFile(uintptr(fd), ".")
	defer dir.Close()
	entries, err := dir.ReadDir(rules.MaxEntries)
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		if info, err := statAt(fd, entry.Name()); err == nil && sameFileAndMount(info, child) {
			return entry.Name(), nil
		}
	}
	return "", errors.Join(err, unix.ENAMETOOLONG)
}
