// Package advice explains why a sandbox may not use a path, and what would allow it. The supervisor calls
// Advisor.Explain for each refusal that the file broker reports, and `lnk sandbox why` calls Advisor.Why.
//
// A flag is suggested only after the policy has been rendered with it, and the rules of the result allow the
// operation. The paths come from the sandbox, so no flag is suggested that would open credentials or the system.
package advice

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/disk"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/ledger"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// maxTrials bounds the flags that are tried in one trialPeriod, since each costs a rendering, and also the outcomes that are kept.
const (
	maxTrials   = 400
	trialPeriod = time.Minute
)

// Policy is the sandbox to advise on.
type Policy struct {
	Config *oci.Config
	// Spec has absolute paths. It is empty for a bundle.
	Spec spec.Spec
	Home store.Home
	// RenderWith returns the config that one more grant would give. It is nil for a bundle, which takes no flags.
	RenderWith func(spec.Grant) (*oci.Config, error)
	// Blind is for advice that a model reads. What it says of a path that the sandbox can't see then follows from the
	// path's name alone, so the flag for it is not tried. Only a traced read is still left out if the host lacks the path.
	Blind bool
}

// Advisor gives advice on one policy. It only reads the disk, and is not safe for concurrent use.
type Advisor struct {
	Policy
	current *view
	ledger  *ledger.Ledger
	source  *disk.Source
	// trials has the outcome of each grant that was tried, which is nil if the grant is refused.
	trials map[spec.Grant]*view
	// tried has the keys of trials, oldest first.
	tried        []spec.Grant
	periodStart  time.Time
	periodTrials int
	mounts       func() []*mountinfo.Info
}

// New returns an Advisor, which must be closed.
func New(p Policy) *Advisor {
	a := &Advisor{Policy: p, current: newView(p.Config), trials: map[spec.Grant]*view{}}
	// Opening the ledger would create it.
	if dir := p.Home.State(ledger.FolderName); isFolder(dir) {
		a.ledger, _ = ledger.Open(dir)
	}
	a.source = disk.NewSource(a.ledger)
	a.mounts = sync.OnceValue(func() []*mountinfo.Info {
		mounts, _ := mountinfo.GetMounts(nil)
		return mounts
	})
	return a
}

// Close releases the ledger.
func (a *Advisor) Close() {
	if a.ledger != nil {
		_ = a.ledger.Close()
	}
}

// Advice explains one refusal.
type Advice struct {
	Op rules.Op
	// Path is on the host.
	Path string
	// Reason is a clause about the path, as in "it is not granted".
	Reason string
	// Grant would allow the operation. It is zero if there is none to suggest.
	Grant spec.Grant
	// Remedy is a clause that says what to do instead of adding Grant, or besides.
	Remedy  string
	Concern Concern

	// homePath is the path in the sandbox's own HOME that was looked for, if Path is its counterpart in the user's.
	homePath string
}

// firstThatAllows returns the grant of the first path with which the policy lets op through.
func (a *Advisor) firstThatAllows(op rules.Op, name string, accepts func(rules.Decision) bool, paths ...string) spec.Grant {
	flag := "write"
	if op.OnlyReads() {
		flag = "read"
	}
	for _, candidate := range paths {
		grant, ok := parseGrant(flag, candidate)
		if !ok {
			continue
		}
		if a.Blind && isUnseen(a.current.decide(op, name, a.source).Rule) {
			return grant
		}
		if granted := a.try(grant); granted != nil && accepts(granted.decide(op, granted.resolve(name, op), a.source)) {
			return grant
		}
	}
	return spec.Grant{}
}

func isAllowed(d rules.Decision) bool { return d.Action == rules.Allow && showsHost(d) }

// isAllowedIfHarmless also accepts a file of git's whose content is checked.
func isAllowedIfHarmless(d rules.Decision) bool { return d.Action <= rules.Review && showsHost(d) }

func showsHost(d rules.Decision) bool { return d.InWritableHostFolder() || d.Rule == rules.ReadOnly }

// parseGrant fails for a value that would be shown with escapes, since that flag could not be copied from the screen.
func parseGrant(flag, value string) (spec.Grant, bool) {
	grant, err := spec.ParseFlag(flag, value)
	grant.Origin = spec.Origin{}
	return grant, err == nil && value != "" && sanitize.Line(value) == value
}

func (a *Advisor) try(grant spec.Grant) *view {
	granted, known := a.trials[grant]
	if known || a.RenderWith == nil {
		return granted
	}
	if time.Since(a.periodStart) >= trialPeriod {
		a.periodStart, a.periodTrials = time.Now(), 0
	}
	if a.periodTrials++; a.periodTrials > maxTrials {
		return nil
	}
	if a.tried = append(a.tried, grant); len(a.tried) > maxTrials {
		delete(a.trials, a.tried[0])
		a.tried = a.tried[1:]
	}
	if config, err := a.RenderWith(grant); err == nil {
		granted = newView(config)
	}
	a.trials[grant] = granted
	return granted
}

// grantAt returns the grant of one of the keys that names a real path or a pattern.
func (a *Advisor) grantAt(name string, keys ...spec.Key) (spec.Grant, bool) {
	for _, g := range a.Spec.Grants() {
		value := g.Value
		if g.Key == spec.KeyTeamRead || g.Key == spec.KeyTeamWrite {
			value = a.Home.Teams(value)
		}
		if slices.Contains(keys, g.Key) && (value == name || abspath.Follow(value) == name) {
			return g, true
		}
	}
	return spec.Grant{}, false
}

// isMountedOnDemand reports whether a look at the path could make this machine call a server that the path names, as in /net/HOST.
func (a *Advisor) isMountedOnDemand(name string) bool {
	var deepest *mountinfo.Info
	for _, mount := range a.mounts() {
		if abspath.Within(name, mount.Mountpoint) && (deepest == nil || len(mount.Mountpoint) >= len(deepest.Mountpoint)) {
			deepest = mount
		}
	}
	return deepest != nil && (deepest.FSType == "autofs" || deepest.FSType == "afs")
}

func pathAndParents(name string) []string {
	return slices.AppendSeq([]string{name}, abspath.Parents(name))
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// withinAny reports whether name lies in one of the places, which are listed with spaces between them and start at dir.
func withinAny(name, dir, places string) bool {
	for place := range strings.FieldsSeq(places) {
		if abspath.Within(name, path.Join(dir, place)) {
			return true
		}
	}
	return false
}

// minToMerge is how many entries of a folder must be read before the folder is suggested in their place.
const minToMerge = 3

// Conclude revises a run's advice once it has ended, so that it names few flags.
func (a *Advisor) Conclude(all []Advice) []Advice {
	// What the command went on to make in its HOME, it did not need from the user's.
	all = slices.DeleteFunc(slices.Clone(all), func(advice Advice) bool { return advice.homePath != "" && exists(advice.homePath) })
	for a.mergeReads(all) {
	}
	granted := map[spec.Grant]bool{}
	for _, advice := range all {
		granted[advice.Grant] = true
	}
	for i, advice := range all {
		if advice.Grant.Key != spec.KeyRead {
			continue
		}
		for dir := range abspath.Parents(advice.Grant.Value) {
			if outer := (spec.Grant{Key: spec.KeyRead, Value: dir}); granted[outer] {
				all[i].Grant = outer
			}
		}
	}
	return all
}

// mergeReads replaces the grants of one folder's entries with the folder's, and reports whether it found such a folder.
func (a *Advisor) mergeReads(all []Advice) bool {
	entries := map[string][]string{}
	for _, advice := range all {
		if dir := path.Dir(advice.Grant.Value); advice.Grant.Key == spec.KeyRead && !slices.Contains(entries[dir], advice.Grant.Value) {
			entries[dir] = append(entries[dir], advice.Grant.Value)
		}
	}
	deepestFirst := func(x, y string) int { return cmp.Or(len(y)-len(x), cmp.Compare(x, y)) }
	for _, dir := range slices.SortedFunc(maps.Keys(entries), deepestFirst) {
		if len(entries[dir]) < minToMerge || a.objectionToReading(dir) != "" {
			continue
		}
		grant := a.firstThatAllows(rules.Read, dir, isAllowed, dir)
		if grant.Key == "" {
			continue
		}
		for i, advice := range all {
			if advice.Grant.Key == spec.KeyRead && path.Dir(advice.Grant.Value) == dir {
				all[i].Grant = grant
			}
		}
		return true
	}
	return false
}
