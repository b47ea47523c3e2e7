package spec

import (
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/tomlfile"
)

// Deny returns f with grants taken away, from where [File.Allow] would put them.
// It never widens, on any OS: a deny that would is refused with [ErrWidens].
// A grant that f does not list is refused too.
func (f *File) Deny(os OS, grants ...Grant) (*File, error) {
	groups, err := bySlot(f.asWritten(os, grants))
	if err != nil {
		return nil, err
	}
	next := f
	for _, group := range groups {
		if err := f.checkDeny(os, group); err != nil {
			return nil, err
		}
		if next, err = next.deny(os, group); err != nil {
			return nil, err
		}
	}
	if next, err = next.withoutAnyPort(os); err != nil {
		return nil, err
	}
	for _, system := range []OS{os, otherThan(os)} {
		if opens := opened(f.For(system), next.For(system), anchors{f.dir, f.home}); len(opens) > 0 {
			return nil, errWidens(opens[0], system)
		}
	}
	return next.checkEdit()
}

func otherThan(os OS) OS {
	if os == Linux {
		return MacOS
	}
	return Linux
}

// asWritten respells each grant as the file has it: a path in another form, or a
// variable that is named without its value.
func (f *File) asWritten(os OS, grants []Grant) []Grant {
	where, written, listed := anchors{f.dir, f.home}, map[grantID]Grant{}, map[grantID]bool{}
	for _, g := range f.grants(os) {
		written[where.anchor(g).id()], listed[grantID{g.Key, g.Value}] = g, true
	}
	grants = slices.Clone(grants)
	for i, g := range grants {
		own, found := written[where.anchor(g).id()]
		if found && !listed[grantID{g.Key, g.Value}] && (g.Key == KeyEnvPass || g.Key == KeySockets || g.Key.has(inPathTree)) {
			grants[i].Key, grants[i].Value = own.Key, own.Value
		}
	}
	return grants
}

func refuseWidening(format string, args ...any) *Error {
	return refuse("a deny must not add access, and "+format, args...).because(ErrWidens)
}

// checkDeny refuses, with a remedy of its own, each kind of deny that can't be made.
func (f *File) checkDeny(os OS, grants []Grant) error {
	at, e := f.target(os, grants[0])
	listed := map[string]Grant{}
	for _, g := range f.grantsAt(at, e) {
		listed[g.Value] = g
	}
	all, hasStar := listed[star]
	hasStar = hasStar && all.isAll() && !slices.ContainsFunc(grants, Grant.isAll)
	for _, g := range grants {
		own, found := listed[g.Value]
		switch {
		case g.Key.isLimit():
			return refuseWidening("%s is a limit", g.Flag()).fix("a limit changes only with allow %s", g.Flag()).at(g.origin())
		case g.turnsOff():
			return refuseWidening("taking away %s would", g).fix("deny only what is on; allow turns it on").at(g.origin())
		case hasStar:
			return refuseWidening(`%s is one item of a list that contains "*"`, g).
				fix("deny %s, then allow each that it needs", all).at(all.Origin)
		case !found && !slices.ContainsFunc(grants, Grant.isAll), !found && g.isAll():
			return f.errNotGranted(os, g)
		case g.Key == KeyDenyHosts:
			return refuseWidening("taking %s from deny would", quote(g.Value)).fix("to reach it, change deny in the file itself").at(own.Origin)
		case g.Key == KeyHide:
			return refuseWidening("taking %s from hide would show it", quote(g.Value)).
				fix("to show it, change hide in the file itself").at(own.Origin)
		case g.Key.has(inPathTree) && f.modeGives(g):
			return refuse("%s comes with mode = %q", g, f.mode.Value).
				fix("change or remove mode in the file itself, or narrow it with allow --protect or --hide").at(f.mode.Origin)
		}
	}
	return f.checkOSTable(e, grants)
}

// grantsAt returns the grants that apply at a place: its entry's grants, and the mode's.
func (f *File) grantsAt(at place, e *entry) []Grant {
	var grants []Grant
	if e != nil {
		grants = slices.Clone(e.grants)
	}
	if e == nil || at.key.has(inPathTree) {
		for _, g := range f.modeGrants(at.os) {
			if g.Key == at.key {
				grants = append(grants, Grant{g.Key, g.Value, f.mode.Origin})
			}
		}
	}
	return grants
}

func (f *File) errNotGranted(os OS, g Grant) *Error {
	e := refuse("%s is not granted", g).fix("there is nothing to take away").at(Origin{Source: f.name}).because(errNothingToDeny)
	s := f.For(os)
	if len(s.Profiles) > 0 && g.Key.opensHost() {
		e.Cause, e.Remedy = g.String()+" is not listed", "if one of the profiles has it, deny that profile, or allow "+KeyDenyHosts.Flag()+" with the host's name"
	}
	if with, err := s.With(g); err == nil && !g.Key.MacOnly() && g.Key != KeyCommands {
		if diff := CompareAt(s, with, f.dir, f.home); len(diff.Opens) == 0 && !g.Key.RestrictsPath() && g.Key != KeyDenyHosts {
			e.Cause = g.String() + " is not listed, though a wider grant covers it"
			e.Remedy = "deny that one, then allow each that it needs"
		}
	}
	return e
}

// checkOSTable refuses to empty a key of an OS's table where the section gives it too.
func (f *File) checkOSTable(e *entry, grants []Grant) error {
	if e == nil || e.os == "" {
		return nil
	}
	drop := deniedItems(e, grants)
	for i := range e.grants {
		if !drop(i) {
			return nil
		}
	}
	section := f.byPlace[place{slot: e.slot}]
	if section == nil || !slices.ContainsFunc(section.grants, func(g Grant) bool { return !g.turnsOff() }) {
		return nil
	}
	return refuseWidening("this one leaves [%s] without %s, so that %s would have the section's own",
		e.node.Parent.Key(), e.node.Name, e.os).
		fix("change that table in the file itself").at(f.origin(e.node))
}

// deniedItems selects the grants of an entry that are denied. Denying "*" removes the whole list.
func deniedItems(e *entry, grants []Grant) func(i int) bool {
	denied := valueSet(grants)
	all := slices.ContainsFunc(grants, Grant.isAll)
	return func(i int) bool { return all || denied[e.grants[i].Value] }
}

// deny takes away grants of one slot. A key that is emptied stays, so that neither
// a mode's value nor the section's takes its place.
func (f *File) deny(os OS, grants []Grant) (*File, error) {
	at, e := f.target(os, grants[0])
	switch row := at.key.row(); {
	case at.key == KeyNetworkMode:
		return f.set(at, string(NetworkProxy))
	case at.key.IsSecretOption() && !e.isList():
		denied := valueSet(grants)
		return f.setSecretOption(at, slices.DeleteFunc(f.grantsAt(at, e), func(g Grant) bool { return denied[g.Value] }))
	case row.takes == tomlfile.Bool:
		return f.set(at, false)
	case e == nil:
		return f.set(at, []any{})
	case !row.many:
		return f.edited(f.doc.Delete(e.node))
	case at.key != KeyEnvSet:
		return f.edited(f.doc.RemoveItems(e.node, deniedItems(e, grants)))
	}
	var pairs []*tomlfile.Node
	drop := deniedItems(e, grants)
	for i, pair := range e.node.Items {
		if drop(i) {
			pairs = append(pairs, pair)
		}
	}
	return f.edited(f.doc.Delete(pairs...))
}

// withoutAnyPort takes away ports = ["*"] once host mode, which it needs, is gone.
func (f *File) withoutAnyPort(os OS) (*File, error) {
	for _, system := range []OS{os, otherThan(os)} {
		if s := f.For(system); s.Network.Mode != NetworkHost && slices.Contains(s.Localhost.Ports, AnyPort) {
			var err error
			if f, err = f.deny(system, []Grant{{Key: KeyPorts, Value: star}}); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func errWidens(c Change, os OS) *Error {
	remedy := "if you mean that, change the file itself"
	switch c.Grant.Key {
	case KeyRequests, KeySecretAWSSigV4:
		remedy = "deny its host first, or change the file itself"
	case KeyRead, KeyWrite, KeyProtect, KeyTeamRead, KeyTeamWrite:
		remedy = "deny the write around it first, or change the file itself"
	default:
	}
	return refuseWidening("on %s, taking away %s would allow %s", os, c.Grant, c.Example).fix("%s", remedy).at(c.Grant.Origin)
}

// Without returns the file with these keys removed, for every OS. It keeps the comments.
func (f *File) Without(keys ...Key) (*File, error) {
	at := slices.IndexFunc(f.entries, func(e *entry) bool { return slices.Contains(keys, e.key) })
	if at < 0 {
		return f, nil
	}
	next, err := f.edited(f.doc.Delete(f.entries[at].node))
	if err != nil {
		return nil, err
	}
	return next.Without(keys...)
}
