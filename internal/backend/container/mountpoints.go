//go:build linux

package container

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// makeMountPoints makes each mount's destination in an overlay's upper folder,
// before it is mounted. They shadow whatever the image has at those paths, so
// that none of its symlinks can redirect a mount.
func makeMountPoints(upper string, mounts []specs.Mount) error {
	root, err := os.OpenRoot(upper)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, mount := range mounts {
		name := "." + mount.Destination
		if !mountsAFile(mount) {
			err = root.MkdirAll(name, 0o755)
		} else if err = root.MkdirAll(path.Dir(name), 0o755); err == nil {
			err = root.WriteFile(name, nil, 0o644)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func mountsAFile(mount specs.Mount) bool {
	if mount.Type != "bind" {
		return false
	}
	info, err := os.Stat(mount.Source)
	return err == nil && !info.IsDir()
}
