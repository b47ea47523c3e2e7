package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/macos"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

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
	// Protected lists what stays read-only by default in each writable folder.
	Protected []policy.ProtectedNames `json:"protected,omitempty"`
	sandbox.Report
	Approval sandbox.Approval `json:"approval,omitempty"`
	// AsksForHosts is set if the user chose "ask", with a flag or as a default.
	AsksForHosts bool   `json:"asks_for_hosts,omitempty"`
	Preset       string `json:"preset,omitempty"`
}

func showGrants(grants []spec.Grant) []shownGrant {
	shown := make([]shownGrant, len(grants))
	for i, grant := range grants {
		shown[i] = showGrant(grant, grant.Origin.String())
	}
	return shown
}

func showGrant(grant spec.Grant, whose string) shownGrant {
	return shownGrant{grant.Flag(), grant.Value, grant.Opens(), whose, grant.String()}
}

func newShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Show each grant, what it opens, where it came from and how fully it is enforced",
		// A command after -- is ignored, so that the user can just replace "run" with "show".
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
	}
	flags := addPolicyFlags(cmd)
	flags.addAgentFlag(cmd)
	flags.addOSFlag(cmd)
	withBackendFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.options(cmd)
		if err != nil {
			return err
		}
		grants := slices.DeleteFunc(o.Spec.Grants(), func(g spec.Grant) bool { return host.SkipsGrant(o.OpenedProject.Home, g) })
		shown := shownPolicy{Grants: showGrants(grants), Approval: cmp.Or(o.Approval, sandbox.ApprovalAsk), AsksForHosts: o.Approval == sandbox.ApprovalAsk}
		shown.Preset = policy.PresetOf(o.Spec.Mode, shown.Approval)
		// The tables are printed for a refused policy too, since they show where the grant at fault came from.
		var refusal error
		if shown.Report, refusal = sandbox.Inspect(o); refusal != nil {
			shown.Report = refusedReport(shown.Report, refusal)
		} else if err := shown.addFileRules(o, grants); err != nil {
			return err
		}
		switch {
		case *asJSON:
			return cmp.Or(printJSON(cmd, shown), refusal)
		case refusal != nil:
			return cmp.Or(shown.printTables(cmd.OutOrStdout()), refusal)
		}
		return shown.print(cmd.OutOrStdout())
	}
	return cmd
}

// addFileRules consults the file rules that a run would use, so that `show` can't disagree with them.
func (p *shownPolicy) addFileRules(o sandbox.Options, grants []spec.Grant) error {
	o.Notice = nil
	config, err := sandbox.Render(o)
	if err != nil || config.Policy.Process.Unconfined {
		return err
	}
	fileRules := rules.New(config)
	for i, grant := range grants {
		p.Grants[i].Opens = policy.Opens(grant, fileRules)
	}
	p.Protected = policy.Protected(config, fileRules)
	return nil
}

// effect rewords what a grant opens for a table that lists restrictions too.
func effect(opens string) string {
	if strings.HasPrefix(opens, "nothing: it ") || strings.HasPrefix(opens, "nothing: at most ") {
		return strings.TrimPrefix(opens, "nothing: ")
	}
	return "opens " + opens
}

func printGrants(out io.Writer, grants []shownGrant) error {
	rows := [][]string{{"GRANT", "EFFECT", "FROM"}}
	for _, grant := range grants {
		rows = append(rows, []string{grant.typed, effect(grant.Opens), grant.Whose})
	}
	var table strings.Builder
	if err := printTable(&table, rows); err != nil {
		return err
	}
	width := widthOf(out)
	isTooWide := func(line string) bool { return utf8.RuneCountInString(line) > width }
	if slices.ContainsFunc(strings.Split(table.String(), "\n"), isTooWide) {
		table.Reset()
		for _, grant := range grants {
			fmt.Fprintln(&table, wrap("", sanitize.Line(grant.typed+"  ("+grant.Whose+")"), width))
			fmt.Fprintln(&table, wrap("    ", sanitize.Line(effect(grant.Opens)), width))
		}
	}
	_, err := io.WriteString(out, table.String())
	return err
}

func refusedReport(report sandbox.Report, why error) sandbox.Report {
	return sandbox.Report{Enforcement: sandbox.None, Gaps: []sandbox.Gap{{ID: backend.GapCannotStart, Text: "it can't start: " + why.Error()}}, KnownGaps: []sandbox.Gap{}, Fields: report.Fields}
}

func (p shownPolicy) printTables(out io.Writer) error {
	if err := printGrants(out, p.Grants); err != nil {
		return err
	}
	fmt.Fprintln(out)
	return printFields(out, p.Fields)
}

func (p shownPolicy) print(out io.Writer) error {
	if err := p.printTables(out); err != nil {
		return err
	}
	for _, list := range p.Protected {
		fmt.Fprintf(out, "Protected in %s and your repositories there, unless a --write names one:\n", sanitize.Line(list.Folder))
		fmt.Fprintln(out, wrap("  ", strings.Join(list.Names, " "), widthOf(out)))
	}
	if p.Preset != "" {
		hosts := map[bool]string{false: "is refused at once", true: "waits for your answer"}[p.AsksForHosts]
		fmt.Fprintf(out, "Preset: %s\nApproval: %s; an unlisted host %s\n", p.Preset, p.Approval, hosts)
	}
	printBackend(out, p.Report)
	fmt.Fprintf(out, "Enforcement: %s\n", p.Enforcement)
	printList(out, "Gaps here:", backend.Texts(p.Gaps))
	printList(out, "Known gaps:", backend.Texts(p.KnownGaps))
	return nil
}

func printList(out io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintln(out, title)
	}
	for _, item := range items {
		fmt.Fprintln(out, wrap("  - ", sanitize.Line(item), widthOf(out)))
	}
}

// printFields prints how macOS enforces each field that the policy sets, and then the verdict on all others.
func printFields(out io.Writer, fields []macos.Field) error {
	if len(fields) == 0 {
		return nil
	}
	rows, unset := [][]string{{"FIELD", "VERDICT", "HOW"}}, map[macos.Verdict][]string{}
	for _, field := range fields {
		if field.Set {
			rows = append(rows, []string{field.Name, string(field.Verdict), field.How})
		} else {
			unset[field.Verdict] = append(unset[field.Verdict], field.Name)
		}
	}
	err := printTable(out, rows)
	fmt.Fprintln(out, "\nFields that this policy does not set (--json shows how each is enforced):")
	for _, verdict := range []macos.Verdict{macos.Enforced, macos.Partial, macos.Refused} {
		const perLine = 4
		label := verdict
		for names := range slices.Chunk(unset[verdict], perLine) {
			fmt.Fprintf(out, "  %-9s %s\n", label, strings.Join(names, " "))
			label = ""
		}
	}
	fmt.Fprintln(out)
	return err
}
