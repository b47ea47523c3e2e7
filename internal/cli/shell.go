package cli

import (
	"context"
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/cli/summary"
	"github.com/lnk-sandbox/lnk/internal/live/shell"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func newShellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "shell [flags]", Short: "Start your shell in a sandbox",
		Args: noArgs("to enter a running sandbox, use `lnk sandbox exec NAME -- bash`; to run a command in a new one, use `lnk run -- COMMAND`"),
		Long: `Start your $SHELL in a sandbox, with the policy that run would have. If the
sandbox lacks that shell, it is bash, or else sh. The prompt names the sandbox,
and each refusal is shown when it happens. The exit status is as for run.`,
		Example: `  lnk shell
  lnk shell --internet-host pypi.org`,
	}
	runsACommand(cmd)
	flags, name := addPolicyFlags(cmd), nameFlag(cmd)
	addUndoFlags(cmd, &flags.undo)
	withBackendFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.options(cmd)
		if err != nil {
			return err
		}
		o.Name, o.Stdin, o.Stdout, o.Stderr = *name, os.Stdin, os.Stdout, os.Stderr
		return runShell(cmd, o)
	}
	return cmd
}

func runShell(cmd *cobra.Command, o sandbox.Options) error {
	var running atomic.Pointer[sandbox.Sandbox]
	refusals := &summary.Live{Printer: summary.Printer{Notice: adviseForOwn(o.Notice), Dir: o.Dir}}
	isInteractive := isTerminal(os.Stdin) && isTerminal(os.Stderr)
	// With no sandbox, the shell has the terminal itself.
	if isInteractive && o.Spec.Mode != spec.FullAccess {
		refusals.Show = func(notices []notice.Notice) bool {
			var text strings.Builder
			for _, n := range notices {
				adviseForOwn(func(n notice.Notice) { text.WriteString("lnk: " + sanitize.Line(n.String()) + "\n") })(n)
			}
			box := running.Load()
			return box != nil && box.Interject(text.String())
		}
	}
	o.OnRefusal = refusals.Print
	result, err := forwardSignalsTo(cmd.Context(), func(ctx context.Context) (signalledCommand, error) {
		box, err := shell.Start(ctx, o, isInteractive)
		running.Store(box)
		return box, err
	})
	rest := refusals.Finish(result.Result)
	if err != nil {
		return err
	}
	printer := summary.Printer{Notice: o.Notice, Dir: o.Dir}
	printer.Print(rest)
	printer.PrintCommandsHint(o.Spec, rest)
	if isInteractive && running.Load() != nil {
		notifier(cmd)("the shell has ended, and its sandbox with it")
	}
	return result.status()
}
