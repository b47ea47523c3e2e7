package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/backend/linux"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/internal/undo/recorder"
	"github.com/lnk-sandbox/lnk/internal/undo/snapshot"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// UndoNeedsSnapshot reports whether this machine has no file broker to record a sandbox's changes.
func UndoNeedsSnapshot() bool { return host.OS() != spec.Linux || !linux.CanHaveBroker() }

// snapshots records a sandbox's changes where there is no file broker.
type snapshots struct {
	*snapshot.Recorder
	store *undo.Store
}

// takeSnapshot fails only if ctx ends. Without a snapshot the work goes on, and the user is told.
func (s *Supervisor) takeSnapshot(ctx context.Context) error {
	if options := s.options.Undo; options == nil || !options.MaySnapshot || s.plan.Config.Policy.Process.Unconfined || !UndoNeedsSnapshot() {
		return nil
	}
	settings := s.undoSettings()
	if settings == nil {
		return nil
	}
	const noticeable = 2 * time.Second
	defer time.AfterFunc(noticeable, func() {
		s.notice.Printf(notice.TakingSnapshot, "taking a snapshot for undo, which is slowest the first time; --no-undo skips it")
	}).Stop()
	store, err := undo.Open(settings.Dir, settings.Limits)
	if err == nil {
		var taken *snapshot.Recorder
		if taken, err = snapshot.Take(ctx, store, s.snapshotOptions(settings)); err == nil {
			s.snapshots = &snapshots{taken, store}
			return nil
		}
		_ = store.Close()
	}
	if ctx.Err() == nil {
		s.notice.Printf(notice.NotSaved, "this sandbox's changes can't be undone: %s", undo.Reason(err))
	}
	return ctx.Err()
}

func (s *Supervisor) snapshotOptions(settings *recorder.Settings) snapshot.Options {
	config := s.plan.Config
	hidden := snapshot.Hidden{
		Paths:    append([]string{s.plan.User.State(), "/dev", "/proc", "/sys"}, settings.Skip...),
		Patterns: config.Policy.Files.HidePatterns, AnySpelling: s.plan.OS == spec.MacOS,
	}
	header := settings.Header
	for _, name := range config.Policy.Files.Hide {
		source := config.Source(name)
		if source == "" {
			continue
		}
		hidden.Paths = append(hidden.Paths, source)
		// A writable grant in a hidden folder is not reached from the root above it.
		for _, mount := range config.Runtime.Mounts {
			contains := func(dir string) bool { return abspath.Within(mount.Source, dir) }
			if oci.MountAccess(mount) == oci.Write && contains(source) && !slices.ContainsFunc(settings.Skip, contains) {
				header.Roots = append(slices.Clip(header.Roots), mount.Source)
			}
		}
	}
	return snapshot.Options{Header: header, Hidden: hidden, Warn: s.notice.As(notice.NotSaved)}
}

// sealSnapshot records the changes, once no process of the sandbox is left.
func (s *Supervisor) sealSnapshot() {
	if s.snapshots == nil {
		return
	}
	defer s.snapshots.store.Close()
	if _, err := s.snapshots.Close(); err != nil {
		s.notice.Printf(notice.NotSaved, "the record of this run's changes could not be completed, so undo takes the run for an interrupted one: %s", undo.Reason(err))
	}
}
