package cli

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// widthOf returns the columns of a terminal. Any other output has no bound.
func widthOf(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return math.MaxInt
}

// wrap breaks a line that starts with lead at its spaces, and indents the rest as far.
func wrap(lead, text string, width int) string {
	var out strings.Builder
	out.WriteString(lead)
	column := len(lead)
	for i, word := range strings.Split(text, " ") {
		length := utf8.RuneCountInString(word)
		if i > 0 && column+1+length > width {
			out.WriteString("\n" + strings.Repeat(" ", len(lead)))
			column = len(lead)
		} else if i > 0 {
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += length
	}
	return out.String()
}

func fits(text string, width int) bool {
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > width {
			return false
		}
	}
	return true
}

// fittedHelp wraps cobra's help: the last column of a line stays a column.
func fittedHelp(help func(*cobra.Command, []string)) func(*cobra.Command, []string) {
	return func(cmd *cobra.Command, args []string) {
		out := cmd.OutOrStdout()
		var text strings.Builder
		cmd.SetOut(&text)
		help(cmd, args)
		cmd.SetOut(out)
		width := widthOf(out)
		for line := range strings.Lines(text.String()) {
			line = strings.TrimSuffix(line, "\n")
			lead := 0
			if gap := strings.LastIndex(line, "  "); gap >= 0 {
				lead = gap + 2
			}
			// An example is to be copied whole.
			if !strings.Contains(cmd.Example, line) {
				line = wrap(line[:lead], line[lead:], width)
			}
			fmt.Fprintln(out, line)
		}
	}
}
