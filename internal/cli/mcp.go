package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/fileop"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/sandbox"
)

// MCPServer creates a sandbox, and serves it on the standard streams until the client goes.
type MCPServer func(context.Context, sandbox.Options) error

// MainMCP is Main for lnk-tools, which has only the command `sandbox mcp`.
func MainMCP(args []string, serve MCPServer) int {
	return execute(with(bareRoot(), with(newSandboxCommand(), newMCPCommand(serve))), args)
}

// newMCPCommand gets no server in lnk, where the MCP SDK would slow every start. The process then becomes lnk-tools.
func newMCPCommand(serve MCPServer) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mcp [flags]", Short: "Serve a sandbox to an MCP client, on standard input and output", Args: cobra.NoArgs,
		Long: `Serve a sandbox to an MCP client, on standard input and output. The tools run
commands and read and write files in one sandbox, which ends when the client
goes. The flags choose its policy as they do for run, and no tool can change it.`,
		Example: `  claude mcp add sandbox -- lnk sandbox mcp
  claude mcp add sandbox -- lnk sandbox mcp --internet-host registry.npmjs.org`,
	}
	runsACommand(cmd)
	flags := addPolicyFlags(cmd)
	addUndoFlags(cmd, &flags.undo)
	withBackendFlag(cmd)
	name := cmd.Flags().String("name", "", "the sandbox's `NAME` in list and log (default: the project's)")
	explain := cmd.Flags().Bool("explain", false, "also trace reads and program starts, and report those that lacked a grant")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if serve == nil {
			return becomeTools()
		}
		if err := sibling.Tools.Check(); err != nil {
			return err
		}
		o, err := flags.options(cmd)
		if err != nil {
			return err
		}
		if inputIsTerminal() {
			notifier(cmd)("this command is for an MCP client to start, and now waits for one on standard input; Ctrl-D ends it")
		}
		// The terminal, if there is one, is the client's.
		o.Name, o.Trace, o.AskOnTerminal, o.Stderr = *name, *explain, false, os.Stderr
		return serve(cmd.Context(), o)
	}
	return cmd
}

// becomeTools replaces this process with lnk-tools, and passes on its arguments.
func becomeTools() error {
	path, err := sibling.Tools.Path()
	if err != nil {
		return err
	}
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, sibling.VersionVariable+"=") })
	err = syscall.Exec(path, append([]string{path}, os.Args[1:]...), append(env, sibling.Env()))
	return fault.New(fault.CannotConfine, "%s can't be started: %w", path, err).Fix("install lnk again")
}

// newFileOpCommand carries out the file tools of `sandbox mcp` on a Mac, where a sandbox has no lnk-box.
func newFileOpCommand() *cobra.Command {
	return &cobra.Command{Use: fileop.Command, Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return exitStatus(fileop.Main())
	}}
}
