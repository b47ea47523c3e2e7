// Package prune finds and removes what lnk has stored and no longer needs: undo records past the
// limits, and the persistent HOMEs, undo records and settings of projects that are gone.
//
// Whatever is in doubt stays, and is listed with the reason. The records of which folders and git
// objects sandboxes could write always stay, since removing one would make lnk trust more.
package prune

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/undo"
)

// Kind is the stable name of a kind of stored data.
type Kind string

// The kinds.
const (
	Home     Kind = "home"
	Records  Kind = "undo"
	Snapshot Kind = "snapshot"
	Settings Kind = "settings"
)

// Reason is the stable name of why an item is removed or kept.
type Reason string

// The reasons to remove an item.
const (
	ProjectGone Reason = "project-gone"
	PastLimits  Reason = "past-limits"
	Requested   Reason = "requested"
	Leftover    Reason = "leftover"
)

// The reasons to keep one.
const (
	ProjectMoved       Reason = "project-moved"
	ProjectUnreachable Reason = "project-unreachable"
	ProjectUnknown     Reason = "project-unknown"
	InUse              Reason = "in-use"
	Restricts          Reason = "restricts"
	OtherFolders       Reason = "other-folders"
	Elsewhere          Reason = "elsewhere"
)

// Item is a HOME, a snapshot, a project's settings, or those of its undo records that share a reason.
type Item struct {
	Kind    Kind   `json:"kind"`
	Reason  Reason `json:"reason"`
	Project string `json:"project,omitempty"`
	MovedTo string `json:"moved_to,omitempty"`
	// Paths are its folders. Only undo records have more than one.
	Paths []string `json:"paths"`
	// Size is in bytes.
	Size int64 `json:"size"`

	remove func(path string) error
}

// Why returns the item's reason as a clause.
func (i Item) Why() string {
	return map[Reason]string{
		ProjectGone:        "the project is gone",
		PastLimits:         "past the limits on age and size",
		Requested:          "asked for with --all",
		Leftover:           "left by a prune that did not finish",
		ProjectMoved:       "the project was moved to " + i.MovedTo,
		ProjectUnreachable: "the project can't be reached; its disk may not be mounted",
		ProjectUnknown:     "its project is not recorded; delete it yourself if that is gone",
		InUse:              "a running sandbox uses it",
		Restricts:          "its restrictions still apply if the project was only moved",
		OtherFolders:       "they also cover folders that still exist",
		Elsewhere:          "it is a symlink, or has a mount point in it",
	}[i.Reason]
}

// Plan is what a prune removes, and what it keeps although that may be unneeded.
type Plan struct {
	Remove []Item `json:"remove"`
	Keep   []Item `json:"keep"`
}

// Size returns the bytes that the plan removes.
func (p Plan) Size() (size int64) {
	for _, item := range p.Remove {
		size += item.Size
	}
	return size
}

// Warnings say what can be lost for good.
func (p Plan) Warnings() (warnings []string) {
	for _, item := range p.Remove {
		if item.Kind == Records && item.Reason == ProjectGone {
			warnings = append(warnings, fmt.Sprintf("the undo records of %s may be the only copy of the files that its sandboxes changed or deleted", item.Project))
		}
	}
	if slices.ContainsFunc(p.Remove, func(item Item) bool { return item.Reason == ProjectGone }) {
		warnings = append(warnings, "a project that was moved far from its old path counts as gone, until lnk is used in it again")
	}
	return warnings
}

// Pruner prunes one user's state.
type Pruner struct {
	// Location is where lnk was started.
	policy.Location
	Store *undo.Store
	// All also removes every finished undo record of the project at Location.
	All bool
}

// Plan works out what to remove, and removes nothing.
func (p Pruner) Plan() (Plan, error) {
	s, err := p.survey()
	if err != nil {
		return Plan{}, err
	}
	for _, items := range [][]Item{s.Remove, s.Keep} {
		for i, item := range items {
			if item.Kind != Records && item.Kind != Snapshot {
				items[i].Size = treeSize(item.Paths[0])
			}
		}
	}
	return s.Plan, nil
}

// Apply removes what a plan showed. The user may have taken long to agree, so it looks again, and
// leaves whatever is needed by now. It returns the plan as it was carried out, even with an error.
func (p Pruner) Apply(shown Plan) (done Plan, err error) {
	done = Plan{Remove: []Item{}, Keep: shown.Keep}
	unlock, err := p.Store.Lock()
	if err != nil {
		return done, err
	}
	defer unlock()
	now, err := p.survey()
	if err != nil {
		return done, err
	}
	removers := map[string]func(string) error{}
	for _, item := range now.Remove {
		for _, path := range item.Paths {
			removers[path] = item.remove
		}
	}
	for _, item := range shown.Remove {
		var removed []string
		for _, path := range item.Paths {
			if remove := removers[path]; remove == nil {
				continue
			} else if removeErr := remove(path); removeErr != nil {
				err = errors.Join(err, removeErr)
			} else {
				removed = append(removed, path)
			}
		}
		if item.Paths = removed; item.Kind == Records {
			item.Size = now.sizeOfRecords(removed)
		}
		if len(removed) > 0 {
			done.Remove = append(done.Remove, item)
		}
	}
	if err = errors.Join(err, p.forgetPaths(now)); err != nil {
		return done, fault.New(fault.BadState, "not everything could be removed: %w", err).Fix("fix that, and run this again")
	}
	return done, nil
}

// forgetPaths removes the last trace of each project that is gone and has no state left.
func (p Pruner) forgetPaths(s *survey) (err error) {
	records, err := p.Store.Records()
	if err != nil {
		return err
	}
	hasRecords := map[string]bool{}
	for _, record := range records {
		hasRecords[record.Header.Project] = true
	}
	for _, project := range s.projects {
		if project.Presence == policy.Gone && !hasRecords[project.Root] && !s.running[project.Root] {
			err = errors.Join(err, policy.ForgetPath(p.Home, project.Root, func(key string) bool {
				return mayExist(p.Home.Sandboxes(host.PersistentHomeName(project.Root, key)))
			}))
		}
	}
	return store.Unwritable(err)
}

// mayExist is false only if path is known to be missing.
func mayExist(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// treeSize adds up the files that can be listed in a folder. It follows no symlink.
func treeSize(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
