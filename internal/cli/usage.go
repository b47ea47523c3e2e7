package cli

import (
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/spec"
)

// group returns a command that only groups others. For an unknown subcommand, it suggests the likely one.
func group(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			err := fault.New(fault.Usage, "%s has no command %q", cmd.CommandPath(), args[0])
			if cmd.ArgsLenAtDash() == 0 && (cmd.Name() == "sandbox" || !cmd.HasParent()) {
				return err.Fix("did you mean `lnk sandbox run -- %s`?", sanitize.Word(args[0]))
			}
			if elsewhere := commandsNamed(cmd.Root(), args[0]); len(elsewhere) > 0 {
				return err.Fix("did you mean %s?", strings.Join(elsewhere, " or "))
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return err.Fix("did you mean %q?", near[0])
			}
			return err.Fix("see `%s --help`", cmd.CommandPath())
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
}

// commandsNamed returns the commands with this name that are nearest to the root.
func commandsNamed(root *cobra.Command, name string) (paths []string) {
	for level := root.Commands(); len(level) > 0 && len(paths) == 0; {
		var next []*cobra.Command
		for _, cmd := range level {
			if cmd.Name() == name && !cmd.Hidden {
				paths = append(paths, "`"+cmd.CommandPath()+"`")
			}
			next = append(next, cmd.Commands()...)
		}
		level = next
	}
	return paths
}

// explainFlagError suggests the flags that the user may have meant by an unknown one.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	// A group has no flags, so the mistake is more likely in the subcommand.
	if cmd.HasSubCommands() && cmd.Args != nil {
		if err := cmd.Args(cmd, cmd.Flags().Args()); fault.KindOf(err) != "" {
			return err
		}
	}
	typed := strings.ToLower(unknown.GetSpecifiedName())
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed = letters
	}
	if near := flagsNear(cmd, typed); len(near) > 0 {
		return fault.New(fault.Usage, "%w", err).Fix("did you mean %s?", strings.Join(near, " or "))
	}
	return err
}

// explainExecFlagError says where a flag of the policy belongs, since exec has the policy of its sandbox.
func explainExecFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		flag, ofStart := "--"+unknown.GetSpecifiedName(), &cobra.Command{}
		addPolicyFlags(withBackendFlag(ofStart))
		noPolicy := fault.New(fault.Usage, "exec takes no %s, since a command has the policy of its sandbox", flag)
		switch {
		case slices.ContainsFunc(spec.Keys(), func(key spec.Key) bool { return key.ChangesLive() && key.Flag() == flag }):
			return noPolicy.Fix("run `lnk sandbox allow NAME %s VALUE` first", flag)
		case ofStart.Flags().Lookup(unknown.GetSpecifiedName()) != nil:
			return noPolicy.Fix("end the sandbox with `lnk sandbox kill NAME`, and start it again with %s", flag)
		}
	}
	if err = explainFlagError(cmd, err); fault.KindOf(err) != "" {
		return err
	}
	return fault.New(fault.Usage, "%w", err).Fix("see `%s --help`", cmd.CommandPath())
}

// flagsNear returns the flags that differ least from typed, or else those that start or end with it.
func flagsNear(cmd *cobra.Command, typed string) []string {
	const maxLength, maxEdits, minPart = 40, 2, 3
	if len(typed) > maxLength {
		return nil
	}
	var nearest, partial []string
	fewest := min(maxEdits, len(typed)/2)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch edits := levenshtein.ComputeDistance(typed, flag.Name); {
		case flag.Hidden:
		case edits < fewest:
			fewest, nearest = edits, []string{"--" + flag.Name}
		case len(typed) >= minPart && (strings.HasPrefix(flag.Name, typed) || strings.HasSuffix(flag.Name, "-"+strings.TrimSuffix(typed, "s"))):
			partial = append(partial, "--"+flag.Name)
		case edits == fewest:
			nearest = append(nearest, "--"+flag.Name)
		}
	})
	if len(partial) > 0 && (fewest > 1 || len(nearest) == 0) {
		return partial
	}
	return nearest
}

// checkCommandStart refuses a word that was meant for the last flag, and would be run as the command.
func (f *grantFlags) checkCommandStart(cmd *cobra.Command) error {
	args := cmd.Flags().Args()
	if len(f.typed) == 0 || len(args) < 2 || cmd.ArgsLenAtDash() == 0 {
		return nil
	}
	last := cmd.Flags().Lookup(f.typed[len(f.typed)-1].name)
	if last.NoOptDefVal != "" && (args[0] == "true" || args[0] == "false") {
		return fault.New(fault.Usage, "--%s takes no separate value, so %s would be run as the command", last.Name, args[0]).
			Fix("write --%s=%s", last.Name, args[0])
	}
	if !slices.Contains(args, "--") || cmd.Flags().Changed("image") {
		return nil
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return fault.New(fault.Usage, "%s is between the flags and --, and is not a program", sanitize.Word(args[0])).
			Fix("a flag takes one value, so repeat the flag for each; or put -- before the command")
	}
	return nil
}

// noArgs refuses any argument with a remedy, since users tend to pass a sandbox's name.
func noArgs(remedy string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fault.New(fault.Usage, "%s takes no argument", cmd.CommandPath()).Fix("%s", remedy)
		}
		return nil
	}
}

// oneSandboxAndFlags is oneSandbox for allow and deny. It suggests the flag for a host or a port that was given without one.
func oneSandboxAndFlags(cmd *cobra.Command, args []string) error {
	if len(args) < 2 {
		return oneSandbox(cmd, args)
	}
	err := fault.New(fault.Usage, "%s takes the name of one sandbox, and each grant as a flag", cmd.CommandPath())
	command, value := cmd.CommandPath()+" "+sanitize.Word(args[0]), sanitize.Word(args[1])
	if _, notPort := strconv.ParseUint(args[1], 10, 16); notPort == nil {
		return err.Fix("did you mean `%s --publish %s`, or --port %[2]s?", command, value)
	}
	for _, flag := range []string{"internet-host", "tcp"} {
		if _, invalid := spec.ParseFlag(flag, args[1]); invalid == nil {
			return err.Fix("did you mean `%s --%s %s`?", command, flag, value)
		}
	}
	return err.Fix("write one as in `%s --internet-host example.com`", command)
}

// oneSandbox accepts the name of a sandbox, and nothing else.
func oneSandbox(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fault.New(fault.Usage, "%s takes the name of one sandbox", cmd.CommandPath()).Fix("`lnk sandbox list` shows the names")
	}
	return nil
}
