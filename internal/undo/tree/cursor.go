package tree

import (
	"path"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

// Cursor keeps the last folder open, for a caller that looks at many paths in order. It must be closed.
type Cursor struct {
	tree       *Tree
	folder     string
	fd         int
	generation int
}

// NewCursor opens nothing yet.
func (t *Tree) NewCursor() *Cursor { return &Cursor{tree: t, fd: -1} }

// Near returns a tree that reaches a path, until the next call. The caller changes generation whenever a folder may have moved.
func (c *Cursor) Near(name string, generation int) *Tree {
	if c.tree.brief != nil { // A borrowed folder could not be widened.
		return c.tree
	}
	if dir := path.Dir(name); c.fd < 0 || dir != c.folder || generation != c.generation {
		c.Close()
		c.folder, c.generation = dir, generation
		// A root stays with its folder when that is renamed, so it is never looked up from above.
		if top := c.tree.rootOf(name); top != nil && abspath.Within(dir, top.path) {
			_ = c.tree.try(dir, func(parent int, last string) (err error) {
				c.fd, err = openFolder(parent, last)
				return err
			})
		}
	}
	if c.fd < 0 {
		return c.tree
	}
	return Borrow(c.folder, c.fd)
}

// Close closes the last folder.
func (c *Cursor) Close() {
	if c.fd >= 0 {
		closeFD(c.fd)
	}
	c.fd = -1
}
