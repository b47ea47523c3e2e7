package agent

import (
	"bytes"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// Setting is a top-level key of agent.toml, with its new value as a pair of TOML.
type Setting struct {
	key  string
	pair []byte
}

// Set makes a Setting. The zero value removes the key.
func Set[T string | bool | int](key string, value T) Setting {
	var zero T
	if value == zero {
		return Setting{key: key}
	}
	line, _ := toml.Marshal(map[string]T{key: value}) // each of these types has a TOML form
	return Setting{key, bytes.TrimSpace(line)}
}

// apply changes nothing in text but the setting's own pair.
func (s Setting) apply(text []byte) []byte {
	body := bytes.TrimPrefix(text, []byte("\ufeff"))
	head := slices.Clone(text[:len(text)-len(body)])
	var parser unstable.Parser
	parser.Reset(body)
	done, end, pair := 0, 0, s.pair
	for parser.NextExpression() && parser.Expression().Kind == unstable.KeyValue {
		found := parser.Expression()
		start, keys := int(found.Raw.Offset), found.Key()
		end = start + int(found.Raw.Length)
		// The decoder ignores case, so No_Sandbox must go with no_sandbox.
		if !keys.Next() || !keys.IsLast() || !strings.EqualFold(string(keys.Node().Data), s.key) {
			continue
		}
		if rest := restOfLine(body[end:]); pair == nil && len(bytes.TrimSpace(rest)) == 0 {
			end += len(rest)
		}
		head, done, pair = append(append(head, body[done:start]...), pair...), end, nil
	}
	if pair == nil {
		return append(head, body[done:]...)
	}
	newline := []byte("\n")
	if bytes.Contains(body, []byte("\r\n")) {
		newline = []byte("\r\n")
	}
	if end > 0 {
		end += len(restOfLine(body[end:]))
		if body[end-1] != '\n' {
			pair = slices.Concat(newline, pair)
		}
	}
	return slices.Concat(head, body[:end], pair, newline, body[end:])
}

// restOfLine includes the line's break.
func restOfLine(text []byte) []byte {
	for line := range bytes.Lines(text) {
		return line
	}
	return nil
}
