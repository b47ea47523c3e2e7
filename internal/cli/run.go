package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox. With no flags, it can write the project and nothing
else, and has no network. The exit status is the command's own, or 124 if it ran
past --timeout, 125 if lnk did not run it, 126 if it is not allowed to start, or
127 if it was not found.`,
		Example: `  lnk sandbox run -- make test
  lnk sandbox run --internet-host example.com -- curl https://example.com`,
	}
	runsACommand(cmd)
	cmd.Flags().SetInterspersed(false)
	flags := addRunFlags(cmd)
	explain := cmd.Flags().Bool("explain", false, "also trace reads and program starts, and list those that lacked a grant")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := flags.options(cmd, args)
		if err != nil {
			return err
		}
		if o.Trace = *explain; o.Spec.Mode != spec.FullAccess {
			o.Pipes = namedDescriptors(args)
		}
		return runInForeground(cmd, o)
	}
	return cmd
}

// runFlags are the flags that run and start share.
type runFlags struct {
	policy       *policyFlags
	name, bundle *string
}

func addRunFlags(cmd *cobra.Command) runFlags {
	flags := runFlags{addPolicyFlags(cmd), nameFlag(cmd), bundleFlag(cmd, "run exactly the config.json in `DIR`")}
	flags.policy.addEntrypointFlag(cmd)
	addUndoFlags(cmd, &flags.policy.undo)
	withBackendFlag(cmd)
	return flags
}

func (f runFlags) options(cmd *cobra.Command, args []string) (o sandbox.Options, err error) {
	if *f.bundle != "" {
		o, err = sandbox.Options{Bundle: *f.bundle, Notice: noticeHandler(cmd), Undo: f.policy.undo}, checkBundleAlone(cmd, args)
	} else {
		o, err = f.policy.options(cmd)
	}
	o.Args, o.Name = args, *f.name
	return o, err
}

func nameFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("name", "", "the sandbox's `NAME`, for exec, list and log (default: the project's)")
}

// bundleFlag refuses the empty name that an unset shell variable gives, since that would mean no bundle.
func bundleFlag(cmd *cobra.Command, usage string) *string {
	var dir string
	cmd.Flags().Func("bundle", usage, func(text string) error {
		if dir = text; dir == "" {
			return errors.New("name a folder")
		}
		return nil
	})
	_ = cmd.MarkFlagDirname("bundle")
	return &dir
}

func checkBundleAlone(cmd *cobra.Command, args []string) error {
	alone := len(args) == 0
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		alone = alone && slices.Contains([]string{"bundle", "name", "explain", "idle", "json", "undo", "no-undo", backendFlag, superviseFlag}, flag.Name)
	})
	if alone {
		return nil
	}
	return fault.New(fault.Usage, "--bundle runs its config.json as it is, so it takes no policy and no command").
		Fix("give those to `lnk sandbox render --bundle`")
}
