package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/base/terminal"
	"github.com/lnk-sandbox/lnk/spec"
)

func newAgentCommand() *cobra.Command {
	cmd := group("agent", "Run an AI agent in its sandbox, and choose what it may do")
	cmd.PersistentFlags().String("agent", "", agentUsage)
	_ = cmd.RegisterFlagCompletionFunc("agent", completeFromHome(func(home store.Home) []string {
		names, _ := agent.Names(home)
		return names
	}))
	return cmd
}

// openAgent opens the agent that --agent names.
func openAgent(cmd *cobra.Command) (*agent.Agent, error) {
	handle, err := agentHandle(cmd)
	if err != nil {
		return nil, err
	}
	return agent.Open(handle, notifier(cmd))
}

// agentLaunch is the sandbox of the agent that --agent names, with the harness
// that --harness names or else its own.
func agentLaunch(cmd *cobra.Command) (*agent.Launch, error) {
	handle, err := agentHandle(cmd)
	if err != nil {
		return nil, err
	}
	name, _ := cmd.Flags().GetString("harness")
	return handle.OpenLaunch(name, notifier(cmd))
}

// splitAtDash returns the arguments before "--" and those after it.
func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fault.New(fault.Usage, format, args...).Fix("see `%s --help`", cmd.CommandPath())
}

// onlyFlags refuses an argument, which is most often meant as an agent's name.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return fault.New(fault.Usage, "%q is not a flag", args[0]).Fix("name an agent with --agent NAME, or see `%s --help`", cmd.CommandPath())
}

// agentConsent asks on the terminal, if there is one, unless --yes answers.
func agentConsent(cmd *cobra.Command) agent.Consent {
	consent := agent.Consent{Out: cmd.ErrOrStderr()}
	consent.Yes, _ = cmd.Flags().GetBool("yes")
	if hasTerminal() {
		consent.Prompt = func(prompt string) (string, error) { return terminal.Ask(cmd.Context(), os.Stdin, consent.Out, prompt) }
	}
	return consent
}

func newGrantEditCommand(verb, short string, edit func(*agent.Agent, []spec.Grant) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " GRANT...", Short: short, Args: onlyFlags,
		Long: short + ". A relative path is taken from the agent's Home.\n" +
			"Hosts and ports change at once; any other change restarts an agent that runs in the background.",
		Example: "  lnk agent " + verb + " --internet-host api.anthropic.com --read '~'",
	}
	flags := addGrantFlags(cmd)
	addNewFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		grants, err := flags.grants()
		if err != nil {
			return err
		}
		if len(grants) == 0 {
			return usageError(cmd, "name what to %s, as in --internet-host api.anthropic.com", verb)
		}
		a, err := openAgent(cmd)
		if err != nil {
			return err
		}
		return edit(a, grants)
	}
	return cmd
}
