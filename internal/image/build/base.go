//go:build linux

package build

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"

	containerdimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lnk-sandbox/lnk/images"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/image/layout"
	"github.com/lnk-sandbox/lnk/internal/image/transfer"
	"github.com/lnk-sandbox/lnk/oci"
)

const (
	scratchImage = "scratch"
	defaultPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// base is the stored image on which a stage builds. Its root is empty for scratch.
type base struct {
	root   string
	owners layout.Owners
	// layers counts the stage's layers that root contains.
	layers int
}

// fromImage begins a stage on an image, which it pulls if the store lacks it.
func (b *builder) fromImage(ctx context.Context, name string) (*stage, error) {
	// The number changes when cached steps of an earlier lnk must not be used.
	s := &stage{builder: b, key: hashOf("1", name), label: "FROM " + name}
	s.image.Platform, s.image.RootFS = platforms.DefaultSpec(), ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{}}
	if name != scratchImage {
		stored, err := b.findOrPull(ctx, name)
		if err != nil {
			return nil, err
		}
		s.key = hashOf("1", stored.Digest)
		if err := s.load(ctx, stored); err != nil {
			return nil, err
		}
	}
	if !hasVariable(s.image.Config.Env, "PATH") {
		s.image.Config.Env = setVariable(s.image.Config.Env, "PATH", defaultPath)
	}
	s.variables = s.image.Config.Env
	return s, nil
}

func (b *builder) findOrPull(ctx context.Context, name string) (images.Image, error) {
	stored, release, err := images.Store(b.store).Lease(name)
	if errors.Is(err, fs.ErrNotExist) {
		b.progress.release()
		shown := transfer.NewProgress(b.progress.out)
		_, err = transfer.NewJob(string(b.store), shown).Pull(ctx, name)
		shown.Close()
		if err == nil {
			stored, release, err = images.Store(b.store).Lease(name)
		}
	}
	if err == nil {
		release() // The build's lock on the store keeps the image.
	}
	return stored, err
}

func (s *stage) load(ctx context.Context, stored images.Image) error {
	source, err := s.store.Source(layout.Digest(stored.Digest))
	var manifest ocispec.Manifest
	if err == nil {
		err = errors.Join(readBlob(s.store, source.Manifest, &manifest), readBlob(s.store, source.Config, &s.image))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return s.flatten(ctx, stored)
	} else if err != nil {
		return fault.New(buildFailed, "the config of the image %s can't be read: %w", stored.Digest, err).Fix("remove that image, and pull it again")
	}
	if len(s.image.Config.OnBuild) > 0 && !s.file.isSetup() {
		return unsupported("ONBUILD, which that image has").Fix("use a base image without it, and write its instructions here")
	}
	for _, layer := range manifest.Layers {
		s.layers = append(s.layers, ocispec.Descriptor{MediaType: ociLayerType(layer.MediaType), Digest: layer.Digest, Size: layer.Size})
	}
	// Other tools refuse a history that does not account for each layer.
	for missing := len(s.layers) - countLayers(s.image.History); missing > 0; missing-- {
		s.image.History = append(s.image.History, ocispec.History{Created: s.image.Created})
	}
	s.base = base{root: stored.Root, owners: source.Owners, layers: len(s.layers)}
	return nil
}

func countLayers(history []ocispec.History) (n int) {
	for _, entry := range history {
		if !entry.EmptyLayer {
			n++
		}
	}
	return n
}

// flatten makes one layer of an image whose manifest and layers the store lacks, as with those that the first release stored.
func (s *stage) flatten(ctx context.Context, stored images.Image) error {
	config := &s.image.Config
	config.Env, config.Entrypoint, config.Cmd = stored.Env, stored.Entrypoint, stored.Cmd
	err := s.step(ctx, step{
		text:   "the files of " + stored.Digest,
		inputs: func() []string { return nil },
		change: func(r *root) (owner, error) {
			s.progress.note("the store has only the files of this base image, so the result lacks its owners, setuid bits, user and working folder; " +
				"to keep them, pull or import it again")
			if err := os.Remove(r.dir); err != nil {
				return owner{}, err
			}
			return owner{}, layout.CopyTree(ctx, stored.Root, r.dir)
		},
	})
	s.base = base{root: stored.Root, layers: len(s.layers)}
	return err
}

// fillWithBase gives a new root the files of the stage's base. Where an ordinary user can't read one of them, as with
// Fedora's /etc/shadow, it unpacks the layers instead, since reading that file would mean changing the stored image.
func (s *stage) fillWithBase(ctx context.Context, r *root) error {
	if err := layout.CopyReadableTree(ctx, s.base.root, r.dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_, err := layout.Delete(r.dir)
	if err == nil {
		err = os.Mkdir(r.dir, 0o755)
	}
	if count := s.base.layers; err == nil {
		err = r.unpack(ctx, s.store, s.layers[:count], s.image.RootFS.DiffIDs[:count], layout.Owners{})
	}
	if err == nil { // The stored files lack it too.
		_, err = layout.Delete(r.path(path.Dir(oci.InitPath)))
	}
	return err
}

func readBlob[T ocispec.Manifest | imageConfig](store layout.Dir, blob layout.Blob, into *T) error {
	text, err := os.ReadFile(store.BlobPath(blob.Digest))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// ociLayerType translates Docker's types, which an OCI manifest must not have.
func ociLayerType(mediaType string) string {
	switch mediaType {
	case containerdimages.MediaTypeDockerSchema2Layer, containerdimages.MediaTypeDockerSchema2LayerForeign:
		return ocispec.MediaTypeImageLayer
	case containerdimages.MediaTypeDockerSchema2LayerGzip, containerdimages.MediaTypeDockerSchema2LayerForeignGzip:
		return ocispec.MediaTypeImageLayerGzip
	case containerdimages.MediaTypeDockerSchema2LayerZstd:
		return ocispec.MediaTypeImageLayerZstd
	}
	return mediaType
}
