//go:build linux

package runner

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/guard"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
)

const (
	mostWorktrees  = 2000
	maxPointerSize = 8192
)

// repository is a git folder, by its path on the host and in the sandbox.
type repository struct{ path, inside string }

// repositories are those that the sandbox writes, and whose hooks and config are protected.
func repositories(g *guard.Guard) []repository {
	var found []repository
	for _, rule := range g.Rules {
		dir := filepath.Dir(rule.Path)
		if filepath.Base(rule.Path) == "commondir" && rule.Writable && filepath.Base(filepath.Dir(dir)) != "worktrees" {
			found = append(found, repository{dir, filepath.Dir(rule.Inside)})
		}
	}
	return found
}

// keepWorktrees does for each worktree that the user adds or moves during the run what
// the config does for the others. The sandbox can't see its checkout, so `git worktree
// prune` would delete its index. It runs beside watch, which it must never hold up.
func (k *keeper) keepWorktrees(all []repository, root string) {
	for len(all) > 0 {
		for _, r := range all {
			for _, name := range k.events.watchWorktrees(filepath.Join(r.path, "worktrees")) {
				pointer := pointerOf(filepath.Join(r.path, "worktrees", name))
				if pointer != "" && !k.shows(pointer) {
					k.keepWorktree(filepath.Join(r.inside, "worktrees", name), pointer, root)
				}
			}
		}
		<-k.events.worktreesChanged
	}
}

// pointerOf returns the .git file in a worktree's checkout, or "" if the host has none.
func pointerOf(gitDir string) string {
	text, _ := state.ReadFile(filepath.Join(gitDir, "gitdir"), maxPointerSize)
	pointer := filepath.Clean(strings.TrimSpace(string(text)))
	if !filepath.IsAbs(pointer) {
		pointer = filepath.Join(gitDir, pointer)
	}
	if _, err := os.Lstat(pointer); err != nil || filepath.Base(pointer) != ".git" {
		return ""
	}
	return pointer
}

func (k *keeper) shows(path string) bool {
	return k.inside(func() error {
		_, err := os.Lstat(path)
		return err
	}) == nil
}

// keepWorktree puts an empty file where git looks for the checkout, or else makes gitDir
// read-only. A failure leaves all as it was, which is no reason to end the sandbox.
func (k *keeper) keepWorktree(gitDir, pointer, root string) {
	if access := k.config.View().At(pointer); access == oci.None || access == oci.Private {
		if top, err := openExactly(root); err == nil {
			stub, _ := mountPoint(top, pointer, false)
			closeAll([]int{top, stub})
		}
	}
	if !k.shows(pointer) {
		k.mu.Lock()
		defer k.mu.Unlock()
		_ = k.inside(func() error { return mountOver(gitDir, readOnlyCopy) })
	}
}

// watchWorktrees watches a repository's folder of worktrees and each one in it, and returns their names.
func (e *events) watchWorktrees(dir string) []string {
	watch := func(dir string, mask uint32) bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		id, err := unix.InotifyAddWatch(e.fd, dir, mask|watchFlags)
		if err == nil {
			e.dirs[int32(id)] = dir
		}
		return err == nil
	}
	if !watch(dir, unix.IN_CREATE) {
		return nil
	}
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(mostWorktrees)
	for _, name := range names {
		watch(filepath.Join(dir, name), unix.IN_CLOSE_WRITE)
	}
	return names
}

// concernsWorktrees knows that git writes commondir once the checkout is there, and gitdir once it has moved.
func concernsWorktrees(dir, name string) bool {
	return name == "worktrees" || filepath.Base(dir) == "worktrees" || name == "gitdir" || name == "commondir"
}
