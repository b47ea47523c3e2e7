package host

import (
	"path/filepath"

	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// linkedWorktree is a worktree's folder in the repository, and the .git file in its checkout.
type linkedWorktree struct {
	gitDir  string
	pointer resolved
}

// keepWorktrees shows that the checkouts outside the sandbox exist. `git worktree
// prune` would otherwise take them for deleted, and delete their index and HEAD.
func (s *surveyor) keepWorktrees() {
	for _, w := range s.worktrees {
		checkout, name := filepath.Split(w.pointer.path)
		switch own, _ := follow(checkout, name, "gitdir: "); {
		case s.granted.At(w.gitDir) != oci.Write || name != ".git":
		case s.isHidden(w.pointer.path), len(w.pointer.links) > 0 && s.granted.At(w.pointer.path) == oci.None,
			s.OS == spec.MacOS && (own.path != w.gitDir || s.isSealed(w.pointer.path)):
			s.add(oci.Entry{Path: w.gitDir, Access: oci.Protect, Kind: oci.Folder})
		case s.OS == spec.Linux:
			s.add(w.pointer.entry(oci.Stub))
		case s.granted.At(w.pointer.path) == oci.None:
			// A Mac has no stubs. The file holds only a path that the sandbox knows.
			s.add(w.pointer.entry(oci.Read))
		}
	}
}
