//go:build linux

package view

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

// View is the files of one sandbox. Its paths are absolute and clean. It is safe for concurrent use.
type View struct {
	root string
	top  *node
	// moved maps the source of each bind mount that is shown elsewhere to that path.
	moved map[string]string
}

// node is an entry, or a folder above one.
type node struct {
	Entry
	parent   *node
	children map[string]*node
	isListed bool
	// made creates the node in the view's folder. That happens at its first use, since most are never used.
	made sync.Once
}

// New returns the view of a table. Of two entries for one path, the first counts.
func New(t Table) *View {
	v := &View{root: t.Root, top: &node{Entry: Entry{Path: "/", Mode: 0o755}}, moved: map[string]string{}}
	for _, e := range t.Entries {
		n := v.top
		for name := range strings.SplitSeq(strings.Trim(e.Path, "/"), "/") {
			if name != "" {
				n = n.child(name)
			}
		}
		if n.isListed {
			continue
		}
		if n.Entry, n.isListed = e, true; e.Kind == Bound && e.Source != e.Path {
			v.moved[e.Source] = e.Path
		}
	}
	return v
}

func (n *node) child(name string) *node {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	if n.children[name] == nil {
		n.children[name] = &node{Entry: Entry{Path: path.Join(n.Path, name), Mode: 0o755}, parent: n}
	}
	return n.children[name]
}

// Root returns the view's own folder on the host.
func (v *View) Root() string { return v.root }

// Place is where a path of the sandbox is.
type Place struct {
	// Host is the path on the host.
	Host string
	// Mount is the nearest mount at or above the path. Outside every mount, it is the root's entry.
	Mount *Entry
	// IsFixed is set for a mount point, and for anything else that the view put there. It can't be moved or removed.
	IsFixed bool
	// node is the deepest one at or above the path, and isNode is set if it is at the path.
	node   *node
	isNode bool
}

// IsOnHost reports whether the place is outside the view's own folder.
func (p Place) IsOnHost() bool {
	return p.Mount.Kind == Bound || p.Mount.Kind == Device || p.Mount.Kind == Kernel
}

// find does no I/O.
func (v *View) find(name string) Place {
	p := Place{Mount: &v.top.Entry, node: v.top, isNode: true}
	for rest := strings.TrimPrefix(name, "/"); rest != ""; {
		var next string
		next, rest, _ = strings.Cut(rest, "/")
		child := p.node.children[next]
		if child == nil {
			p.isNode = false
			break
		}
		if p.node = child; child.Kind >= Bound {
			p.Mount = &child.Entry
		}
	}
	switch {
	case !p.IsOnHost():
		p.Host, p.IsFixed = strings.TrimSuffix(v.root+name, "/"), p.isNode
	case p.Mount.Source == p.Mount.Path:
		p.Host, p.IsFixed = name, name == p.Mount.Path
	default:
		p.Host, p.IsFixed = p.Mount.Source+strings.TrimPrefix(name, p.Mount.Path), name == p.Mount.Path
	}
	return p
}

// Place returns where a path is, and creates what the view itself has there. No folder of the path may be a symlink.
func (v *View) Place(name string) Place {
	p := v.find(name)
	if !p.IsOnHost() {
		v.make(p.node)
	}
	return p
}

// OnHost returns the Host of a path's Place.
func (v *View) OnHost(name string) string { return v.Place(name).Host }

// MountAt returns the nearest mount at or above a path, or else the root's entry.
func (v *View) MountAt(name string) *Entry { return v.find(name).Mount }

// SymlinkAt returns the target of the view's own symlink at a path, or "".
func (v *View) SymlinkAt(name string) string {
	if p := v.find(name); p.isNode && p.node.Kind == Symlink {
		return p.node.Source
	}
	return ""
}

// Fill creates all that the view has in a folder, before that is listed.
func (v *View) Fill(dir string) {
	if p := v.find(dir); p.isNode && !p.IsOnHost() {
		for _, child := range p.node.children {
			v.make(child)
		}
	}
}

// Unprefixed returns the sandbox's path for a path in the view's own folder, and any other path as it is.
func (v *View) Unprefixed(host string) string {
	if !abspath.Within(host, v.root) {
		return host
	}
	return "/" + strings.TrimPrefix(host[len(v.root):], "/")
}

// NameOf returns the sandbox's path for a path of the host. It reports false if the view does not show that.
func (v *View) NameOf(host string) (string, bool) {
	if name := v.Unprefixed(host); v.find(name).Host == host {
		return name, true
	}
	name, ok := v.moved[host]
	return name, ok
}

// make leaves out what it can't create, which the command then finds missing. No node can be replaced, so no path here has a symlink.
func (v *View) make(n *node) {
	if n.parent != nil {
		v.make(n.parent)
	}
	n.made.Do(func() { v.create(n) })
}

func (v *View) create(n *node) {
	for above := n.parent; above != nil; above = above.parent {
		if above.Kind == Symlink { // Only an edited bundle has anything beneath one.
			return
		}
	}
	host := v.root + n.Path
	switch n.Kind {
	case Symlink:
		_ = os.Symlink(n.Source, host)
	case File, CoveredFile, Device:
		createFile(host, n.Content, n.Mode)
	case Bound:
		if info, err := os.Stat(n.Source); err == nil && !info.IsDir() {
			createFile(host, nil, 0)
		} else {
			createFolder(host, 0o700)
		}
	case CoveredFolder:
		if createFolder(host, 0o700) {
			// Its mode will keep anything from being added.
			for _, child := range n.children {
				child.made.Do(func() { v.create(child) })
			}
			_ = os.Chmod(host, n.Mode)
		}
	default:
		createFolder(host, n.Mode|0o700)
	}
}

// createFolder and createFile set the mode afterwards, since the process has the umask of some command.
func createFolder(name string, mode fs.FileMode) bool {
	return os.Mkdir(name, 0o700) == nil && os.Chmod(name, mode) == nil
}

func createFile(name string, content []byte, mode fs.FileMode) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	if _, err := file.Write(content); err != nil || file.Chmod(mode) != nil {
		_ = os.Remove(name)
	}
}
