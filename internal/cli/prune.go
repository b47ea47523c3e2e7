package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/bytesize"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/prune"
	"github.com/lnk-sandbox/lnk/internal/undo"
)

func newPruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prune", Short: "Remove old undo records, and what is stored for projects that are gone", Args: cobra.NoArgs,
		Long: `Show the undo records that are past the limits, and the persistent HOMEs, undo
records and settings of projects that are gone. Then ask whether to remove them.
Whatever may still be needed stays, and is listed with the reason.`,
		Example: "  lnk sandbox prune --dry-run\n  lnk sandbox prune --all --yes",
	}
	all := cmd.Flags().Bool("all", false, "also remove every finished undo record of this project")
	dryRun := cmd.Flags().Bool("dry-run", false, "show what would be removed, and remove nothing")
	yes := cmd.Flags().BoolP("yes", "y", false, "remove it without asking")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		here, err := policy.Locate()
		if err != nil {
			return err
		}
		settings, err := policy.ReadUndoSettings(here.Home)
		if err != nil {
			return err
		}
		records, err := undo.Open(here.Home.State(undo.FolderName), settings.Limits)
		if err != nil {
			return err
		}
		defer records.Close()
		pruner := prune.Pruner{Location: here, Store: records, All: *all}
		plan, err := pruner.Plan()
		if err != nil {
			return err
		}
		mustAsk := !*yes && !*dryRun && len(plan.Remove) > 0
		if !*asJSON {
			err = printPrunePlan(cmd, cmd.OutOrStdout(), plan)
		} else if mustAsk && hasTerminal() {
			err = printPrunePlan(cmd, cmd.ErrOrStderr(), plan)
		}
		if err == nil && mustAsk {
			err = confirm(cmd, "Remove "+bytesize.Format(plan.Size())+" for good?", "nothing was removed")
		}
		if err != nil {
			return err
		}
		if !*dryRun {
			if plan, err = pruner.Apply(plan); !*asJSON && len(plan.Remove) > 0 {
				notifier(cmd)("removed " + bytesize.Format(plan.Size()))
			}
		}
		if err != nil || !*asJSON {
			return err
		}
		return printJSON(cmd, struct {
			prune.Plan
			Size     int64    `json:"size"`
			DryRun   bool     `json:"dry_run"`
			Warnings []string `json:"warnings,omitempty"`
		}{plan, plan.Size(), *dryRun, plan.Warnings()})
	}
	return cmd
}

func printPrunePlan(cmd *cobra.Command, out io.Writer, plan prune.Plan) error {
	rows := [][]string{{"ACTION", "WHAT", "SIZE", "PROJECT", "WHY"}}
	add := func(action string, items []prune.Item) {
		for _, item := range items {
			what := map[prune.Kind]string{prune.Home: "HOME", prune.Settings: "defaults and trust", prune.Snapshot: "snapshot", prune.Records: "1 undo record"}[item.Kind]
			if len(item.Paths) > 1 {
				what = fmt.Sprintf("%d undo records", len(item.Paths))
			}
			rows = append(rows, []string{action, what, bytesize.Format(item.Size), cmp.Or(item.Project, "("+item.Paths[0]+")"), item.Why()})
		}
	}
	add("remove", plan.Remove)
	add("keep", plan.Keep)
	if len(rows) > 1 {
		if err := printTable(out, rows); err != nil {
			return err
		}
	}
	for _, warning := range plan.Warnings() {
		notifier(cmd)("warning: " + warning)
	}
	if len(plan.Remove) == 0 {
		notifier(cmd)("there is nothing to remove")
	}
	return nil
}
