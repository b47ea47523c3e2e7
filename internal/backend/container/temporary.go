//go:build linux

package container

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/oci"
)

const zfsMagic = 0x2fc12fc1

// keepOnDisk replaces the tmpfs of each folder for temporary files with an empty folder in dir, so that those files don't
// fill memory. A tmpfs stays if a bundle gives it a size, or if dir can't take its place.
func keepOnDisk(mounts []specs.Mount, dir string) []specs.Mount {
	if os.MkdirAll(dir, 0o700) != nil || !suitsTemporaryFiles(dir) {
		return mounts
	}
	mounts = slices.Clone(mounts)
	for i, m := range mounts {
		isTemporary := m.Destination == "/tmp" || m.Destination == "/var/tmp" || m.Destination == oci.ThrowawayHome
		if !isTemporary || m.Type != "tmpfs" || !slices.Equal(m.Options, []string{"nosuid", "nodev", "mode=1777"}) {
			continue
		}
		source := filepath.Join(dir, strings.ReplaceAll(m.Destination[1:], "/", "-"))
		if errors.Join(unix.Mkdir(source, 0o700), unix.Chmod(source, 0o1777)) == nil {
			mounts[i] = specs.Mount{Destination: m.Destination, Type: "bind", Source: source}
		}
	}
	return mounts
}

// suitsTemporaryFiles reports whether a folder is on a local disk, from which programs can start.
func suitsTemporaryFiles(dir string) bool {
	var info unix.Statfs_t
	if unix.Statfs(dir, &info) != nil || info.Flags&unix.ST_NOEXEC != 0 {
		return false
	}
	switch info.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}
