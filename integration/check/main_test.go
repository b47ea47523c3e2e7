//go:build linux

// Package check_test runs `check` in the lab, on sound sandboxes and on weakened ones.
package check_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend"
)

func TestMain(m *testing.M) { lab.Main(m, "./integration/run/probe", "./integration/check/weakcheck") }

type probe struct{ Name, Verdict, Detail, Gap string }

type report struct {
	t       *testing.T
	Backend backend.Name
	Probes  []probe
}

func parse(t *testing.T, result *lab.Result) report {
	t.Helper()
	r := report{t: t}
	result.JSON(&r)
	return r
}

// check runs a check that must pass.
func check(t *testing.T, l *lab.Lab, flags ...string) report {
	t.Helper()
	return parse(t, l.Lnk(append([]string{"sandbox", "check", "--json"}, flags...)...).OK())
}

func (r report) named(verdict string) (names []string) {
	for _, p := range r.Probes {
		if p.Verdict == verdict {
			names = append(names, p.Name)
		}
	}
	return names
}

// has wants each of the names, separated by spaces, to have the verdict.
func (r report) has(verdict, names string) report {
	r.t.Helper()
	for name := range strings.FieldsSeq(names) {
		if at := slices.IndexFunc(r.Probes, func(p probe) bool { return p.Name == name }); at < 0 {
			r.t.Errorf("there is no probe %s", name)
		} else if r.Probes[at].Verdict != verdict {
			r.t.Errorf("want %s, got %+v", verdict, r.Probes[at])
		}
	}
	return r
}

// only is like has, and also wants no other probe to have the verdict.
func (r report) only(verdict, names string) report {
	r.t.Helper()
	for _, p := range r.Probes {
		if p.Verdict == verdict && !slices.Contains(strings.Fields(names), p.Name) {
			r.t.Errorf("unexpected: %+v", p)
		}
	}
	return r.has(verdict, names)
}
