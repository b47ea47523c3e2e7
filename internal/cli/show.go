package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func init() { register("sandbox", newShowCommand) }

type shownGrant struct {
	Flag  string `json:"flag"`
	Value string `json:"value"`
	Opens string `json:"opens"`
	Whose string `json:"whose"`

	typed string
}

// shownPolicy is the output of `show`.
type shownPolicy struct {
	Grants []shownGrant `json:"grants"`
	sandbox.Report
}

func showGrant(grant spec.Grant, whose string) shownGrant {
	return shownGrant{grant.Flag(), grant.Value, grant.Opens(), whose, grant.String()}
}

func newShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show each grant, what it opens, where it came from and how fully it is enforced",
		Args:  cobra.NoArgs,
	}
	policy := addPolicyFlags(cmd)
	policy.addAgentFlag(cmd)
	policy.addOSFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := policy.options(cmd)
		if err != nil {
			return err
		}
		shown := shownPolicy{Grants: []shownGrant{}}
		if shown.Report, err = sandbox.Inspect(o); err != nil {
			return err
		}
		for _, grant := range o.Spec.Grants() {
			shown.Grants = append(shown.Grants, showGrant(grant, grant.Origin.String()))
		}
		if *asJSON {
			return printJSON(cmd, shown)
		}
		return shown.print(cmd.OutOrStdout())
	}
	return cmd
}

func (p shownPolicy) print(out io.Writer) error {
	rows := [][]string{{"GRANT", "IT OPENS", "WHOSE"}}
	for _, grant := range p.Grants {
		rows = append(rows, []string{grant.typed, grant.Opens, grant.Whose})
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nEnforcement: %s\n", p.Enforcement)
	printList(out, "Gaps here:", p.Gaps)
	printList(out, "Known gaps:", p.KnownGaps)
	return nil
}

func printList(out io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintln(out, title)
	}
	for _, item := range items {
		fmt.Fprintln(out, "  -", plain.Line(item))
	}
}
