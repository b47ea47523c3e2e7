package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/sandbox"
)

const backendFlag = "backend"

func backendChoices() []string {
	return []string{string(sandbox.BackendAuto), string(sandbox.BackendContainer), string(sandbox.BackendLandlock)}
}

// withBackendFlag adds --backend to a command that starts or inspects a sandbox.
func withBackendFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(new(backendValue), backendFlag, "the Linux back end: container, landlock, or auto, which is landlock only where there are no user namespaces")
	return cmd
}

// askedBackend returns the value of --backend, or "".
func askedBackend(cmd *cobra.Command) sandbox.Backend {
	if flag := cmd.Flag(backendFlag); flag != nil {
		return sandbox.Backend(flag.Value.String())
	}
	return ""
}

// backendValue is the pflag.Value of --backend.
type backendValue sandbox.Backend

func (v *backendValue) String() string { return string(*v) }
func (*backendValue) Type() string     { return "NAME" }

// Set also sets the variable, by which the choice reaches the sandboxes that a command needs on the way, such as a worktree's.
func (v *backendValue) Set(name string) error {
	if !slices.Contains(backendChoices(), name) {
		return errors.New("use auto, container or landlock")
	}
	*v = backendValue(name)
	return os.Setenv(backend.Variable, name)
}

// printBackend says which back end a sandbox has, and why if it is a fallback.
func printBackend(out io.Writer, report sandbox.Report) {
	if report.Backend != "" {
		fmt.Fprintln(out, "Back end:", report.Backend)
	}
	if report.Fallback != "" {
		fmt.Fprintln(out, " ", sanitize.Line(report.Fallback))
	}
}
