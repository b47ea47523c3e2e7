package guard

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/gitconfig"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/internal/state"
)

const asideMark = ".lnk-aside-"

// Settle moves aside all that the rules say must not be there. It deletes and
// overwrites nothing, since what it finds may be the user's own.
func (g *Guard) Settle() error {
	var errs []error
	for _, rule := range g.Rules {
		if rule.Hold != Absent && rule.Hold != Inert {
			continue
		}
		if _, err := os.Lstat(filepath.Join(rule.Base, rule.steps()[0])); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		err := g.settle(rule)
		if errors.Is(err, fs.ErrPermission) {
			rule.unlock()
			err = g.settle(rule)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("%s may have been planted, and could not be moved aside: %w", rule.Path, err))
		}
	}
	return errors.Join(errs...)
}

func (r Rule) steps() []string {
	return strings.Split(strings.TrimPrefix(strings.TrimPrefix(r.Path, r.Base), "/"), "/")
}

// unlock gives the owner back the folders on the way, whose modes the sandbox may have changed.
func (r Rule) unlock() {
	dir := r.Base
	for _, step := range append(r.steps(), "hooks", "") {
		info, err := os.Lstat(dir)
		if err != nil || !info.IsDir() || os.Chmod(dir, info.Mode()|0o700) != nil {
			return
		}
		dir = filepath.Join(dir, step)
	}
}

func (g *Guard) settle(rule Rule) error {
	if real, err := filepath.EvalSymlinks(rule.Base); err != nil || real != rule.Base {
		return err
	}
	root, err := os.OpenRoot(rule.Base)
	if err != nil {
		return err
	}
	defer root.Close()
	name := ""
	for _, step := range rule.steps() {
		name = filepath.Join(name, step)
		info, err := root.Lstat(name)
		last := filepath.Join(rule.Base, name) == rule.Path
		switch {
		case err != nil:
			return err
		case info.Mode().Type() == fs.ModeSymlink:
			return g.moveAside(root, name, rule.Path)
		case !last && !info.IsDir():
			return nil
		case last && rule.Hold == Inert && info.IsDir():
			return g.disarm(root, name, rule.Path)
		case last && (!rule.Folder || !IsPlaceholder(rule.Path)):
			return g.moveAside(root, name, rule.Path)
		}
	}
	return nil
}

// disarm takes out of a new git folder what would make git run a program.
func (g *Guard) disarm(root *os.Root, gitDir, path string) error {
	armed := []string{gitDir + "/commondir", gitDir + "/config.worktree"}
	if !inertConfig(root, gitDir+"/config") {
		armed = append(armed, gitDir+"/config")
	}
	if info, err := root.Lstat(gitDir + "/hooks"); err == nil && info.IsDir() {
		hooks, err := fs.ReadDir(root.FS(), gitDir+"/hooks")
		if err != nil {
			return err
		}
		for _, hook := range hooks {
			// Git runs no hook with a dot in its name: not its samples, nor what is aside.
			if !strings.Contains(hook.Name(), ".") {
				armed = append(armed, gitDir+"/hooks/"+hook.Name())
			}
		}
	} else if err == nil {
		armed = append(armed, gitDir+"/hooks")
	}
	for _, name := range armed {
		if err := g.moveAside(root, name, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func inertConfig(root *os.Root, name string) bool {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return errors.Is(err, fs.ErrNotExist)
	}
	text, err := state.ReadIn(root, name, gitconfig.MaxSize)
	if err != nil {
		return false
	}
	settings, err := gitconfig.Parse(text)
	return err == nil && !slices.ContainsFunc(settings, func(s gitconfig.Setting) bool { return !s.Inert() })
}

// moveAside gives name a random suffix, so that it replaces nothing.
func (g *Guard) moveAside(root *os.Root, name, opener string) error {
	const mostNotices = 20
	aside := name + asideMark + strings.ToLower(rand.Text()[:10])
	if err := root.Rename(name, aside); err != nil {
		return err
	}
	if g.moved++; g.moved <= mostNotices {
		g.notice(fmt.Sprintf("%s is protected, and appeared during the run, so it was moved aside to %s; if it is yours, move it back afterwards, or allow it with --write %s",
			filepath.Join(root.Name(), name), filepath.Base(aside), plain.Word(opener)))
	}
	return nil
}
