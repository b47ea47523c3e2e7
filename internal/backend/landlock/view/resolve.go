//go:build linux

package view

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxSymlinks is how many symlinks the kernel follows in one path.
const MaxSymlinks = 40

// Resolve is filepath.EvalSymlinks for an absolute path of the sandbox. A command can change
// the files meanwhile, so the result proves nothing, and a file may be read only with [View.Open].
func (v *View) Resolve(name string) (string, error) {
	at, rest := "/", v.Unprefixed(name)
	for symlinks := 0; rest != ""; {
		var next string
		next, rest, _ = strings.Cut(rest, "/")
		reached := path.Join(at, next)
		target := v.SymlinkAt(reached)
		if p := v.find(reached); target == "" && (!p.isNode || p.IsOnHost()) {
			// This creates nothing, since a folder that the view has yet to make has nothing else in it.
			info, err := os.Lstat(p.Host)
			if err != nil {
				return "", &fs.PathError{Op: "lstat", Path: name, Err: unwrap(err)}
			}
			if info.Mode()&fs.ModeSymlink != 0 {
				target, _ = os.Readlink(p.Host)
			}
		}
		if target == "" {
			at = reached
			continue
		}
		if symlinks++; symlinks > MaxSymlinks {
			return "", &fs.PathError{Op: "lstat", Path: name, Err: unix.ELOOP}
		}
		if rest = v.Unprefixed(target) + "/" + rest; path.IsAbs(target) {
			at = "/"
		}
	}
	return at, nil
}

func unwrap(err error) error {
	if failure, ok := err.(*fs.PathError); ok { //nolint:errorlint // Package os returns it unwrapped.
		return failure.Err
	}
	return err
}

// Open opens a regular file or a folder of the sandbox for reading. It opens nothing else, and nothing in /proc.
func (v *View) Open(name string) (*os.File, error) {
	real, err := v.Resolve(name)
	if err != nil {
		return nil, err
	}
	place := v.Place(real)
	found, err := OpenOnHost(place.Host)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(found)
	var info unix.Stat_t
	if _ = unix.Fstat(found, &info); place.Mount.Kind == Kernel || info.Mode&unix.S_IFMT != unix.S_IFREG && info.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return os.OpenFile(fmt.Sprint("/proc/self/fd/", found), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// OpenOnHost returns an O_PATH descriptor for a path of the host, and fails if that has a symlink.
func OpenOnHost(name string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// ShebangSize is how much of a script the kernel reads.
const ShebangSize = 256

// Shebang returns the interpreter of a script that starts with head, and its one argument if it has one. It returns nil for any other file.
// The kernel looks for that interpreter on the host, so where the view has it elsewhere, lnk must start it.
func Shebang(head []byte) []string {
	line, isScript := bytes.CutPrefix(head[:min(len(head), ShebangSize)], []byte("#!"))
	line, _, _ = bytes.Cut(line, []byte("\n"))
	line, _, _ = bytes.Cut(line, []byte{0})
	text := strings.Trim(string(line), " \t")
	switch end := strings.IndexAny(text, " \t"); {
	case !isScript || text == "":
		return nil
	case end < 0:
		return []string{text}
	default:
		return []string{text[:end], strings.TrimLeft(text[end:], " \t")}
	}
}
