package cli

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func init() { registerAgentCommand(newAgentShowCommand) }

const (
	whoseYours   = "yours"
	whoseHarness = "harness"
)

type agentGrant struct {
	Flag  string `json:"flag"` // "risk" for a harness's risk
	Value string `json:"value"`
	Opens string `json:"opens"`
	Whose string `json:"whose"`

	typed string
}

type agentPermissions struct {
	Agent       string       `json:"agent"`
	Harness     string       `json:"harness"`
	Home        string       `json:"home"`
	File        string       `json:"file"` // "" while Link's default is used
	Grants      []agentGrant `json:"grants"`
	Enforcement string       `json:"enforcement"`
	Gaps        []string     `json:"gaps"`
}

func newAgentShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Show what an agent may do, what each grant opens, and whose it is", Args: cobra.NoArgs}
	cmd.Flags().Bool("permissions", false, "show its permissions, which is the default")
	addHarnessFlag(cmd, "show it as it would be with this harness")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		launch, err := agentLaunch(cmd)
		if err != nil {
			return err
		}
		shown := permissionsOf(launch)
		if *asJSON {
			return printJSON(cmd, shown)
		}
		for _, warning := range launch.Warnings() {
			defer launch.Agent.Notice(warning)
		}
		return shown.print(cmd.OutOrStdout())
	}
	return cmd
}

func permissionsOf(launch *agent.Launch) agentPermissions {
	a := launch.Agent
	shown := agentPermissions{Agent: a.Name, Harness: launch.Harness.Name, Home: a.Home(), Grants: grantsOfLaunch(launch), Gaps: []string{}}
	if a.HasPolicy() {
		shown.File = a.PolicyPath()
	}
	report, err := sandbox.Inspect(launch.Options)
	shown.Enforcement, shown.Gaps = string(report.Enforcement), append(shown.Gaps, report.Gaps...)
	if err != nil { // the grants are still worth seeing, if only to deny the one at fault
		shown.Enforcement, shown.Gaps = "none", append(shown.Gaps, "it can't start: "+err.Error())
	}
	return shown
}

func grantsOfLaunch(launch *agent.Launch) []agentGrant {
	rows := []agentGrant{}
	add := func(grant spec.Grant, whose, note string) {
		opens := grant.Opens() + note
		if launch.OpensNothing(grant) {
			opens = "nothing, with --network-mode host: only its proxy carries it"
		}
		if grant.Key != spec.KeyDeveloperTools || runtime.GOOS == "darwin" {
			rows = append(rows, agentGrant{grant.Flag(), grant.Value, opens, whose, grant.String()})
		}
	}
	for _, grant := range launch.Agent.Spec().Grants() {
		if launch.Harness.Own() || agent.BindsOutsideHarness(grant) {
			add(grant, whoseYours, "")
		} else {
			add(grant, whoseYours, ", for Link's tools")
		}
	}
	for _, need := range launch.Needs.That(agent.Allowed) {
		if need.Risk == "" {
			add(need.Grant, whoseHarness, "")
		} else {
			rows = append(rows, agentGrant{"risk", need.Risk, need.Opens(), whoseHarness, need.Risk})
		}
	}
	for _, grant := range launch.Options.Spec.Grants() {
		if purpose, ok := launch.Purpose(grant); ok {
			add(grant, whoseHarness, " ("+purpose+")")
		}
	}
	return rows
}

func (p agentPermissions) print(out io.Writer) error {
	source := "Link's default file"
	if p.File != "" {
		source = p.File
	}
	fmt.Fprintf(out, "%s runs %s in %s, with the grants of %s.\n\n", p.Agent, p.Harness, plain.Line(p.Home), plain.Line(source))
	rows, commands := [][]string{{"GRANT", "WHOSE", "IT OPENS"}}, []string(nil)
	for _, grant := range p.Grants {
		switch {
		case grant.Whose == whoseHarness:
			rows = append(rows, []string{grant.typed, p.Harness + "'s", grant.Opens})
		case grant.Flag == spec.KeyCommands.Flag() && grant.Value != string(spec.AnyCommand):
			commands = append(commands, grant.typed)
		default:
			rows = append(rows, []string{grant.typed, grant.Whose, grant.Opens})
		}
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	if len(commands) > 0 {
		fmt.Fprintln(out, "\nThe programs that Link's run may start (yours):")
	}
	for line := range slices.Chunk(commands, 6) {
		fmt.Fprintln(out, " ", plain.Line(strings.Join(line, "  ")))
	}
	_, err := fmt.Fprintln(out, "\nEnforcement:", p.Enforcement)
	for _, gap := range p.Gaps {
		fmt.Fprintln(out, " ", plain.Line(gap))
	}
	return err
}
