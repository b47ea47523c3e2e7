package cli

import (
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/cli/summary"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// sandboxOfAgentFile is the sandbox that an agent's own file makes, whose paths start at its Home.
func sandboxOfAgentFile(here policy.Location, name string, o *sandbox.Options) error {
	a, err := agent.Open(handleOf(here.Home, name), notice.Handler(o.Notice).As(notice.Policy))
	if err != nil {
		return err
	}
	return a.UsePolicyIn(o)
}

func sandboxOfAgent(cmd *cobra.Command, name string, system spec.OS) (sandbox.Options, error) {
	home, err := store.Find()
	if err != nil {
		return sandbox.Options{}, err
	}
	if err := handleOf(home, name).MustExist(); err != nil {
		return sandbox.Options{}, err
	}
	a, err := agent.Open(handleOf(home, name), notifier(cmd))
	if err != nil {
		return sandbox.Options{}, err
	}
	a.OS = system
	launch, err := a.Launch("")
	if err != nil {
		return sandbox.Options{}, err
	}
	return launch.ForInspection(), nil
}

// superviseInTerminal supervises the agent in this process, on lnk's own streams.
func superviseInTerminal(cmd *cobra.Command, launch *agent.Launch, extraArgs []string, started func()) error {
	handle := launch.Agent.Handle
	screen := newHarnessScreen(cmd, handle)
	for _, notice := range launch.Notices() {
		screen.log(notice)
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, slices.DeleteFunc(forwardedSignals(), signal.Ignored)...)
	defer signal.Stop(signals)
	warnings := append(launch.StartWarnings(), launch.NewSetupNotices()...)
	supervisor := &agent.Supervisor{
		Handle: handle, Args: extraArgs, Interactive: true, Terminal: hasTerminal(),
		Launched: func() { screen.take(warnings) }, Started: started,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Notice: screen.notice, Signals: signals, Services: agentServices(),
	}
	result, err := supervisor.Run(cmd.Context())
	defer printSessionChanges(cmd, handle, supervisor.Session())
	if screen.release(); err != nil {
		return err
	}
	summary.Printer{Notice: handle.Advise(notifier(cmd))}.PrintRefusals(result)
	return ending{Result: result}.status()
}

// newAgentServeCommand is the background supervisor, which start or a service manager runs.
func newAgentServeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Hidden: true}
	id := cmd.Flags().String("id", "", "the start to answer")
	undoMode := cmd.Flags().String("undo", "", "whether its changes are recorded: on or off")
	atLogin := cmd.Flags().Bool("at-login", false, "it is started by a service manager")
	cmd.RunE = withAgent(func(cmd *cobra.Command, extraArgs []string, handle agent.Handle) (err error) {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		handle.Undo = sandbox.UndoMode(*undoMode)
		log := handle.Log()
		supervisor := &agent.Supervisor{
			Handle: handle, Args: extraArgs, ID: *id, Stdout: log, Stderr: log, Notice: log.Notice, Signals: signals, Services: agentServices(),
		}
		var result sandbox.Result
		if *atLogin {
			result = supervisor.RunAtLogin(cmd.Context())
		} else {
			result, err = supervisor.Run(cmd.Context())
		}
		summary.Printer{Notice: handle.Advise(log.Notice)}.PrintRefusals(result)
		handle.ReportChanges(supervisor.Session(), time.Time{}, log.Notice)
		return err
	})
	return cmd
}

func newHarnessRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] -- COMMAND...", Short: "Run a command in an agent's sandbox, as its harness runs", Args: cobra.MinimumNArgs(1),
		Example: "  lnk agent harness run --harness link -- curl -sI https://example.com\n  lnk agent harness run --harness claude -- sh",
	}
	runsACommand(cmd)
	cmd.PreRun = printHome
	cmd.Flags().SetInterspersed(false)
	addHarnessFlag(cmd, whichHarness)
	withBackendFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		launch, err := agentLaunch(cmd)
		if err == nil {
			launch, err = launch.WithoutNewKey()
		}
		if err != nil {
			return err
		}
		options, err := launch.ForRun(args)
		if err != nil {
			return err
		}
		options.Stdin = os.Stdin
		if h := launch.Harness; h.Interactive && args[0] == h.Command[0] {
			return runInAgentSandbox(cmd, launch.Agent.Handle, options, newHarnessScreen(cmd, launch.Agent.Handle))
		}
		return runInAgentSandbox(cmd, launch.Agent.Handle, options, nil)
	}
	return cmd
}

// runInAgentSandbox runs a command in an agent's sandbox. screen is nil unless the command may draw on the terminal.
func runInAgentSandbox(cmd *cobra.Command, handle agent.Handle, options sandbox.Options, screen *harnessScreen) error {
	var started func(*sandbox.Sandbox)
	if screen != nil {
		options.Notice, started = screen.handle.Advise(screen.notice), func(*sandbox.Sandbox) { screen.take(nil) }
	}
	options.Stdout, options.Stderr = os.Stdout, os.Stderr
	result, err := superviseWithSignals(cmd.Context(), options, started)
	defer printSessionChanges(cmd, handle, options.UndoLabels.Session)
	if screen != nil {
		screen.release()
	}
	if err != nil {
		return err
	}
	summary.Printer{Notice: options.Notice}.Print(result.Result)
	return result.status()
}

func newAgentAskCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ask PROMPT [-- ARG...]", Short: "Run one headless turn, and print the answer",
		Long: "Run one headless turn in a sandbox of its own, and print the answer. A PROMPT of - is read from stdin.\n" +
			"The arguments after -- go to the harness.",
		Example: `  lnk agent ask "what is in work/?"`,
	}
	runsACommand(cmd)
	addHarnessFlag(cmd, "use the harness `NAME`, for this turn only")
	addNewFlag(cmd)
	cmd.Flags().BoolP("yes", "y", false, yesUsage)
	addLinkAskFlags(cmd)
	withBackendFlag(cmd)
	cmd.PreRun = printHome
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if other, err := otherHarness(cmd); err == nil && other == "" {
			return askLinkHarness(cmd, args)
		}
		if err := refuseLinkAskFlags(cmd); err != nil {
			return err
		}
		prompt, extraArgs, err := promptOf(cmd, args)
		if err != nil {
			return err
		}
		launch, err := consentedLaunch(cmd)
		if err != nil {
			return err
		}
		options, err := launch.ForAsk(prompt, extraArgs)
		if err != nil {
			return err
		}
		launch.Agent.Notices(launch.TurnNotices())
		// Its stdin stays empty: several harnesses wait for the end of an open one.
		return runInAgentSandbox(cmd, launch.Agent.Handle, options, nil)
	}
	return cmd
}

// promptOf returns ask's prompt, and the arguments for the harness.
func promptOf(cmd *cobra.Command, args []string) (prompt string, extraArgs []string, err error) {
	const longest = 100_000 // it becomes one argument, and Linux takes 128 KiB
	before, extraArgs := splitAtDash(cmd, args)
	if len(before) == 0 {
		before, extraArgs = extraArgs, nil
	}
	if prompt = strings.Join(before, " "); prompt == "-" {
		text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), longest+1))
		if err != nil {
			return "", nil, err
		}
		prompt = string(text)
	}
	switch {
	case strings.TrimSpace(prompt) == "":
		err = usageError(cmd, "there is no prompt")
	case len(prompt) > longest || strings.Contains(prompt, "\x00"):
		err = fault.New(fault.Usage, "a prompt is text of at most %d bytes", longest).Fix("put it in a file in the agent's Home, and name that")
	}
	return prompt, extraArgs, err
}

// consentedLaunch is agentLaunch for a headless run of the harness itself.
func consentedLaunch(cmd *cobra.Command) (*agent.Launch, error) {
	launch, err := agentLaunch(cmd)
	if err != nil {
		return nil, err
	}
	return agentConsent(cmd).ForTurn(launch)
}
