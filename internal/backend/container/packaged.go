//go:build linux

package container

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/host/packaged"
	"github.com/lnk-sandbox/lnk/oci"
)

// packages gives a sandbox the files of /etc and the folders of /run that the distribution's packages have.
// It mounts a stored tree of the files where it can, since copying them takes milliseconds.
type packages struct {
	cacheFile string
	entries   func() []packaged.Entry
	// tree is set once it is mounted. It stays open, and so locked, until the runner ends.
	tree *os.File
	// bareRoot is then a path to the root without that mount, which is read-only.
	bareRoot string
}

// loadPackages starts to read the cache. Without one, the sandbox gets nothing.
func loadPackages(cacheFile string) *packages {
	p := &packages{cacheFile: cacheFile, entries: func() []packaged.Entry { return nil }}
	if cacheFile != "" {
		p.entries = sync.OnceValue(func() []packaged.Entry { return packaged.Load(cacheFile) })
		go p.entries()
	}
	return p
}

// liveFolder has a file that changes while the sandbox runs, which a layer of an overlay must not.
func liveFolder() string { return path.Dir(oci.KnownHostsPath) }

// mount puts the tree beneath what the root has in /etc, before the root gets its mounts.
// If the policy hides one of the files, or this machine can't mount the tree, it leaves them all to copyRest.
func (p *packages) mount(config *oci.Config, mounts []specs.Mount, root string) error {
	if !config.Policy.Root.Packaged || config.View().At("/etc") != oci.None || !suitsTemporaryFiles(path.Dir(p.cacheFile)) {
		return nil
	}
	files := slices.DeleteFunc(slices.Clone(p.entries()), func(e packaged.Entry) bool { return e.Kind == packaged.Folder })
	if len(files) == 0 || slices.ContainsFunc(files, func(e packaged.Entry) bool { return !config.Policy.ShowsPackaged(e.Path) }) {
		return nil
	}
	top, err := openWithoutSymlinks(root)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	if !makePointsInEtc(top, append(slices.Clip(mounts), specs.Mount{Destination: liveFolder()})) {
		return nil
	}
	bare, err := unix.OpenTree(top, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return err
	}
	live, err := clone(top, "."+liveFolder(), 0, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if err != nil {
		return err
	}
	defer unix.Close(live)
	if p.tree = mountTree(p.cacheFile, files, top, root); p.tree == nil {
		return unix.Close(bare)
	}
	p.bareRoot = fmt.Sprintf("/proc/self/fd/%d", bare)
	return attach(live, top, liveFolder())
}

// makePointsInEtc makes the mount points that /etc can't get once it is read-only, and reports whether it could.
func makePointsInEtc(root int, mounts []specs.Mount) bool {
	for _, m := range mounts {
		if abspath.Within(m.Destination, "/etc") {
			point, err := mountPoint(root, m.Destination, !mountsAFile(m))
			if err != nil {
				return false
			}
			_ = unix.Close(point)
		}
	}
	return true
}

// mountTree returns nil if the tree can't be stored or mounted.
func mountTree(cacheFile string, files []packaged.Entry, top int, root string) *os.File {
	tree, err := packaged.OpenTree(cacheFile, files)
	if err != nil {
		return nil
	}
	options := fmt.Sprintf("userxattr,xino=off,lowerdir=/proc/self/fd/%d/etc:/proc/self/fd/%d/etc", top, tree.Fd())
	if mount("overlay", root+"/etc", "overlay", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, options) != nil {
		_ = tree.Close()
		return nil
	}
	return tree
}

// copyRest adds what mount has not, once the root's mounts are in place. What is there already stays.
// It crosses no mount and follows no symlink, so it can't write into a grant.
func (p *packages) copyRest(config *oci.Config, root string) {
	if !config.Policy.Root.Packaged {
		return
	}
	copied := "/etc"
	if p.tree != nil {
		copied = liveFolder()
	}
	etc, run := openFolders(cmp.Or(p.bareRoot, root)), openFolders(root+"/run")
	defer etc.close()
	defer run.close()
	view := config.View()
	for _, entry := range p.entries() {
		switch {
		case entry.Kind == packaged.Folder:
			if view.At(entry.Path) == oci.Private {
				run.make(entry.Path[len("/run"):])
			}
		case abspath.Within(entry.Path, copied) && view.At(entry.Path) == oci.None && config.Policy.ShowsPackaged(entry.Path):
			writeNew(etc.make(path.Dir(entry.Path)), entry)
		}
	}
}

func writeNew(dir int, entry packaged.Entry) {
	name := path.Base(entry.Path)
	file, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(entry.Mode()))
	if err != nil {
		return
	}
	defer unix.Close(file)
	if written, _ := unix.Write(file, entry.Content); written != len(entry.Content) {
		_ = unix.Unlinkat(dir, name, 0)
	}
}

// folders opens the folders of one mount, by their paths from its top. It keeps only the last one open.
type folders struct {
	top, last int
	lastName  string
}

func openFolders(top string) *folders {
	fd, _ := unix.Open(top, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return &folders{top: fd, last: -1}
}

// make returns a folder, which it creates if it is missing, or -1.
func (f *folders) make(name string) int {
	if name == f.lastName {
		return f.last
	}
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV}
	fd, err := unix.Openat2(f.top, "."+name, how)
	if errors.Is(err, unix.ENOENT) && name != "/" && unix.Mkdirat(f.make(path.Dir(name)), path.Base(name), 0o755) == nil {
		fd, _ = unix.Openat2(f.top, "."+name, how)
	}
	_ = unix.Close(f.last)
	f.last, f.lastName = fd, name
	return fd
}

func (f *folders) close() { _, _ = unix.Close(f.top), unix.Close(f.last) }
