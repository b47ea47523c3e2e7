package spec

import (
	"cmp"
	"slices"
)

// With returns s with grants added, and checks the whole. A list gains an item,
// but "*" takes the place of the rest of its list, and a command takes the place of
// a mode's "*". Of a key that has one value, and of a variable, the last wins.
func (s Spec) With(grants ...Grant) (Spec, error) {
	all := withoutReplacedImage(s.Grants(), grants)
	if slices.ContainsFunc(grants, func(g Grant) bool { return g.Key == KeyCommands }) {
		all = slices.DeleteFunc(all, func(g Grant) bool { return g.Key == KeyCommands && g.Origin == s.Mode.origin() })
	}
	all, err := normalised(append(all, grants...))
	if err != nil {
		return Spec{}, err
	}
	s = build(all)
	if err := s.check(); err != nil {
		return Spec{}, err
	}
	return s, nil
}

// Add is With for grants that were written apart from s, as in another file. Of two
// limits, the stricter one applies, unless that of s was given as a flag.
func (s Spec) Add(grants ...Grant) (Spec, error) {
	strictest := map[Key]float64{}
	for _, k := range limits() {
		_, strictest[k] = s.limit(k)
	}
	grants, err := normalised(grants)
	if err != nil {
		return Spec{}, err
	}
	return s.With(slices.DeleteFunc(grants, func(g Grant) bool {
		if !g.Key.isLimit() {
			return false
		}
		_, size := build([]Grant{g}).limit(g.Key)
		if own, _ := s.limit(g.Key); own.Origin.IsFlag() || strictest[g.Key] != 0 && strictest[g.Key] <= size {
			return true
		}
		strictest[g.Key] = size
		return false
	})...)
}

func normalised(grants []Grant) ([]Grant, error) {
	out := make([]Grant, len(grants))
	for i, g := range grants {
		var err error
		if out[i], err = g.normalised(); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// build makes a Spec of valid grants.
func build(grants []Grant) Spec {
	var s Spec
	for _, g := range merge(grants) {
		if !g.turnsOff() {
			g.Key.row().put(&s, g.Value)
			s.origins = withEntry(s.origins, g.id(), g.Origin)
		}
	}
	return s
}

// merge leaves out each grant that another repeats, replaces or covers as "*".
func merge(grants []Grant) []Grant {
	merged := make([]Grant, 0, len(grants))
	place, hasStar := make(map[grantID]int, len(grants)), map[Key]bool{}
	for _, g := range grants {
		// A set-up command such as `apt-get update` may be needed twice.
		if i, seen := place[g.id()]; !seen || g.Key == KeySetup {
			place[g.id()] = len(merged)
			merged = append(merged, g)
		} else if merged[i].Value != g.Value || merged[i].IsFromMode() {
			merged[i] = g
		}
		if g.isAll() {
			hasStar[g.Key] = true
		}
	}
	return slices.DeleteFunc(merged, func(g Grant) bool { return hasStar[g.Key] && !g.isAll() })
}

// IsFromMode reports whether g is the path that a mode grants by itself. The same grant by the user replaces it.
func (g Grant) IsFromMode() bool {
	return g.Key == KeyWrite && g.Origin == WorkspaceWrite.origin() || g.Key == KeyRead && g.Origin == ReadOnly.origin()
}

// check refuses grants that are valid alone but not together.
func (s Spec) check() error {
	if memory := s.Limits.Memory; memory > 0 && memory < minMemory {
		return refuse("no program starts in a memory limit of %d bytes", memory).
			fix(`write at least %s, with its unit, such as "512M"`, minMemory).at(s.grant(KeyMemory, memory.String()).origin())
	}
	if slices.Contains(s.Localhost.Ports, AnyPort) && s.Network.Mode != NetworkHost {
		return refuse(`every port, "*", is only for [network] mode = "host"`).
			fix("name each port, or add --network-mode host").at(s.grant(KeyPorts, star).origin())
	}
	for _, g := range s.grantsOf(KeyEnvPass, KeyEnvSet) {
		if name := g.id().value; s.Secrets[name] != nil {
			return refuse("%s is both a secret, whose value stays outside, and a variable that gets in", name).
				fix("keep it in [secrets] (--secret) or in [env] (--env), not both").at(g.origin())
		}
	}
	return cmp.Or(s.checkPorts(), s.checkImage(), s.checkDenials(), s.checkPatternCount())
}
