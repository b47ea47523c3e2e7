package markup

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
)

// Invisible characters, for what a service offers no escape.
const (
	wordJoiner     = "\u2060"
	zeroWidthSpace = "\u200b"
)

// draftRoom is kept free in a message that can be edited.
const draftRoom = len(connection.DraftMark)

// Telegram renders Markdown as the Bot API's HTML.
func Telegram(markdown string) []connection.Text {
	// Telegram ignores a message's styles after the hundredth, and would then find mentions in code. This charge for
	// each tag keeps a message below that number.
	size := func(text string) int { return utf16Units(text) + 17*strings.Count(text, "<") }
	return dialect{limit: 4096 - draftRoom, size: size, format: telegramBlock}.render(markdown)
}

// Slack renders Markdown as mrkdwn.
func Slack(markdown string) []connection.Text {
	return dialect{limit: 4000 - draftRoom, size: utf8Bytes, format: slackBlock}.render(markdown)
}

// Discord renders Markdown as Discord's own Markdown.
func Discord(markdown string) []connection.Text {
	return dialect{limit: 2000 - draftRoom, size: utf16Units, format: discordBlock}.render(markdown)
}

// Signal renders Markdown as plain text. Signal's mentions and previews are never part of the text.
func Signal(markdown string) []connection.Text {
	format := func(b block) string { return quote(b, b.plain()) }
	return dialect{limit: 2000, size: utf8Bytes, format: format}.render(markdown)
}

// escapeHTML is all the escaping that Telegram and Slack have.
func escapeHTML(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
}

func telegramBlock(b block) string {
	switch {
	case b.isCode && b.language != "":
		return `<pre><code class="language-` + b.language + `">` + escapeHTML(b.plain()) + "</code></pre>"
	case b.isCode:
		return "<pre>" + escapeHTML(b.plain()) + "</pre>"
	case b.isQuoted:
		return "<blockquote>" + b.join(telegramSpan) + "</blockquote>"
	}
	return b.join(telegramSpan)
}

func telegramSpan(s span) string {
	switch {
	case s.style == code:
		return "<code>" + escapeHTML(s.text) + "</code>"
	case s.isAddress():
		return escapeHTML(encodeAddress(s.text))
	}
	text := escapeHTML(breakMentions(s.text))
	for i, tag := range []string{"b>", "i>", "s>"} {
		if s.style&(1<<i) != 0 {
			text = "<" + tag + text + "</" + tag
		}
	}
	return text
}

func slackBlock(b block) string {
	if b.isCode {
		return fence("", escapeHTML(b.plain()))
	}
	var parts []string
	for _, s := range b.spans {
		parts = append(parts, slackSpan(s)...)
	}
	return quote(b, joinDelimited(parts))
}

// slackDelimiter matches a character that Slack might take for the start or the end of a style.
var slackDelimiter = regexp.MustCompile(`[*~]|(^|[^\pL\pN])_|_($|[^\pL\pN])`)

// slackSpan shows a word with a delimiter as code, since Slack can't escape one. A backtick becomes a letter that looks like it.
func slackSpan(s span) (parts []string) {
	if s.isAddress() {
		// Slack never previews a link whose label is its address without the scheme. An edit has no other way to prevent that.
		url := escapeHTML(encodeAddress(s.text))
		_, label, _ := strings.Cut(url, "://")
		return []string{"<" + url + "|" + label + ">"}
	}
	text := strings.ReplaceAll(s.text, "`", "\u02cb")
	if s.style == code {
		return []string{delimit(escapeHTML(text), "`", "`")}
	}
	open, end := delimiters(s.style, "*", "_", "~")
	prose := func(text string) string { return delimit(escapeHTML(breakMentions(text)), open, end) }
	start, at := 0, 0
	for word := range strings.SplitAfterSeq(text, " ") {
		if strings.ContainsAny(word, "*_~") && slackDelimiter.MatchString(word) {
			parts = append(parts, prose(text[start:at]), delimit(escapeHTML(word), "`", "`"))
			start = at + len(word)
		}
		at += len(word)
	}
	return append(parts, prose(text[start:]))
}

func discordBlock(b block) string {
	if b.isCode {
		return fence(b.language, b.plain())
	}
	var parts []string
	for _, s := range b.spans {
		parts = append(parts, discordSpan(s))
	}
	return quote(b, joinDelimited(parts))
}

func discordSpan(s span) string {
	switch {
	case s.isAddress():
		return "<" + encodeAddress(s.text) + ">" // The brackets prevent a preview.
	case s.style == code && !strings.Contains(s.text, "`"):
		return delimit(s.text, "`", "`")
	}
	var text strings.Builder
	last := '\n'
	for _, r := range breakMentions(s.text) {
		if strings.ContainsRune("\\*_~`|<>[]", r) || unicode.IsSpace(last) && (r == '#' || r == '-') || last == ':' && r == '/' {
			text.WriteByte('\\')
		}
		text.WriteRune(r)
		last = r
	}
	// Discord finds @everyone in the middle of a word too.
	escaped := strings.ReplaceAll(strings.ReplaceAll(text.String(), "@everyone", "@"+wordJoiner+"everyone"), "@here", "@"+wordJoiner+"here")
	open, end := delimiters(s.style, "**", "*", "~~")
	return delimit(escaped, open, end)
}

// breakMentions separates each @ from the name after it, except in the middle of a word, as in a mail address.
func breakMentions(text string) string {
	var broken strings.Builder
	last := ' '
	for _, r := range text {
		broken.WriteRune(r)
		if r == '@' && !isASCIIWord(last) {
			broken.WriteString(wordJoiner)
		}
		last = r
	}
	return broken.String()
}

func isASCIIWord(r rune) bool { return r < utf8.RuneSelf && isWord(r) }

func isWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func isWebAddress(text string) bool {
	return strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://")
}

// isAddress is false for the rest of an address that was split.
func (s span) isAddress() bool { return s.style == address && isWebAddress(s.text) }

// encodeAddress percent-encodes the characters that could end an address, or mean something within it.
func encodeAddress(url string) string {
	var encoded strings.Builder
	for _, c := range []byte(url) {
		if c <= ' ' || strings.IndexByte("<>|`*\\@[]\"", c) >= 0 {
			fmt.Fprintf(&encoded, "%%%02X", c)
		} else {
			encoded.WriteByte(c)
		}
	}
	return encoded.String()
}

// delimiters returns what goes before and after text in a style, given the marks for bold, italic and struck text.
func delimiters(s style, marks ...string) (open, end string) {
	for i, mark := range marks {
		if s&(1<<i) != 0 {
			open, end = mark+open, end+mark
		}
	}
	return open, end
}

// delimit marks each line, within the white space at its ends, since a delimiter must touch its text.
func delimit(text, open, end string) string {
	var marked strings.Builder
	for line := range strings.Lines(text) {
		if core := strings.TrimSpace(line); core != "" {
			line = strings.Replace(line, core, open+core+end, 1)
		}
		marked.WriteString(line)
	}
	return marked.String()
}

// joinDelimited keeps a delimiter from running into another one, or into a word.
func joinDelimited(parts []string) string {
	isDelimiter := func(r rune) bool { return strings.ContainsRune("*_~`", r) }
	var joined strings.Builder
	for _, part := range parts {
		last, _ := utf8.DecodeLastRuneInString(joined.String())
		first, _ := utf8.DecodeRuneInString(part)
		if isDelimiter(last) && (isDelimiter(first) || isWord(first)) || isWord(last) && isDelimiter(first) {
			joined.WriteString(zeroWidthSpace)
		}
		joined.WriteString(part)
	}
	return joined.String()
}

// fence makes a block of code that its own backticks can't end.
func fence(language, text string) string {
	for strings.Contains(text, "```") {
		text = strings.ReplaceAll(text, "```", "``"+zeroWidthSpace+"`")
	}
	return "```" + language + "\n" + strings.TrimSuffix(text, "\n") + "\n```"
}

func quote(b block, text string) string {
	if !b.isQuoted {
		return text
	}
	return "> " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n> ")
}
