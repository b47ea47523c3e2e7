package spec

import (
	"cmp"
	"slices"
	"strings"
)

// Within returns what both s and limit allow, for a file that may only narrow.
// Both must be anchored. It keeps every restriction of either, and cuts a
// grant that is wider than limit's down to limit's. leftOut is the grants of s that
// were dropped or cut.
func (s Spec) Within(limit Spec) (narrowed Spec, leftOut []Grant) {
	switch {
	case limit.Mode == FullAccess:
		return s, nil
	case s.Mode == FullAccess:
		return limit, []Grant{s.grant(KeyMode, string(FullAccess))}
	}
	var n intersection
	for _, keys := range trees() {
		buildTree(anchors{}, keys, s, limit).walk(nil, [3]access{}, n.intersectNode)
	}
	n.kept = slices.Concat(n.kept, s.grantsOf(KeyHide, KeyProtect, KeyDenyHosts), limit.grantsOf(KeyHide, KeyProtect, KeyDenyHosts))
	asked, allowed := indexGrants(s), indexGrants(limit)
	n.intersectLists(asked, allowed)
	n.dropHostsWithoutRules(asked, allowed)
	n.intersectLimits(s, limit)
	n.dropSentSigningKeys(s, limit)
	return build(n.kept), n.leftOut
}

// dropSentSigningKeys leaves out a secret that the result would send, although one side only signs with it.
func (n *intersection) dropSentSigningKeys(s, limit Spec) {
	result := build(n.kept)
	n.kept = slices.DeleteFunc(n.kept, func(g Grant) bool {
		name, _, _ := strings.Cut(g.Value, "@")
		isSent := g.Key == KeySecrets && (result.sendsSigningKey(name, s) || result.sendsSigningKey(name, limit))
		if isSent {
			n.leftOut = append(n.leftOut, g)
		}
		return isSent
	})
}

// intersection collects the result of Within.
type intersection struct{ kept, leftOut []Grant }

// intersectNode gives the result, the tree's third side, the lesser access of the other two.
func (n *intersection) intersectNode(t *pathTree, names []string, above [3]access) {
	own, limits := t.marks[0], t.marks[1]
	both := min(above[0].enter(own).granted, above[1].enter(limits).granted)
	if (own.pin != nil || limits.pin != nil) && t.marks[2].pin == nil {
		both = min(both, readable) // the write that protects this .git's hooks is not kept
	}
	if both == writable && t.opensProtected(names, 0, 1) {
		both = readable
	}
	if own.write != nil && both < writable {
		n.leftOut = append(n.leftOut, *own.write)
	}
	if own.read != nil && both < readable {
		n.leftOut = append(n.leftOut, *own.read)
	}
	inherited := above[2].enter(t.marks[2]).granted
	switch write, named := cmp.Or(own.write, limits.write), cmp.Or(own.read, limits.read, own.write, limits.write); {
	case both == writable && write != nil:
		// Even inside a writable folder it counts, for what it always protects.
		t.marks[2].write = write
		n.kept = append(n.kept, *write)
	case both == invisible, both == writable, named == nil:
	case own.read != nil, inherited != both:
		read := named.readOnly()
		t.marks[2].read = &read
		n.kept = append(n.kept, read)
	}
}

func (g Grant) readOnly() Grant {
	switch g.Key {
	case KeyTeamWrite, KeyTeamRead:
		g.Key = KeyTeamRead
	case KeyWriteIfPresent, KeyReadIfPresent:
		g.Key = KeyReadIfPresent
	default:
		g.Key = KeyRead
	}
	return g
}

func (n *intersection) intersectLists(asked, allowed *grantIndex) {
	for _, g := range asked.grants {
		switch {
		case g.Key.has(inPathTree), g.Key.Restricts():
		case allowed.allows(g):
			n.kept = append(n.kept, g)
		default:
			n.leftOut = append(n.leftOut, g)
		}
	}
	own := indexGrants(build(n.kept))
	for _, g := range allowed.grants {
		switch {
		case g.Key.has(inPathTree), g.Key.Restricts(), g.Key == KeyMode:
		case g.Key == KeyImage, g.Key.IsOfDockerfile(): // without it the host's folders would show
			n.kept = append(n.kept, g)
		case g.Key == KeyRequests && allowed.hostMode(), allowed.overrides(g):
		case asked.allows(g) && (g.Key == KeyRequests || !own.allows(g)):
			n.kept = append(n.kept, g)
		}
	}
}

// dropHostsWithoutRules drops each grant that would open a host whose rules were not kept.
func (n *intersection) dropHostsWithoutRules(asked, allowed *grantIndex) {
	result := indexGrants(build(n.kept))
	if result.hostMode() {
		return
	}
	lost, overLost := map[Host]bool{}, map[Host]bool{}
	for _, side := range []*grantIndex{asked, allowed} {
		for host := range side.rules {
			if result.hasRules(host) {
				continue
			}
			lost[host] = true
			for _, wider := range host.selfAndWildcards() {
				overLost[wider] = true
			}
		}
	}
	n.kept = slices.DeleteFunc(n.kept, func(g Grant) bool {
		hosts := g.hosts()
		if !g.Key.opensHost() || len(hosts) == 0 {
			return false
		}
		drop := overLost[hosts[0].host] || slices.ContainsFunc(hosts[0].host.selfAndWildcards(), func(wider Host) bool { return lost[wider] })
		if drop && asked.listed[grantID{g.Key, g.Value}] && allowed.allows(g) {
			n.leftOut = append(n.leftOut, g)
		}
		return drop
	})
}

func (n *intersection) intersectLimits(s, limit Spec) {
	for _, k := range limits() {
		own, size := s.limit(k)
		bound, boundSize := limit.limit(k)
		switch {
		case size != 0 && (boundSize == 0 || size <= boundSize):
			n.kept = append(n.kept, own)
		case size != 0:
			n.kept, n.leftOut = append(n.kept, bound), append(n.leftOut, own)
		case boundSize != 0:
			n.kept = append(n.kept, bound)
		}
	}
}
