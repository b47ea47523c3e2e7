//go:build linux

package build

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/lnk-sandbox/lnk/internal/image/layout"
	"github.com/lnk-sandbox/lnk/internal/image/transfer"
)

// imageConfig is an OCI config with Docker's additions, such as SHELL and HEALTHCHECK.
type imageConfig = dockerspec.DockerOCIImage

// stage is an image that is being built.
type stage struct {
	*builder
	index int
	// label describes the current instruction.
	label string

	image  imageConfig
	layers []ocispec.Descriptor
	base   base
	// variables are the image's, and the arguments in scope.
	variables []string
	// hasCmd is set once the stage has a CMD of its own, which an ENTRYPOINT doesn't clear.
	hasCmd bool

	// key identifies the stage's files: its base, and each step with its result.
	key string
	// root is nil until something needs those files.
	root *root
}

// step is an instruction that may change files.
type step struct {
	// text goes into the image's history.
	text string
	// inputs returns all that decides the result, beyond the stage's files. It is called again after change, which may have read newer files.
	inputs func() []string
	// change returns the owner of the files that it made without giving them one.
	change func(*root) (owner, error)
}

// child returns the state in which a stage begins that is built on s.
func (s *stage) child() (*stage, error) {
	child := &stage{builder: s.builder, layers: slices.Clone(s.layers), base: s.base, variables: s.variables, key: s.key}
	config, err := json.Marshal(s.image)
	if err != nil {
		return nil, err
	}
	return child, json.Unmarshal(config, &child.image)
}

// step takes a step's layer from the cache, or else carries it out.
func (s *stage) step(ctx context.Context, next step) error {
	keyOf := func() string { return hashOf(append([]string{s.key}, next.inputs()...)...) }
	key := keyOf()
	result, isCached := s.store.Step(key)
	// A command such as `apt-get update` succeeds without the host that it was refused, so that result is good only for the same policy.
	isCached = isCached && (result.Policy == "" || result.Policy == s.request.Policy)
	if isCached && !s.request.NoCache && s.root == nil {
		s.progress.cached(s.label)
		s.refusals = append(s.refusals, result.Refusals...)
		// If this fails, the step only expires sooner.
		_ = os.Chtimes(s.store.Steps(key), time.Time{}, time.Now())
	} else {
		var err error
		refusedBefore := len(s.refusals)
		if result, err = s.carryOut(ctx, next); err != nil {
			return err
		}
		if result.Refusals = s.refusals[refusedBefore:]; len(result.Refusals) > 0 {
			result.Policy = s.request.Policy
		}
		key = keyOf()
		if err := s.store.SetStep(key, result); err != nil {
			return err
		}
	}
	s.key, s.image.Created = hashOf(key, string(result.DiffID)), &result.Created
	if result.DiffID != "" {
		s.layers = append(s.layers, transfer.Descriptor(result.Layer))
		s.image.RootFS.DiffIDs = append(s.image.RootFS.DiffIDs, digest.Digest(result.DiffID))
	}
	s.addHistory(next.text, result.DiffID != "")
	return nil
}

func (s *stage) carryOut(ctx context.Context, next step) (result layout.Step, err error) {
	s.progress.print(s.label)
	root, err := s.files(ctx)
	if err != nil {
		return result, err
	}
	maker, err := next.change(root)
	if err != nil {
		return result, err
	}
	changes, err := root.scan(ctx, maker)
	if err == nil && !changes.isEmpty() {
		result, err = root.writeLayer(ctx, changes, s.store, s.newPath())
	}
	if s.file.isSetup() && s.base.root != "" {
		s.noteFilesInHome(root, changes)
	}
	result.Created = time.Now().UTC().Truncate(time.Second)
	return result, err
}

// addHistory uses the time of the last step, so that an unchanged build gives the same digest.
func (s *stage) addHistory(text string, hasLayer bool) {
	s.image.History = append(s.image.History, ocispec.History{Created: s.image.Created, CreatedBy: text, EmptyLayer: !hasLayer})
}

// files returns the stage's files, and puts them on the disk if they are not there yet.
func (s *stage) files(ctx context.Context) (_ *root, err error) {
	if s.root != nil {
		return s.root, nil
	}
	r := &root{dir: s.newPath()}
	if s.base.root == "" {
		err = os.Mkdir(r.dir, 0o755)
	} else {
		err = s.fillWithBase(ctx, r)
	}
	if err == nil {
		_, err = r.scan(ctx, owner{})
	}
	owners := layout.Owners{}
	maps.Copy(owners, s.base.owners)
	if cached := s.base.layers; err == nil && cached < len(s.layers) {
		err = r.unpack(ctx, s.store, s.layers[cached:], s.image.RootFS.DiffIDs[cached:], owners)
	}
	if err == nil {
		err = r.restoreOwners(owners)
	}
	if err != nil {
		return nil, err
	}
	s.root = r
	return r, nil
}
