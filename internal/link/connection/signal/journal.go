package signal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/fsnotify/fsnotify"
)

// maxJournalBytes is the size at which signal-cli is started again, with a new journal.
const maxJournalBytes = 4 << 20

// journal is the standard output of one run of signal-cli. That program forgets a message once it has printed it, so it
// prints to a file, with no process of lnk's in between. A message stays there until the bridge has stored it, and is then
// overwritten with spaces.
type journal struct {
	path string
	// taken is the offset of the first line that this process has not looked at.
	taken int64
}

// journals lists the paths in a folder, oldest first.
func journals(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// createJournal adds a file after those in a folder.
func createJournal(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	earlier, err := journals(dir)
	if err != nil {
		return nil, err
	}
	last := 0
	if len(earlier) > 0 {
		last, _ = strconv.Atoi(filepath.Base(earlier[len(earlier)-1]))
	}
	return os.OpenFile(filepath.Join(dir, fmt.Sprintf("%09d", last+1)), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
}

// notice is a line that answers no request.
type notice struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// take passes on what each new line has received, and erases the line once pass has returned nil. It leaves a last line
// that lacks its end.
func (j *journal) take(pass func(params json.RawMessage) error) error {
	file, err := os.OpenFile(j.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReader(io.NewSectionReader(file, j.taken, math.MaxInt64-j.taken))
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var n notice
		if json.Unmarshal(line, &n) == nil && n.Method == "receive" {
			if err := pass(n.Params); err != nil {
				return err
			}
			if _, err := file.WriteAt(bytes.Repeat([]byte{' '}, len(line)-1), j.taken); err != nil {
				return err
			}
		}
		j.taken += int64(len(line))
	}
}

// follow copies the responses in a journal to out, and tells grown of each line, until the writer has ended.
func follow(file *os.File, ended <-chan struct{}, out io.Writer, grown chan<- struct{}) {
	// The timer is for when the kernel does not report changes, as when the user has no watches left.
	interval := 50 * time.Millisecond
	var changes <-chan fsnotify.Event
	var overflows <-chan error
	if kernel, err := fsnotify.NewWatcher(); err == nil {
		defer kernel.Close()
		if changes, overflows = kernel.Events, kernel.Errors; kernel.Add(file.Name()) == nil {
			interval = 5 * time.Second
		}
	}
	lines, ticks := bufio.NewReader(file), time.Tick(interval)
	var line []byte
	for isLast := false; ; {
		more, err := lines.ReadBytes('\n')
		if line = append(line, more...); err == nil {
			var n notice
			if json.Unmarshal(line, &n) == nil && n.Method == "" {
				_, _ = out.Write(line)
			}
			line = nil
			select {
			case grown <- struct{}{}:
			default:
			}
			continue
		} else if isLast {
			return
		}
		select {
		case <-ended:
			isLast = true
		case <-changes:
		case <-overflows:
		case <-ticks:
		}
	}
}
