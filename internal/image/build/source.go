//go:build linux

package build

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/image/layout"
)

const (
	ignoreFileName    = ".dockerignore"
	maxIgnoreFileSize = 1 << 20
)

// source is a folder that COPY reads: the build's context, or the root of a stage.
type source struct {
	dir string
	// root is nil for the context, and the other fields are nil for a stage.
	root    *root
	ignored *patternmatcher.PatternMatcher
	hidden  func(name string) bool
}

// openContext returns the context as a source.
func (b *builder) openContext() (_ *source, err error) {
	if b.context != nil {
		return b.context, nil
	}
	from := &source{dir: b.request.Context}
	if from.hidden, err = b.sandboxes.Hidden(); err != nil {
		return nil, err
	}
	if from.ignored, err = readIgnoreFile(b.request.Dockerfile+ignoreFileName, filepath.Join(from.dir, ignoreFileName)); err != nil {
		return nil, err
	}
	b.context = from
	return from, nil
}

// readIgnoreFile reads the first of the files that exists.
func readIgnoreFile(paths ...string) (*patternmatcher.PatternMatcher, error) {
	for _, file := range paths {
		text, err := store.ReadFile(file, maxIgnoreFileSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var patterns []string
		if err == nil {
			patterns, err = ignorefile.ReadAll(bytes.NewReader(layout.CleanText(text)))
		}
		var matcher *patternmatcher.PatternMatcher
		if err == nil {
			matcher, err = patternmatcher.New(patterns)
		}
		if err != nil {
			return nil, fault.New(invalidDockerfile, "%s can't be used: %w", file, err).Fix("correct that file")
		}
		return matcher, nil
	}
	return nil, nil
}

// open opens a path without following any symlink. A sandbox may be changing the context, and could otherwise
// swap a folder for a symlink after its path was checked. It never waits for a FIFO.
func (s *source) open(name string, flags int) (*os.File, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK
	}
	full := filepath.Join(s.dir, name)
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW), Resolve: unix.RESOLVE_NO_SYMLINKS}
	descriptor, err := unix.Openat2(unix.AT_FDCWD, full, &how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

// stat describes a path, and returns its target if it is a symlink.
func (s *source) stat(name string) (e entry, link string, err error) {
	file, err := s.open(name, unix.O_PATH)
	if err != nil {
		return e, "", err
	}
	defer file.Close()
	if e, err = statAt(int(file.Fd()), ""); err != nil {
		return e, "", err
	}
	if s.root != nil && name != "." {
		e = s.root.entries[name]
	}
	if e.isSymlink() {
		target := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(int(file.Fd()), "", target)
		return e, string(target[:max(size, 0)]), os.NewSyscallError("readlink", err)
	}
	return e, "", nil
}

func (s *source) names(dir string) ([]string, error) {
	folder, err := s.open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

func (s *source) isHidden(name string) bool { return s.hidden != nil && s.hidden(name) }

// matches reports whether a matcher, which may be nil, leaves out a path.
func matches(matcher *patternmatcher.PatternMatcher, name string) bool {
	if matcher == nil || name == "." {
		return false
	}
	matched, err := matcher.MatchesOrParentMatches(name)
	return matched || err != nil
}

// mayKeepBeneath reports whether a pattern with "!" could bring back something in a folder that the matcher leaves out.
func mayKeepBeneath(matcher *patternmatcher.PatternMatcher, dir string) bool {
	return slices.ContainsFunc(matcher.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		literal := pattern.String()
		if wildcard := strings.IndexAny(literal, wildcards); wildcard >= 0 {
			literal = literal[:wildcard]
		}
		return pattern.Exclusion() && (strings.HasPrefix(literal, dir+"/") || strings.HasPrefix(dir+"/", literal))
	})
}

const wildcards = `*?[\`

// glob returns the paths that match a pattern, as they are written and not resolved.
func (s *source) glob(pattern string) ([]string, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fault.New(invalidDockerfile, "%.200q is not a valid pattern", pattern).Fix("write a literal [ as [[]")
	}
	found := []string{"."}
	for part := range strings.SplitSeq(pattern, "/") {
		var deeper []string
		for _, dir := range found {
			resolved, err := resolveIn(s.dir, dir)
			if err != nil || s.isHidden(resolved) {
				continue
			}
			names, _ := s.names(resolved) // What is no folder has no names.
			for _, name := range names {
				if matched, _ := path.Match(part, name); matched {
					deeper = append(deeper, path.Join(dir, name))
				}
			}
		}
		found = deeper
	}
	return found, nil
}
