package agent

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/spec"
)

// Allow adds grants to the agent's sandbox file, and reports whether that changed it.
func (a *Agent) Allow(grants ...spec.Grant) (changed bool, err error) {
	return a.edit(func() (*spec.File, error) {
		file, err := a.placed(), error(nil)
		if slices.ContainsFunc(grants, func(g spec.Grant) bool { return g.Key == spec.KeyWrite && g.Value == "." }) {
			file, err = a.writingAllOfHome()
		}
		if err == nil {
			file, err = file.Allow(a.OS, grants...)
		}
		if err != nil {
			return nil, err
		}
		for _, grant := range grants { // first by their flags, which the user has before their eyes
			if err := a.checkGrant(grant, file.For(a.OS), true); err != nil {
				return nil, err
			}
		}
		return file, a.checkPolicy(file)
	})
}

// writingAllOfHome puts "." in the place of the folders of Home that the agent writes.
func (a *Agent) writingAllOfHome() (*spec.File, error) {
	file := a.placed()
	parts := slices.DeleteFunc(file.For(a.OS).Grants(), func(g spec.Grant) bool {
		top := topFolder(g.Value)
		return g.Key != spec.KeyWrite || top == "" || top == "." || isOwnFolder(top) || opensProtected(g)
	})
	file, err := file.Deny(a.OS, parts...)
	if err != nil {
		return nil, err
	}
	return file.Allow(a.OS, spec.Grant{Key: spec.KeyWrite, Value: "."})
}

// Deny takes grants out of the agent's sandbox file. It never widens. It works
// on a file that has a refused line too, so that it can take that line away.
func (a *Agent) Deny(grants ...spec.Grant) (changed bool, err error) {
	return a.edit(func() (*spec.File, error) {
		spelt := make([]spec.Grant, len(grants))
		for i, grant := range grants {
			spelt[i] = a.asSpelt(grant)
		}
		file, err := a.placed().Deny(a.OS, spelt...)
		if errors.Is(err, spec.ErrWidens) && slices.ContainsFunc(spelt, readsOwnFolder) {
			if retried, retryErr := a.denyBesideHome(spelt); retryErr == nil {
				file, err = retried, nil
			}
		}
		if err != nil {
			return nil, err
		}
		return file, a.checkNarrower(file)
	})
}

// placed is the sandbox file, told where its relative paths start.
func (a *Agent) placed() *spec.File { return a.policy.At(a.Home(), string(a.User)) }

func readsOwnFolder(g spec.Grant) bool {
	return g.Key == spec.KeyRead && isOwnFolder(topFolder(g.Value))
}

// denyBesideHome denies with write = ["."] set aside, since to a spec chats looks
// like a read-only part of it.
func (a *Agent) denyBesideHome(grants []spec.Grant) (*spec.File, error) {
	home := spec.Grant{Key: spec.KeyWrite, Value: "."}
	file, err := a.placed().Deny(a.OS, append([]spec.Grant{home}, grants...)...)
	if err != nil {
		return nil, err
	}
	return file.Allow(a.OS, home)
}

// checkNarrower refuses the widenings that show only once the agent's folders are known.
func (a *Agent) checkNarrower(next *spec.File) error {
	refuse := func(what string) error {
		return fault.New(fault.Refused, "%w, and this one would allow %s", spec.ErrWidens, what).Fix("if you mean that, change %s itself", a.PolicyPath())
	}
	for _, system := range []spec.OS{spec.Linux, spec.MacOS} {
		before, after := a.policy.For(system), next.For(system)
		if slices.Contains(before.Files.Read, Instructions) && !slices.Contains(after.Files.Read, Instructions) {
			return refuse("writing its notes, which instructions under read locks")
		}
		for _, view := range []func(spec.Spec) (spec.Spec, error){a.located, a.forOutsideHarness} {
			was, wasErr := view(before)
			is, isErr := view(after)
			if err := cmp.Or(wasErr, isErr); err != nil {
				return err
			}
			if opens := spec.Compare(was, is).Opens; len(opens) > 0 {
				return refuse(opens[0].Example)
			}
		}
	}
	return nil
}

// asSpelt gives a path the spelling that it has in the file: a shell turns ~ into /home/you.
func (a *Agent) asSpelt(g spec.Grant) spec.Grant {
	held := a.Spec().Grants()
	if slices.ContainsFunc(held, func(h spec.Grant) bool { return h.Key == g.Key && h.Value == g.Value }) {
		return g
	}
	for _, h := range held {
		if h.Key == g.Key && a.locateGrant(h).Value == a.locateGrant(g).Value {
			g.Value = h.Value
		}
	}
	return g
}

func (a *Agent) edit(change func() (*spec.File, error)) (changed bool, err error) {
	err = a.locked(func() error {
		file, err := change()
		if err != nil {
			return err
		}
		if changed = !bytes.Equal(file.Bytes(), a.policy.Bytes()); !changed && a.stored {
			return nil
		}
		return a.writePolicy(file)
	})
	return changed, err
}
