//go:build linux

package view

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

// Runnable is the part of the host from which Landlock lets programs start. The broker can't start a program
// for a command, and a path can change after its check, so Landlock alone keeps other programs from running.
type Runnable struct {
	Paths []string
	// Split are the writable folders that are in Paths only by their present entries, since they contain a hidden program.
	// Landlock can't take a right away beneath a folder. So a program in a new entry of theirs can't start.
	Split []string
	// entries are the files that are in Paths as entries of a folder. Landlock knows them by their inodes.
	entries map[string]fs.FileInfo
}

// Runnable returns the folders and files from which programs may start. hidden are the policy's hidden paths.
func (t Table) Runnable(hidden []string) Runnable {
	var gaps []string
	for _, e := range t.Entries {
		isCovered := (e.Kind == CoveredFile || e.Kind == CoveredFolder) && slices.Contains(hidden, e.Path)
		if e.Kind == Private || e.Kind == Kernel || isCovered && mayHavePrograms(e.Path) {
			gaps = append(gaps, e.Path)
		}
	}
	r := Runnable{Paths: []string{t.Root}, entries: map[string]fs.FileInfo{}}
	for _, e := range t.Entries {
		if e.Kind == Bound && !e.NoExec {
			r.add(e.Source, e.Writable, slices.DeleteFunc(slices.Clone(gaps), func(gap string) bool { return gap == e.Source }))
		}
	}
	return r
}

func (r *Runnable) add(name string, isWritable bool, gaps []string) {
	if slices.Contains(gaps, name) {
		return
	}
	if !slices.ContainsFunc(gaps, func(gap string) bool { return abspath.Within(gap, name) }) {
		r.Paths = append(r.Paths, name)
		return
	}
	if isWritable {
		r.Split = append(r.Split, name)
	}
	entries, _ := os.ReadDir(name)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			r.entries[filepath.Join(name, entry.Name())] = info
			r.add(filepath.Join(name, entry.Name()), isWritable, gaps)
		}
	}
}

// SplitAbove returns the folder of Split in which a program of the host can't start, since it is in a new entry there, or "".
func (r Runnable) SplitAbove(program string) string {
	for entry, dir := program, filepath.Dir(program); entry != dir; entry, dir = dir, filepath.Dir(dir) {
		if slices.Contains(r.Split, dir) {
			if now, err := os.Lstat(entry); err == nil && !os.SameFile(now, r.entries[entry]) {
				return dir
			}
			break
		}
	}
	return ""
}

// mayHavePrograms reports whether a file, or any file in a folder, is executable. It assumes so of a large folder.
func mayHavePrograms(name string) (found bool) {
	const maxEntries = 2000
	count := 0
	_ = filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error {
		if count++; entry == nil {
			return nil
		}
		info, infoErr := entry.Info()
		if found = err != nil || count > maxEntries || infoErr == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0; found {
			return filepath.SkipAll
		}
		return nil
	})
	return found
}
