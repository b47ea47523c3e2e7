package images

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/image/layout"
	"github.com/lnk-sandbox/lnk/spec"
)

const maxDockerfileSize = 1 << 20

// Builder says under which policy a build runs.
type Builder struct {
	// Policy, whose paths are absolute, gives each command of the build its network, its secrets and
	// its limits, and no files. COPY can't read what the policy hides.
	Policy spec.Spec
	// Project is the folder of the policy's project. Sandbox is the name under which connections are logged.
	Project, Sandbox string
	// Progress, which may be nil, receives the steps and their output. With Quiet it gets nothing if every step is cached.
	Progress io.Writer
	Quiet    bool
	// Note, if set, receives what a user should know who doesn't see Progress, such as a refusal that a command survived.
	Note func(text string)
}

// policyID identifies the grants that a command gets.
func (b Builder) policyID() string {
	var flags []string
	for _, g := range b.Policy.Grants() {
		if g.Key.AppliesToBuilds() {
			flags = append(flags, g.String())
		}
	}
	return hashOf(flags...)
}

// Dockerfile is a Dockerfile, with the options of its build.
type Dockerfile struct {
	// Path is where Text came from. Context is the folder that COPY reads. Both are absolute.
	Path    string
	Text    []byte
	Context string
	// Target is the stage to build. The default is the last.
	Target string
	// Args are the values of its ARG instructions.
	Args    map[string]string
	NoCache bool
}

// ReadDockerfile reads a Dockerfile, whose folder becomes its context.
func ReadDockerfile(path string) (Dockerfile, error) {
	text, err := store.ReadFile(path, maxDockerfileSize)
	if err != nil {
		return Dockerfile{}, fault.New(fault.Usage, "the Dockerfile can't be read: %w", err).Fix("check its path; lnk reads a regular file of up to 1 MiB")
	}
	return Dockerfile{Path: path, Text: text, Context: filepath.Dir(path)}, nil
}

// Digest identifies the Dockerfile's text, whatever its line endings and its byte-order mark.
func (d Dockerfile) Digest() string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(layout.CleanText(d.Text)))
}

// SetArgs adds arguments of the form NAME=VALUE to Args.
func (d *Dockerfile) SetArgs(args ...string) {
	if d.Args == nil {
		d.Args = map[string]string{}
	}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		d.Args[name] = value
	}
}

// CheckDefaultContext refuses a Context that the user has not named, if it has their home folder or credentials.
// The error's remedy ends with howToName.
func (d Dockerfile) CheckDefaultContext(home, howToName string) error {
	if host.NeedsExplicitGrant(store.Home(home), d.Context) {
		return fault.New(fault.Refused, "%s may hold your keys, so it is the context of a build only if you name it", d.Context).
			Fix("move the Dockerfile to a folder of its own, or %s", howToName)
	}
	return nil
}

// Build builds a Dockerfile, and points name at the result. If it fails, the name stays on the image that it had.
func (s Store) Build(ctx context.Context, name string, file Dockerfile, with Builder) (Image, error) {
	return s.build(ctx, with, layout.Build{
		Name: name, Dockerfile: file.Path, Text: file.Text, Context: file.Context, Target: file.Target, Args: file.Args, NoCache: file.NoCache,
	})
}

// Refresh is Build under a name that follows from the Dockerfile's path and options. It
// deletes the image that the result replaces, and those that Setup made of that, unless they are in use or have another name.
func (s Store) Refresh(ctx context.Context, file Dockerfile, with Builder) (Image, error) {
	name := "localhost/dockerfile:" + hashOf(file.Path, file.Context, file.Target, fmt.Sprintf("%q", file.Args))
	replaced, notFound := s.find(name)
	image, err := s.Build(ctx, name, file, with)
	if err == nil && notFound == nil && replaced.Digest != image.Digest {
		s.deleteReplaced(replaced)
	}
	return image, err
}

// SetupNames returns the names under which Setup stores its result: one for any policy, and one for this policy
// alone. It takes the second if a command succeeded although it was refused something, as `apt-get update` does.
func SetupNames(base Image, commands []string, with Builder) [2]string {
	start := setupPrefix(base)
	return [2]string{start + hashOf(commands...), start + hashOf(hashOf(commands...), with.policyID())}
}

func setupPrefix(base Image) string { return "localhost/setup:" + hashOf(base.Digest) + "-" }

// Setup runs shell commands as root on a stored image, and stores the result under one of SetupNames.
func (s Store) Setup(ctx context.Context, base Image, commands []string, with Builder) (Image, error) {
	names := SetupNames(base, commands, with)
	return s.build(ctx, with, layout.Build{Name: names[0], NameIfRefused: names[1], Base: base.Digest, Setup: commands})
}

func hashOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:12])
}

func (s Store) build(ctx context.Context, with Builder, request layout.Build) (Image, error) {
	request.Grants, request.Project, request.Sandbox, request.Quiet = with.Policy.Grants(), with.Project, with.Sandbox, with.Quiet
	request.Policy = with.policyID()
	text, err := json.Marshal(request)
	if err != nil {
		return Image{}, err
	}
	return s.add(ctx, streams{input: bytes.NewReader(text), progress: with.Progress, note: with.Note}, layout.ActionBuild)
}
