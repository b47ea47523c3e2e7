// Package plan turns a policy into the config.json that a sandbox will run, without starting anything.
// It surveys the host, finds the image, and renders the config with package oci. Or it loads the config from a bundle.
package plan

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend/container/diagnose"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/supervisor/advice"
	"github.com/lnk-sandbox/lnk/internal/supervisor/browser"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// Request says what to render. Only Spec, or Bundle, grants anything.
type Request struct {
	host.Request
	// Bundle, if set, is a folder whose config.json is used as it is.
	Bundle string
	// NoEntrypoint runs Args themselves on an image, without its Entrypoint and Cmd.
	NoEntrypoint bool
	// SkipImageEnv names variables that the sandbox does not take from its image.
	SkipImageEnv []string
	// BuildStep, if set, runs Args as one step of an image's build.
	BuildStep *BuildStep
	// TrustedDockerfile, if the spec names it, must still have the text that was trusted.
	TrustedDockerfile TrustedDockerfile
	// Name is the sandbox's name. The default is the name of the project or of the bundle.
	Name   string
	Notice notice.Handler
	// Progress, if it is a terminal, shows the progress of pulling or building an image.
	Progress io.Writer
	// ClaimHome, if set, is called just before the persistent HOME is created.
	ClaimHome func() error
	// CheckImages, if set, is called before an image is pulled or built, and refuses a sandbox that could not use one.
	CheckImages func() error
	// BlindAdvice is advice.Policy.Blind.
	BlindAdvice bool
}

// Plan is a sandbox that has been rendered. It must be closed.
type Plan struct {
	Request
	Config *oci.Config
	// survey is empty for a bundle.
	survey host.Survey
	// leases keep the image and the persistent HOME in place.
	leases []func()
}

// New renders a request.
func New(ctx context.Context, request Request) (*Plan, error) {
	p := &Plan{Request: request}
	err := diagnose.OpenFiles()
	switch {
	case err != nil:
	case p.Bundle != "":
		err = p.loadBundle()
	case p.BuildStep != nil:
		err = p.renderBuildStep()
	default:
		err = p.render(ctx)
	}
	if err == nil {
		p.addBrowserSymlinks() // A bundle of version 1 has none in its config.json.
		err = p.chooseName()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close releases the image and the persistent HOME.
func (p *Plan) Close() {
	for _, release := range slices.Backward(p.leases) {
		release()
	}
	p.leases = nil
}

// RealPath returns the absolute form of a path, without symlinks.
func RealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return host.RealPath(path)
}

func (p *Plan) render(ctx context.Context) error {
	p.WithImage = p.Spec.Image.IsSet()
	p.protectDockerfile()
	var err error
	if p.survey, err = surveyHost(ctx, p.Request.Request); err != nil {
		return err
	}
	if err := p.useImage(ctx, &p.survey.Facts); err != nil {
		return err
	}
	for _, n := range p.survey.Notices {
		p.Notice.Send(n)
	}
	if p.Config, err = oci.Render(p.Spec, p.survey.Facts); err != nil {
		return fault.New(fault.InvalidSpec, "%w", err).Fix("rename it, or pass a variable by name with --env NAME")
	}
	for _, text := range p.survey.OverriddenWrites(p.Config) {
		p.Notice.Printf(notice.Survey, "%s", text)
	}
	p.allowNamedCommand()
	if access := p.Config.View().At(p.Dir); access != oci.Read && access != oci.Write && access != oci.Protect && !p.Config.Policy.Process.Unconfined {
		p.Config.Runtime.Process.Cwd = p.survey.Facts.Env["HOME"]
		p.Notice.Send(p.dirNotGranted())
	}
	return nil
}

func (p *Plan) dirNotGranted() notice.Notice {
	n := notice.Notice{ID: notice.DirNotGranted, Text: "the current folder is not granted, so the command starts in the sandbox's HOME; "}
	flag := "--read " + sanitize.Word(p.Dir)
	switch fromFile := len(p.PolicyFiles) > 0 || p.Untrusted != ""; {
	case p.Spec.Mode == "" && fromFile && len(p.Own) == 0 && len(p.Spec.Files.Write) == 0 && !host.NeedsExplicitGrant(p.User, p.Project):
		n.Text += `a file with no mode grants only what it lists, so put mode = "workspace-write" at its top, or add ` + flag
	case slices.ContainsFunc(p.Spec.Files.Hide, func(hidden spec.Path) bool { return abspath.Within(p.Dir, string(hidden)) }):
		n.Text += "a --hide covers it"
	default:
		n.Text, n.Flag = n.Text+"to start there", flag
	}
	return n
}

// addBrowserSymlinks makes lnk-box the xdg-open of a Linux sandbox that may open pages.
func (p *Plan) addBrowserSymlinks() {
	policy := &p.Config.Policy
	if len(policy.Browser.Hosts) == 0 || policy.Process.OS != spec.Linux || policy.Process.Unconfined || policy.Network.Mode == spec.NetworkHost {
		return
	}
	symlinks := map[string]string{}
	maps.Copy(symlinks, policy.Root.Links)
	for _, name := range browser.Names() {
		symlinks[path.Join(oci.HelperDir, name)] = oci.InitPath
	}
	policy.Root.Links = symlinks
}

func (p *Plan) chooseName() error {
	if p.Name != "" {
		return store.CheckName("sandbox", p.Name)
	}
	p.Name = DefaultName(cmp.Or(p.Bundle, p.Project))
	return nil
}

// DefaultName returns the name of a sandbox that is given none, from the folder of its project or its bundle.
func DefaultName(dir string) string {
	name := strings.Map(func(r rune) rune {
		if store.CheckName("sandbox", "x"+string(r)) != nil {
			return '-'
		}
		return r
	}, filepath.Base(dir))
	return cmp.Or(strings.TrimLeft(name[:min(len(name), 64)], "-._"), "sandbox")
}

// CreateFolders creates the folders of lnk's own that the sandbox mounts, and records which folders it can write.
func (p *Plan) CreateFolders() error {
	if p.ClaimHome != nil {
		if err := p.ClaimHome(); err != nil {
			return store.Unwritable(err)
		}
	}
	if err := errors.Join(p.survey.Prepare(), host.RecordWritable(p.User, p.Config)); err != nil {
		return store.Unwritable(err)
	}
	release, err := host.LeaseWritableHome(p.User, p.Config)
	p.leases = append(p.leases, release)
	if err == nil {
		release, err = p.survey.SetUpHome(p.User, p.Config, p.Notice.As(notice.PersistentHome))
		p.leases = append(p.leases, release)
	}
	if errors.Is(err, host.ErrOtherSettings) {
		return fault.New(fault.Refused, "%w", err).Fix("end that sandbox, or render the bundle again with its flags")
	}
	return store.Unwritable(err)
}

// CreateFoldersForRun is CreateFolders, but renders the plan again with a temporary HOME if the persistent one can't be shared.
func (p *Plan) CreateFoldersForRun(ctx context.Context) error {
	err := p.CreateFolders()
	if !errors.Is(err, host.ErrOtherSettings) || p.Bundle != "" {
		return err
	}
	request := p.Request
	request.TemporaryHome, request.Notice = true, nil // The user has had most of the notices.
	again, err := New(ctx, request)
	if err != nil {
		return err
	}
	for _, n := range again.survey.Notices {
		if !slices.Contains(p.survey.Notices, n) {
			p.Notice.Send(n)
		}
	}
	again.Notice, again.leases = p.Notice, append(p.leases, again.leases...)
	*p = *again
	p.Notice.Printf(notice.PersistentHome, "this sandbox has a temporary HOME, since %v; to share that, start both with the same flags and variables", host.ErrOtherSettings)
	return p.CreateFolders()
}

// BoundPaths returns the granted paths that the sandbox would not see replaced. Call it after CreateFolders.
func (p *Plan) BoundPaths(canHaveBroker func() bool) []host.BoundPath {
	if p.Bundle != "" {
		return host.BoundPathsOfBundle(p.Config)
	}
	bound := p.survey.BoundPaths(p.Config)
	if machine, _ := host.ReadMachine(p.User); machine.WithoutFileBroker && p.OS == spec.Linux && !canHaveBroker() {
		bound = append(bound, p.survey.CoveredPaths(p.Config)...)
	}
	return bound
}

// AdvicePolicy returns what package advice needs to explain a refusal. Later changes to the plan don't affect it.
func (p *Plan) AdvicePolicy() advice.Policy {
	config := *p.Config
	policy := advice.Policy{Config: &config, Spec: p.Spec, Home: p.User, Blind: p.BlindAdvice}
	if p.Bundle != "" || p.BuildStep != nil {
		return policy
	}
	request, facts := p.Request.Request, p.survey.Facts
	policy.RenderWith = func(grant spec.Grant) (*oci.Config, error) {
		wider := request
		var err error
		if wider.Spec, err = request.Spec.With(grant); err != nil {
			return nil, err
		}
		survey, err := host.Gather(wider)
		if err != nil {
			return nil, err
		}
		survey.Facts.RootFS, survey.Facts.Image = facts.RootFS, facts.Image
		return oci.Render(wider.Spec, survey.Facts)
	}
	return policy
}
