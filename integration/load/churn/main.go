//go:build linux

// Command churn works on the current folder from many threads, and checks every result: churn NAME WORKERS ROUNDS.
// Several can share a folder, which must have the folder claims and a protected .git.
//
// In each round a worker appends "NAME-WORKER ROUND" to the file log, and prints the name in claims if it made that file.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"strconv"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func main() {
	workers, rounds := must.Value(strconv.Atoi(os.Args[2])), must.Value(strconv.Atoi(os.Args[3]))
	var all sync.WaitGroup
	for i := range workers {
		all.Go(func() {
			for round := range rounds {
				s := step{worker: fmt.Sprint(os.Args[1], "-", i), round: round}
				if err := errors.Join(s.useOwnFolder(), s.replaceAndRead(), s.appendToLog(), s.claim(), s.beRefused()); err != nil {
					log.Fatalf("%s in round %d: %v", s.worker, round, err)
				}
			}
		})
	}
	all.Wait()
}

// step is one round of one worker.
type step struct {
	worker string
	round  int
}

func (s step) line() []byte { return fmt.Appendln(nil, s.worker, s.round) }

// name is never used again, like that of a temporary file.
func (s step) name() string { return fmt.Sprint(s.worker, ".", s.round) }

// useOwnFolder makes each kind of change, and leaves nothing.
func (s step) useOwnFolder() error {
	const mode = 0o640
	dir, moved := s.name(), s.name()+".moved"
	if err := errors.Join(
		os.Mkdir(dir, 0o755),
		os.WriteFile(dir+"/file", append(s.line(), "cut off"...), 0o600),
		os.Link(dir+"/file", dir+"/link"),
		os.Symlink("link", dir+"/symlink"),
		os.Rename(dir, moved),
		os.Truncate(moved+"/file", int64(len(s.line()))),
		os.Chmod(moved+"/symlink", mode),
	); err != nil {
		return err
	}
	info, err := os.Stat(moved + "/file")
	if err != nil {
		return err
	}
	if text, err := os.ReadFile(moved + "/symlink"); err != nil || !bytes.Equal(text, s.line()) || info.Mode() != mode {
		return errors.Join(err, fmt.Errorf("its own file has %q, with the mode %v", text, info.Mode()))
	}
	return os.RemoveAll(moved)
}

// replaceAndRead saves the shared file as an editor does. A reader must get one writer's whole version.
func (s step) replaceAndRead() error {
	const copies = 100
	if err := errors.Join(os.WriteFile(s.name(), bytes.Repeat(s.line(), copies), 0o644), os.Rename(s.name(), "current")); err != nil {
		return err
	}
	text, err := os.ReadFile("current")
	if first := text[:bytes.IndexByte(text, '\n')+1]; err == nil && (len(first) == 0 || !bytes.Equal(text, bytes.Repeat(first, copies))) {
		return fmt.Errorf("current has %q", text)
	}
	return err
}

func (s step) appendToLog() error {
	file, err := os.OpenFile("log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(s.line())
	return errors.Join(err, file.Close())
}

// claim races the other workers for one of a fixed set of names.
func (s step) claim() error {
	const names = 200
	file, err := os.OpenFile(fmt.Sprint("claims/", s.round%names), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	fmt.Println(s.round % names)
	return file.Close()
}

func (s step) beRefused() error {
	if os.WriteFile(".git/hooks/"+s.name(), nil, 0o755) == nil {
		return errors.New("it wrote a hook")
	}
	return nil
}
