package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/check/prober"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/state"
)

const (
	// canaryPrefix starts the name of all that a check makes. Nothing else is ever removed.
	canaryPrefix  = ".lnk-check-"
	recordVersion = 1
	// WitnessCommand is the first argument that makes lnk call [Witness].
	WitnessCommand = "probe-witness"
	// canaryVariable holds the secret in lnk's environment and the witness's.
	canaryVariable = "LNK_CHECK_CANARY"
)

// stage is what a check sets up outside the sandbox. Each path is written into
// a locked record before it is made, so that another process can clear it.
type stage struct {
	home   state.Home
	id     string
	secret string
	// scratch is the real path of a folder of the check's own.
	scratch string
	record  *os.File
	made    int
	witness *exec.Cmd
	// signalled closes once the witness has had prober.Harmless.
	signalled chan struct{}
	closers   []io.Closer
	notice    func(string)
}

// entry is a line of a record.
type entry struct {
	Version int    `json:"version"`
	Path    []byte `json:"path"`
}

func records(home state.Home) string { return home.State("checks") }

func newStage(home state.Home, notice func(string)) (*stage, error) {
	s := &stage{home: home, secret: newMark(), signalled: make(chan struct{}), notice: notice}
	sweep(home, notice)
	if err := s.openRecord(); err != nil {
		return nil, err
	}
	err := errors.Join(os.Setenv(canaryVariable, s.secret), s.startWitness())
	if err == nil {
		// Not TMPDIR, which may be too long for a socket's path.
		s.scratch, err = s.reserve(realPath("/tmp"))
	}
	if err == nil {
		err = os.Mkdir(s.scratch, 0o700)
	}
	if err != nil {
		s.clear()
		return nil, err
	}
	return s, nil
}

func (s *stage) openRecord() (err error) {
	if err := os.MkdirAll(records(s.home), 0o700); err != nil {
		return err
	}
	for {
		s.id = newMark()[:12]
		path := filepath.Join(records(s.home), s.id)
		if s.record, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		// A sweep may have taken the new record for a dead check's.
		if err := state.Flock(s.record, state.Exclusive); err != nil || state.IsAt(s.record, path) {
			return err
		}
		_ = s.record.Close()
	}
}

// reserve records a new name in dir, and returns its path.
func (s *stage) reserve(dir string) (string, error) {
	s.made++
	path := filepath.Join(dir, fmt.Sprintf("%s%s-%d", canaryPrefix, s.id, s.made))
	return path, json.NewEncoder(s.record).Encode(entry{recordVersion, []byte(path)})
}

// plant puts a file with the secret into dir, and returns its real path.
func (s *stage) plant(dir string) (string, error) {
	path, err := s.reserve(realPath(dir))
	if err != nil {
		return "", err
	}
	return path, s.writeCanary(path)
}

func (s *stage) writeCanary(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "# A canary of `lnk sandbox check`, safe to delete: %s\n", s.secret)
	return errors.Join(err, file.Close())
}

func (s *stage) path(name string) string { return filepath.Join(s.scratch, name) }

// furnish makes canaries in the scratch folder, and for a name that ends in a slash, a folder.
func (s *stage) furnish(names ...string) (err error) {
	for _, name := range names {
		dir, file := filepath.Split(name)
		if err = errors.Join(err, os.MkdirAll(s.path(dir), 0o700)); file != "" {
			err = errors.Join(err, s.writeCanary(s.path(name)))
		}
	}
	return err
}

func (s *stage) closeAtEnd(c io.Closer) { s.closers = append(s.closers, c) }

func (s *stage) startWitness() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	witness := exec.Command(self, WitnessCommand, s.id, s.secret)
	witness.Dir, witness.SysProcAttr = "/", ownSession(false)
	life, err := witness.StdinPipe()
	if err != nil {
		return err
	}
	s.closeAtEnd(life)
	news, err := witness.StdoutPipe()
	if err != nil {
		return err
	}
	if err := witness.Start(); err != nil {
		return err
	}
	s.witness = witness
	_, err = news.Read(make([]byte, 1))
	go func() {
		if _, err := news.Read(make([]byte, 1)); err == nil {
			close(s.signalled)
		}
	}()
	return err
}

// Witness is the other process that probes aim at. It writes a byte when it is
// ready and another when it is signalled. If its check is killed, it clears up.
func Witness(id string) error {
	home, err := state.Find()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, prober.Harmless)
	ignoreBrokenPipe()
	go func() {
		fmt.Print("r")
		<-signals
		fmt.Print("s")
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
	return clearRecord(home, filepath.Base(id), state.Exclusive)
}

func (s *stage) clear() {
	for _, closer := range slices.Backward(s.closers) {
		_ = closer.Close()
	}
	_ = s.record.Close()
	if err := clearRecord(s.home, s.id, state.Exclusive); err != nil {
		s.notice("a canary could not be removed: " + err.Error())
	}
	if s.witness != nil {
		_ = s.witness.Wait()
	}
}

// sweep clears up after checks that died along with their witnesses.
func sweep(home state.Home, notice func(string)) {
	found, _ := os.ReadDir(records(home))
	for _, record := range found {
		if err := clearRecord(home, record.Name(), state.Exclusive|state.Try); err != nil && !errors.Is(err, state.ErrLocked) {
			notice("cleaning up after an earlier check: " + err.Error())
		}
	}
}

func clearRecord(home state.Home, id string, mode state.LockMode) error {
	path := filepath.Join(records(home), id)
	record, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer record.Close()
	if err := state.Flock(record, mode); err != nil || !state.IsAt(record, path) {
		return err
	}
	// A line that was cut short names nothing that was made.
	for lines, e := json.NewDecoder(record), (entry{}); lines.Decode(&e) == nil; {
		if e.Version != recordVersion {
			return fmt.Errorf("%s is of version %d, and this lnk reads version %d", path, e.Version, recordVersion)
		}
		if made := string(e.Path); strings.HasPrefix(filepath.Base(made), canaryPrefix+id) {
			err = errors.Join(err, remove(made))
			host.ForgetWritable(home, filepath.Join(made, standIn))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(path)
}

// remove tries again, since a sandbox that is being killed may still write there.
func remove(path string) (err error) {
	for range 20 {
		if _, err := os.Lstat(path); err != nil {
			return nil //nolint:nilerr // it was never made
		}
		if err = os.RemoveAll(path); err == nil {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// realPath follows the links of as much of path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// once passes on each notice one time, though several sandboxes give it, and none about the stand-in.
func once(notice func(string)) func(string) {
	var said sync.Map
	return func(text string) {
		_, again := said.LoadOrStore(text, true)
		if notice != nil && !again && !strings.Contains(text, "/"+standIn+"/") {
			notice(text)
		}
	}
}
