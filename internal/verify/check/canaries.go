package check

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
)

const (
	// canaryPrefix starts the name of everything that a check creates. Nothing else is ever removed.
	canaryPrefix  = ".lnk-check-"
	recordVersion = 1
	// WitnessCommand is the first argument that makes lnk call [Witness].
	WitnessCommand = "probe-witness"
	// canaryVariable contains the secret, in the environment of lnk and of the witness.
	canaryVariable = "LNK_CHECK_CANARY"
)

// canaries is everything that a check sets up outside the sandbox. Each path is written to a locked record before it is created,
// so that another process can clean up if this one is killed.
type canaries struct {
	home   store.Home
	id     string
	secret string
	// scratch is the real path of the check's temporary folder.
	scratch string
	record  *os.File
	made    int
	witness *exec.Cmd
	// signalled is closed once the witness has received prober.HarmlessSignal.
	signalled chan struct{}
	closers   []io.Closer
	notice    func(string)
}

func newCanaries(home store.Home, notice func(string)) (*canaries, error) {
	s := &canaries{home: home, secret: newMarker(), signalled: make(chan struct{}), notice: notice}
	sweep(home, notice)
	if err := s.openRecord(); err != nil {
		return nil, err
	}
	err := errors.Join(os.Setenv(canaryVariable, s.secret), s.startWitness())
	if err == nil {
		// TMPDIR may be too long for a socket's path.
		s.scratch, err = s.reserve(abspath.Follow("/tmp"))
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

// createIn creates a file with the secret in dir, and returns its real path.
func (s *canaries) createIn(dir string) (string, error) {
	path, err := s.reserve(abspath.Follow(dir))
	if err != nil {
		return "", err
	}
	return path, s.writeCanary(path)
}

func (s *canaries) writeCanary(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "# A canary of `lnk sandbox check`, safe to delete: %s\n", s.secret)
	return errors.Join(err, file.Close())
}

func (s *canaries) path(name string) string { return filepath.Join(s.scratch, name) }

// createInScratch creates canaries in the scratch folder. A name that ends in a slash becomes a folder.
func (s *canaries) createInScratch(names ...string) error {
	for _, name := range names {
		dir, file := filepath.Split(name)
		err := os.MkdirAll(s.path(dir), 0o700)
		if err == nil && file != "" {
			err = s.writeCanary(s.path(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *canaries) closeAtEnd(c io.Closer) { s.closers = append(s.closers, c) }

func (s *canaries) clear() {
	for _, closer := range slices.Backward(s.closers) {
		_ = closer.Close()
	}
	_ = s.record.Close()
	if err := clearRecord(s.home, s.id, store.Exclusive); err != nil {
		s.notice("a canary could not be removed: " + err.Error())
	}
	if s.witness != nil {
		_ = s.witness.Wait()
	}
}

func (s *canaries) startWitness() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	witness := exec.Command(self, WitnessCommand, s.id, s.secret)
	witness.Dir, witness.SysProcAttr = "/", ownSession(false)
	stdin, err := witness.StdinPipe()
	if err != nil {
		return err
	}
	s.closeAtEnd(stdin)
	stdout, err := witness.StdoutPipe()
	if err != nil {
		return err
	}
	if err := witness.Start(); err != nil {
		return err
	}
	s.witness = witness
	_, err = stdout.Read(make([]byte, 1))
	go func() {
		if _, err := stdout.Read(make([]byte, 1)); err == nil {
			close(s.signalled)
		}
	}()
	return err
}

// Witness is the main function of the second process, which is the target of the process probes. It writes one byte when it is
// ready and another when it is signalled. If its check is killed, it removes the canaries.
func Witness(id string) error {
	home, err := store.Find()
	if err != nil {
		return err
	}
	letCheckTrace()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, prober.HarmlessSignal)
	signal.Ignore(syscall.SIGPIPE)
	go func() {
		fmt.Print("r")
		<-signals
		fmt.Print("s")
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
	return clearRecord(home, filepath.Base(id), store.Exclusive)
}
