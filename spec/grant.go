package spec

import (
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/plain"
)

// Grant is one value of one key: one flag. Some narrow, as a hide or a limit does.
type Grant struct {
	Key    Key
	Value  string
	Origin Origin
}

// Flag returns the grant's flag, such as "--write".
func (g Grant) Flag() string { return g.Key.Flag() }

// String returns the grant as it is typed in a shell, such as "--read '~'".
// The zero Grant gives "".
func (g Grant) String() string {
	switch row := g.Key.row(); {
	case row == nil:
		return ""
	case row.takes != aBool:
		return g.Flag() + " " + plain.Word(g.Value)
	case g.Value == off:
		return g.Flag() + "=" + off
	}
	return g.Flag()
}

// Opens says in plain words what the grant lets through.
func (g Grant) Opens() string {
	switch row := g.Key.row(); {
	case row == nil:
		return ""
	case g.Key == KeyMode:
		return Mode(g.Value).opens()
	case g.turnsOff():
		return "nothing"
	case g.isAll():
		return row.all
	case g.isPrivateOnInternet():
		return "nothing: that is no public host, and only " + KeyLANHosts.Flag() + " opens it"
	case g.Key.isPath() && g.Value == ".":
		return strings.Replace(row.opens, "{}", "the folder that it works in", 1)
	case g.Key == KeySockets && Path(g.Value) == SSHAgent:
		return "signing with the keys in your ssh-agent"
	case (g.Key == KeyRead || g.Key == KeyWrite) && g.Value == "~":
		return strings.Replace(row.opens, "{}", "your whole home folder", 1)
	default:
		return strings.Replace(row.opens, "{}", plain.Line(g.Value), 1)
	}
}

// isPrivateOnInternet reports whether g is an [internet] grant of a private address.
func (g Grant) isPrivateOnInternet() bool {
	return (g.Key == KeyHosts || g.Key == KeyTCP) && g.hosts()[0].host.name.addr.IsPrivate()
}

// isAll reports whether g is the "*" that takes the place of the rest of its list.
func (g Grant) isAll() bool { return g.Value == star && g.Key.row().all != "" }

func (g Grant) turnsOff() bool {
	return g.Key.row().takes == aBool && g.Value == off || g.Key == KeyNetworkMode && NetworkMode(g.Value) == NetworkProxy
}

// normalised checks a grant that may have been made by hand.
func (g Grant) normalised() (Grant, error) {
	row := g.Key.row()
	if row == nil {
		return Grant{}, refuse("%s is not a key", quote(string(g.Key))).fix("use one of the Key constants").at(g.Origin)
	}
	value, err := row.normalise(g.Value)
	if err != nil {
		e := located(err, g.origin())
		if row.many && g.Key != KeyRequests && g.Key != KeyEnvSet && strings.Contains(g.Value, ",") {
			e.Remedy = "give each item a " + g.Flag() + " of its own"
		}
		return Grant{}, e
	}
	g.Value = value
	return g, nil
}

// origin names the flag where nothing better is known.
func (g Grant) origin() Origin {
	if g.Origin.Source == "" {
		return Origin{Source: g.Flag()}
	}
	return g.Origin
}

// grantID is equal for two grants of which a Spec holds only one.
type grantID struct {
	key   Key
	value string
}

func (g Grant) id() grantID {
	if g.Key == KeyEnvSet || g.Key == KeyEnvPass {
		name, _, _ := strings.Cut(g.Value, "=")
		return grantID{KeyEnvPass, name}
	}
	if row := g.Key.row(); row == nil || !row.many {
		return grantID{key: g.Key}
	}
	return grantID{g.Key, g.Value}
}

// Flag describes a command-line flag that makes a Grant. Each may repeat.
type Flag struct {
	Name  string // without dashes
	Arg   string // names its value; "" for a switch
	Usage string
}

// Flags lists the grant flags. --mode is not among them, since it picks a base.
func Flags() []Flag {
	var flags []Flag
	for _, row := range keys() {
		if row.key != KeyMode && row.key != KeyEnvSet {
			flags = append(flags, Flag{row.flag, row.arg, row.usage})
		}
	}
	return flags
}

// ParseFlag checks and normalises one use of a flag, named without dashes.
// A switch takes "", "true" or "false".
func ParseFlag(name, value string) (Grant, error) {
	origin := Origin{Source: "--" + name}
	var names []string
	for _, row := range keys() {
		switch {
		case row.key == KeyMode, row.key == KeyEnvPass && strings.Contains(value, "="):
		case row.flag == name:
			return Grant{row.key, value, origin}.normalised()
		default:
			names = append(names, row.flag)
		}
	}
	best, _ := nearest(name, names)
	return Grant{}, refuse("no grant has this flag").fix("the nearest is --%s", best).at(origin)
}

// Grants lists all that s holds, its mode first. The zero Spec with them is s again.
func (s Spec) Grants() []Grant {
	var grants []Grant
	for _, row := range keys() {
		for _, value := range row.values(&s) {
			grants = append(grants, s.grant(row.key, value))
		}
	}
	return grants
}

func (s Spec) grant(k Key, value string) Grant { return Grant{k, value, s.Origin(k, value)} }

// Origin returns where a grant of s came from, or the zero Origin.
// For a key that holds one value, value is ignored.
func (s Spec) Origin(k Key, value string) Origin { return s.origins[Grant{Key: k, Value: value}.id()] }

// With returns s with grants added, and checks the whole. A list gains an item,
// but "*" takes the place of the rest of its list, and a command takes the place of
// a mode's "*". Of a key that holds one value, and of a variable, the last wins.
func (s Spec) With(grants ...Grant) (Spec, error) {
	all := s.Grants()
	if slices.ContainsFunc(grants, func(g Grant) bool { return g.Key == KeyCommands }) {
		all = slices.DeleteFunc(all, func(g Grant) bool { return g.Key == KeyCommands && g.Origin == s.Mode.origin() })
	}
	all, err := normalised(append(all, grants...))
	if err != nil {
		return Spec{}, err
	}
	s = build(all)
	if err := s.check(); err != nil {
		return Spec{}, err
	}
	return s, nil
}

func normalised(grants []Grant) ([]Grant, error) {
	out := make([]Grant, len(grants))
	for i, g := range grants {
		var err error
		if out[i], err = g.normalised(); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// build makes a Spec of valid grants.
func build(grants []Grant) Spec {
	var s Spec
	for _, g := range merge(grants) {
		if !g.turnsOff() {
			g.Key.row().put(&s, g.Value)
			s.origins = withEntry(s.origins, g.id(), g.Origin)
		}
	}
	return s
}

// merge leaves out each grant that another repeats, replaces or takes in as "*".
func merge(grants []Grant) []Grant {
	merged := make([]Grant, 0, len(grants))
	place, starred := make(map[grantID]int, len(grants)), map[Key]bool{}
	for _, g := range grants {
		if i, seen := place[g.id()]; !seen {
			place[g.id()] = len(merged)
			merged = append(merged, g)
		} else if merged[i].Value != g.Value || merged[i].isModesProject() {
			merged[i] = g
		}
		if g.isAll() {
			starred[g.Key] = true
		}
	}
	return slices.DeleteFunc(merged, func(g Grant) bool { return starred[g.Key] && !g.isAll() })
}

// isModesProject reports whether g is the path that a mode grants unasked. One that is asked for counts for more.
func (g Grant) isModesProject() bool {
	return g.Key == KeyWrite && g.Origin == WorkspaceWrite.origin() || g.Key == KeyRead && g.Origin == ReadOnly.origin()
}

// check refuses grants that are valid alone but not together.
func (s Spec) check() error {
	if slices.Contains(s.Localhost.Ports, AnyPort) && s.Network.Mode != NetworkHost {
		return refuse(`every port, "*", is only for [network] mode = "host"`).
			fix("name each port, or add --network-mode host").at(s.grant(KeyPorts, star).origin())
	}
	for _, key := range []Key{KeyEnvPass, KeyEnvSet} {
		for _, value := range key.row().values(&s) {
			if name, _, _ := strings.Cut(value, "="); s.Secrets[name] != nil {
				return refuse("%s is both a secret, whose value stays outside, and a variable that gets in", name).
					fix("keep it in [secrets] (--secret) or in [env] (--env), not both").at(s.grant(key, value).origin())
			}
		}
	}
	return nil
}
