// Package sanitize makes untrusted text safe to print on a terminal, or to paste into a shell.
package sanitize

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line escapes every character that a terminal would act on or hide, including line breaks.
func Line(text string) string { return escape(text, "") }

// Text is like Line, but keeps line feeds and tabs.
func Text(text string) string { return escape(text, "\n\t") }

// Shorten replaces all but the first limit bytes with an ellipsis. It splits no character.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > max(limit-utf8.UTFMax+1, 0) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Word quotes text, if necessary, so that a shell reads it as one word.
func Word(text string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=@%:,./"
	if text != "" && strings.Trim(text, safe) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
