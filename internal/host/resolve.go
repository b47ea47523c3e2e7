package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lnk-sandbox/lnk/oci"
)

// resolved is the real path that a path leads to, with the symlinks on the way.
type resolved struct {
	path     string
	info     fs.FileInfo // nil if nothing is there yet
	symlinks []symlink
}

type symlink struct{ path, target string }

func (r resolved) exists() bool { return r.info != nil }

func (r resolved) isDir() bool { return r.exists() && r.info.IsDir() }

func (r resolved) isFile() bool { return r.exists() && r.info.Mode().IsRegular() }

func (r resolved) entry(access oci.Access) oci.Entry {
	entry := oci.Entry{Path: r.path, Access: access, Missing: !r.exists()}
	if r.isDir() {
		entry.Kind = oci.Folder
	}
	return entry
}

// resolve is like filepath.EvalSymlinks for an absolute path, but it lists the symlinks that it follows, and continues through
// names that don't exist.
func resolve(path string) (resolved, error) { return resolveIn("/", path) }

// resolveIn is resolve for a path that may be relative to dir, which is a real path.
func resolveIn(dir, path string) (resolved, error) { return folderCache(nil).resolveIn(dir, path) }

// folderCache has the folders that one survey has passed through, since most of its paths start with the same few. A nil one keeps nothing.
type folderCache map[string]resolved

func (c folderCache) resolve(path string) (resolved, error) { return c.resolveIn("/", path) }

// lookUp returns what is at a path whose folder is real. It follows no symlink.
func (c folderCache) lookUp(path string) (resolved, error) {
	if folder, isKnown := c[path]; isKnown {
		return folder, nil
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return resolved{path: path}, nil
	case err != nil:
		return resolved{}, err
	}
	found := resolved{path: canonicalName(path, info), info: info}
	if c != nil && info.IsDir() {
		c[path] = found
	}
	return found, nil
}

// RealPath is like filepath.EvalSymlinks for an absolute path, but returns each name as the disk spells it.
func RealPath(path string) (string, error) {
	found, err := resolve(path)
	if err == nil && !found.exists() {
		err = &fs.PathError{Op: "resolve", Path: path, Err: syscall.ENOENT}
	}
	return found.path, err
}

func (c folderCache) resolveIn(dir, path string) (resolved, error) {
	const maxSymlinks = 40
	r := resolved{path: dir}
	if filepath.IsAbs(path) {
		r.path = "/"
	}
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		name := rest[0]
		if rest = rest[1:]; name == "" && len(rest) > 0 {
			continue
		}
		next, err := c.lookUp(filepath.Join(r.path, name))
		if err != nil {
			return r, err
		}
		if !next.exists() || next.info.Mode().Type() != fs.ModeSymlink {
			r.path, r.info = next.path, next.info
			continue
		}
		target, err := os.Readlink(next.path)
		if err != nil {
			return r, err
		}
		if r.symlinks = append(r.symlinks, symlink{next.path, target}); len(r.symlinks) > maxSymlinks {
			return r, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			r.path = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return r, nil
}

// expose adds a path and the symlinks that lead to it, so that both names work inside.
func (s *surveyor) expose(found resolved, access oci.Access) {
	s.add(found.entry(access))
	s.exposeSymlinks(found)
}

func (s *surveyor) exposeSymlinks(found resolved) {
	for _, link := range found.symlinks {
		if s.granted.At(link.path) == oci.None && !s.WithImage {
			s.Facts.Root.Links[link.path] = link.target
		}
	}
}

// protectSymlinks keeps the sandbox from redirecting the symlinks on the way to a path.
func (s *surveyor) protectSymlinks(found resolved) {
	for _, link := range found.symlinks {
		s.add(oci.Entry{Path: link.path, Access: oci.Protect, Kind: oci.Link})
	}
}

// existing resolves a path, and reports whether something is there.
func (c folderCache) existing(path string) (resolved, bool) {
	found, err := c.resolve(path)
	return found, err == nil && found.exists()
}

// absolute returns the path that git would read from a setting, where a relative path starts at dir.
func (s *surveyor) absolute(dir, path string) string {
	if path = s.expandHome(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

func (s *surveyor) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(string(s.User), rest)
	}
	return path
}
