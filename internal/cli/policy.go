package cli

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/internal/trust"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// policyFlags are POLICY: a base, and grants that add to it.
type policyFlags struct {
	*grantFlags
	file, agent string
	mode        spec.Mode
	approval    sandbox.Approval
	// noEntrypoint is no grant, since it only chooses the command.
	noEntrypoint bool
	// output, if set, is where a draft will go. The shell may have emptied the project's file for it.
	output *os.File
	// system is what the policy is for; the default is this one.
	system spec.OS

	// options sets these: the user's defaults, where they apply, and the policy without them.
	personal []spec.Grant
	shared   spec.Spec
}

func addPolicyFlags(cmd *cobra.Command) *policyFlags {
	f := &policyFlags{grantFlags: addGrantFlags(cmd), system: host.OS()}
	cmd.Flags().StringVar(&f.file, "sandbox-file", "", "start from this `FILE`, and trust it for this run")
	cmd.Flags().Func("mode", "start from this `MODE`: read-only, workspace-write or danger-full-access", func(text string) (err error) {
		f.mode, err = spec.ParseMode(text)
		return err
	})
	cmd.Flags().Func("approval", "a `POLICY`: ask, to be asked about unlisted hosts too, or never, to answer every question no", func(text string) (err error) {
		f.approval, err = parseApproval(text)
		return err
	})
	cmd.Flags().Func("preset", "the `NAME` of a mode with an approval: normal or full-access", func(name string) error {
		chosen, err := parsePreset(name)
		f.mode, f.approval = chosen.mode, chosen.approval
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("sandbox-file", "mode", "preset")
	cmd.MarkFlagsMutuallyExclusive("approval", "preset")
	return f
}

func (f *policyFlags) addAgentFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.agent, "agent", "", "start from the sandbox of the agent `NAME`, with its harness's needs")
	cmd.MarkFlagsMutuallyExclusive("agent", "sandbox-file")
	cmd.MarkFlagsMutuallyExclusive("agent", "mode")
	cmd.MarkFlagsMutuallyExclusive("agent", "preset")
}

func (f *policyFlags) addEntrypointFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noEntrypoint, "no-entrypoint", false, "start the command itself, and not through the image's entry point")
}

func (f *policyFlags) addOSFlag(cmd *cobra.Command) {
	cmd.Flags().Func("os", "the `SYSTEM` that it is for: linux or macos (default: this one)", func(name string) error {
		if f.system = spec.OS(name); f.system != spec.Linux && f.system != spec.MacOS {
			return errors.New("use linux or macos")
		}
		return nil
	})
}

// workplace is where lnk was started.
type workplace struct {
	home         state.Home
	dir, project string
}

func findWorkplace() (workplace, error) {
	home, err := state.Find()
	if err != nil {
		return workplace{}, err
	}
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return workplace{}, fault.New(fault.Usage, "the current folder: %w", err).Fix("change to a folder that exists")
	}
	return workplace{home, dir, host.Project(home, dir)}, nil
}

// options returns the sandbox that the flags describe, with no command yet.
func (f *policyFlags) options(cmd *cobra.Command) (sandbox.Options, error) {
	grants, err := f.grants()
	if err = cmp.Or(err, f.checkCommandStart(cmd)); err != nil {
		return sandbox.Options{}, err
	}
	here, err := findWorkplace()
	if err != nil {
		return sandbox.Options{}, err
	}
	o := sandbox.Options{Project: here.project, Dir: here.dir, Notice: notifier(cmd), OS: f.system}
	if err := f.chooseBase(cmd, here, &o); err != nil {
		return o, err
	}
	o.NoEntrypoint = o.NoEntrypoint || f.noEntrypoint
	if o.AskOnTerminal, o.Approval = true, cmp.Or(f.approval, o.Approval); o.Approval == "" {
		if o.Approval, err = trust.Approval(here.home, o.Project); err != nil {
			return o, err
		}
	}
	for i, grant := range grants {
		grants[i] = grant.Anchor(here.dir, string(here.home))
	}
	base := o.Spec.Anchor(o.Project, string(here.home))
	f.shared, err = base.With(grants...)
	if o.Spec = f.shared; len(f.personal) > 0 {
		o.Spec, err = base.With(slices.Concat(f.personal, grants)...)
	}
	if err == nil && f.mode != "" && f.mode != spec.FullAccess {
		if open := here.unhidden(o.Spec, o.OS); len(open) > 0 {
			o.Notice("a mode takes the place of the project's sandbox.toml, so what that hides can be read; to hide it, add " + grantList(open))
		}
	}
	return o, err
}

func (f *policyFlags) chooseBase(cmd *cobra.Command, here workplace, o *sandbox.Options) error {
	switch given := cmd.Flags().Changed; {
	case given("agent"):
		var err error
		*o, err = sandboxOfAgent(cmd, f.agent, f.system)
		o.Notice, o.OS = notifier(cmd), f.system
		return err
	case given("sandbox-file"):
		if name, ok := agent.Owning(here.home, string(spec.Path(f.file).Anchor(here.dir, string(here.home)))); ok {
			return sandboxOfAgentFile(here, name, o)
		}
		file, err := readSpecFile(f.file)
		if err != nil {
			return err
		}
		o.Spec = file.For(f.system)
		if info, err := os.Stat(f.file); err == nil && info.Mode().IsRegular() {
			o.PolicyFiles = []string{string(spec.Path(f.file).Anchor(here.dir, string(here.home)))}
		}
		return nil
	case f.mode != "":
		var err error
		o.Spec, err = modeBase(f.mode, f.system)
		return err
	}
	here.nameUnusedFiles(o.Notice)
	file, err := here.projectFile()
	if err != nil {
		return err
	}
	if file != nil && f.output != nil && state.IsAt(f.output, file.path) {
		file = nil
	}
	if f.personal, err = here.defaults(o.OS); err != nil {
		return err
	}
	return useProject(here, file, f.personal, o)
}

// readSpecFile takes a pipe too, as from `--sandbox-file <(git show main:sandbox.toml)`.
func readSpecFile(path string) (*spec.File, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, spec.MaxSize+1))
	}
	if err != nil {
		return nil, fault.New(fault.InvalidSpec, "%w", err).Fix("name a sandbox.toml that you can read; `lnk sandbox init` writes one")
	}
	return spec.Parse(path, text)
}
