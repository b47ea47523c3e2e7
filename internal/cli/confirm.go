package cli

import (
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/terminal"
)

func inputIsTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func hasTerminal() bool {
	return inputIsTerminal() && term.IsTerminal(int(os.Stderr.Fd()))
}

// confirm asks the question that --yes would answer. Unless the user agrees, it returns an error that says what happens otherwise.
func confirm(cmd *cobra.Command, question, otherwise string) error {
	if !hasTerminal() {
		return fault.New(fault.NeedsConsent, "there is no terminal to ask on, so %s", otherwise).Fix("run this in a terminal, or add --yes")
	}
	if !terminal.Confirm(cmd.Context(), cmd.ErrOrStderr(), question) {
		return fault.New(fault.NeedsConsent, "%s", otherwise)
	}
	return nil
}
