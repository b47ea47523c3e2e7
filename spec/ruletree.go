package spec

import (
	"slices"
	"strings"
)

// ruleTree holds one host's request rules, by the segments of their paths.
type ruleTree struct {
	next        map[string]*ruleTree
	here, after []string // the methods of rules that end here, and that end in "/*" here
}

func (t *ruleTree) add(rule Request) {
	segments, methods := strings.Split(rule.path[1:], "/"), strings.Split(rule.methods, ",")
	for i, segment := range segments {
		if segment == star && i == len(segments)-1 {
			t.after = union(t.after, methods)
			return
		}
		if t.next[segment] == nil {
			t.next = withEntry(t.next, segment, &ruleTree{})
		}
		t = t.next[segment]
	}
	t.here = union(t.here, methods)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(a, b...))))
}

func (t *ruleTree) takes(method string, segments []string) bool {
	has := func(methods []string) bool { return slices.Contains(methods, star) || slices.Contains(methods, method) }
	switch {
	case t == nil:
		return false
	case len(segments) == 0:
		return has(t.here)
	case has(t.after):
		return true
	}
	return t.next[star].takes(method, segments[1:]) || segments[0] != star && t.next[segments[0]].takes(method, segments[1:])
}
