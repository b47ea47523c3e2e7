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

// resolved is where a path leads, and by which links.
type resolved struct {
	path  string
	info  fs.FileInfo // nil if nothing is there yet
	links []link
}

type link struct{ path, target string }

func (r resolved) exists() bool { return r.info != nil }

func (r resolved) isDir() bool { return r.exists() && r.info.IsDir() }

func (r resolved) entry(access oci.Access) oci.Entry {
	entry := oci.Entry{Path: r.path, Access: access, Missing: !r.exists()}
	if r.isDir() {
		entry.Kind = oci.Folder
	}
	return entry
}

// resolve is filepath.EvalSymlinks for an absolute path, but reports the links
// that it followed, and goes on through what does not exist.
func resolve(path string) (resolved, error) { return resolveIn("/", path) }

// RealPath is filepath.EvalSymlinks for an absolute path, in the disk's own spelling.
func RealPath(path string) (string, error) {
	found, err := resolve(path)
	if err == nil && !found.exists() {
		err = &fs.PathError{Op: "resolve", Path: path, Err: syscall.ENOENT}
	}
	return found.path, err
}

// resolveIn resolves a path from dir, which is real.
func resolveIn(dir, path string) (resolved, error) {
	const mostLinks = 40
	r := resolved{path: dir}
	if filepath.IsAbs(path) {
		r.path = "/"
	}
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		name := rest[0]
		if rest = rest[1:]; name == "" && len(rest) > 0 {
			continue
		}
		next := filepath.Join(r.path, name)
		info, err := os.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return r, err
		}
		if err == nil {
			next = Spelled(next, info)
		}
		if err != nil || info.Mode().Type() != fs.ModeSymlink {
			r.path, r.info = next, info
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			return r, err
		}
		if r.links = append(r.links, link{next, target}); len(r.links) > mostLinks {
			return r, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		if filepath.IsAbs(target) {
			r.path = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return r, nil
}

// show adds a path, and the links that lead to it, so that both names work inside.
func (s *surveyor) show(found resolved, access oci.Access) {
	s.add(found.entry(access))
	s.showLinks(found)
}

func (s *surveyor) showLinks(found resolved) {
	for _, link := range found.links {
		if s.granted.At(link.path) == oci.None && !s.WithImage {
			s.Facts.Root.Links[link.path] = link.target
		}
	}
}

// pinLinks keeps the sandbox from pointing the links on the way to a path elsewhere.
func (s *surveyor) pinLinks(found resolved) {
	for _, link := range found.links {
		s.add(oci.Entry{Path: link.path, Access: oci.Protect, Kind: oci.Link})
	}
}
