package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/cli/summary"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/policy/learn"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func newLearnCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn [flags] -- COMMAND...",
		Short: "Run a command in a sandbox, and draft the grants that it lacked",
		Long: `Run a command in a sandbox, and print a draft sandbox.toml. The draft has the run's
grants, except your defaults, plus the hosts and ports that it lacked. Paths and
programs that it lacked are listed in comments. The command's own output goes to
stderr. Nothing is granted or stored. The exit status is 0 if a draft is printed.`,
		Example: `  lnk sandbox learn --open-internet -- npm install > draft.toml`,
	}
	runsACommand(cmd)
	cmd.Flags().SetInterspersed(false)
	flags := addPolicyFlags(cmd)
	addUndoFlags(cmd, &flags.undo)
	withBackendFlag(cmd)
	flags.addEntrypointFlag(cmd)
	open := cmd.Flags().Bool("open-internet", false, "allow every public host and record it, so that one run is enough")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		flags.Draft = os.Stdout
		o, err := flags.options(cmd)
		if err != nil {
			return err
		}
		o.Args, o.PolicyFiles = args, append(o.PolicyFiles, learn.OutputFiles(o.Dir)...)
		recorder, err := newRecorder(o, flags.resolved)
		if err != nil {
			return err
		}
		output := io.MultiWriter(recorder, os.Stderr)
		o.Stdin, o.Stdout, o.Stderr, o.Trace = os.Stdin, output, output, true
		o.OpenHost = func(grant spec.Grant) bool { return recorder.AddHost(grant) && *open }
		result, err := superviseWithSignals(cmd.Context(), o, nil)
		if err != nil {
			return err
		}
		draft, err := recorder.Draft(result.Refusals, fileRefusals(result.Files), result.Files.Traced)
		if err != nil {
			return err
		}
		result.Files.Refusals = nil // the draft lists them
		summary.Printer{Notice: o.Notice, Dir: o.Dir}.PrintFiles(result.Result)
		if result.Status != 0 {
			advice := "learn again with this draft as --sandbox-file"
			if !*open {
				advice += ", or with --open-internet"
			}
			notifier(cmd)(fmt.Sprintf("the command ended with status %d, so it may need more than it has asked for so far; %s", result.Status, advice))
		}
		_, err = cmd.OutOrStdout().Write(draft)
		return err
	}
	return cmd
}

func newRecorder(o sandbox.Options, resolved policy.Resolved) (*learn.Recorder, error) {
	if o.Spec.Mode == spec.FullAccess || o.Spec.Network.Mode == spec.NetworkHost {
		return nil, fault.New(fault.Usage, "with no sandbox, or in host mode, lnk sees nothing to learn from").Fix("use --open-internet instead")
	}
	o.Notice = nil // the start prints the same notices
	config, err := sandbox.Render(o)
	if err != nil {
		return nil, err
	}
	return &learn.Recorder{
		Spec: resolved.WithoutDefaults, Defaults: resolved.Defaults, View: config.View(), Env: config.Runtime.Process.Env,
		OS: o.OS, Home: o.OpenedProject.Home, Project: o.Project,
	}, nil
}

// fileRefusals leaves out those that nearly every run has.
func fileRefusals(files sandbox.FileReport) (refusals []learn.FileRefusal) {
	for _, r := range files.Refusals {
		if r.Concern != sandbox.ConcernNever {
			refusals = append(refusals, learn.FileRefusal{Op: string(r.Op), Path: r.Path, Reason: r.Reason, Remedy: r.Remedy, Grant: r.Grant})
		}
	}
	return refusals
}
