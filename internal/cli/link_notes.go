package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	linkhost "github.com/lnk-sandbox/lnk/internal/link/host"
)

func newAgentNotesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "notes", Short: "Show the notes that Link Harness keeps for an agent", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = withNotes(func(a *agent.Agent, _ []string) error {
		report, err := linkhost.ReportNotes(a)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, report)
		}
		a.Notice("the notes of " + a.Name + " are in " + report.Path)
		fmt.Fprint(cmd.OutOrStdout(), sanitize.Text(report.Text))
		linkhost.OfferNotes(a)
		return nil
	})
	cmd.AddCommand(newNotesImportCommand(), newNotesIgnoreCommand())
	return cmd
}

// withNotes opens the agent for run. It creates the agent's folders, which also moves the notes from their old place.
func withNotes(run func(a *agent.Agent, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		handle, err := agentHandle(cmd)
		if err != nil {
			return err
		}
		a, err := agent.Open(handle, notifier(cmd))
		if err == nil {
			_, err = a.ToolSpec()
		}
		if err != nil {
			return err
		}
		return run(a, args)
	}
}

func newNotesImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import [FILE]", Short: "Add the lines of FILE, or of memory/notes.md in the agent's Home, to its notes", Args: cobra.MaximumNArgs(1),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "import it without asking")
	cmd.RunE = withNotes(func(a *agent.Agent, args []string) error {
		return linkhost.ImportNotes(a, args, func(path, text string) error {
			if *yes {
				return nil
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "%s contains:\n\n%s\n", sanitize.Line(path), sanitize.Text(text))
			return confirm(cmd, a.Name+" will read this as its own notes, in every conversation. Import it?", "it is not imported")
		})
	})
	return cmd
}

func newNotesIgnoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ignore", Short: "Stop offering to import memory/notes.md of the agent's Home", Args: cobra.NoArgs,
		RunE: withNotes(func(a *agent.Agent, _ []string) error { return linkhost.IgnoreOffered(a) }),
	}
}

func offerNotes(cmd *cobra.Command) {
	if a, err := agentSettings(cmd, notifier(cmd)); err == nil { // the command itself reports an error
		linkhost.OfferNotes(a)
	}
}
