package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// splice replaces a span of a document's text.
type splice struct {
	span
	text string
}

func insert(offset int, text string) splice { return splice{span{offset, offset}, text} }

// apply returns the text with the splices made. Cuts may overlap.
func (d *document) apply(splices []splice) []byte {
	slices.SortStableFunc(splices, func(a, b splice) int { return a.start - b.start })
	var out []byte
	done := 0
	for _, s := range splices {
		out = append(append(out, d.text[done:max(done, s.start)]...), s.text...)
		done = max(done, s.end)
	}
	return append(out, d.text[done:]...)
}

// newline is the line ending that the document starts with.
func (d *document) newline() string {
	if len(d.breaks) > 0 && strings.HasSuffix(d.text[:d.breaks[0]], "\r") {
		return "\r\n"
	}
	return "\n"
}

// indent returns the blanks before offset, and whether they reach the start of its line.
func (d *document) indent(offset int) (blanks string, first bool) {
	before := strings.TrimRight(d.text[:offset], " \t")
	return d.text[len(before):offset], before == "" || before == byteOrderMark || strings.HasSuffix(before, "\n")
}

// addPairs gives the table at path, which is made if missing, some "key = value" pairs.
func (d *document) addPairs(path []string, pairs ...string) splice {
	table, missing := d.root, path
	for len(missing) > 0 && table.child(missing[0]) != nil {
		table, missing = table.child(missing[0]), missing[1:]
	}
	holder := table
	for holder.form == dotted {
		holder = holder.parent
	}
	if holder.form != inline && (len(missing) > 0 || table.form == implied) {
		return d.addTable(path, pairs)
	}
	prefix := ""
	if keys := append(table.path(holder), missing...); len(keys) > 0 {
		prefix = dottedKey(keys) + "."
	}
	if holder.form == inline {
		text := " " + prefix + strings.Join(pairs, ", "+prefix)
		if len(holder.items) == 0 {
			return insert(table.tail, text+" ")
		}
		return insert(table.tail, ","+text)
	}
	start := d.newline() + prefix
	return insert(d.lineEnd(table.tail), start+strings.Join(pairs, start))
}

func (d *document) addTable(path, pairs []string) splice {
	newline, gap := d.newline(), ""
	if text := strings.TrimPrefix(d.text, byteOrderMark); text != "" && !strings.HasSuffix(text, newline+newline) {
		gap = newline
		if !strings.HasSuffix(text, "\n") {
			gap += newline
		}
	}
	return insert(len(d.text), gap+"["+dottedKey(path)+"]"+newline+strings.Join(pairs, newline)+newline)
}

// addItems appends to a list, on lines of their own if its last item is on one.
func (d *document) addItems(list *node, items []string) []splice {
	if len(list.items) == 0 {
		return []splice{d.addFirstItems(list, items)}
	}
	last := list.items[len(list.items)-1].value
	blanks, ownLine := d.indent(last.start)
	lineEnd, next := d.lineEnd(last.end), d.skipFiller(last.end, "")
	hasComma := d.text[next] == ','
	if !ownLine || lineEnd >= list.value.end || hasComma && next > lineEnd {
		return []splice{insert(last.end, ", "+strings.Join(items, ", "))}
	}
	start := d.newline() + blanks
	lines := start + strings.Join(items, ","+start)
	if hasComma {
		return []splice{insert(lineEnd, lines+",")}
	}
	return []splice{insert(last.end, ","), insert(lineEnd, lines)}
}

func (d *document) addFirstItems(list *node, items []string) splice {
	if lineEnd := d.lineEnd(list.value.start); lineEnd < list.value.end {
		start := d.newline() + "  "
		return insert(lineEnd, start+strings.Join(items, ","+start)+",")
	}
	return insert(list.value.start+1, strings.Join(items, ", "))
}

// removeItems cuts the items of a list for whose index drop is true.
func (d *document) removeItems(list *node, drop func(int) bool) []splice {
	spans := make([]span, len(list.items))
	for i, item := range list.items {
		spans[i] = item.value
	}
	return d.removeSpans(spans, drop)
}

// removePairs cuts pairs that have one parent.
func (d *document) removePairs(pairs []*node) []splice {
	holder := pairs[0].parent
	for holder.form == dotted {
		holder = holder.parent
	}
	var splices []splice
	if holder.form != inline {
		for _, n := range pairs {
			splices = append(splices, d.cut(n.pair))
		}
		return splices
	}
	dropped := map[span]bool{}
	for _, n := range pairs {
		dropped[n.pair] = true
	}
	spans := pairsOf(holder)
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	return d.removeSpans(spans, func(i int) bool { return dropped[spans[i]] })
}

// pairsOf returns the pairs that are written directly within a table.
func pairsOf(table *node) (spans []span) {
	for _, n := range table.items {
		if n.kind == aTable && n.form == dotted {
			spans = append(spans, pairsOf(n)...)
		} else {
			spans = append(spans, n.pair)
		}
	}
	return spans
}

// removeSpans cuts some of a row of things that commas separate.
func (d *document) removeSpans(spans []span, drop func(int) bool) (splices []splice) {
	lastKept := -1
	for i, s := range spans {
		if !drop(i) {
			lastKept = i
			continue
		}
		switch comma := d.skipFiller(s.end, ""); {
		case d.text[comma] != ',' && lastKept >= 0:
			// The row ended with no comma, so the one before goes, as "}" may need.
			splices = append(splices, d.cutComma(spans[lastKept].end))
		case d.text[comma] != ',':
		case d.skip(s.end, " \t") == comma:
			s.end = comma + 1
		default:
			splices = append(splices, d.cutComma(s.end))
		}
		splices = append(splices, d.cut(s))
	}
	return splices
}

// cutComma cuts the next comma, and the blanks after it unless a comment follows.
func (d *document) cutComma(from int) splice {
	comma := d.skipFiller(from, "")
	end := d.skip(comma+1, " \t")
	if d.text[end] == '#' {
		end = comma + 1
	}
	return splice{span: span{comma, end}}
}

// cut removes s, and its line if nothing else is on it. A comment stays.
func (d *document) cut(s span) splice {
	blanks, first := d.indent(s.start)
	after := d.skip(s.end, " \t")
	rest := d.text[after:]
	switch {
	case first && (rest == "" || rest[0] == '\r' || rest[0] == '\n'):
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, "\r"), "\n")
		s = span{s.start - len(blanks), len(d.text) - len(rest)}
	case first || d.text[s.end-1] == ',':
		s.end = after
	}
	return splice{span: s}
}

func dottedKey(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !madeOf(part, lower+upper+digits+"_-") {
			parts[i] = tomlString(part)
		}
	}
	return strings.Join(parts, ".")
}

// tomlString quotes text, and escapes all that an editor would hide.
func tomlString(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case strconv.IsPrint(r):
			out = append(out, string(r)...)
		case r <= 0xffff:
			out = fmt.Appendf(out, `\u%04X`, r)
		default:
			out = fmt.Appendf(out, `\U%08X`, r)
		}
	}
	return string(out) + `"`
}
