package plan

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/lnk-sandbox/lnk/images"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/spec"
)

// TrustedDockerfile is the Dockerfile that a project's trust covers, with the digest of the text that was trusted.
type TrustedDockerfile struct{ Path, Digest string }

// checkBuildKeys refuses a key that would have no effect.
func checkBuildKeys(s spec.Spec) error {
	for _, g := range s.Grants() {
		switch {
		case g.Key == spec.KeySetup && !s.Image.IsSet():
			return fault.New(fault.InvalidSpec, "%s needs an image, since it never runs on this machine's own system", g.Flag()).Fix("name one, as in --image debian:13")
		case g.Key.IsOfDockerfile() && s.Image.Dockerfile == "":
			return fault.New(fault.InvalidSpec, "%s needs a Dockerfile", g).Fix("name one with --dockerfile, or leave that out")
		}
	}
	return nil
}

// protectDockerfile keeps a sandbox from changing what the next start pulls and builds.
func (p *Plan) protectDockerfile() {
	if path := p.Spec.Image.Dockerfile; path != "" {
		p.PolicyFiles = append(slices.Clone(p.PolicyFiles), string(path))
	}
}

// buildDockerfile builds the spec's Dockerfile, as far as that is not cached, and leases the result.
func (p *Plan) buildDockerfile(ctx context.Context) (images.Image, error) {
	wanted := p.Spec.Image
	file, err := images.ReadDockerfile(string(wanted.Dockerfile))
	if err != nil {
		return images.Image{}, err
	}
	if p.TrustedDockerfile.Path == file.Path && p.TrustedDockerfile.Digest != file.Digest() {
		return images.Image{}, fault.New(fault.Refused, "%s has changed since you trusted it", file.Path).Fix("read it, and run `lnk sandbox trust`")
	}
	if file.Context, err = p.realContext(cmp.Or(string(wanted.Context), filepath.Dir(file.Path))); err != nil {
		return images.Image{}, err
	}
	if wanted.Context == "" {
		if err := file.CheckDefaultContext(string(p.User), "add --build-context"); err != nil {
			return images.Image{}, err
		}
	}
	file.Target = wanted.Target
	file.SetArgs(wanted.BuildArgs...)
	if err := p.checkImages(); err != nil {
		return images.Image{}, err
	}
	for {
		built, err := p.images().Refresh(ctx, file, p.builder("building the image of "+file.Path))
		if err != nil {
			return built, err
		}
		// Another start may have built a newer image, and deleted this one.
		if image, err := p.leaseImage(built.Digest); !errors.Is(err, fs.ErrNotExist) {
			image.Name = built.Name
			return image, err
		}
	}
}

// realContext refuses a folder that only seems to be in the project, since a repository or a sandbox may have made the symlink.
func (p *Plan) realContext(named string) (string, error) {
	dir, err := RealPath(named)
	if err != nil {
		return "", fault.New(fault.InvalidSpec, "the context of the build: %w", err).Fix("name a folder that exists")
	}
	if abspath.Within(named, p.Project) && !abspath.Within(dir, p.Project) {
		return "", fault.New(fault.Refused, "the context %s leads out of the project, to %s", named, dir).Fix("if that is intended, name that folder with --build-context")
	}
	return dir, nil
}

// setUp leases the result of the spec's set-up commands on an image, and runs them if the store lacks it.
func (p *Plan) setUp(ctx context.Context, base images.Image) (images.Image, error) {
	commands, builder := p.Spec.Image.Setup, p.builder("running the image's set-up commands")
	for _, name := range images.SetupNames(base, commands, builder) {
		if image, err := p.leaseImage(name); !errors.Is(err, fs.ErrNotExist) {
			return image, err
		}
	}
	if err := p.checkImages(); err != nil {
		return images.Image{}, err
	}
	image, err := p.images().Setup(ctx, base, commands, builder)
	if err != nil {
		return image, err
	}
	return p.leaseImage(image.Name)
}

// builder shows a build's progress on a terminal. Elsewhere the stream is left to the command, and one notice says that there is work to do.
func (p *Plan) builder(work string) images.Builder {
	builder := images.Builder{Policy: p.Spec, Project: p.Project, Sandbox: cmp.Or(p.Name, DefaultName(p.Project)), Progress: p.terminal(), Quiet: true}
	if builder.Progress == nil {
		builder.Note = p.Notice.As(notice.BuildingImage)
		builder.Progress = &firstWrite{do: func() { builder.Note(work) }}
	}
	return builder
}

// firstWrite discards what is written to it, and calls a function the first time.
type firstWrite struct {
	once sync.Once
	do   func()
}

func (w *firstWrite) Write(p []byte) (int, error) {
	w.once.Do(w.do)
	return io.Discard.Write(p)
}
