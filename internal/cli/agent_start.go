package cli

import (
	"cmp"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/sandbox"
)

const (
	yesUsage = "allow what the harness needs without asking; its optional risky features stay off, and it never turns the sandbox off"
	// keepPolicy is the value of a --sandbox that is given no file.
	keepPolicy = "(current)"
)

func newAgentStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "start [--sandbox [FILE]] [-- ARG...]", Short: "Start an agent in its sandbox",
		Long: "Start an agent in its sandbox. --harness, --home, --login, --approval, --backend, --sandbox and --no-sandbox are remembered.\n" +
			"The arguments after -- go to the harness. They and --no-undo are for this start only.",
		Example: "  lnk agent start --harness claude --agent web --home .\n  lnk agent start --sandbox sandbox.toml",
	}
	runsACommand(cmd)
	flags := cmd.Flags()
	addHarnessFlag(cmd, "switch it to the harness `NAME`")
	flags.String("sandbox", "", "run it in its sandbox; with a `FILE`, make that its sandbox file")
	flags.Lookup("sandbox").NoOptDefVal = keepPolicy
	flags.String("sandbox-file", "", "the same as --sandbox `FILE`")
	flags.Bool("no-sandbox", false, "run it with no sandbox, until a start with --sandbox")
	flags.String("home", "", "make `DIR` its Home, all of which it may change")
	addRememberedFlags(cmd)
	flags.BoolP("yes", "y", false, "change its Home, harness or login, and "+yesUsage)
	addNewFlag(cmd)
	var undoMode sandbox.UndoMode
	addUndoFlags(cmd, &undoMode)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, extraArgs := splitAtDash(cmd, args)
		if len(extraArgs) > 0 && needLinkHarness(cmd, "") == nil {
			return usageError(cmd, noWords)
		}
		change, err := startChange(cmd, files)
		if err != nil {
			return err
		}
		request, err := startRequest(cmd, change, extraArgs)
		request.Undo = undoMode
		if err == nil && !mayMakeAgent(cmd) {
			err = request.CheckNotTypo()
		}
		if err == nil {
			err = request.Start(cmd.Context())
		}
		if err == nil && needLinkHarness(cmd, "") == nil {
			offerNotes(cmd)
		}
		return withHarnessStatus(err)
	}
	return cmd
}

// startRequest reads the flags that start and use share, and connects the request to the terminal.
func startRequest(cmd *cobra.Command, change agent.Change, args []string) (agent.StartRequest, error) {
	handle, err := agentHandle(cmd)
	change.Harness, _ = cmd.Flags().GetString("harness")
	return agent.StartRequest{
		Handle: handle, Change: change, Args: args, Explicit: cmd.Flags().Changed("agent"), Repository: repository(),
		Consent: agentConsent(cmd), Notice: notifier(cmd),
		RunInTerminal: func(launch *agent.Launch, newWarnings bool, started func()) error {
			if newWarnings && hasTerminal() {
				pauseForWarnings(cmd, launch)
			}
			return superviseInTerminal(cmd, launch, args, started)
		},
	}, err
}

// withHarnessStatus makes lnk exit with the status of a harness that ended as soon as it started.
func withHarnessStatus(err error) error {
	switch early, ok := errors.AsType[agent.EarlyExitError](err); {
	case !ok:
		return err
	case early.ExitStatus == nil:
		return exitStatus(statusFinding)
	default:
		return exitStatus(*early.ExitStatus)
	}
}

// startChange reads start's flags. files are its arguments: the FILE of `--sandbox FILE`.
func startChange(cmd *cobra.Command, files []string) (agent.Change, error) {
	var change agent.Change
	flags := cmd.Flags()
	sandboxed := flags.Changed("sandbox") || flags.Changed("sandbox-file")
	if len(files) > 0 && !flags.Changed("sandbox") {
		return change, usageError(cmd, "%q is not a flag; name an agent with --agent NAME, and put arguments for the harness after --", files[0])
	}
	for _, name := range []string{"sandbox", "sandbox-file", "home", "harness"} {
		value, _ := flags.GetString(name)
		switch {
		case !flags.Changed(name) || value == keepPolicy:
		case value == "":
			return change, usageError(cmd, "--%s is empty", name)
		case strings.HasPrefix(name, "sandbox"):
			files = append(files, value)
		}
	}
	noSandbox, _ := flags.GetBool("no-sandbox")
	switch {
	case len(files) > 1 || len(files) == 1 && files[0] == "":
		return change, usageError(cmd, "--sandbox takes one file")
	case sandboxed && noSandbox:
		return change, usageError(cmd, "--sandbox and --no-sandbox contradict each other")
	case sandboxed || noSandbox:
		change.Settings = []agent.Setting{agent.Set(agent.KeyNoSandbox, noSandbox)}
	}
	change.Policy = cmp.Or(files...)
	change.Home, _ = flags.GetString("home")
	err := readRememberedFlags(cmd, &change)
	return change, err
}

// addRememberedFlags adds the settings that start shares with `lnk claude` and its like.
func addRememberedFlags(cmd *cobra.Command) {
	cmd.Flags().String("login", "", "the `KIND` of login to use from now on: subscription, key, or auto, with which a subscription wins")
	_ = cmd.RegisterFlagCompletionFunc("login", cobra.FixedCompletions([]string{"subscription", "key", "auto"}, cobra.ShellCompDirectiveNoFileComp))
	cmd.Flags().Bool("user-setup", true, "bring your own instructions, skills and settings for the harness; --user-setup=false is remembered")
	cmd.Flags().String("approval", "", "the approval `SETTING` from now on: ask, to be asked about unlisted hosts too, never, to answer every question no, or unset")
	withBackendFlag(cmd).Flag(backendFlag).Usage += "; it is remembered"
}

func readRememberedFlags(cmd *cobra.Command, change *agent.Change) error {
	flags := cmd.Flags()
	if brings, _ := flags.GetBool("user-setup"); flags.Changed("user-setup") {
		change.Settings = append(change.Settings, agent.Set(agent.KeyNoSetup, !brings))
	}
	if asked := askedBackend(cmd); asked != "" {
		change.Settings = append(change.Settings, agent.Set(agent.KeyBackend, string(asked)))
	}
	if flags.Changed("login") {
		name, _ := flags.GetString("login")
		kind, known := map[string]agent.LoginKind{"subscription": agent.Subscription, "key": agent.APIKey, "auto": ""}[name]
		if !known {
			return usageError(cmd, "--login is subscription, key or auto, and not %q", name)
		}
		change.Login = &kind
	}
	if flags.Changed("approval") {
		name, _ := flags.GetString("approval")
		approval, err := policy.ParseApproval(name)
		if err != nil && name != "unset" {
			return usageError(cmd, "--approval is ask, never or unset, and not %q", name)
		}
		change.Settings = append(change.Settings, agent.Set(agent.KeyApproval, string(approval)))
	}
	return nil
}

func newAgentUseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "use", Short: "Switch an agent to another harness or model", Args: onlyFlags,
		Long:    "Switch an agent to another harness or model. It shows what the harness needs beyond the agent's grants,\nasks for consent, and starts the agent.",
		Example: "  lnk agent use --harness openclaw",
	}
	harnessName := addHarnessFlag(cmd, "the harness's `NAME`")
	cmd.Flags().BoolP("yes", "y", false, yesUsage)
	noStart := cmd.Flags().Bool("no-start", false, "leave a stopped agent stopped")
	port := cmd.Flags().Uint16("model-port", 0, "the `PORT` of a model on this machine, opened for the harness alone; 0 for none")
	addNewFlag(cmd)
	addModelFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := modelSettings(cmd)
		if err != nil {
			return err
		}
		change := agent.Change{Settings: settings}
		if cmd.Flags().Changed("model-port") {
			change.Settings = append(change.Settings, agent.Set(agent.KeyModelPort, int(*port)))
		}
		if len(change.Settings) == 0 && *harnessName == "" {
			return usageError(cmd, "name what to use, as in --harness claude")
		}
		request, err := startRequest(cmd, change, nil)
		if err != nil {
			return err
		}
		return withHarnessStatus(request.Use(cmd.Context(), *harnessName != "" && !*noStart))
	}
	return cmd
}
