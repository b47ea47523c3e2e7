//go:build linux

package container

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/container/rootfs"
	"github.com/lnk-sandbox/lnk/oci"
)

// buildRoot makes the root file system in memory, and returns its path. An image
// is the lower layer of an overlay, and never changes. If writable is not nil, it is the root instead.
func buildRoot(config *oci.Config, scratch string, writable *writableRoot) (string, error) {
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return "", err
	}
	if err := mount("tmpfs", scratch, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700"); err != nil {
		return "", err
	}
	root := filepath.Join(scratch, "root")
	if err := os.Mkdir(root, 0o755); err != nil {
		return "", err
	}
	if writable != nil {
		return root, writable.mount(root, filepath.Join(scratch, "own"))
	}
	lower := config.Runtime.Root.Path
	if lower == oci.RootName {
		return root, rootfs.Write(root, config.Policy.Root)
	}
	// Written first, lnk's own paths cover the image's and pass through none of its symlinks.
	upper, work := filepath.Join(scratch, "upper"), filepath.Join(scratch, "work")
	err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o700), makeMountPoints(upper, config.Runtime.Mounts), rootfs.Write(upper, config.Policy.Root))
	if err != nil {
		return "", err
	}
	return root, overlay(lower, upper, work, root)
}

// overlay names its folders by descriptor, since its options can't express every path.
func overlay(lower, upper, work, root string) error {
	options := "userxattr"
	for _, layer := range [][2]string{{"lowerdir", lower}, {"upperdir", upper}, {"workdir", work}} {
		dir, err := os.Open(layer[1])
		if err != nil {
			return err
		}
		defer dir.Close()
		options += fmt.Sprintf(",%s=/proc/self/fd/%d", layer[0], dir.Fd())
	}
	return mount("overlay", root, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
}
