package cli

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// policyFlags are the flags that choose a sandbox's policy: a base, and grants that add to it.
type policyFlags struct {
	*grantFlags
	policy.Request
	agent        string
	envFiles     []string
	noEntrypoint bool
	undo         sandbox.UndoMode
	// resolved is set by options.
	resolved policy.Resolved
}

func addPolicyFlags(cmd *cobra.Command) *policyFlags {
	f := &policyFlags{grantFlags: addGrantFlags(cmd), Request: policy.Request{OS: host.OS()}}
	cmd.Flags().StringArrayVar(&f.Files, "sandbox-file", nil, "use this `FILE` instead of the project's, and trust it for this run; repeat the flag to combine files")
	cmd.Flags().StringArrayVar(&f.envFiles, "env-file", nil, "set the variables in this dotenv `FILE`; their values stay out of config.json")
	cmd.Flags().Func("mode", "start from this `MODE`: read-only, workspace-write or danger-full-access", func(text string) (err error) {
		f.Mode, err = spec.ParseMode(text)
		return err
	})
	cmd.Flags().Func("approval", "the approval `SETTING`: ask, to be asked about unlisted hosts too, or never, to answer every question no", func(text string) (err error) {
		f.Approval, err = policy.ParseApproval(text)
		return err
	})
	cmd.Flags().Func("preset", "set both the mode and the approval by `NAME`: normal or full-access", func(name string) (err error) {
		f.Mode, f.Approval, err = policy.ParsePreset(name)
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("sandbox-file", "mode", "preset")
	cmd.MarkFlagsMutuallyExclusive("approval", "preset")
	return f
}

func (f *policyFlags) addAgentFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.agent, "agent", "", "start from the policy of the agent `NAME`, including what its harness needs")
	cmd.MarkFlagsMutuallyExclusive("agent", "sandbox-file")
	cmd.MarkFlagsMutuallyExclusive("agent", "mode")
	cmd.MarkFlagsMutuallyExclusive("agent", "preset")
}

func (f *policyFlags) addEntrypointFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.noEntrypoint, "no-entrypoint", false, "run the command directly, without the image's entry point")
}

func (f *policyFlags) addOSFlag(cmd *cobra.Command) {
	cmd.Flags().Func("os", "the target `SYSTEM`: linux or macos (default: this one)", func(name string) error {
		if f.OS = spec.OS(name); f.OS != spec.Linux && f.OS != spec.MacOS {
			return errors.New("use linux or macos")
		}
		return nil
	})
}

// options returns the sandbox that the flags describe, with no command yet.
func (f *policyFlags) options(cmd *cobra.Command) (o sandbox.Options, err error) {
	here, grants, err := f.grantsHere()
	if err = cmp.Or(err, f.checkCommandStart(cmd)); err != nil {
		return o, err
	}
	o = sandbox.Options{Project: here.Root, Dir: here.Dir, Notice: noticeHandler(cmd), OS: f.OS}
	variables, passed, err := here.ReadEnvFiles(f.envFiles, grants)
	if err != nil {
		return o, err
	}
	request := f.Request
	request.Dir, request.Flags = here.Dir, slices.Concat(passed, grants)
	if isAgent, err := f.loadAgent(cmd, here, &o); err != nil {
		return o, err
	} else if isAgent {
		request.Files, request.Base, request.Approval = nil, &o.Spec, cmp.Or(f.Approval, o.Approval)
	}
	project, err := policy.Open(here.Home, abspath.Follow(o.Project))
	if err != nil {
		return o, err
	}
	if f.resolved, err = project.Resolve(request); err != nil {
		return o, err
	}
	for _, notice := range f.resolved.Notices {
		notifier(cmd)(notice)
	}
	o.Spec, o.Approval, o.Untrusted = f.resolved.Spec, f.resolved.Approval, cmp.Or(f.resolved.UntrustedFile, o.Untrusted)
	o.PolicyFiles = append(o.PolicyFiles, f.resolved.TrustedFiles...)
	maps.Copy(variables, o.Env)
	o.Env = variables
	o.OpenedProject, o.SkipRestrictions, o.AskOnTerminal = project, true, true
	o.Restrictions, o.Resolution = f.resolved.Restrictions, f.resolved.Resolution
	o.NoEntrypoint, o.Undo = o.NoEntrypoint || f.noEntrypoint, cmp.Or(f.undo, o.Undo)
	o.Backend = cmp.Or(askedBackend(cmd), o.Backend)
	if f.resolved.UsesDefaults {
		o.Remember = func(grant spec.Grant) error { return project.Allow(f.OS, grant) }
	}
	return o, nil
}

// loadAgent reports whether --agent or --sandbox-file names an agent's sandbox. If so, it puts that agent's policy and folders in o.
func (f *policyFlags) loadAgent(cmd *cobra.Command, here policy.Location, o *sandbox.Options) (_ bool, err error) {
	if cmd.Flags().Changed("agent") {
		*o, err = sandboxOfAgent(cmd, f.agent, f.OS)
		o.Notice, o.OS = noticeHandler(cmd), f.OS
		return true, err
	}
	for _, file := range f.Files {
		name, isAgents := agent.Owning(here.Home, here.Abs(file))
		if isAgents && len(f.Files) > 1 {
			return true, fault.New(fault.Usage, "the paths in %s start at that agent's Home, so it can't be added to another file", file).Fix("name it alone, and add grants as flags")
		} else if isAgents {
			return true, sandboxOfAgentFile(here, name, o)
		}
	}
	return false, nil
}

// openProject opens the project of the current folder.
func openProject() (*policy.Project, error) {
	here, err := policy.Locate()
	if err != nil {
		return nil, err
	}
	return policy.Open(here.Home, here.Root)
}

// grantFlags collects the flags that stand for the keys of sandbox.toml, in the order in which they were typed.
type grantFlags struct{ typed []typedFlag }

type typedFlag struct{ name, value string }

func addGrantFlags(cmd *cobra.Command) *grantFlags {
	flags := &grantFlags{}
	for _, flag := range spec.Flags() {
		added := cmd.Flags().VarPF(grantValue{flags, flag}, flag.Name, "", flag.Usage)
		if flag.Arg == "" {
			added.NoOptDefVal = "true"
		}
	}
	return flags
}

// grants parses the flags. Their paths are as typed.
func (f *grantFlags) grants() ([]spec.Grant, error) {
	grants := make([]spec.Grant, len(f.typed))
	for i, flag := range f.typed {
		var err error
		if grants[i], err = spec.ParseFlag(flag.name, flag.value); err != nil {
			return nil, err
		}
	}
	return grants, nil
}

// grantsHere parses the flags, and makes their paths absolute.
func (f *grantFlags) grantsHere() (policy.Location, []spec.Grant, error) {
	grants, grantsErr := f.grants()
	here, err := policy.Locate()
	for i, grant := range grants {
		grants[i] = grant.Anchor(here.Dir, string(here.Home))
	}
	return here, grants, cmp.Or(grantsErr, err)
}

// grantValue is the pflag.Value of one grant flag.
type grantValue struct {
	into *grantFlags
	flag spec.Flag
}

func (v grantValue) String() string { return "" }

func (v grantValue) Type() string {
	if v.flag.Arg == "" {
		return "bool"
	}
	return v.flag.Arg
}

func (v grantValue) Set(value string) error {
	v.into.typed = append(v.into.typed, typedFlag{v.flag.Name, value})
	return nil
}
