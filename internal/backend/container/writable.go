//go:build linux

package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/container/rootfs"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/image/layout"
	"github.com/lnk-sandbox/lnk/oci"
)

// ownFolder has lnk's programs and files inside a sandbox.
const ownFolder = "/.lnk"

// writableRoot is a folder on disk that serves as the root: a copy of the image, or a build step's own folder.
// lnk's files are mounted into it, so that only their mount points are on the disk.
type writableRoot struct {
	config *oci.Config
	// folder is on the disk, and is mounted at root. own has lnk's files, in memory.
	folder, root, own string
	// placeholders are the mount points that had to be made, each folder before its contents.
	placeholders []placeholder
}

// placeholder is a name in an open folder, since the command may rename that folder.
type placeholder struct {
	dir      int
	name     string
	isFolder bool
}

// newWritableRoot returns nil if the root is read-only. dir is the run's folder.
func newWritableRoot(config *oci.Config, dir string) *writableRoot {
	switch image := config.Policy.Image; {
	case image.BuildStep:
		return &writableRoot{config: config, folder: config.Runtime.Root.Path}
	case image.Writable:
		return &writableRoot{config: config, folder: filepath.Join(dir, backend.TemporaryName, "root")}
	}
	return nil
}

func (w *writableRoot) isKept() bool { return w.config.Policy.Image.BuildStep }

// mount puts the root at the empty folder root, with lnk's files and a mount point for each of config.json's mounts.
func (w *writableRoot) mount(root, own string) error {
	w.root, w.own = root, own
	if err := w.copyImage(); err != nil {
		return err
	}
	var ownMounts []specs.Mount
	view := w.config.View()
	for _, m := range w.config.Runtime.Mounts {
		if abspath.Within(m.Destination, ownFolder) {
			ownMounts = append(ownMounts, m)
		} else if view.At(path.Dir(m.Destination)) == oci.None {
			if err := w.makeMountPoint(m.Destination, !mountsAFile(m)); err != nil {
				return err
			}
		}
	}
	err := errors.Join(os.Mkdir(own, 0o755), makeMountPoints(own, ownMounts), rootfs.Write(own, w.config.Policy.Root))
	if err = cmp.Or(err, bind(w.folder, root, 0), w.mountOwn(ownFolder, true)); err != nil {
		return err
	}
	generated := slices.AppendSeq(slices.Collect(maps.Keys(w.config.Policy.Root.Files)), maps.Keys(w.config.Policy.Root.Links))
	for _, name := range generated {
		if view.At(name) == oci.None && !abspath.Within(name, ownFolder) {
			if err := w.mountOwn(name, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writableRoot) copyImage() error {
	if w.isKept() {
		return nil
	}
	err := cmp.Or(os.MkdirAll(filepath.Dir(w.folder), 0o700), layout.CopyTree(context.Background(), w.config.Runtime.Root.Path, w.folder))
	if layout.IsFull(err) {
		return fault.New(fault.BadState, "the disk has no room for a writable copy of the image").Fix("make room in your home folder; `lnk image prune` may help")
	}
	return err
}

// mountOwn mounts lnk's folder read-only, or one of lnk's other files so that the command can change its content.
func (w *writableRoot) mountOwn(name string, isFolder bool) error {
	dir, err := securejoin.SecureJoin(w.folder, path.Dir(name))
	if err != nil {
		return err
	}
	real := path.Join("/", strings.TrimPrefix(dir, w.folder), path.Base(name))
	if err := w.makeMountPoint(real, isFolder); err != nil {
		return err
	}
	var attributes uint64
	if isFolder {
		attributes = unix.MOUNT_ATTR_RDONLY
	}
	if err := bind(w.own+name, w.root+real, attributes); err != nil {
		return fmt.Errorf("mounting %s: %w", name, err)
	}
	return nil
}

// bind follows no symlink, though it can mount one, and cover one.
func bind(source, destination string, attributes uint64) error {
	from, err := openWithoutSymlinks(source)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	to, err := openWithoutSymlinks(destination)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	detached, err := clone(from, "", 0, unix.MountAttr{Attr_set: attributes | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE})
	if err != nil {
		return err
	}
	defer unix.Close(detached)
	return moveOnto(detached, to)
}

// makeMountPoint makes sure of a folder or a file at name, with real folders above it. What is in the way
// is removed from a copy, so that none of the image's symlinks can redirect a mount. A kept root is refused instead.
func (w *writableRoot) makeMountPoint(name string, isFolder bool) error {
	if name == "/" {
		return nil
	}
	if err := w.makeMountPoint(path.Dir(name), true); err != nil {
		return err
	}
	switch info, err := os.Lstat(w.folder + name); {
	case err != nil:
	case info.IsDir() == isFolder && (isFolder || info.Mode().IsRegular() || w.isKept()):
		return nil
	case w.isKept():
		return fault.New(fault.CannotConfine, "lnk can't mount on the image's %s, which is another kind of file", name).Fix("remove it from the image")
	default:
		if err := os.RemoveAll(w.folder + name); err != nil {
			return err
		}
	}
	dir, err := openWithoutSymlinks(path.Dir(w.folder + name))
	if err != nil {
		return err
	}
	p := placeholder{dir, path.Base(name), isFolder}
	if err := p.change(p.create); err != nil {
		return errors.Join(&os.PathError{Op: "mkdir", Path: name, Err: err}, unix.Close(dir))
	}
	w.placeholders = append(w.placeholders, p)
	return nil
}

// writeFiles adds files to lnk's folder. Elsewhere it can only fill a file that config.json lists, which is mounted already.
func (w *writableRoot) writeFiles(contents map[string]string) (err error) {
	for name, content := range contents {
		if abspath.Within(name, ownFolder) {
			err = errors.Join(err, rootfs.Write(w.own, oci.RootPolicy{Files: map[string]string{name: content}}))
		} else if _, isListed := w.config.Policy.Root.Files[name]; isListed {
			err = errors.Join(err, os.WriteFile(w.own+name, []byte(content), 0o644))
		} else {
			err = errors.Join(err, fmt.Errorf("%s can't be added to a writable root", name))
		}
	}
	return err
}

// removePlaceholders leaves nothing of lnk's in a kept root. w may be nil. Call it once no process of the sandbox is left.
func (w *writableRoot) removePlaceholders() {
	if w == nil || !w.isKept() {
		return
	}
	_ = unix.Unmount(w.root, unix.MNT_DETACH)
	for _, p := range slices.Backward(w.placeholders) {
		_ = p.change(p.remove) // A folder stays if the command has put something in it.
	}
}

func (p placeholder) create() error {
	if p.isFolder {
		return unix.Mkdirat(p.dir, p.name, 0o755)
	}
	return unix.Mknodat(p.dir, p.name, unix.S_IFREG|0o644, 0)
}

func (p placeholder) remove() error {
	if p.isFolder {
		return unix.Unlinkat(p.dir, p.name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(p.dir, p.name, 0)
}

// change keeps the times of the placeholder's folder.
func (p placeholder) change(do func() error) error {
	var before unix.Stat_t
	if err := unix.Fstat(p.dir, &before); err != nil {
		return err
	}
	return cmp.Or(do(), unix.UtimesNanoAt(p.dir, ".", []unix.Timespec{before.Atim, before.Mtim}, 0))
}
