package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/cli/summary"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func newExecCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec NAME [flags] -- COMMAND...",
		Short: "Run a command in a sandbox that is already running",
		Long: `Run a command in a sandbox that is already running: one from start, from run, or
an agent's. The command has that sandbox's grants and limits, and shares its
/tmp, its loopback and its processes. It starts in the current folder if the
sandbox works there. What it leaves running stays until the sandbox ends.

The exit status is the command's own, or 124 if it ran past --timeout, 125 if
lnk did not run it or it was killed with the sandbox, 126 if it is not allowed
to start, or 127 if it was not found.`,
		Example: `  lnk sandbox exec dev -- curl localhost:5173
  lnk sandbox exec dev --cwd web --env CI=1 -- npm test`,
		ValidArgsFunction: completeSandbox(runningNames),
	}
	runsACommand(cmd)
	cmd.Flags().SetInterspersed(false)
	var command sandbox.Command
	var timeout spec.Duration
	cmd.Flags().StringVar(&command.Dir, "cwd", "", "start in `DIR`")
	cmd.Flags().BoolVar(&command.StaleOK, "stale-ok", false, "run even if a granted path was replaced or a restriction was added since the start")
	cmd.SetFlagErrorFunc(explainExecFlagError)
	variables := cmd.Flags().StringArray("env", nil, "set a variable as `NAME=VALUE`, or pass yours as NAME")
	cmd.Flags().Func("timeout", "end the command after `TIME`, such as 30s", func(text string) error { return timeout.UnmarshalText([]byte(text)) })
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		// Flags may come before the name and after it, but those after the command's first word are the command's.
		if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
			return fault.New(fault.Usage, "exec needs the name of a sandbox").Fix("write `lnk sandbox exec NAME -- COMMAND`; `lnk sandbox list` shows the names")
		}
		if err := cmd.Flags().Parse(args[1:]); err != nil {
			return cmd.FlagErrorFunc()(cmd, err)
		}
		if wantsHelp, _ := cmd.Flags().GetBool("help"); wantsHelp {
			return cmd.Help()
		}
		command.Args, command.Timeout = cmd.Flags().Args(), time.Duration(timeout)
		if command.Env, err = execEnvironment(*variables); err != nil {
			return err
		}
		return execInForeground(cmd, args[0], command)
	}
	return cmd
}

// execEnvironment returns the variables that describe this terminal, which may differ from the sandbox's first one, and those of --env.
func execEnvironment(flags []string) (map[string]string, error) {
	env := map[string]string{}
	for _, name := range []string{"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	for _, flag := range flags {
		name, value, hasValue := strings.Cut(flag, "=")
		if !hasValue {
			if value, hasValue = os.LookupEnv(name); !hasValue {
				return nil, fault.New(fault.Usage, "--env %s names a variable that is not set", sanitize.Word(name)).Fix("set it, or write NAME=VALUE")
			}
		}
		env[name] = value
	}
	return env, nil
}

// execInForeground is as runInForeground, for a command in a live sandbox.
func execInForeground(cmd *cobra.Command, name string, command sandbox.Command) error {
	box, err := sandbox.Open(name)
	if err != nil {
		return err
	}
	box.Notice = noticeHandler(cmd)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.Pipes = namedDescriptors(command.Args)
	// Unlike os.Getwd, this ignores $PWD, so it has no symlink.
	command.CallerDir, _ = syscall.Getwd()
	result, err := forwardSignalsTo(cmd.Context(), func(ctx context.Context) (signalledCommand, error) { return box.Exec(ctx, command) })
	if err != nil {
		return err
	}
	summary.Printer{Notice: adviseForLive(name, box.Agent(), box.Notice)}.Print(result.Result)
	return result.status()
}

// adviseForLive rewords a notice that advises a flag, since exec takes no policy. agent is empty unless the sandbox is an agent's.
func adviseForLive(name, agent string, show notice.Handler) notice.Handler {
	return func(n notice.Notice) {
		switch {
		case n.Flag == "":
		case agent != "":
			n.Text, n.Flag = n.Text+": lnk agent allow --agent "+sanitize.Word(agent)+" "+n.Flag, ""
		case n.ID == notice.CallRefused:
			n.Text, n.Flag = n.Text+": lnk sandbox allow "+sanitize.Word(name)+" "+n.Flag, ""
		default:
			n.Text, n.Flag = n.Text+", start the sandbox again with "+n.Flag, ""
		}
		show(n)
	}
}

// adviseForOwn is adviseForLive for the sandbox that this process supervises.
func adviseForOwn(show notice.Handler) notice.Handler {
	return func(n notice.Notice) {
		// Only advice needs the sandbox's name, which takes a read of the registry.
		if n.Flag == "" {
			show(n)
			return
		}
		home, _ := store.Find()
		all, _ := runs.List(home)
		if at := slices.IndexFunc(all, func(run runs.Run) bool { return run.PID == os.Getpid() }); at >= 0 {
			adviseForLive(runs.NameOrID(all, all[at]), all[at].Agent, show)(n)
		} else {
			show(n)
		}
	}
}

func newKillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "kill NAME", Short: "End a running sandbox", Args: oneSandbox, ValidArgsFunction: completeSandbox(runningNames),
		Long: `End a running sandbox. Every process in it gets SIGTERM, and SIGKILL if it is
still there after the grace period. The command returns when all are gone.`,
	}
	grace := cmd.Flags().Duration("grace", sandbox.DefaultGrace, "wait this `TIME` between SIGTERM and SIGKILL; 0 kills at once")
	cmd.RunE = withHome(func(cmd *cobra.Command, args []string, home store.Home) error {
		box, err := sandbox.Open(args[0])
		if err == nil {
			err = box.End(*grace)
		}
		if fault.KindOf(err) != fault.NotRunning {
			return err
		}
		if handle, found := agent.AboutToRun(home, args[0]); found {
			return handle.StopAndCleanUp(notifier(cmd))
		}
		return err
	})
	return cmd
}
