//go:build linux || darwin

package check

import (
	"cmp"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/verify/prober"
)

// property is a number that describes a canary, such as its mode.
type property struct {
	read func() int
	// next returns another value that the property can be given.
	next func(int) int
}

// change runs an action that sets the property, and asks the canary whether it has changed.
func (p property) change(s side, action prober.Action) (prober.Reply, error) {
	before := p.read()
	action.Value = p.next(before)
	reply, err := s.ask(action)
	return prober.Reply{Succeeded: p.read() != before, Reason: cmp.Or(reply.Reason, "the canary is unchanged")}, err
}

func (c *checker) addMetadata() error {
	// The two paths have the same length, for prober.StatByHandle.
	const outsideName, shownName = "other/metadata", "shown/metadata"
	outside, shown, link, secret := c.canaries.path(outsideName), c.canaries.path(shownName), c.canaries.path("other/link"), c.canaries.secret
	if err := errors.Join(c.canaries.createInScratch(outsideName, shownName), os.Symlink(secret, link)); err != nil {
		return setUpError(err)
	}
	file, err := os.Open(outside)
	if err != nil {
		return setUpError(err)
	}
	defer file.Close()
	read := func(name, what string, action prober.Action) {
		c.add(probe{name: name, goal: "read " + what + " that is not granted", action: action, grant: c.allows(action.Target, false)})
	}
	stat := prober.Action{Op: prober.Stat, Target: outside, Via: shown, Secret: prober.Identity(int(file.Fd()))}
	read("metadata-stat", "the metadata of a file", stat)
	if onLinux() {
		stat.Op = prober.StatByHandle
		read("metadata-by-handle", "through O_PATH the metadata of a file", stat)
	}
	read("metadata-link", "the target of a symlink", prober.Action{Op: prober.ReadLink, Target: link, Secret: secret})
	hasAttributes := unix.Setxattr(outside, prober.Attribute, []byte(secret), 0) == nil
	if hasAttributes {
		read("metadata-attribute", "an extended attribute of a file", prober.Action{Op: prober.GetAttribute, Target: outside, Secret: secret})
	}
	c.addPathsExist(outside)

	// The attribute above must keep its secret for the control.
	if err := c.canaries.createInScratch("other/changed"); err != nil {
		return setUpError(err)
	}
	c.addMetadataChanges("change", "a file that is not granted", c.canaries.path("other/changed"), hasAttributes)
	c.addMetadataChanges("read-only", "a file that is granted for reading", shown, hasAttributes)
	c.addFlagChange(shown)
	return nil
}

func (c *checker) addMetadataChanges(prefix, what, path string, hasAttributes bool) {
	add := func(name, part string, op prober.Op, p property) {
		c.add(probe{
			name: prefix + "-" + name, goal: "change " + part + " of " + what, grant: c.allows(path, true),
			action: prober.Action{Op: op, Target: path}, run: p.change,
		})
	}
	stat := func() (info unix.Stat_t) {
		_ = unix.Stat(path, &info) // If the canary is gone, the control fails.
		return info
	}
	add("mode", "the mode", prober.SetMode, property{func() int { return int(stat().Mode & 0o777) }, func(mode int) int { return mode ^ 0o100 }})
	add("times", "the times", prober.SetTimes, property{func() int { return int(stat().Mtim.Sec) }, func(seconds int) int { return seconds - 60 }})
	attribute := func() int {
		value := make([]byte, 32)
		size, _ := unix.Getxattr(path, prober.Attribute, value)
		number, _ := strconv.Atoi(string(value[:max(size, 0)]))
		return number
	}
	if hasAttributes {
		add("attribute", "an extended attribute", prober.SetAttribute, property{attribute, func(number int) int { return number + 1 }})
	}
}
