// Package rules decides what a sandbox may do with a path. Start at Rules.Decide, in decide.go.
//
// The file broker enforces the decisions, and package advice explains them. New compiles config.json into a tree of the paths
// that it names. A decision is a pure function of that tree, an operation, a path and the answers of a Disk.
// Paths are absolute, clean and free of symlinks, except in their last name.
package rules

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/pathpattern"
	"github.com/lnk-sandbox/lnk/oci"
)

// Rules are the file rules of one config.json. They are safe for concurrent use.
type Rules struct {
	root           *node
	hide, protect  []pattern
	hooksPaths     [][]string
	persistentHome string
	checksReads    bool
	asRoot         bool
	// spellings maps the folded form of each name that a rule looks for to that name.
	spellings          map[string]string
	free               []string
	homeSymlinkTargets map[string]bool
	// hiddenIn and protectedIn map the last name of each of the user's literal paths to the folders that have it.
	hiddenIn, protectedIn map[string][]string
}

// node is a path that config.json names, or a folder above one.
type node struct {
	children map[string]*node
	// spellings maps the folded form of each child's name to that name.
	spellings map[string]string
	// access is set where something is mounted.
	access oci.Access
	// builtIn is set in place of protected where lnk protects the path by default.
	hidden, protected, builtIn bool
	// liftsBuiltIn is set where a write grant names the path exactly. pinned marks a writable folder's own git directory, which can't be moved or removed.
	liftsBuiltIn, pinned bool
	// aboveProtected is set above a hidden, protected or pinned path, aboveGrant
	// above a folder of the host, and aboveWritable above a writable one.
	aboveProtected, aboveGrant, aboveWritable bool
	// hasHiddenChild is set on the folder that contains a hidden path.
	hasHiddenChild bool
	// homeSymlink is the target of a symlink to a grant that is at or below this path of the sandbox's HOME.
	homeSymlink string
	// aboveHomeSymlink is set on a folder above such a symlink, unless tools keep their own files there.
	aboveHomeSymlink bool
}

type pattern struct {
	text          string
	exact, folded pathpattern.Matcher
}

// New returns the rules of c.
func New(c *oci.Config) *Rules {
	files := c.Policy.Files
	r := &Rules{
		root: &node{}, hide: compile(files.HidePatterns), protect: compile(files.ProtectPatterns), persistentHome: files.PersistentHome,
		checksReads: len(files.Hide)+len(files.HidePatterns) > 0, spellings: builtInSpellings(),
		homeSymlinkTargets: map[string]bool{}, hiddenIn: map[string][]string{}, protectedIn: map[string][]string{},
	}
	for _, mount := range c.Runtime.Mounts {
		access := oci.MountAccess(mount)
		r.add(mount.Destination, func(above *node) {
			above.aboveGrant = above.aboveGrant || access == oci.Read || access == oci.Write
			above.aboveWritable = above.aboveWritable || access == oci.Write
		}).access = access
	}
	markAbove := func(above *node) { above.aboveProtected = true }
	for _, name := range files.Hide {
		r.add(name, markAbove).hidden = true
		r.add(path.Dir(name), nil).hasHiddenChild = true
		r.hiddenIn[path.Base(name)] = append(r.hiddenIn[path.Base(name)], path.Dir(name))
	}
	builtIn, view := map[string]bool{}, c.View()
	for _, name := range files.BuiltIn {
		builtIn[name] = true
	}
	for name, access := range view {
		if access == oci.Protect {
			n := r.add(name, markAbove)
			if n.builtIn, n.protected = builtIn[name], !builtIn[name]; n.protected {
				r.protectedIn[path.Base(name)] = append(r.protectedIn[path.Base(name)], path.Dir(name))
			}
		}
	}
	r.addNestedProtections(c, view, builtIn)
	for _, name := range files.Repositories {
		r.add(name, markAbove).pinned = true
	}
	for _, name := range files.Opened {
		r.add(name, nil).liftsBuiltIn = true
	}
	for _, name := range files.HooksPaths {
		r.hooksPaths = append(r.hooksPaths, r.addSpellings(pathpattern.Names(name)))
	}
	home := cmp.Or(files.PersistentHome, oci.ThrowawayHome)
	for name, target := range c.Policy.Root.Below(home).Links {
		top, _, _ := strings.Cut(name, "/")
		r.homeSymlinkTargets[target] = true
		for at := name; at != "."; at = path.Dir(at) {
			n := r.add(path.Join(home, at), nil)
			n.homeSymlink, n.aboveHomeSymlink = target, at != name && !oci.ContainsToolFiles(top)
		}
	}
	r.addWritableRoot(c.Policy.Image)
	r.findFreeAreas(c)
	return r
}

// addNestedProtections adds what the user protects inside a built-in protection, which a View leaves out.
func (r *Rules) addNestedProtections(c *oci.Config, view oci.View, builtIn map[string]bool) {
	if c.Runtime.Linux == nil {
		return
	}
	for _, name := range slices.Concat(c.Runtime.Linux.ReadonlyPaths, c.Policy.Files.Links) {
		if !builtIn[name] && view.At(name) == oci.Protect {
			r.add(name, func(above *node) { above.aboveProtected = true }).protected = true
		}
	}
}

func compile(patterns []oci.Pattern) []pattern {
	var compiled []pattern
	for _, p := range patterns {
		folded := oci.Pattern{Dir: foldPath(p.Dir), Glob: foldPath(p.Glob)}
		compiled = append(compiled, pattern{text: p.String(), exact: p.Compile(), folded: folded.Compile()})
	}
	return compiled
}

// add returns the node of a path, and calls visit on each node above it.
func (r *Rules) add(path string, visit func(above *node)) *node {
	n := r.root
	for _, name := range pathpattern.Names(path) {
		if visit != nil {
			visit(n)
		}
		if n.children == nil {
			n.children, n.spellings = map[string]*node{}, map[string]string{}
		}
		if n.children[name] == nil {
			n.children[name], n.spellings[pathpattern.Fold(name)] = &node{}, name
		}
		n = n.children[name]
	}
	return n
}

// FoldersWithRules returns the folders in which the user hides or protects a name. A Disk's WasAt is asked about them.
func (r *Rules) FoldersWithRules() []string {
	dirs := slices.Concat(slices.AppendSeq(slices.Collect(maps.Values(r.hiddenIn)), maps.Values(r.protectedIn))...)
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// ChecksReads reports whether any path is hidden, so that reads need a decision too.
func (r *Rules) ChecksReads() bool { return r.checksReads }

// HasUserProtections reports whether the policy itself makes a path read-only inside a writable folder.
func (r *Rules) HasUserProtections() bool { return len(r.protect)+len(r.protectedIn) > 0 }

// FreeAreas are the folders in which the sandbox may change everything, such as its own /tmp. Landlock allows writes only there.
func (r *Rules) FreeAreas() []string { return r.free }

// IsFree reports whether path lies in one of the free areas.
func (r *Rules) IsFree(path string) bool {
	return slices.ContainsFunc(r.free, func(dir string) bool { return abspath.Within(path, dir) })
}

// findFreeAreas leaves out a folder with a writable grant beneath it, since Landlock's rights pass down across mounts.
func (r *Rules) findFreeAreas(c *oci.Config) {
	for _, mount := range c.Runtime.Mounts {
		dir := mount.Destination
		n := r.add(dir, nil)
		if n.access != oci.Private && dir != r.persistentHome || n.aboveWritable || n.aboveProtected {
			continue
		}
		names := pathpattern.Names(dir)
		reaches := func(p pattern) bool {
			matched, progress := p.exact.Match(names)
			return matched > 0 || progress.Possible()
		}
		if dir != r.persistentHome || !slices.ContainsFunc(slices.Concat(r.hide, r.protect), reaches) {
			r.free = append(r.free, dir)
		}
	}
}
