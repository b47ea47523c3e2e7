package recorder

import (
	"cmp"
	"runtime"

	"github.com/lnk-sandbox/lnk/internal/undo"
)

// Checkpoint seals the record, and begins the next. No Before method may run meanwhile.
func (r *Recorder) Checkpoint(mark undo.Mark) error {
	r.round.Lock()
	defer r.round.Unlock()
	if r.isClosed {
		return nil
	}
	stillOpen, err := r.seal(settleAnyway, mark.Name)
	r.change(func() {
		r.settings.Header.Turn = cmp.Or(mark.NextTurn, r.settings.Header.Turn)
		r.begin()
		// The broker will not see the next write to these.
		for _, name := range stillOpen {
			if e, now := r.touch(nil, name); e != nil && now.IsFile() {
				r.saveOriginal(nil, name, now, byCopy)
			}
		}
	})
	return err
}

// Close seals the record. Call it once no process of the sandbox is left.
func (r *Recorder) Close() error {
	r.round.Lock()
	defer r.round.Unlock()
	r.isClosed = true
	_, err := r.seal(noneIsOpen, "")
	return err
}

func (r *Recorder) seal(open openFile, checkpoint string) (stillOpen []string, err error) {
	_, stillOpen = r.settleAll(open, runtime.NumCPU())
	_, err = r.writer.Seal(undo.Ending{Entries: r.allEntries(), Last: r.last, Checkpoint: checkpoint, Incomplete: r.incomplete})
	return stillOpen, err
}
