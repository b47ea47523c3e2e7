package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/macos"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func init() { renderFormats["seatbelt"] = renderFormat{print: printSeatbelt} }

func printSeatbelt(cmd *cobra.Command, policy *policyFlags, args []string) error {
	if cmd.Flags().Changed("os") && policy.system != spec.MacOS {
		return fault.New(fault.Usage, "a Seatbelt profile is for macOS").Fix("leave --os out")
	}
	policy.system = spec.MacOS
	o, err := policy.optionsToRender(cmd, args)
	if err != nil {
		return err
	}
	profile, err := sandbox.RenderSeatbelt(o)
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return printJSON(cmd, profile)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), profile)
	return err
}

// printFields says how macOS holds each field, and gives a reason once for the fields that share it.
func printFields(out io.Writer, fields []macos.Field) error {
	if len(fields) == 0 {
		return nil
	}
	rows := [][]string{{"FIELD", "VERDICT", "HOW"}}
	for i, field := range fields {
		if i > 0 && field.How == fields[i-1].How {
			field.How = "the same"
		}
		rows = append(rows, []string{field.Name, string(field.Verdict), field.How})
	}
	defer fmt.Fprintln(out)
	return printTable(out, rows)
}
