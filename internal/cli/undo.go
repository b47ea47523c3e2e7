package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/internal/undo/history"
	"github.com/lnk-sandbox/lnk/internal/undo/report"
	"github.com/lnk-sandbox/lnk/internal/undo/restore"
)

// statusPartlyUndone is the status of an undo that could not bring every path back.
const statusPartlyUndone = 3

// undoCommand is one use of the command undo.
type undoCommand struct {
	*cobra.Command
	scope               *undoScope
	dryRun, yes, asJSON bool
	request             undo.Request
}

func newUndoCommand(open openUndoScope) *cobra.Command {
	u := &undoCommand{Command: &cobra.Command{
		Use:   "undo [RUN] [-- PATH...]",
		Short: "Put back what a run changed",
		Long: `Put back what a run changed, or only the given paths. By default that is the last
run that changed anything and has not been undone. An undo can itself be undone.
If a path has been changed since the run, nothing is applied and the status is 1.
The status is 3 if some of the old versions were not saved.`,
		Args: oneRunAndPaths,
	}}
	flags := u.Flags()
	flags.BoolVar(&u.dryRun, "dry-run", false, "only show what would be put back")
	flags.BoolVarP(&u.yes, "yes", "y", false, "don't ask first")
	flags.BoolVar(&u.request.Force, "force", false, "also overwrite what has been changed since")
	flags.BoolVar(&u.request.KeepEdits, "keep-edits", false, "leave what has been changed since as you last edited it, and undo the rest")
	flags.BoolVar(&u.asJSON, "json", false, "print JSON")
	u.MarkFlagsMutuallyExclusive("force", "keep-edits")
	u.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if u.scope, err = open(cmd); err != nil {
			return err
		}
		defer u.scope.Close()
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			for _, name := range args[dash:] {
				u.request.Paths = append(u.request.Paths, u.recordedPath(name))
			}
			args = args[:dash]
		}
		item, found, err := u.scope.choose(args)
		if err != nil {
			return err
		} else if !found {
			return u.scope.nothingToUndo()
		}
		return u.run(item)
	}
	return u.Command
}

func oneRunAndPaths(cmd *cobra.Command, args []string) error {
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash > 1 || dash < 0 && len(args) > 1:
		return fault.New(fault.Usage, "undo takes one run").Fix("put -- before the paths")
	// An unset shell variable must not turn the undo of a path into that of everything.
	case dash == len(args), dash >= 0 && slices.Contains(args[dash:], ""):
		return fault.New(fault.Usage, "a path is missing after --").Fix("name one, or leave out -- to undo the whole run")
	}
	return nil
}

// recordedPath resolves the symlinks above the project and none in it, since the run may have made those.
func (u *undoCommand) recordedPath(typed string) string {
	name := filepath.Clean(u.scope.here.Abs(typed))
	if abspath.Within(name, u.scope.project) {
		return name
	}
	return filepath.Join(abspath.Follow(filepath.Dir(name)), filepath.Base(name))
}

// undoResult is the JSON of `undo`.
type undoResult struct {
	Run string `json:"run"`
	// Undo is the id of the undo, if it was applied.
	Undo         string            `json:"undo,omitempty"`
	Applied      bool              `json:"applied"`
	Undone       *report.Report    `json:"undone"`
	Conflicts    []restore.Problem `json:"conflicts"`
	Unrestorable []restore.Problem `json:"unrestorable"`
	Left         []restore.Problem `json:"left"`
	Overwritten  []restore.Problem `json:"overwritten"`

	// isEmpty is set if the undo changes nothing, and onlyCaches if that is because the run only removed caches.
	isEmpty, onlyCaches bool
}

func (u *undoCommand) run(item history.Item) error {
	undoing, err := u.scope.Undo(item, u.request)
	if err != nil {
		return err
	}
	if undoing.Resumes != "" {
		notifier(u.Command)("the undo of " + item.ID + " was interrupted, so this one finishes it")
	}
	if u.dryRun || !u.yes {
		plan, err := undoing.Plan()
		if err != nil {
			return err
		}
		result := u.resultOf(item, plan)
		if u.dryRun || len(plan.Conflicts) > 0 {
			return u.conclude(item, result, true)
		}
		if err := u.confirm(item, result); err != nil {
			return err
		}
	}
	var result undoResult
	id, err := undoing.Apply(func(plan *restore.Plan) { result = u.resultOf(item, plan) })
	if err != nil {
		return err
	}
	result.Undo, result.Applied = id, id != ""
	return u.conclude(item, result, u.yes)
}

func (u *undoCommand) resultOf(item history.Item, plan *restore.Plan) undoResult {
	fromProject := func(problems []restore.Problem) []restore.Problem {
		shown := []restore.Problem{}
		for _, problem := range problems {
			problem.Path = strings.TrimPrefix(problem.Path, u.scope.project+"/")
			shown = append(shown, problem)
		}
		return shown
	}
	return undoResult{
		Run: item.ID, Undone: report.New(plan.Changes(), u.scope.Files, u.scope.project),
		Conflicts: fromProject(plan.Conflicts), Unrestorable: fromProject(plan.Unrestorable), Left: fromProject(plan.Left),
		Overwritten: fromProject(plan.Overwritten), isEmpty: plan.IsEmpty(), onlyCaches: plan.HasOnlyCaches(),
	}
}

func (u *undoCommand) confirm(item history.Item, result undoResult) error {
	if err := printUndoPlan(u.ErrOrStderr(), item, result); err != nil {
		return err
	}
	return confirm(u.Command, "Undo this?", "nothing was undone")
}

func (u *undoCommand) conclude(item history.Item, result undoResult, showsPlan bool) (err error) {
	switch out := u.OutOrStdout(); {
	case u.asJSON:
		err = printJSON(u.Command, result)
	case len(result.Conflicts) > 0:
		printProblems(out, "These conflict with the undo of "+item.ID+":", result.Conflicts)
	case showsPlan:
		err = printUndoPlan(out, item, result)
	}
	switch {
	case err != nil:
		return err
	case len(result.Conflicts) > 0:
		return fault.New(fault.Refused, "nothing was undone, since that would lose other work").
			Fix("add --keep-edits to leave these, --force to overwrite them, or name other paths after --")
	case !result.Applied:
		return nil
	case result.onlyCaches:
		notifier(u.Command)(item.ID + " only removed caches, which are not saved, so rebuild them; the next undo takes back the run before it")
		return exitStatus(statusPartlyUndone)
	case result.isEmpty && len(result.Unrestorable)+len(result.Undone.Incomplete) == 0:
		notifier(u.Command)("there was nothing more to put back")
		return nil
	case len(result.Unrestorable)+len(result.Undone.Incomplete) > 0:
		notifier(u.Command)(fmt.Sprintf("%s is only partly undone; `%s undo %s` takes that back", item.ID, u.scope.command, result.Undo))
		return exitStatus(statusPartlyUndone)
	}
	notifier(u.Command)(fmt.Sprintf("undone; `%s undo %s` takes that back", u.scope.command, result.Undo))
	return nil
}

func printUndoPlan(out io.Writer, item history.Item, result undoResult) error {
	title := "The undo of " + item.ID
	if command := item.Header().Command; len(command) > 0 && item.Span == "" {
		title += " (" + shortCommand(command) + ")"
	}
	fmt.Fprintln(out, sanitize.Line(title+" takes back:"))
	err := result.Undone.WriteText(out, isTerminal(out))
	printProblems(out, "These can't be brought back:", result.Unrestorable)
	printProblems(out, "These lose what was done to them since, until the undo is undone:", result.Overwritten)
	printProblems(out, "These stay as they are:", result.Left)
	return err
}

func printProblems(out io.Writer, title string, problems []restore.Problem) {
	const most = 100
	if len(problems) > 0 {
		fmt.Fprintln(out, title)
	}
	for _, problem := range problems[:min(len(problems), most)] {
		fmt.Fprintf(out, "  %s: %s\n", sanitize.Line(problem.Path), sanitize.Line(problem.Reason))
	}
	if len(problems) > most {
		fmt.Fprintf(out, "  and %d more, which --json lists\n", len(problems)-most)
	}
}
