package policy

import (
	"slices"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/disk"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// widenings returns what now, which is anchored, opens beyond a trusted record.
func (p *Project) widenings(record *trustRecord, now spec.Spec, system spec.OS) ([]spec.Change, error) {
	trusted, grants := record.grantsIn(p.Home, p.Root, system), now.Grants()
	if slices.EqualFunc(trusted, grants, func(a, b spec.Grant) bool { return a.Key == b.Key && a.Value == b.Value }) {
		return nil, nil
	}
	before, err := spec.Spec{}.With(trusted...)
	if err != nil {
		return nil, err
	}
	// Trust names a profile, but a change counts by its hosts. A trusted profile that is gone covers none.
	profiles := p.Profiles()
	before, _ = profiles.Expand(before)
	if now, err = profiles.Expand(now); err != nil {
		return nil, err
	}
	opens := spec.CompareAt(before, now, p.Root, string(p.Home)).Opens
	known := map[spec.Grant]bool{}
	for _, g := range trusted {
		known[spec.Grant{Key: g.Key.Required(), Value: g.Value}] = true
	}
	for _, change := range opens {
		known[spec.Grant{Key: change.Grant.Key.Required(), Value: change.Grant.Value}] = true
	}
	// Paths were compared as text. One that seems narrower may be a symlink, or name what only the disk shows to be protected.
	var fileRules *rules.Rules
	for _, g := range grants {
		key := g.Key.Required()
		if key != spec.KeyRead && key != spec.KeyWrite || known[spec.Grant{Key: key, Value: g.Value}] {
			continue
		}
		if fileRules == nil {
			fileRules = p.fileRulesOf(before, system)
		}
		operation, verb, path := rules.Read, "reading ", abspath.Follow(g.Value)
		if key == spec.KeyWrite {
			operation, verb = rules.Write, "changing "
		}
		if fileRules == nil || fileRules.Decide(operation, path, disk.NewSource(nil).Disk()).Action != rules.Allow {
			opens = append(opens, spec.Change{Grant: g, Example: verb + path})
		}
	}
	return opens, nil
}

// fileRulesOf returns the rules under which a policy's paths would run, or nil if it could not run.
func (p *Project) fileRulesOf(s spec.Spec, system spec.OS) *rules.Rules {
	s = s.WithPresent(IsPresent).Filter(func(g spec.Grant) bool {
		return g.Key.RestrictsPath() || (g.Key == spec.KeyRead || g.Key == spec.KeyWrite) && IsPresent(g.Value)
	})
	survey, err := host.Gather(host.Request{Spec: s, OS: system, User: p.Home, Project: p.Root, Dir: p.Root, Args: []string{"true"}})
	if err != nil {
		return nil
	}
	config, err := oci.Render(s, survey.Facts)
	if err != nil {
		return nil
	}
	return rules.New(config)
}
