package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/spec"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Write a sandbox.toml with the profiles and the dev container of this project", Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		here, err := policy.Locate()
		if err != nil {
			return err
		}
		proposed, err := here.Propose()
		if err != nil {
			return err
		}
		path, err := here.Init(proposed)
		if err == nil {
			reportInit(cmd, path, proposed)
		}
		return err
	}
	return cmd
}

func newTrustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Show what the project's sandbox.toml opens, and trust it",
		Long: `Show what the project's sandbox.toml opens beyond workspace-write, and ask
whether to trust it. The trust covers those grants, in this project and its linked
worktrees. It ends if the file, or one that it extends, opens more; this command
then shows only what is new.`,
		Args: cobra.NoArgs,
	}
	yes := cmd.Flags().Bool("yes", false, "trust it without asking")
	revoke := cmd.Flags().Bool("revoke", false, "stop trusting it")
	cmd.MarkFlagsMutuallyExclusive("yes", "revoke")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		project, err := openProject()
		if err != nil {
			return err
		}
		done := "this project's sandbox.toml is trusted until it opens more"
		if *revoke {
			done, err = "this project's sandbox.toml can only narrow workspace-write", project.RevokeTrust()
		} else {
			err = project.Trust(func(review policy.Review) error {
				if err := printReview(cmd, review); err != nil || *yes || review.AlreadyTrusted {
					return err
				}
				return confirm(cmd, "Trust it?", "it is not trusted, and nothing changed")
			})
		}
		if err == nil {
			notifier(cmd)(done)
		}
		return err
	}
	return cmd
}

func printReview(cmd *cobra.Command, review policy.Review) error {
	out, rows := cmd.OutOrStdout(), [][]string{{"LINE", "GRANT", "IT OPENS"}}
	line := func(origin spec.Origin) string {
		if origin.Line == 0 {
			return "-"
		}
		if origin.Profile = ""; origin.Source != review.Path {
			return strings.TrimPrefix(origin.String(), filepath.Dir(review.Path)+string(filepath.Separator))
		}
		return fmt.Sprint(origin.Line)
	}
	beyond := "workspace-write"
	for _, e := range review.Outside {
		rows = append(rows, []string{line(e.Origin), "extends " + sanitize.Word(string(e.Path)), "the grants of that file, which is outside the project"})
	}
	for _, change := range review.Changes {
		if beyond = "what you trusted"; change.Removed {
			rows = append(rows, []string{"-", "without " + change.Grant.String(), change.Example})
		} else {
			rows = append(rows, []string{line(change.Grant.Origin), change.Grant.String(), opens(change.Grant)})
		}
	}
	for _, grant := range review.Grants {
		rows = append(rows, []string{line(grant.Origin), grant.String(), opens(grant)})
	}
	for _, grant := range review.Writes {
		rows = append(rows, []string{line(grant.Origin), grant.String(), "changing it even if it is protected, as a folder of git hooks is"})
	}
	var err error
	if len(rows) == 1 {
		_, err = fmt.Fprintf(out, "%s opens nothing beyond workspace-write.\n", sanitize.Line(review.Path))
	} else {
		fmt.Fprintf(out, "%s opens this beyond %s:\n", sanitize.Line(review.Path), beyond)
		err = printTable(out, rows)
	}
	for _, warning := range review.Warnings {
		notifier(cmd)("warning: " + warning)
	}
	return err
}
