package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
	"github.com/pelletier/go-toml/v2/unstable"
)

// Error is a mistake in a file. The caller adds the file's name.
type Error struct {
	Line   int
	Cause  string
	Remedy string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s; %s", e.Line, e.Cause, e.Remedy) }

// ValueError is a value that is not TOML. A caller that knows the key can give a better remedy.
type ValueError struct {
	Err     *Error
	Key     []string
	Literal string // the value as it is written, if it is well-formed but out of range
}

func (e *ValueError) Error() string { return e.Err.Error() }
func (e *ValueError) Unwrap() error { return e.Err }

// GeneralRemedy is the remedy for a syntax error that has no more exact one.
const GeneralRemedy = `write key = value, with text in quotes and a list as ["a", "b"]`

// checkEncoding checks decoded text. A conversion from UTF-16 leaves U+FFFD where the file was damaged.
func checkEncoding(data []byte, converted bool) error {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		switch {
		case bytes.IndexByte(line, 0) >= 0:
			return &Error{number, "the file is not UTF-8: it contains a NUL byte, so it is UTF-16 without a byte-order mark, or not text", "save it as UTF-8"}
		case converted && bytes.Contains(line, []byte("\ufffd")):
			return &Error{number, "the file is UTF-16, and a character in it is damaged", "correct that line, and save it as UTF-8"}
		case !utf8.Valid(line):
			return &Error{number, "the file is not UTF-8", "save it as UTF-8"}
		}
	}
	return nil
}

// nextExpression matches a line that starts with a header or a key.
var nextExpression = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*(\[+[\w.-]+\]|[\w.-]+\s*=)`) })

// syntaxError explains the parser's message about offset, in the expression that begins at start in table.
func (x *indexer) syntaxError(table *Node, start, offset int, message string) error {
	line, rest := x.line(offset), x.text[offset:]
	r, size := utf8.DecodeRuneInString(rest)
	if size > 1 { // the parser names only its first byte
		message = "unexpected character " + strconv.QuoteRune(r)
	}
	remedy := GeneralRemedy
	switch {
	case strings.ContainsRune("“”‘’", r):
		remedy = `use straight quotes, "like these"`
	case r == '\u00a0':
		remedy = "replace the no-break space with a plain one"
	case r == '\r':
		remedy = "save the file with LF or CRLF line endings"
	case strings.HasPrefix(rest, "```"):
		remedy = "remove the lines of ```, which belong to Markdown"
	}
	name, value, isPair := strings.Cut(x.text[start:], "=")
	var parser unstable.Parser
	parser.Reset([]byte(name + "=0"))
	if !isPair || offset < start+len(name) || !parser.NextExpression() || parser.Expression().Kind != unstable.KeyValue {
		return &Error{line, "this is not TOML: " + message, remedy}
	}
	n := table
	for keys := parser.Expression().Key(); keys.Next(); {
		n = &Node{Name: string(keys.Node().Data), Kind: Table, Line: x.line(start), Parent: n}
	}
	cause := "the value of " + n.Key() + " is not TOML"
	lineText := x.text[strings.LastIndexByte(x.text[:offset], '\n')+1:]
	switch ranOn := message == "array is incomplete" || line > n.Line && nextExpression().MatchString(lineText); {
	case ranOn && strings.HasPrefix(strings.TrimSpace(value), "["):
		line, cause = n.Line, "the list of "+n.Key()+" has no closing ]"
	case !strings.Contains(message, "keyword"): // the parser takes a bare word for a misspelt true, false, inf or nan
		cause += ": " + message
	}
	return &ValueError{Err: &Error{line, cause, remedy}, Key: n.path(nil)}
}

// literalError names the key of a scalar that the decoder refuses. The decoder's own
// message would mislead, since it takes a range such as 3000-3010 for a date.
func (d *Document) literalError(err error) error {
	e, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		return decoderError(err)
	}
	offset := 0
	for range e.Position.Start { // the decoder saw each CRLF as one byte
		if strings.HasPrefix(d.text[min(offset, len(d.text)):], "\r\n") {
			offset++
		}
		offset++
	}
	n := d.Root.scalarAt(offset)
	switch {
	case n == nil:
		return decoderError(err)
	case strings.Contains(e.Message, "out of range"):
		return &ValueError{&Error{n.Line, "the value of " + n.Key() + " is out of range", "write a smaller number"}, n.path(nil), d.text[n.valueSpan.start:n.valueSpan.end]}
	}
	return &ValueError{Err: &Error{n.Line, "the value of " + n.Key() + " is not TOML", GeneralRemedy}, Key: n.path(nil)}
}

// scalarAt returns the scalar at or below n whose text includes offset, or nil. It is for nodes that have no values yet.
func (n *Node) scalarAt(offset int) *Node {
	if n.Kind == 0 && n.valueSpan.start <= offset && offset < n.valueSpan.end {
		return n
	}
	for _, item := range n.Items {
		if found := item.scalarAt(offset); found != nil {
			return found
		}
	}
	return nil
}

// decoderError covers what the index lets through, such as a number that is out of range.
func decoderError(err error) error {
	if e, ok := errors.AsType[toml.ParseError](err); ok {
		return &Error{e.Position.Line, fmt.Sprintf("%.200s", e.Message), "correct that line"}
	}
	return &Error{1, err.Error(), "correct the file"}
}
