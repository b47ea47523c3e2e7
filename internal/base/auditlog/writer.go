package auditlog

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/logfile"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

// Writer appends one sandbox's entries. It is safe for concurrent use.
type Writer struct {
	// Observe, if set before the first entry, receives each one as it is written. It must not block.
	Observe func(Entry)

	root, sandbox string
	checkName     func() error
	idPrefix      func() string
	calls         atomic.Int64
	files         logfile.Writer
}

// NewWriter returns a writer to the log in root. Nothing is created before the
// first entry. With an empty root, entries are dropped.
func NewWriter(root, sandbox string) *Writer {
	return &Writer{
		root: root, sandbox: sandbox, files: logfile.Writer{Log: logOf(root, sandbox)},
		checkName: sync.OnceValue(func() error { return store.CheckName("sandbox", sandbox) }),
		idPrefix:  sync.OnceValue(func() string { return rand.Text()[:10] + "-" }),
	}
}

// Append records an entry that is complete. It fills in Sandbox, and Time if that is zero.
func (w *Writer) Append(e Entry) error {
	if e.Time.IsZero() {
		e.Time = now()
	}
	e.Sandbox = w.sandbox
	e.Host, e.Rule, e.Reason = shorten(e.Host), shorten(e.Rule), shorten(e.Reason)
	e.Path, e.Program = shorten(e.Path), shorten(e.Program)
	if len(e.Flag) > longestField {
		e.Flag = "" // a shortened path would name another file
	}
	if w.Observe != nil {
		w.Observe(e)
	}
	if w.root == "" {
		return nil
	}
	line, err := json.Marshal(record{version, e})
	if err != nil {
		return err
	}
	return w.write(append(line, '\n'))
}

// Begin records the start of a call. Pass its result to End, with the bytes counted.
func (w *Writer) Begin(e Entry) (Entry, error) {
	e.Time, e.Open = now(), true
	e.ID = w.idPrefix() + strconv.FormatInt(w.calls.Add(1), 10)
	return e, w.Append(e)
}

// End records the end of a call that Begin returned.
func (w *Writer) End(e Entry) error {
	e.Open = false
	return w.Append(e)
}

// Close makes later entries fail.
func (w *Writer) Close() error { return w.files.Close() }

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func shorten(text string) string { return sanitize.Shorten(text, longestField) }

// write creates the sandbox's folder when that is missing.
func (w *Writer) write(line []byte) error {
	if err := w.checkName(); err != nil {
		return err
	}
	_, err := w.files.Write(line)
	if errors.Is(err, fs.ErrNotExist) {
		removeOldestLogs(w.root)
		if err = os.MkdirAll(w.files.Log.Dir, 0o700); err == nil {
			_, err = w.files.Write(line)
		}
	}
	return err
}

// removeOldestLogs makes room for one more name, by removing the logs that were written longest ago.
func removeOldestLogs(root string) {
	logs, _ := allLogs(root)
	if len(logs) < namesKept {
		return
	}
	written := make(map[logfile.Log]time.Time, len(logs))
	for _, l := range logs {
		written[l] = lastWritten(l)
	}
	slices.SortFunc(logs, func(a, b logfile.Log) int { return written[b].Compare(written[a]) })
	// Remove a tenth at once, so that few new names pay for this scan.
	for _, l := range logs[namesKept*9/10:] {
		_ = os.RemoveAll(l.Dir)
	}
}

func lastWritten(l logfile.Log) time.Time {
	path := l.Dir
	if numbers, _ := l.Numbers(); len(numbers) > 0 {
		path = l.Path(slices.Max(numbers))
	}
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
