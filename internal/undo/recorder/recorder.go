// Package recorder makes an undo record from the calls that the file broker sees.
//
// The broker calls a Before method just ahead of each change. The first such call for a path records its state, and the
// first that would destroy a file's content saves that. So the cost follows what changes, and not the size of the project.
// Soon after the sandbox has closed a file, its entry is settled (settle.go): its new state is recorded. What differs from
// that state later on is the work of another program.
package recorder

import (
	"path"
	"slices"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/internal/undo/derived"
	"github.com/lnk-sandbox/lnk/internal/undo/tree"
)

const (
	// maxMemory bounds the entries of one record, each of which counts as entryCost and the length of its path.
	maxMemory = 256 << 20
	entryCost = 512

	tooManyPaths = "the run has changed more paths than one record holds"
)

// Settings say what to record, and where. None of them is a grant.
type Settings struct {
	// Dir is the store's folder.
	Dir    string
	Limits undo.Limits
	Header undo.Header
	// Skip are the paths below the header's roots that are left out.
	Skip []string
}

// Recorder records one run. It is safe for concurrent use, and all but Checkpoint and Close work from any mount namespace.
type Recorder struct {
	settings Settings
	store    *undo.Store
	files    *tree.Tree
	// lost receives each path that can't be undone, with a clause that says why.
	lost func(path, reason string)

	mu sync.Mutex
	*record
	settler
}

// record is the state of the record that is being written.
type record struct {
	writer  *undo.Writer
	entries map[string]*entry
	// originals has the entries that had each regular file before their first change, under any of its names.
	originals map[tree.ID][]*entry
	// linked has the saved states whose content is a hard link to the file.
	linked map[tree.ID]*undo.State
	// aliases has the settled entries of each file with several names.
	aliases   map[tree.ID][]*entry
	unsettled []*entry
	// unwritten are the entries whose last versions are not in the journal yet.
	unwritten []*undo.Entry
	gitDirs   *undo.GitDirs
	caches
	// These count against maxMemory, maxMovedCopies and maxAfterCopies.
	memory, movedCopies, afterCopies int64
	// folderChanges counts the finished calls that may have put another folder at a path.
	folderChanges int
	last          time.Time
	incomplete    string
}

type entry struct {
	undo.Entry
	// calls counts those in progress that may change the path, and touches all so far.
	calls, touches int
	// touchedFolder is set while a call may move or remove a folder at the path.
	touchedFolder bool
	// isCarried is set while the entry is only there because its file was open at the last checkpoint.
	isCarried bool
	// aliasOf is the file among whose aliases the entry was last put.
	aliasOf tree.ID
}

// New does not create a record until the first change. modes is nil if this process can read the user's files whatever their modes.
// Otherwise it is as for tree.Tree.WidenBriefly.
func New(settings Settings, modes sync.Locker, lost func(path, reason string)) (*Recorder, error) {
	store, err := undo.Open(settings.Dir, settings.Limits)
	if err != nil {
		return nil, err
	}
	// What is above a grant says whether git ignores a folder in it.
	files := tree.New(append([]string{"/"}, settings.Header.Roots...)...)
	if modes != nil {
		files.WidenBriefly(settings.Header.Roots, modes)
	}
	r := &Recorder{settings: settings, store: store, files: files, lost: lost, settler: settler{wake: make(chan struct{}, 1)}}
	r.begin()
	return r, nil
}

func (r *Recorder) begin() {
	r.record = &record{
		writer: r.store.Begin(r.settings.Header), gitDirs: undo.GitDirsOnDisk(r.files), caches: newCaches(r.files),
		entries: map[string]*entry{}, originals: map[tree.ID][]*entry{}, linked: map[tree.ID]*undo.State{}, aliases: map[tree.ID][]*entry{},
	}
}

// Call is one system call. Pass it to each Before method, and then to Finish. The zero value is ready for use.
type Call struct {
	entries []*entry
	// The caller has the folder of the path near open, and its stat data.
	near   string
	folder *tree.Tree
	info   tree.Info
}

// HasOpen spares the Before methods a lookup of a path, whose folder the caller has open.
func (c *Call) HasOpen(name string, folder int, info tree.Info) {
	c.near, c.folder, c.info = name, tree.Borrow(path.Dir(name), folder), info
}

// Forget ends the effect of HasOpen.
func (c *Call) Forget() { c.near = "" }

func (r *Recorder) treeFor(call *Call, name string) *tree.Tree {
	if call != nil && call.near == name {
		return call.folder
	}
	return r.files
}

func (r *Recorder) stat(call *Call, name string) (undo.State, error) {
	if call != nil && call.near == name && !call.info.IsSymlink() {
		return undo.State{Info: call.info}, nil
	}
	return undo.Stat(r.treeFor(call, name), name)
}

// Finish says that the call has been made, or has failed.
func (r *Recorder) Finish(call *Call) {
	if len(call.entries) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range call.entries {
		if e.calls--; e.touchedFolder {
			e.touchedFolder = false
			r.folderChanges++
		}
	}
	call.entries = nil
}

// change runs the work of a Before method, and writes the journal ahead of the change.
func (r *Recorder) change(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
	if len(r.unwritten) == 0 {
		return
	}
	if err := r.writer.Append(r.unwritten...); err != nil && r.unwritten[0].Lost == "" {
		r.lost(r.unwritten[0].Path, undo.Reason(err))
	}
	r.unwritten = r.unwritten[:0]
}

// BeforeChange precedes a change that destroys no content: a new name, a further name for this file, or another mode.
func (r *Recorder) BeforeChange(call *Call, name string) {
	r.change(func() {
		if e, now := r.touch(call, name); e != nil {
			r.touchAliases(call, now)
		}
	})
}

// BeforeWrite precedes an open for writing, which may create the file.
func (r *Recorder) BeforeWrite(call *Call, name string) {
	r.change(func() {
		e, now := r.touch(call, name)
		if e == nil && r.covers(name) {
			// A write in a cache reaches the file's other names too, which may be outside the cache.
			if state, _ := r.stat(call, name); state.IsFile() && state.Links > 1 {
				_, now = r.track(call, name)
			}
		}
		if now.IsFile() {
			r.touchAliases(call, now)
			r.detach(now.ID)
			r.saveOriginal(call, name, now, byCopy)
		}
	})
}

// BeforeReuse precedes a write to an open file that has lost its name, or a new name for it.
func (r *Recorder) BeforeReuse(fd int) {
	if info, err := tree.StatOpen(fd); err == nil {
		r.change(func() { r.detach(info.ID) })
	}
}

// BeforeRemove precedes the removal of a name, or its replacement by another file.
func (r *Recorder) BeforeRemove(call *Call, name string) {
	r.change(func() {
		r.ignoreRulesChanged = r.ignoreRulesChanged || derived.IsRepositoryMark(name)
		r.remove(call, name)
	})
}

func (r *Recorder) remove(call *Call, name string) {
	if e, now := r.touch(call, name); e != nil && now.IsFile() {
		r.saveOriginal(call, name, now, byLink)
	}
}

// CanRestore reports whether an undo would bring back what is at a path, and could tell which file that was.
func (r *Recorder) CanRestore(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[name]
	return e != nil && e.Before.Born != 0
}

func (r *Recorder) covers(name string) bool {
	contains := func(dir string) bool { return abspath.Within(name, dir) }
	return slices.ContainsFunc(r.settings.Header.Roots, contains) && !slices.ContainsFunc(r.settings.Skip, contains)
}

// touch returns the entry of a path that is about to change, which is unsettled from now on, and the path's stat data.
// The entry is nil for a path that is not recorded.
func (r *Recorder) touch(call *Call, name string) (*entry, tree.Info) {
	if r.entries[name] == nil && (!r.covers(name) || r.isInCache(name)) {
		return nil, tree.Info{}
	}
	return r.track(call, name)
}

func (r *Recorder) track(call *Call, name string) (*entry, tree.Info) {
	now, err := r.stat(call, name)
	if err != nil {
		return nil, tree.Info{} // The call fails for the same reason.
	}
	r.last, now.Opaque = time.Now(), r.noteFolder(name, now.Info)
	e := r.entries[name]
	switch {
	case e == nil && r.memory > maxMemory:
		r.incomplete = tooManyPaths
		r.lost(name, tooManyPaths)
		return nil, tree.Info{}
	case e == nil:
		e = &entry{}
		r.entries[name], r.memory = e, r.memory+entryCost+int64(len(name))
		r.start(e, name, now)
		r.addUnsettled(e)
	case e.After != nil:
		r.noteOutsideEdit(e, now)
	}
	r.hold(call, e)
	e.touchedFolder = e.touchedFolder || now.IsFolder()
	return e, now.Info
}

// start makes now the entry's state before the first change.
func (r *Recorder) start(e *entry, name string, now undo.State) {
	e.Path, e.Before, e.Lost, e.GitDir = name, now, "", ""
	if now.Exists() {
		e.GitDir = r.gitDirs.Above(name)
	}
	if !now.IsFile() {
		return
	}
	others := slices.DeleteFunc(r.originals[now.ID], func(other *entry) bool { return other == e || other.Before.ID != now.ID })
	if len(others) > 0 && isDealtWith(others[0]) && now.Links > 1 && others[0].Before.Links > 1 {
		// The sandbox has already written to this file, by another of its names.
		e.Before, e.Lost = others[0].Before, others[0].Lost
	} else if len(others) > 0 && isDealtWith(others[0]) {
		others = nil
	}
	r.originals[now.ID] = append(others, e)
}

// hold keeps an entry unsettled until the call has finished.
func (r *Recorder) hold(call *Call, e *entry) {
	if e.After != nil {
		e.After, e.Unchanged = nil, false
		r.addUnsettled(e)
	}
	e.touches++
	if e.isCarried = call == nil; call != nil {
		e.calls++
		call.entries = append(call.entries, e)
	}
}

func (r *Recorder) addUnsettled(e *entry) {
	r.unsettled = append(r.unsettled, e)
	r.journal(e)
	r.wakeSettler()
}

// journal notes that an entry is to be appended, as it is when the Before method ends.
func (r *Recorder) journal(e *entry) {
	if count := len(r.unwritten); count == 0 || r.unwritten[count-1] != &e.Entry {
		r.unwritten = append(r.unwritten, &e.Entry)
	}
}

// touchAliases keeps a change through one name of a file from looking like another program's change to its other names.
func (r *Recorder) touchAliases(call *Call, now tree.Info) {
	for _, e := range r.aliases[now.ID] {
		r.hold(call, e)
	}
	delete(r.aliases, now.ID)
}

// noteOutsideEdit keeps what another program has done to a settled path, since the sandbox is about to change that again.
func (r *Recorder) noteOutsideEdit(e *entry, now undo.State) {
	if now.Info == e.After.Info {
		return
	}
	looked, _, _ := undo.Look(r.files, e.Path)
	switch {
	case e.After.Matches(&looked) && (!e.Unchanged || now.ID == e.After.ID):
	case e.Unchanged:
		r.start(e, e.Path, now)
	case e.KeepsContent() && now.IsFile() && now.Mode == e.After.Mode:
		// The sandbox only changed the mode, so the other program's content is the old one.
		now.Mode = e.Before.Mode
		r.start(e, e.Path, now)
	case !undo.IsGitObject(r.gitDirs.Above(e.Path), e.Path):
		if e.Outside = &now; now.IsFile() {
			if err := r.save(nil, e.Path, e.Outside, byCopy); err != nil {
				r.lost(e.Path, undo.Reason(err))
			}
		}
	}
}
