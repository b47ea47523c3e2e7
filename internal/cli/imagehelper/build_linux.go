package imagehelper

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/linux"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/cli/summary"
	"github.com/lnk-sandbox/lnk/internal/image/build"
	"github.com/lnk-sandbox/lnk/internal/image/layout"
	"github.com/lnk-sandbox/lnk/internal/supervisor/plan"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func runBuild(ctx context.Context, dir layout.Dir) (name layout.Ref, notes []string, err error) {
	var request layout.Build
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return "", nil, err
	}
	if err := linux.NeedContainer(sandbox.BackendContainer, "a build"); err != nil {
		return "", nil, err
	}
	policy, err := spec.Spec{}.With(request.Grants...)
	if err != nil {
		return "", nil, err
	}
	return build.Run(ctx, dir, request, &sandboxes{request: request, policy: policy, shown: map[string]bool{}}, os.Stderr)
}

// sandboxes is the build.Sandboxes of one policy.
type sandboxes struct {
	request layout.Build
	policy  spec.Spec
	// shown has the notices of earlier steps, which every step would repeat.
	shown map[string]bool
}

func (s *sandboxes) Secrets() (names []string) {
	for name := range s.policy.Secrets {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// Hidden asks the rules of a sandbox that may read the context, and has the policy's hidden paths.
func (s *sandboxes) Hidden() (func(path string) bool, error) {
	reader, err := s.policy.Filter(func(g spec.Grant) bool { return g.Key == spec.KeyHide }).
		With(spec.Grant{Key: spec.KeyRead, Value: s.request.Context, Origin: spec.Origin{Source: "the build's context"}})
	if err != nil {
		return nil, err
	}
	config, err := sandbox.Render(sandbox.Options{
		Spec: reader, Project: s.request.Project, Dir: s.request.Context, Args: []string{"true"}, SkipRestrictions: true,
	})
	if err != nil {
		return nil, err
	}
	decider := rules.New(config)
	return func(path string) bool {
		return decider.Decide(rules.Read, filepath.Join(s.request.Context, path), rules.EmptyDisk{}).Action != rules.Allow
	}, nil
}

func (s *sandboxes) Run(ctx context.Context, command build.Command) (build.Outcome, error) {
	policy := s.policy.Filter(func(g spec.Grant) bool {
		opensNetwork := !g.Key.Restricts() && !strings.HasPrefix(string(g.Key), string(spec.KeySecrets))
		return g.Key.AppliesToBuilds() && (!command.NoNetwork || !opensNetwork)
	})
	step := &plan.BuildStep{Root: command.Root, Dir: command.Dir, Env: command.Env}
	for _, secret := range command.Secrets {
		step.Secrets = append(step.Secrets, plan.SecretMount(secret))
	}
	box, err := sandbox.Start(ctx, sandbox.Options{
		Spec: policy, Project: s.request.Project, Dir: s.request.Project, Args: command.Args, Name: s.request.Sandbox, BuildStep: step,
		Backend: sandbox.BackendContainer, SkipRestrictions: true, Undo: sandbox.UndoOff, Approval: sandbox.ApprovalNever, Stdout: command.Output, Stderr: command.Output,
		Notice: func(n notice.Notice) {
			if !s.shown[n.String()] {
				s.shown[n.String()] = true
				command.Notice(n.String())
			}
		},
	})
	if err != nil {
		return build.Outcome{}, err
	}
	result, err := box.Wait()
	outcome := build.Outcome{Status: result.Status}
	summary.Printer{Notice: func(n notice.Notice) { outcome.Refusals = append(outcome.Refusals, strings.TrimSpace(n.String())) }}.Print(result)
	return outcome, err
}
