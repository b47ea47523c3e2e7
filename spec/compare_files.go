package spec

import (
	"path"
	"slices"
	"strings"
)

// layout says where the project and the home lie, if that is known.
type layout struct{ dir, home string }

func (l layout) known() bool { return l != layout{} }

func (l layout) anchor(g Grant) Grant {
	if !l.known() {
		return g
	}
	return g.Anchor(l.dir, l.home)
}

func (c *changes) addFiles(before, after Spec, where layout) {
	for _, keys := range trees() {
		treeOf(layout{}, keys, before, after).walk(nil, [3]access{}, c.compareNode)
	}
	if where.known() {
		treeOf(where, trees()[0], before, after).walk(nil, [3]access{}, c.compareNode)
	} else {
		c.addOverlaps(before, after)
	}
	c.addUncovered(before, after, where)
}

func (c *changes) compareNode(t *pathTree, names []string, above [3]access) {
	t.marks[1].shared = t.marks[0].write != nil
	old, now := above[0].enter(t.marks[0]), above[1].enter(t.marks[1])
	if now.level() == writable && t.opensProtected(names, 1, 0) {
		c.add(*now.by, false, fileExample(joinTreePath(names), writable))
	}
	if now.level() <= old.level() {
		return
	}
	blamed, removed := now.by, false
	if now.granted == pinned {
		blamed = now.writer
	}
	switch {
	case old.granted >= now.level() && old.hide != nil:
		blamed, removed = old.hide, true
	case old.granted >= now.level():
		blamed, removed = old.protect, true
	case now.shared && now.level() > readable:
		blamed, removed = old.by, true
	}
	if !c.has(*blamed, removed) {
		c.add(*blamed, removed, fileExample(joinTreePath(names), now.level()))
	}
}

func fileExample(file string, now level) string {
	switch {
	case now == readable:
		return "reading " + file
	case path.Base(file) == gitFolder && now == writable:
		return "replacing " + file + ", and with it git's hooks"
	}
	return "changing " + file
}

// pathSet answers whether a path lies at or below one of its own.
type pathSet struct{ root pathTree }

func pathSetOf(where layout, grants []Grant) *pathSet {
	var set pathSet
	for _, g := range grants {
		set.root.node(where.anchor(g).treePath()).marks[0].hide = &g
	}
	return &set
}

// holder returns the grant that g's path lies in, or nil.
func (s *pathSet) holder(g Grant) *Grant {
	t := &s.root
	for _, name := range g.treePath() {
		if t.marks[0].hide != nil {
			break
		}
		if t = t.children[name]; t == nil {
			return nil
		}
	}
	return t.marks[0].hide
}

// lifted returns before's grants of a key that none of after's, of the other keys, takes in.
func lifted(where layout, before Spec, key Key, after Spec, others ...Key) []Grant {
	kept := pathSetOf(where, after.pathGrants(others...))
	return slices.DeleteFunc(before.pathGrants(key), func(g Grant) bool { return kept.holder(where.anchor(g)) != nil })
}

// addUncovered finds a lifted hide or protect over what a sandbox gets with no read
// or write: the system's folders, toolchains, teams' folders and sockets.
func (c *changes) addUncovered(before, after Spec, where layout) {
	hides := lifted(where, before, KeyHide, after, KeyHide)
	for _, g := range hides {
		root, names := Path(g.Value).split()
		system := root == "/" && (len(names) == 0 || slices.Contains(systemFolders(), names[0]))
		inHome := root != "." && !slices.ContainsFunc(names, isCredentials)
		if system || inHome && (after.Files.Toolchains || len(after.Teams) > 0) {
			c.add(g, true, "reading what the sandbox is shown of "+g.Value)
		}
	}
	hidden := pathSetOf(where, hides)
	for _, socket := range after.pathGrants(KeySockets) {
		if hide := hidden.holder(where.anchor(socket)); hide != nil {
			c.add(*hide, true, socket.example())
		}
	}
	if len(after.pathGrants(KeyTeamWrite)) == 0 {
		return
	}
	for _, g := range lifted(where, before, KeyProtect, after, KeyProtect, KeyHide) {
		if root, _ := Path(g.Value).split(); root != "." {
			c.add(g, true, "changing a team's files in "+g.Value)
		}
	}
}

// systemFolders are the top-level folders that a sandbox sees some of unasked.
func systemFolders() []string {
	return []string{
		"bin", "dev", "etc", "lib", "lib32", "lib64", "libx32", "nix", "opt", "proc", "sbin", "sys", "usr",
		"Applications", "Library", "System", "private",
	}
}

// isCredentials reports whether a folder or file of this name is never part of a toolchain.
func isCredentials(name string) bool {
	return slices.Contains([]string{".ssh", ".gnupg", ".aws", ".azure", ".kube", ".netrc"}, name)
}

// rootIndex says where some paths start from.
type rootIndex struct {
	roots map[string]bool
	whole bool            // one is "." itself
	names map[string]bool // the last name of each other one that starts from "."
}

func indexRoots(grants []Grant) rootIndex {
	index := rootIndex{roots: map[string]bool{}, names: map[string]bool{}}
	for _, g := range grants {
		root, names := Path(g.Value).split()
		index.roots[root] = true
		if root == "." && len(names) == 0 {
			index.whole = true
		} else if root == "." {
			index.names[names[len(names)-1]] = true
		}
	}
	return index
}

// mayOverlap reports whether one of the paths starts from another folder than g's.
func (x rootIndex) mayOverlap(g Grant) bool {
	root, _ := Path(g.Value).split()
	return len(x.roots) > 1 || len(x.roots) == 1 && !x.roots[root]
}

// mayHold reports whether g's path may lie in one that starts from another folder.
func (x rootIndex) mayHold(g Grant) bool {
	root, names := Path(g.Value).split()
	others := len(x.roots)
	if x.roots[root] {
		others--
	}
	if others != 1 || root == "." || !x.roots["."] {
		return others > 0
	}
	return x.whole && len(names) > 0 || slices.ContainsFunc(names, func(name string) bool { return x.names[name] })
}

// addOverlaps reports what would open if paths that start from different folders met.
func (c *changes) addOverlaps(before, after Spec) {
	const perhaps = ", if another path that is granted reaches it"
	writes, all := indexRoots(after.pathGrants(KeyWrite)), indexRoots(after.pathGrants(KeyWrite, KeyRead, KeySockets))
	for _, g := range lifted(layout{}, before, KeyHide, after, KeyHide) {
		if all.mayOverlap(g) {
			c.add(g, true, "reading "+g.Value+perhaps)
		}
	}
	barred := pathSetOf(layout{}, after.pathGrants(KeyProtect, KeyHide))
	for _, g := range lifted(layout{}, before, KeyProtect, after, KeyProtect, KeyHide) {
		if writes.mayOverlap(g) {
			c.add(g, true, "changing "+g.Value+perhaps)
		}
	}
	for _, key := range []Key{KeyRead, KeyWrite} {
		for _, g := range onlyIn(before, after, key) {
			if barred.holder(g) == nil && writes.mayHold(g) {
				c.add(g, true, "changing "+guardedPart(g)+perhaps)
			}
		}
	}
	carved := indexRoots(before.pathGrants(KeyRead, KeyWrite))
	for _, g := range onlyIn(after, before, KeyWrite) {
		if barred.holder(g) == nil && carved.mayOverlap(g) {
			c.add(g, false, "changing "+g.Value+", if another path kept it read-only")
		}
	}
}

// guardedPart names what a read, or a write, keeps read-only within a wider write.
func guardedPart(g Grant) string {
	if g.Key == KeyRead {
		return g.Value
	}
	return strings.TrimSuffix(g.Value, "/") + "/.git/hooks"
}

// onlyIn returns the grants of a key that s has and other has not.
func onlyIn(s, other Spec, key Key) []Grant {
	shared := map[string]bool{}
	for _, value := range key.row().values(&other) {
		shared[value] = true
	}
	return slices.DeleteFunc(s.pathGrants(key), func(g Grant) bool { return shared[g.Value] })
}
