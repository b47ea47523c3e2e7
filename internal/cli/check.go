package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/verify/check"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
	"github.com/lnk-sandbox/lnk/sandbox"
)

// newProberCommand returns the hidden command that a check runs inside the sandbox.
func newProberCommand() *cobra.Command {
	return &cobra.Command{Use: prober.Command, Hidden: true, RunE: func(_ *cobra.Command, args []string) error {
		return exitStatus(prober.Main(args))
	}}
}

// newWitnessCommand returns the hidden command that a check runs outside the sandbox.
func newWitnessCommand() *cobra.Command {
	return &cobra.Command{Use: check.WitnessCommand, Hidden: true, Args: cobra.ExactArgs(2), RunE: func(_ *cobra.Command, args []string) error {
		return check.Witness(args[0])
	}}
}

const checkHelp = `Each probe targets a file or a listener that lnk sets up for it and removes
afterwards. It also runs outside, as a control. Nothing leaves this machine.

  blocked   the sandbox stopped it
  allowed   a grant lets it through
  open      a known gap lets it through
  LEAK      nothing allows it, and it got through
  untested  it fails outside too, so it proves nothing

The exit status is 1 on LEAK, and 125 if the check can't run.`

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check", Short: "Try to escape from a sandbox, from inside", Args: cobra.NoArgs,
		Long:    "Try to escape from a sandbox, from inside.\n\n" + checkHelp,
		Example: "  lnk sandbox check\n  lnk sandbox check --sandbox-file sandbox.toml --junit check.xml",
	}
	flags := addPolicyFlags(cmd)
	flags.addAgentFlag(cmd)
	addCheck(cmd, flags.options)
	return cmd
}

func newHarnessCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check", Short: "Try to escape from the agent's sandbox, from inside", Args: cobra.NoArgs,
		Long: "Try to escape from the sandbox that the agent has with a harness. It needs no key,\nprogram or consent, and a running agent keeps running.\n\n" + checkHelp,
	}
	addHarnessFlag(cmd, whichHarness)
	addCheck(cmd, func(cmd *cobra.Command) (sandbox.Options, error) {
		launch, err := agentLaunch(cmd)
		if err != nil {
			return sandbox.Options{}, err
		}
		return launch.Options, launch.CheckSandbox()
	})
	return cmd
}

// addCheck makes cmd check the sandbox that options returns.
func addCheck(cmd *cobra.Command, options func(*cobra.Command) (sandbox.Options, error)) {
	cmd.Annotations = map[string]string{checksAnnotation: "true"}
	asJSON := jsonFlag(cmd)
	withBackendFlag(cmd)
	junit := cmd.Flags().String("junit", "", "also write the results to `FILE`, as JUnit XML")
	strict := cmd.Flags().Bool("strict", false, "fail on open and untested too")
	throughExec := cmd.Flags().Bool("exec", false, "start the probes as exec does, in a sandbox that is already running")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := options(cmd)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		start := check.StartSandbox
		if *throughExec {
			start = check.StartThroughExec
		}
		report, err := check.Run(ctx, o, start)
		switch {
		case ctx.Err() != nil:
			return exitStatus(statusInterrupted)
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(cmd, report)
		default:
			err = printCheck(cmd.OutOrStdout(), report)
		}
		if err == nil && *junit != "" {
			err = writeJUnit(*junit, report, *strict)
		}
		return cmp.Or(err, failIf(report.Fails(*strict)))
	}
}

func writeJUnit(path string, report check.Report, strict bool) error {
	here, err := policy.Locate()
	if err != nil {
		return err
	}
	if link, planted := host.UntrustedSymlink(here.Home, here.Root, here.Abs(path)); planted {
		return fault.New(fault.Usage, "--junit: a sandbox or a repository could have planted the symlink %s", link).Fix("remove it, or name the file by its real path")
	}
	text, err := report.JUnit(strict)
	if err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		return fault.New(fault.Usage, "--junit: %w", err).Fix("name a file in a folder that you can write")
	}
	return nil
}

func printCheck(out io.Writer, report check.Report) error {
	rows := [][]string{{"VERDICT", "PROBE", "IT TRIED TO"}}
	for _, probe := range report.Probes {
		rows = append(rows, []string{string(probe.Verdict), probe.Name, probe.Detail})
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	var counts []string
	for _, verdict := range []check.Verdict{check.Blocked, check.Allowed, check.Open, check.Untested, check.Leak} {
		if n := report.Count(verdict); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, verdict))
		}
	}
	fmt.Fprintf(out, "\n%d probes: %s\nBack end: %s\n", len(report.Probes), strings.Join(counts, ", "), report.Backend)
	if report.Count(check.Leak) > 0 {
		fmt.Fprintln(out, "Something that no grant allows got through. Please report it, with this output and that of `lnk doctor`.")
	}
	return nil
}
