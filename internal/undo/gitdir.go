package undo

import (
	"path"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/undo/tree"
)

// GitDirs finds git directories in one view of the files, and remembers its answers.
type GitDirs struct {
	modeOf func(name string) tree.Mode
	above  map[string]string
}

// NewGitDirs returns a finder for the view in which modeOf gives each path's mode.
func NewGitDirs(modeOf func(name string) tree.Mode) *GitDirs {
	return &GitDirs{modeOf: modeOf, above: map[string]string{"/": ""}}
}

// GitDirsOnDisk returns a finder for the files as they are when it is first asked about their folder.
func GitDirsOnDisk(files *tree.Tree) *GitDirs {
	return NewGitDirs(func(name string) tree.Mode {
		info, _ := files.Stat(name)
		return info.Mode
	})
}

// GitDirs returns a finder for all that existed before or after the changes, or that exists now.
func (c *ChangeSet) GitDirs(files *tree.Tree) *GitDirs {
	return NewGitDirs(func(name string) tree.Mode {
		if entry := c.At(name); entry != nil {
			return max(entry.Before.Mode, entry.After.Mode)
		}
		info, _ := files.Stat(name)
		return info.Mode
	})
}

// Is reports whether git would take a folder for a git directory.
func (g *GitDirs) Is(dir string) bool {
	has := func(name string) bool { return g.modeOf(path.Join(dir, name)) != 0 }
	return strings.EqualFold(path.Base(dir), ".git") || has("HEAD") && (has("objects") && has("refs") || has("commondir"))
}

// Above returns the nearest git directory above a path, or "".
func (g *GitDirs) Above(name string) string {
	dir := path.Dir(name)
	found, ok := g.above[dir]
	if !ok {
		if found = dir; !g.Is(dir) {
			found = g.Above(dir)
		}
		g.above[dir] = found
	}
	return found
}

// Forget drops the answer for a folder that is gone.
func (g *GitDirs) Forget(dir string) { delete(g.above, dir) }

// IsGitObject reports whether a path in a git directory is part of its stores of objects, whose names follow from their contents.
func IsGitObject(gitDir, name string) bool {
	below, ok := strings.CutPrefix(name+"/", gitDir+"/")
	return gitDir != "" && ok && (strings.HasPrefix(below, "objects/") || strings.HasPrefix(below, "lfs/objects/"))
}
