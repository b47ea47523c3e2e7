package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// flagChoices are the values of the flags that have only a few, by the flag's name.
func flagChoices() map[string][]string {
	return map[string][]string{
		"mode":         {string(spec.ReadOnly), string(spec.WorkspaceWrite), string(spec.FullAccess)},
		"network-mode": {string(spec.NetworkProxy), string(spec.NetworkHost)},
		"approval":     {string(sandbox.ApprovalAsk), string(sandbox.ApprovalNever)},
		backendFlag:    backendChoices(),
		"os":           {string(spec.Linux), string(spec.MacOS)},
		"format":       strings.Split(renderFormats, ", "),
		"preset":       {policy.PresetNormal, policy.PresetFullAccess},
	}
}

// completeFlags offers choices to the shell, for cmd and all below it.
func completeFlags(cmd *cobra.Command, choices map[string][]string) {
	for name, values := range choices {
		// It fails for a command that lacks the flag, or completes it itself.
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}
	for _, child := range cmd.Commands() {
		completeFlags(child, choices)
	}
}

func completeFromHome(names func(store.Home) []string) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		home, err := store.Find()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return names(home), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeSandbox offers names for a command's first argument.
func completeSandbox(names func(store.Home) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			return completeFromHome(names)(cmd, args, typed)
		case cmd.Annotations[runsAnnotation] != "":
			return nil, cobra.ShellCompDirectiveDefault
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// runningNames lists the name of each running sandbox, and its id too where names repeat.
func runningNames(home store.Home) (names []string) {
	all, _ := runs.List(home)
	for _, run := range all {
		names = append(names, run.Name, runs.NameOrID(all, run))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
