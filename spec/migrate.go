package spec

import (
	"slices"
	"strings"
)

// The top-level keys of the older format.
const (
	olderPermissions = "permissions"
	olderHosts       = "hosts"
	olderTCP         = "tcp"
	olderCalls       = "calls"
	olderPorts       = "ports"
)

// olderFile is what a file of the older format says at its top level.
type olderFile struct {
	has                      map[string]bool // its permissions
	hosts, tcp, calls, ports []Grant         // nil where the key is left out
	nodes                    []*node
}

// Migrate rewrites a file of the older format, which has a top-level permissions list,
// as sections. Its comments and its own sections stay. The notices say what could
// not be said as narrowly. For any other file that is TOML, it returns nil bytes.
func Migrate(name string, data []byte) (migrated []byte, notices []string, err error) {
	doc, err := parseDocument(name, data)
	if err != nil {
		return nil, nil, err
	}
	if n := doc.root.child(olderPermissions); n == nil || n.kind != aList {
		return nil, nil, nil
	}
	older, err := readOlder(doc)
	if err != nil {
		return nil, nil, err
	}
	// Blanks keep each line's number for the errors about the rest.
	var blanks []splice
	for _, n := range older.nodes {
		blanks = append(blanks, splice{n.pair, strings.Repeat("\n", strings.Count(doc.text[n.pair.start:n.pair.end], "\n"))})
	}
	if _, err := decodeFile(name, doc.apply(blanks)); err != nil {
		return nil, nil, err
	}
	f, err := (&File{doc: doc}).edited(doc.cutKeepingComments(older.nodes)...)
	if err != nil {
		return nil, nil, err
	}
	grants, notices := older.translate()
	if f, err = f.Allow("", grants...); err != nil {
		return nil, nil, err
	}
	return append([]byte{}, f.doc.text...), notices, nil
}

// cutKeepingComments removes top-level pairs, but for the comments within their lists.
func (d *document) cutKeepingComments(pairs []*node) (splices []splice) {
	for _, n := range pairs {
		cut, from := d.cut(n.pair), n.value.start
		for _, item := range append(slices.Clone(n.items), &node{value: span{start: n.value.end}}) {
			for line := range strings.Lines(d.text[from:item.value.start]) {
				if _, comment, found := strings.Cut(line, "#"); found && n.kind == aList {
					cut.text += "#" + comment
				}
			}
			from = item.value.end
		}
		splices = append(splices, cut)
	}
	return splices
}

func readOlder(d *document) (*olderFile, error) {
	older := &olderFile{has: map[string]bool{}}
	permissions := d.root.child(olderPermissions)
	older.nodes = append(older.nodes, permissions)
	known := []string{"network", "read-home", "open", "developer-tools", "lan", "localhost"}
	for _, item := range permissions.items {
		if item.kind != aString || !slices.Contains(known, item.text) {
			return nil, errPermission(item.text, known).at(d.origin(item.value.start))
		}
		older.has[item.text] = true
	}
	for _, old := range []struct {
		name string
		key  Key
		into *[]Grant
	}{
		{olderHosts, KeyHosts, &older.hosts}, {olderTCP, KeyTCP, &older.tcp},
		{olderCalls, KeyPerMinute, &older.calls}, {olderPorts, KeyPorts, &older.ports},
	} {
		n := d.root.child(old.name)
		if n == nil {
			continue
		}
		older.nodes = append(older.nodes, n)
		if old.key == KeyPerMinute && n.kind == anInteger && n.text == "0" {
			continue // no limit
		}
		e, err := d.decodeEntry(n, place{slot: slot{key: old.key}})
		if err != nil {
			return nil, err
		}
		*old.into = e.grants
	}
	return older, nil
}

func errPermission(text string, known []string) *Error {
	if text == "unsandboxed" {
		return errUnsandboxed()
	}
	best, _ := nearest(text, known)
	return refuse("%s is not a permission", quote(text)).fix("the nearest is %s (of %s)", best, strings.Join(known, ", "))
}

func (o *olderFile) translate() (grants []Grant, notices []string) {
	add := func(when bool, key Key, value string) {
		if when {
			grants = append(grants, Grant{Key: key, Value: value})
		}
	}
	say := func(when bool, notice string) {
		if when {
			notices = append(notices, notice)
		}
	}
	network, lan, localhost := o.has["network"], o.has["lan"], o.has["localhost"]
	add(o.has["read-home"], KeyRead, "~")
	add(network && o.hosts == nil, KeyHosts, star)
	if network {
		grants = slices.Concat(grants, o.hosts, o.tcp, o.calls)
	}
	grants = append(grants, o.ports...)
	add(network && lan && localhost, KeyPorts, star)
	add(network && lan, KeyNetworkMode, string(NetworkHost))
	add(o.has["open"], KeyBrowserHosts, star)
	add(o.has["developer-tools"], KeyDeveloperTools, on)

	say(localhost && !lan, "localhost without lan is left out: behind the proxy it reached every port; name each with --port")
	say(localhost && lan && !network, "localhost without network is left out: name each port with --port")
	say(network && o.hosts != nil && len(o.hosts) == 0, "its list of hosts is empty, so it reaches none; name each with --internet-host")
	say(lan && !network, "lan without network is left out: it opened nothing")
	say(!network && len(o.hosts)+len(o.tcp)+len(o.calls) > 0, "hosts, tcp and calls without network are left out: they opened nothing")
	say(!network && len(o.ports) > 0,
		"its ports without network, which on Linux it did not reach, it reaches from now on, relayed into its sandbox as on macOS")
	return grants, notices
}
