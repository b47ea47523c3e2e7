package prune

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/internal/undo"
)

// survey is a plan in the making. Only its undo records and snapshots have sizes.
type survey struct {
	Pruner
	Plan
	projects []policy.StoredProject
	// running has the projects of the running sandboxes.
	running map[string]bool
	// records has each record by its folder.
	records map[string]*undo.Record
}

func (p Pruner) survey() (*survey, error) {
	s := &survey{Pruner: p, Plan: Plan{Remove: []Item{}, Keep: []Item{}}, running: map[string]bool{}, records: map[string]*undo.Record{}}
	live, err := runs.List(p.Home)
	if err != nil {
		return nil, err
	}
	records, err := p.Store.Records()
	if err != nil {
		return nil, err
	}
	roots := []string{p.Root}
	for _, run := range live {
		s.running[run.Project] = true
	}
	for _, record := range records {
		roots, s.records[record.Dir()] = append(roots, record.Header.Project), record
	}
	s.projects = policy.StoredProjects(p.Home, roots...)
	if err := s.addHomes(); err != nil {
		return nil, fault.New(fault.BadState, "can't list the persistent HOMEs: %w", err).Fix("make %s a folder that you can read", p.Home.Sandboxes())
	}
	s.addRecords(records)
	s.addSnapshots(records)
	s.addSettings()
	return s, nil
}

func (r Reason) removes() bool {
	return r == ProjectGone || r == PastLimits || r == Requested || r == Leftover
}

// add leaves out an item with no reason, which is one that is plainly still needed.
func (s *survey) add(item Item) {
	if item.Reason.removes() {
		s.Remove = append(s.Remove, item)
	} else if item.Reason != "" {
		s.Keep = append(s.Keep, item)
	}
}

// itemOf returns an item with the reason that applies to all of a project's state.
func (s *survey) itemOf(kind Kind, project policy.StoredProject) Item {
	item := Item{Kind: kind, Project: project.Root, MovedTo: project.MovedTo}
	switch {
	case project.Presence == policy.Moved:
		item.Reason = ProjectMoved
	case project.Presence == policy.Unreachable:
		item.Reason = ProjectUnreachable
	case project.IsGone() && s.running[project.Root]:
		item.Reason = InUse
	case project.IsGone():
		item.Reason = ProjectGone
	}
	return item
}

func (s *survey) addHomes() error {
	parent := abspath.Follow(s.Home.Sandboxes())
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(parent))
	if err != nil {
		return err
	}
	known := map[string]Item{}
	for _, project := range s.projects {
		known[host.PersistentHomeName(project.Root, project.Key)] = s.itemOf(Home, project)
	}
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		item, isKnown := known[entry.Name()]
		switch {
		case isKnown:
		case !entry.IsDir():
			continue
		case strings.HasPrefix(entry.Name(), host.RemovedHomePrefix):
			item = Item{Kind: Home, Reason: Leftover}
		default:
			item = Item{Kind: Home, Reason: ProjectUnknown}
		}
		switch {
		case !item.Reason.removes():
		case !entry.IsDir() || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return abspath.Within(m.Mountpoint, dir) }):
			item.Reason = Elsewhere
		case host.CheckHomeUnused(s.Home, dir) != nil:
			item.Reason = InUse
		}
		item.Paths, item.remove = []string{dir}, func(dir string) error { return host.RemoveHome(s.Home, dir) }
		s.add(item)
	}
	return nil
}

func (s *survey) addSettings() {
	for _, project := range s.projects {
		if !mayExist(project.SettingsFolder()) {
			continue
		}
		item := s.itemOf(Settings, project)
		if item.Reason.removes() && project.MayRestrict() {
			item.Reason = Restricts
		}
		item.Paths, item.remove = []string{project.SettingsFolder()}, func(string) error { return project.RemoveSettings() }
		s.add(item)
	}
}

func (s *survey) addRecords(records []*undo.Record) {
	// A record names its project only by path, so it stays while any project that was at that path is not gone.
	byRoot := map[string]Item{}
	for _, project := range s.projects {
		earlier, found := byRoot[project.Root]
		switch {
		case project.Presence == policy.Present || project.Presence == policy.Replaced:
			byRoot[project.Root] = Item{}
		case !found || earlier.Reason == ProjectGone:
			byRoot[project.Root] = s.itemOf(Records, project)
		}
	}
	reasons, needed := map[*undo.Record]Reason{}, neededToResume(records)
	for _, record := range records {
		header := record.Header
		switch reason := byRoot[header.Project].Reason; {
		case record.IsLive:
		case s.All && header.Project == s.Root && !needed[record.ID]:
			reasons[record] = Requested
		case reason == ProjectGone && slices.ContainsFunc(header.Roots, mayExist):
			reasons[record] = OtherFolders
		default:
			reasons[record] = reason
		}
	}
	surplus, _ := s.Store.Surplus(slices.DeleteFunc(slices.Clone(records), func(r *undo.Record) bool { return reasons[r].removes() }), time.Now())
	for _, record := range surplus {
		reasons[record] = PastLimits
	}

	type group struct {
		project string
		reason  Reason
	}
	var order []group
	paths := map[group][]string{}
	for _, record := range records {
		g := group{record.Header.Project, reasons[record]}
		if paths[g] == nil {
			order = append(order, g)
		}
		paths[g] = append(paths[g], record.Dir())
	}
	for _, g := range order {
		s.add(Item{
			Kind: Records, Reason: g.reason, Project: g.project, MovedTo: byRoot[g.project].MovedTo, Paths: paths[g], Size: s.sizeOfRecords(paths[g]),
			remove: func(dir string) error { return s.records[dir].Remove() },
		})
	}
}

// addSnapshots adds the copies that only make the next snapshot faster. One that a record needs is left for a later prune.
func (s *survey) addSnapshots(records []*undo.Record) {
	surplus := s.Store.SurplusCaches(records, time.Now())
	for _, cache := range s.Store.Caches() {
		item := Item{Kind: Snapshot, Project: cache.Root, Paths: []string{cache.Path("")}, Size: cache.Size, remove: func(string) error { return cache.Remove() }}
		switch {
		case cache.IsPinned:
		case slices.ContainsFunc(surplus, func(other *undo.Cache) bool { return other.Path("") == cache.Path("") }):
			item.Reason = PastLimits
		case s.All && abspath.Within(cache.Root, s.Root):
			item.Reason = Requested
		case slices.ContainsFunc(s.projects, func(p policy.StoredProject) bool { return p.IsGone() && abspath.Within(cache.Root, p.Root) }) && !mayExist(cache.Root):
			item.Reason = ProjectGone
		}
		s.add(item)
	}
}

// neededToResume returns the records of the undos that were interrupted, and those that they take back.
func neededToResume(records []*undo.Record) map[undo.RecordID]bool {
	needed := map[undo.RecordID]bool{}
	for _, record := range records {
		if request := record.Header.Undo; request != nil && !record.Header.Sealed {
			for _, id := range append(slices.Clone(request.Records), record.ID) {
				needed[id] = true
			}
		}
	}
	return needed
}

func (s *survey) sizeOfRecords(dirs []string) (size int64) {
	for _, dir := range dirs {
		size += s.records[dir].Size()
	}
	return size
}
