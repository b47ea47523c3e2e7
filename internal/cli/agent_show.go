package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

type agentPermissions struct {
	Agent   string `json:"agent"`
	Harness string `json:"harness"`
	Home    string `json:"home"`
	File    string `json:"file"` // "" while the default is used
	Login   string `json:"login,omitempty"`
	// UserRules are the user's own settings whose deny rules the harness gets.
	UserRules []string `json:"user_rules,omitempty"`
	shownPolicy
}

func newAgentShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Show what an agent may do, what each grant opens, and whose it is", Args: onlyFlags}
	cmd.Flags().Bool("permissions", false, "show its permissions, which is the default")
	addHarnessFlag(cmd, "show it as it would be with the harness `NAME`")
	asJSON := jsonFlag(cmd)
	withBackendFlag(cmd)
	instructions := cmd.Flags().Bool("instructions", false, "show Link Harness's prompt: each section, where it came from and its size")
	cmd.MarkFlagsMutuallyExclusive("instructions", "permissions")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *instructions {
			return showInstructions(cmd)
		}
		launch, err := agentLaunch(cmd)
		if err != nil {
			return err
		}
		if a := launch.Agent; a.IsStale() {
			a.Notice("warning: " + a.Name + " still runs without " + a.StaleChange())
		}
		shown := permissionsOf(launch)
		if *asJSON {
			return printJSON(cmd, shown)
		}
		err = shown.print(cmd.OutOrStdout())
		launch.Agent.Notices(launch.Warnings())
		return err
	}
	return cmd
}

func permissionsOf(launch *agent.Launch) agentPermissions {
	a := launch.Agent
	shown := agentPermissions{Agent: a.Name, Harness: launch.Harness.Name, Home: a.Home(), Login: launch.Login.About, UserRules: launch.UserRuleFiles()}
	for _, p := range launch.Permissions() {
		shown.Grants = append(shown.Grants, shownGrant{p.Flag, p.Value, p.Opens, p.Source, p.AsTyped})
	}
	if a.HasPolicy() {
		shown.File = a.PolicyPath()
	}
	var err error
	if shown.Report, err = sandbox.Inspect(launch.Options); err != nil { // the grants are still worth seeing, to deny the one at fault
		shown.Report = refusedReport(shown.Report, err)
	}
	return shown
}

func (p agentPermissions) print(out io.Writer) error {
	source := "lnk's default file"
	if p.File != "" {
		source = p.File
	}
	fmt.Fprintf(out, "%s runs %s in %s, with the grants of %s.\n\n", p.Agent, p.Harness, sanitize.Line(p.Home), sanitize.Line(source))
	rows, commands := [][]string{{"GRANT", "WHOSE", "EFFECT"}}, []string(nil)
	for _, grant := range p.Grants {
		switch {
		case grant.Whose == agent.FromHarness:
			rows = append(rows, []string{grant.typed, p.Harness + "'s", effect(grant.Opens)})
		case grant.Whose == agent.FromLnk:
			rows = append(rows, []string{grant.typed, "lnk's", effect(grant.Opens)})
		case grant.Flag == spec.KeyCommands.Flag() && grant.Value != string(spec.AnyCommand):
			commands = append(commands, grant.typed)
		default:
			rows = append(rows, []string{grant.typed, grant.Whose, effect(grant.Opens)})
		}
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	if len(commands) > 0 {
		fmt.Fprintln(out, "\nThe programs that Link Harness may start (yours):")
	}
	for line := range slices.Chunk(commands, 6) {
		fmt.Fprintln(out, " ", sanitize.Line(strings.Join(line, "  ")))
	}
	if p.Login != "" {
		fmt.Fprintln(out, "\nLogin:", sanitize.Line(p.Login))
	}
	if len(p.UserRules) > 0 {
		fmt.Fprintln(out, "\nYour own deny rules apply too, from", sanitize.Line(strings.Join(p.UserRules, ", ")))
	}
	fmt.Fprintln(out)
	printBackend(out, p.Report)
	_, err := fmt.Fprintln(out, "Enforcement:", p.Enforcement)
	for _, gap := range p.Gaps {
		fmt.Fprintln(out, "  gap:", sanitize.Line(gap.Text))
	}
	for _, gap := range p.KnownGaps {
		fmt.Fprintln(out, "  known gap:", sanitize.Line(gap.Text))
	}
	return err
}
