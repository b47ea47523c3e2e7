package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/backend/container/profile"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/internal/verify/doctor"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check everything that lnk needs, and print how to fix what fails", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	withBackendFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := doctor.Examine(cmd.Context())
		if *asJSON {
			return cmp.Or(printJSON(cmd, report), failIf(!report.OK))
		}
		// Scripts match the JSON's values, so only the text has these plainer words.
		plain := map[string]string{"way out": "network", "not stopped": "not blocked by `lnk sandbox stop`", "every layer": "enforcement"}
		for _, check := range report.Checks {
			check.Name, check.Detail = cmp.Or(plain[check.Name], check.Name), cmp.Or(plain[check.Detail], check.Detail)
			fmt.Fprintf(cmd.OutOrStdout(), "%-8s %-16s %s\n", check.Verdict, check.Name, sanitize.Text(check.Detail))
		}
		return failIf(!report.OK)
	}
	return cmd
}

func newProfileCommand(name, short string, contents func() ([]byte, error)) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return printBytes(cmd, contents)
	}}
}

func seccompProfile() ([]byte, error) { return []byte(profile.Seccomp), nil }

func appArmorProfile() ([]byte, error) {
	dir, err := sibling.Dir()
	if err != nil {
		return nil, err
	}
	text, err := profile.AppArmor(dir)
	return []byte(text), err
}
