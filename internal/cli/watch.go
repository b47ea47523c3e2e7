package cli

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
)

func newWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [NAME...]",
		Short: "Watch the running sandboxes on one screen, and allow hosts with one key",
		Long: `Show the running sandboxes, their calls and refusals as they happen, and the
questions that wait for you. Select a question or a refused host with the arrow
keys, then allow it once (y), for the run (r) or always (a), or say no (n).

With names or ids, only those sandboxes are shown, whenever they run. With
--json, each event is printed as a line of JSON, and no terminal is needed.`,
		Example: `  lnk sandbox watch
  lnk sandbox watch dev --json`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = withHome(func(cmd *cobra.Command, names []string, home store.Home) error {
		for _, name := range names {
			if err := store.CheckName("sandbox", name); err != nil {
				return err
			}
		}
		if *asJSON {
			return printEvents(cmd, home, names)
		}
		if !inputIsTerminal() || !term.IsTerminal(int(os.Stdout.Fd())) || os.Getenv("TERM") == "dumb" {
			return fault.New(fault.Usage, "watch needs a terminal that can show a full screen").Fix("add --json to print the events as lines")
		}
		program, err := sibling.Watch.Path()
		if err != nil {
			return err
		}
		if err := os.Setenv(sibling.VersionVariable, sibling.Version); err != nil {
			return err
		}
		err = syscall.Exec(program, append([]string{program}, names...), os.Environ())
		return fmt.Errorf("can't start %s: %w", program, err)
	})
	return cmd
}

func printEvents(cmd *cobra.Command, home store.Home, names []string) error {
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	err := events.Follow(ctx, home, events.Named(names), func(_ runs.Run, e events.Event) {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), jsonLine(e)); err != nil {
			stop(err)
		}
	})
	if err != nil {
		return err
	}
	return context.Cause(ctx)
}
