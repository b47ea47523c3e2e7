package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/lnk-sandbox/lnk/images"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

func (p *Plan) images() images.Store { return images.Store(p.User.State("images")) }

// useImage makes the spec's image the root, and leases it so that it is not pruned while in use.
func (p *Plan) useImage(ctx context.Context, facts *oci.Facts) error {
	if p.Spec.Image.Writable && !p.WithImage && p.OS == spec.Linux {
		return fault.New(fault.InvalidSpec, "%s needs an image, since this machine's own system is never writable", spec.Grant{Key: spec.KeyWritableRoot, Value: "true"}).
			Fix("name one, as in --image debian:13")
	}
	if err := checkBuildKeys(p.Spec); err != nil {
		return err
	}
	// With no sandbox there is no root to replace, and the run is refused later.
	if !p.Spec.Image.IsSet() || p.Spec.Mode == spec.FullAccess {
		return nil
	}
	if p.OS != spec.Linux {
		// The back end refuses it, along with all else that it can't enforce.
		facts.Image.Ref = cmp.Or(p.Spec.Image.Ref, string(p.Spec.Image.Dockerfile))
		return nil
	}
	image, err := p.findImage(ctx)
	ref := cmp.Or(p.Spec.Image.Ref, image.Name)
	if err == nil && len(p.Spec.Image.Setup) > 0 {
		image, err = p.setUp(ctx, image)
	}
	if err != nil {
		return imageError(err)
	}
	facts.RootFS, facts.Image = image.Root, oci.ImagePolicy{Ref: ref, Digest: image.Digest}
	addImageEnv(facts.Env, slices.DeleteFunc(slices.Clone(image.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(p.SkipImageEnv, name)
	}))
	switch {
	case p.NoEntrypoint:
	case len(p.Args) == 0:
		facts.Args = slices.Concat(image.Entrypoint, image.Cmd)
	default:
		facts.Args = slices.Concat(image.Entrypoint, p.Args)
	}
	return nil
}

// findImage leases the image that the spec names, and pulls or builds it if it has to.
func (p *Plan) findImage(ctx context.Context) (images.Image, error) {
	if p.Spec.Image.Dockerfile != "" {
		return p.buildDockerfile(ctx)
	}
	image, err := p.leaseImage(p.Spec.Image.Ref)
	if errors.Is(err, fs.ErrNotExist) {
		return p.pullImage(ctx)
	}
	return image, err
}

// allowNamedCommand lets an entry point start the program that the user named.
func (p *Plan) allowNamedCommand() {
	allowed, all := &p.Config.Policy.Commands, p.Config.Command()
	if len(p.Args) == 0 || len(all) == len(p.Args) || allowed.Any() {
		return
	}
	if command := spec.Command(""); command.UnmarshalText([]byte(p.Args[0])) == nil && command != spec.AnyCommand {
		allowed.Allow = append(slices.Clone(allowed.Allow), command)
	}
}

func (p *Plan) leaseImage(ref string) (images.Image, error) {
	image, release, err := p.images().Lease(ref)
	if err != nil {
		return image, err
	}
	p.leases = append(p.leases, release)
	image.Root, err = RealPath(image.Root)
	return image, err
}

func (p *Plan) checkImages() error {
	if p.CheckImages == nil {
		return nil
	}
	return p.CheckImages()
}

// terminal returns where progress can be shown, or nil. A stream that is not a terminal is left to the command.
func (p *Plan) terminal() io.Writer {
	if file, ok := p.Progress.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

func (p *Plan) pullImage(ctx context.Context) (images.Image, error) {
	if err := p.checkImages(); err != nil {
		return images.Image{}, err
	}
	progress := p.terminal()
	if progress == nil {
		p.Notice.Printf(notice.PullingImage, "pulling %s", p.Spec.Image.Ref)
	}
	image, err := p.images().Pull(ctx, p.Spec.Image.Ref, progress)
	if err != nil {
		return image, err
	}
	return p.leaseImage(image.Name)
}

// imageError keeps a missing image from being mistaken for a missing command, whose status is 127.
func imageError(err error) error {
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Kind == fault.NotFound {
		failure.Kind = fault.CannotConfine
	}
	return err
}

// addImageEnv lets an image say where its programs are and which locales it
// has. Otherwise it adds only what lnk does not set.
func addImageEnv(env map[string]string, variables []string) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if name == "PATH" || name == "LANG" || name == "LANGUAGE" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			delete(env, name)
		}
	}
	// Of two values, the last counts.
	for _, variable := range slices.Backward(variables) {
		name, value, ok := strings.Cut(variable, "=")
		isProxy := slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, strings.ToUpper(name))
		if _, taken := env[name]; ok && name != "" && !taken && !isProxy {
			env[name] = value
		}
	}
}

// leaseBundleImage leases the image that a bundle records, which must be its root.
func (p *Plan) leaseBundleImage() error {
	recorded := p.Config.Policy.Image
	if recorded.Ref == "" && recorded.Digest == "" {
		return nil
	}
	image, err := p.leaseImage(recorded.Digest)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.InvalidBundle, "there is no image %s on this machine", recorded.Digest).
			Fix("fetch it with `lnk image pull`, or render the bundle again")
	}
	if err == nil && image.Root != p.Config.Runtime.Root.Path {
		return fmt.Errorf("root.path is not the image %s, which the bundle records", recorded.Digest)
	}
	return err
}
