package fetch

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	rootpath "github.com/containerd/continuity/fs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/images/layout"
	"github.com/lnk-sandbox/lnk/oci"
)

const (
	whiteoutPrefix = ".wh."
	maxPath        = 4095
	// A name costs memory while its layer is applied, so a long one counts as several entries.
	nameBytesPerEntry = 256
)

// unpacker applies layers to a folder as an ordinary user. containerd's Apply
// keeps every path inside the root; the unpacker tames each entry on its way there.
type unpacker struct {
	root   string
	files  budget // what lands on the disk, holes included
	stream budget // what is decompressed, headers and padding included

	// closed holds the modes of the folders that their owner may not fill.
	// They stay open until the last layer is in.
	closed map[string]fs.FileMode
	// lastParent is a folder that is known to exist, as the previous entry named it.
	lastParent string
	// links are the symbolic links of the current layer.
	links map[string]bool
}

// unpack writes the image's files to root, and returns their size.
func (j *job) unpack(ctx context.Context, found image, root string) (int64, error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return 0, err
	}
	u := &unpacker{root: root, files: budget{limits: j.limits}, stream: budget{limits: j.limits}, closed: map[string]fs.FileMode{}}
	for n, layer := range found.manifest.Layers {
		if err := j.unpackLayer(ctx, u, layer, found.config.RootFS.DiffIDs[n]); err != nil {
			return 0, err
		}
	}
	// What lies there is taken for lnk's own, and may start whatever [commands] says.
	if _, err := layout.Delete(filepath.Join(root, filepath.Dir(oci.InitPath))); err != nil {
		return 0, err
	}
	return u.files.spent.bytes, u.closeFolders()
}

func (j *job) unpackLayer(ctx context.Context, u *unpacker, layer ocispec.Descriptor, diffID digest.Digest) error {
	blob, err := j.layers.ReaderAt(ctx, bare(layer))
	if err != nil {
		return err
	}
	defer blob.Close()
	shown := j.progress.track("unpacking", layer, io.NopCloser(content.NewReader(blob)))
	defer shown.Close()
	err = u.apply(ctx, shown, diffID)
	if err == nil || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fault.New(fault.BadState, "the disk that holds %s is full", j.store).Fix("make room; `lnk image prune` may help")
	}
	// It may have rotted since it was verified, and would then fail every pull.
	_ = j.layers.Delete(ctx, layer.Digest)
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	return malformed("layer %s cannot be unpacked: %.500s", layer.Digest, strings.ReplaceAll(err.Error(), u.root, ""))
}

// apply unpacks one layer, whose uncompressed form must have the digest diffID.
func (u *unpacker) apply(ctx context.Context, blob io.Reader, diffID digest.Digest) error {
	plain, err := compression.DecompressStream(blob)
	if err != nil {
		return err
	}
	defer plain.Close()
	u.links = map[string]bool{}
	verifier := diffID.Verifier()
	stream := io.TeeReader(meteredReader{plain, &u.stream}, verifier)
	if _, err := archive.Apply(ctx, u.root, stream, archive.WithNoSameOwner(), archive.WithFilter(u.tame)); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	}
	if !verifier.Verified() {
		return fmt.Errorf("its files do not match the digest %s in the config", diffID)
	}
	return nil
}

// tame charges an entry to the budget and strips it of every privilege.
func (u *unpacker) tame(entry *tar.Header) (keep bool, err error) {
	if len(entry.Name) > maxPath || len(entry.Linkname) > maxPath {
		return false, syscall.ENAMETOOLONG
	}
	if u.isIdleWhiteout(entry.Name) {
		return false, u.files.spendEntries(1)
	}
	if err := u.charge(entry); err != nil {
		return false, err
	}
	// Extended attributes carry file capabilities, and instructions to overlayfs.
	*entry = tar.Header{
		Typeflag: entry.Typeflag, Name: strings.Clone(entry.Name), Linkname: strings.Clone(entry.Linkname),
		Size: entry.Size, Mode: entry.Mode & 0o1777, ModTime: entry.ModTime,
	}
	dir, base := filepath.Split(entry.Name)
	switch entry.Typeflag {
	case tar.TypeXGlobalHeader:
		return false, nil
	case tar.TypeChar, tar.TypeBlock:
		// No device is made, but what it would replace still goes.
		entry.Typeflag, entry.Name = tar.TypeReg, dir+whiteoutPrefix+base
	case tar.TypeGNUSparse, tar.TypeCont:
		entry.Typeflag = tar.TypeReg
	case tar.TypeSymlink:
		u.links[filepath.Join("/", entry.Name)] = true
	case tar.TypeDir:
		return true, u.openFolder(entry)
	}
	return true, nil
}

// isIdleWhiteout finds the whiteouts that umoci writes for the contents of a folder
// which a file or a link has replaced. Through a link, one would delete another file.
func (u *unpacker) isIdleWhiteout(name string) bool {
	if !strings.HasPrefix(filepath.Base(name), whiteoutPrefix) {
		return false
	}
	for dir := filepath.Dir(filepath.Join("/", name)); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if u.links[dir] {
			return true
		}
	}
	parent, err := rootpath.RootPath(u.root, filepath.Dir(name))
	if err != nil {
		return errors.Is(err, syscall.ENOTDIR)
	}
	info, err := os.Lstat(parent)
	return err == nil && !info.IsDir()
}

func (u *unpacker) charge(entry *tar.Header) error {
	parent := filepath.Dir(entry.Name)
	implied := int64(0)
	if parent != u.lastParent {
		path, err := rootpath.RootPath(u.root, parent)
		if err != nil {
			return err
		}
		for ; len(path) > len(u.root); path = filepath.Dir(path) {
			if _, err := os.Lstat(path); err == nil {
				break
			}
			implied++
		}
	}
	u.lastParent = parent
	if entry.Typeflag != tar.TypeReg {
		u.lastParent = "" // it may have changed where that name leads
	}
	return errors.Join(u.files.spendBytes(entry.Size), u.files.spendEntries(1+implied+int64(len(entry.Name)/nameBytesPerEntry)))
}

func (u *unpacker) openFolder(entry *tar.Header) error {
	dir, base := filepath.Split(entry.Name)
	parent, err := rootpath.RootPath(u.root, dir)
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(filepath.Join(parent, filepath.Join("/", base)), u.root+string(filepath.Separator))
	delete(u.closed, name)
	if entry.Mode&0o700 != 0o700 {
		u.closed[name] = entry.FileInfo().Mode()
		entry.Mode |= 0o700
	}
	return nil
}

// closeFolders gives the folders their own modes, the deepest first.
func (u *unpacker) closeFolders() error {
	root, err := os.OpenRoot(u.root)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.SortedFunc(maps.Keys(u.closed), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		// A later layer may have removed it, or put a link in its place.
		if info, err := root.Lstat(name); err != nil || !info.IsDir() {
			continue
		}
		if err := root.Chmod(name, u.closed[name]); err != nil {
			return err
		}
	}
	return root.Chmod(".", 0o755)
}
