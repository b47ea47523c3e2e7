package recorder

import (
	"slices"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/internal/undo/tree"
)

const (
	// settleDelay is the pause between two rounds of settling. Another program's edit within it passes for the sandbox's.
	settleDelay = 20 * time.Millisecond
	// maxAfterCopies bounds the new contents that are saved, so that a diff can be shown after the files have changed again.
	maxAfterCopies = 16 << 20
)

// settler is the goroutine that settles entries. It runs only while there are any.
type settler struct {
	isSettling, isClosed bool
	// wake cuts a long pause short.
	wake chan struct{}
	// round is held for a round, and by whatever ends the record.
	round sync.Mutex
}

// openFile says what settling does with a file that a process has open for writing.
type openFile int

const (
	waitForClose openFile = iota
	// settleAnyway is for a checkpoint, and noneIsOpen for the end of the run.
	settleAnyway
	noneIsOpen
)

func (r *Recorder) wakeSettler() {
	if !r.isSettling {
		r.isSettling = true
		go r.settleWhileNeeded()
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Recorder) settleWhileNeeded() {
	for delay := settleDelay; ; {
		select {
		case <-r.wake:
		case <-time.After(delay - settleDelay):
		}
		time.Sleep(settleDelay)
		if r.round.Lock(); r.isClosed {
			r.round.Unlock()
			return
		}
		settled, _ := r.settleAll(waitForClose, 1)
		r.tidy()
		r.round.Unlock()
		r.mu.Lock()
		r.isSettling = len(r.unsettled) > 0
		isDone := !r.isSettling
		r.mu.Unlock()
		if isDone {
			return
		}
		// A database stays open for hours.
		if delay = min(2*delay, undo.Heartbeat); settled > 0 {
			delay = settleDelay
		}
	}
}

// settleAll returns the number of entries that it settled, and the paths of those that are still open for writing.
func (r *Recorder) settleAll(open openFile, workers int) (settled int, stillOpen []string) {
	r.mu.Lock()
	batch := slices.Clone(r.unsettled)
	r.mu.Unlock()
	if len(batch) == 0 {
		return 0, nil
	}
	const minShare = 64
	var group sync.WaitGroup
	isOpen, share := make([]bool, len(batch)), max(minShare, len(batch)/workers+1)
	for start := 0; start < len(batch); start += share {
		group.Go(func() {
			folders := r.files.NewCursor()
			defer folders.Close()
			for i := start; i < min(start+share, len(batch)); i++ {
				isOpen[i] = r.settle(batch[i], open, folders)
			}
		})
	}
	group.Wait()
	r.change(func() {
		// An entry that was settled and then touched again is in the list twice.
		seen := map[*entry]bool{}
		r.unsettled = slices.DeleteFunc(r.unsettled, func(e *entry) bool {
			isRepeat := seen[e]
			seen[e] = true
			return e.After != nil || isRepeat
		})
		for i, e := range batch {
			if isOpen[i] {
				stillOpen = append(stillOpen, e.Path)
			}
			if e.After != nil {
				settled++
			}
		}
	})
	r.writer.Beat()
	return settled, stillOpen
}

// settle records the state of an entry's path, unless the sandbox is still changing it. It reports whether the file may be open for writing.
func (r *Recorder) settle(e *entry, open openFile, folders *tree.Cursor) (isOpen bool) {
	r.mu.Lock()
	touches, isBusy, settled, folderChanges := e.touches, e.calls > 0, e.Entry, r.folderChanges
	r.mu.Unlock()
	if isBusy && open == waitForClose {
		return true
	}
	files := folders.Near(settled.Path, folderChanges)
	now, err := undo.Stat(files, settled.Path)
	var content []byte
	if now.IsFile() {
		if now, content, isOpen = r.lookAtFile(files, e, touches, now, open); isOpen && open == waitForClose {
			return true
		}
	}
	if err != nil && open == waitForClose {
		return false
	}
	now.Opaque = now.IsFolder() && r.isKnownCache(settled.Path)
	settled.Settle(files, now)

	r.mu.Lock()
	defer r.mu.Unlock()
	// A write by another name of the file may have saved the old content meanwhile.
	if e.touches != touches && open == waitForClose || e.Before.Saved != settled.Before.Saved {
		return true
	}
	// Only an undo or the user can have removed or replaced a file that the sandbox has not named.
	e.Entry = settled
	e.Unchanged = e.Unchanged || e.isCarried && now.ID != e.Before.ID
	r.afterSettling(e, content)
	return isOpen || isBusy
}

func (r *Recorder) isKnownCache(dir string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.decide(dir)
}

func (r *Recorder) lookAtFile(files *tree.Tree, e *entry, touches int, stat undo.State, open openFile) (now undo.State, content []byte, isOpen bool) {
	file, info, err := files.Open(e.Path)
	if err != nil {
		return stat, nil, open != noneIsOpen
	}
	defer file.Close()
	if open != noneIsOpen {
		// The test takes a lease for a moment, which would fail an open of the broker's.
		r.mu.Lock()
		if isOpen = e.touches != touches; !isOpen {
			hasWriter, isKnown := tree.HasWriter(file)
			isOpen = hasWriter || !isKnown
		}
		r.mu.Unlock()
	}
	if isOpen && open == waitForClose {
		return stat, nil, true
	}
	// A write may have come between the open and the test.
	if again, err := tree.StatOpen(int(file.Fd())); err == nil && open != noneIsOpen {
		info = again
	}
	now, content = undo.LookAt(file, info, e.Path)
	return now, content, isOpen
}

func (r *Recorder) afterSettling(e *entry, content []byte) {
	after := e.After
	r.updateAliases(e)
	if after.IsFile() {
		// The removal for which it was linked has failed.
		r.detach(after.ID)
	}
	isWorthSaving := content != nil && !e.Unchanged && after.Size <= undo.MaxSmall && r.afterCopies+after.Size <= maxAfterCopies
	if isWorthSaving && !undo.IsGitObject(r.gitDirs.Above(e.Path), e.Path) && r.writer.SaveSmall(after, e.Path, content) == nil {
		r.afterCopies += after.Size
	}
	r.journal(e)
	// Temporary files must not fill a long run's record.
	if e.Unchanged && !e.Before.Exists() {
		delete(r.entries, e.Path)
		r.gitDirs.Forget(e.Path)
		r.memory -= entryCost + int64(len(e.Path))
	}
}

// updateAliases lists a settled entry under the file that it has now, if that has several names, and under no other.
func (r *Recorder) updateAliases(e *entry) {
	if others := slices.DeleteFunc(r.aliases[e.aliasOf], func(other *entry) bool { return other == e }); len(others) > 0 {
		r.aliases[e.aliasOf] = others
	} else {
		delete(r.aliases, e.aliasOf)
	}
	if e.aliasOf = (tree.ID{}); e.After.IsFile() && e.After.Links > 1 {
		e.aliasOf = e.After.ID
		r.aliases[e.aliasOf] = append(r.aliases[e.aliasOf], e)
	}
}

// tidy keeps a long run's journal and the store within their bounds.
func (r *Recorder) tidy() {
	r.writer.MakeRoom()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writer.IsBloated(len(r.entries)) {
		_ = r.writer.Compact(r.allEntries()) // The old journal stays if this fails.
	}
}

func (r *Recorder) allEntries() []*undo.Entry {
	entries := make([]*undo.Entry, 0, len(r.entries))
	for _, e := range r.entries {
		entries = append(entries, &e.Entry)
	}
	return entries
}
