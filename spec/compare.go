package spec

import (
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
)

// Diff is the difference in meaning between two Specs.
type Diff struct {
	Opens  []Change // what only the new one allows
	Closes []Change // what only the old one allowed
}

// Change is a grant that makes a difference.
type Change struct {
	Grant Grant
	// Removed is set if the grant is the old Spec's. Among Opens, it was a restriction such as a hide.
	Removed bool
	// Example is one thing that only one side allows, such as "reading /data".
	Example string
}

// Compare reports what after opens and closes compared with before. It goes by meaning: a grant
// that another covers makes no difference, and a restriction that was removed may make one.
// Where paths are not anchored, it reports all that some project folder and home
// would open, assuming only that the home does not lie in the project.
func Compare(before, after Spec) Diff { return CompareAt(before, after, "", "") }

// CompareAt is Compare for one project folder and home, without the guesses about
// others. Paths stay as written, and no grant counts as covered by another only
// because of where the project lies.
func CompareAt(before, after Spec, dir, home string) Diff {
	where := anchors{dir, home}
	diff := Diff{Opens: opened(before, after, where), Closes: opened(after, before, where)}
	for i := range diff.Closes {
		diff.Closes[i].Removed = !diff.Closes[i].Removed
	}
	return diff
}

// changes collects Changes, one for each grant.
type changes struct {
	list []Change
	seen map[Change]bool
}

func (c *changes) has(g Grant, removed bool) bool { return c.seen[Change{Grant: g, Removed: removed}] }

func (c *changes) add(g Grant, removed bool, example string) {
	if !c.has(g, removed) {
		c.seen = withEntry(c.seen, Change{Grant: g, Removed: removed}, true)
		c.list = append(c.list, Change{g, removed, sanitize.Line(example)})
	}
}

func opened(before, after Spec, where anchors) []Change {
	switch {
	case before.Mode == FullAccess:
		return nil
	case after.Mode == FullAccess:
		g := after.grant(KeyMode, string(FullAccess))
		return []Change{{Grant: g, Example: g.example()}}
	}
	var found changes
	found.addFiles(before, after, where)
	had, has := indexGrants(before), indexGrants(after)
	for _, g := range has.grants {
		switch {
		case g.Key.has(inPathTree), g.Key.Restricts(), has.overrides(g):
		case g.Key == KeyHosts && had.listsInternetHost(g.hosts()[0].host): // only a removed request rule can open it further
		case !had.allows(g):
			found.add(g, false, had.exampleNotAllowed(g))
		}
	}
	found.addRemovedRules(had, has)
	found.addRemovedDenials(before, after)
	found.addLimits(before, after)
	for _, g := range before.grantsOf(KeySecretAWSSigV4) {
		if len(before.Secrets[g.Value]) > 0 && after.sendsSigningKey(g.Value, before) {
			found.add(g, true, "sending your "+g.Value+" itself, without aws_sigv4")
		}
	}
	if before.Image.IsSet() && !after.Image.IsSet() {
		found.add(before.grantsOf(KeyImage, KeyDockerfile)[0], true, "reading this machine's /usr and /etc, in place of the image's")
	}
	return found.list
}

func limits() []Key { return slices.DeleteFunc(Keys(), func(k Key) bool { return !k.isLimit() }) }

// limit returns a limit's grant and its size, which is 0 where there is none.
func (s Spec) limit(k Key) (Grant, float64) {
	values := k.row().values(&s)
	if len(values) == 0 {
		return Grant{}, 0
	}
	sizes := map[Key]float64{
		KeyPerMinute: float64(s.Internet.PerMinute), KeyMemory: float64(s.Limits.Memory),
		KeyPids: float64(s.Limits.Pids), KeyCPUs: s.Limits.CPUs, KeyTimeout: float64(s.Limits.Timeout),
	}
	return s.grant(k, values[0]), sizes[k]
}

func (c *changes) addLimits(before, after Spec) {
	for _, k := range limits() {
		old, oldSize := before.limit(k)
		now, size := after.limit(k)
		switch {
		case oldSize == 0, k == KeyPerMinute && before.Network.Mode == NetworkHost:
		case size == 0:
			c.add(old, true, old.example())
		case size > oldSize:
			c.add(now, false, old.example())
		}
	}
}

// example names one thing that g lets through, or for a limit, that it stops.
func (g Grant) example() string {
	switch {
	case g.Key == KeyMode && Mode(g.Value) == FullAccess:
		return "reading ~/.ssh, with no sandbox"
	case g.Key == KeyMode:
		return "leaving a file in its HOME for the next run"
	case g.Key == KeyCommands && g.isAll():
		return "starting a program that no list names"
	case g.Key == KeyPorts && g.isAll():
		return "connecting to localhost:22"
	case g.Key == KeyDevices && Device(g.Value) == GPU:
		return "running code on this machine's GPUs"
	case g.Key == KeySockets && Path(g.Value) == SSHAgent:
		return "signing with a key in your ssh-agent"
	}
	value := g.Value
	switch {
	case g.Key.row().ofHosts:
		host, _ := ParseHost(value)
		value = sampleHost(host)
	case g.Key == KeySecrets:
		name, hostText, _ := strings.Cut(value, "@")
		host, _ := ParseHost(hostText)
		value = name + " to " + sampleHost(host)
	case g.Key == KeyPublish:
		value, _, _ = strings.Cut(value, ":")
	case g.Key == KeyTCP:
		endpoint, _ := parseEndpoint(value)
		value = sampleHost(endpoint.Host) + ":" + endpoint.Port.String()
	}
	return strings.Replace(g.Key.row().example, "{}", value, 1)
}

// sampleLabel stands in examples for what a wildcard matches.
const sampleLabel = "anything"

func sampleHost(h Host) string {
	if h.IsAny() {
		return sampleLabel + ".example.org"
	}
	return strings.Replace(h.bracketed(), star, sampleLabel, 1)
}
