package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// sharedSignIn is the folder of the sign-in that all agents use, which is laid out like the harness's HOME.
// They get links to it and not copies, since refreshing a token ends the token in every other copy.
func (l *Launch) sharedSignIn() string {
	return abspath.Follow(l.Agent.User.State("logins", l.Harness.Name))
}

// signInFolder returns the folder that has the harness's sign-in, or "". The agent's own comes first.
func (l *Launch) signInFolder() string {
	switch h := l.Harness; {
	case h.SignedIn(l.Options.Home):
		return l.Options.Home
	case h.SignIn.Shared && len(l.sharedFiles()) > 0 && h.SignedIn(l.sharedSignIn()):
		return l.sharedSignIn()
	}
	return ""
}

// useSignIn makes the sign-in in dir the launch's login.
func (l *Launch) useSignIn(dir string) error {
	l.Login = Login{Kind: Subscription, Hosts: l.Harness.SignIn.Hosts, About: "its own sign-in, kept in " + dir}
	if dir == l.Options.Home {
		return nil
	}
	l.Login.About, l.Login.isShared = "the sign-in that your agents share, kept in "+dir, true
	l.Options.Own, l.Options.UndoLabels.Skip = append(l.Options.Own, dir), append(l.Options.UndoLabels.Skip, dir)
	// Each folder is named, since one such as .codex is otherwise protected. A harness saves by renaming, so a grant of the file
	// is not enough. To protect what lies deeper keeps symlinks out of the folder, which another agent's harness would follow.
	var folders, deeper []string
	for _, path := range l.sharedFiles() {
		folders, deeper = append(folders, filepath.Dir(path)), append(deeper, filepath.Join(filepath.Dir(path), "*", "*"))
	}
	return l.Grant("its login", slices.Concat(l.Agent.impliedGrants(spec.KeyWrite, folders...), l.Agent.impliedGrants(spec.KeyProtect, deeper...))...)
}

// sharedFiles returns the files of the shared sign-in. There are none if one is a symlink, or anything else but a plain file.
func (l *Launch) sharedFiles() (paths []string) {
	for _, name := range l.Harness.SignIn.Files {
		path := filepath.Join(l.sharedSignIn(), name)
		info, err := os.Lstat(path)
		if err != nil {
			continue
		}
		if !info.Mode().IsRegular() || abspath.Follow(path) != path {
			return nil
		}
		paths = append(paths, path)
	}
	return paths
}

// linkSignIn puts links to the shared sign-in into the harness's HOME, or removes them once there is no such sign-in.
func (l *Launch) linkSignIn() error {
	if !l.Harness.SignIn.Shared || !l.Login.isShared && l.signInFolder() == l.sharedSignIn() { // another sandbox may be using the links
		return nil
	}
	home, err := os.OpenRoot(l.Options.Home)
	if err != nil {
		return cantWrite(l.Agent.Name, err)
	}
	defer home.Close()
	for _, name := range l.Harness.SignIn.Files {
		target := filepath.Join(l.sharedSignIn(), name)
		switch now, _ := home.Readlink(name); {
		case l.Login.isShared && now != target:
			_ = home.Remove(name) // if there is a file, it has no login
			err = cmp.Or(err, home.MkdirAll(filepath.Dir(name), 0o700), home.Symlink(target, name))
		case !l.Login.isShared && now == target:
			err = cmp.Or(err, home.Remove(name))
		}
	}
	return cantWrite(l.Agent.Name, err)
}

// signInForAll runs the harness's sign-in, and keeps the result for all agents. The sandbox has an empty HOME and no project,
// so nothing that an agent or a repository wrote takes part.
func (v *Visit) signInForAll(ctx context.Context, l *Launch) error {
	h, shared := l.Harness, l.sharedSignIn()
	if err := os.MkdirAll(filepath.Dir(shared), 0o700); err != nil {
		return store.Unwritable(err)
	}
	dir, err := os.MkdirTemp(filepath.Dir(shared), ".new-")
	if err != nil {
		return store.Unwritable(err)
	}
	defer func() { _ = store.RemoveTree(dir) }()
	grants := l.Options.Spec.Filter(func(g spec.Grant) bool {
		purpose, _ := l.purpose(g)
		return purpose == programPurpose || g.Key == spec.KeyToolchains || g.Key == spec.KeyCommands || g.Key == spec.KeyDeveloperTools
	}).Grants()
	for _, host := range h.SignIn.Hosts {
		grants = append(grants, spec.Grant{Key: spec.KeyHosts, Value: host.String()})
	}
	o := sandbox.Options{
		Name: h.Name + "-sign-in", Project: dir, Dir: dir, Home: dir, Own: []string{dir}, Env: l.Options.Env,
		Args: l.withProgram(h.SignIn.Command), SkipRestrictions: true, Undo: sandbox.UndoOff, Backend: l.Options.Backend,
	}
	if o.Spec, err = (spec.Spec{}).With(grants...); err != nil {
		return err
	}
	if err := v.RunOnTerminal(ctx, o); err != nil {
		return err
	}
	if !h.SignedIn(dir) {
		return fault.New(fault.MissingSecret, "`%s` ended without a sign-in", strings.Join(h.SignIn.Command, " ")).Fix("run `lnk %s` to try again, or to choose another login", h.Name)
	}
	return store.Unwritable(copySignIn(dir, shared, h.SignIn.Files))
}

// copySignIn replaces the folder to with one that has only the named files of from.
func copySignIn(from, to string, names []string) error {
	root, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := store.RemoveTree(to); err != nil {
		return err
	}
	for _, name := range names {
		if data, readErr := store.ReadIn(root, name, spec.MaxSize); readErr == nil {
			err = cmp.Or(err, store.WriteFile(filepath.Join(to, name), data))
		}
	}
	return err
}
