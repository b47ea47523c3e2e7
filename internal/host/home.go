package host

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// addHome chooses the sandbox's HOME: the requested one, a persistent one for the project, or a temporary one.
func (s *surveyor) addHome() error {
	home := s.Home
	if s.isHomeNamed = home != ""; home == "" && s.Spec.Mode == spec.WorkspaceWrite && !s.TemporaryHome {
		home = cmp.Or(s.SharedHome, s.User.Sandboxes(PersistentHomeName(s.Project, cmp.Or(s.ProjectKey, s.Project))))
	}
	if home == "" {
		s.Facts.Env["HOME"] = oci.ThrowawayHome
		s.add(oci.Entry{Path: oci.ThrowawayHome, Access: oci.Private, Kind: oci.Folder})
		return nil
	}
	found, err := s.resolve(home)
	if err != nil {
		return err
	}
	s.Facts.Env["HOME"], s.Facts.Files.PersistentHome = found.path, found.path
	s.add(oci.Entry{Path: found.path, Access: oci.Write, Kind: oci.Folder})
	s.folders = append(s.folders, found.path)
	return nil
}

// PersistentHomeName returns the name of a project's HOME, for the key of [Request.ProjectKey].
// It is short, because programs put sockets under HOME and a socket's path is limited in length.
func PersistentHomeName(project, key string) string {
	name := []rune(strings.Trim(filepath.Base(project), "./"))
	return string(name[:min(len(name), 16)]) + "-" + digest(key)[:16]
}

// useWritableHome makes the user's home the sandbox's HOME if the sandbox may write all of it. Otherwise new files that are meant
// for the user's home would end up in the other one.
func (s *surveyor) useWritableHome() {
	home, own := string(s.User), s.Facts.Env["HOME"]
	if s.Home != "" || s.granted.At(home) != oci.Write {
		return
	}
	s.Facts.Env["HOME"], s.Facts.Files.PersistentHome = home, ""
	s.Facts.Entries = slices.DeleteFunc(s.Facts.Entries, func(e oci.Entry) bool { return e.Path == own })
	s.folders = slices.DeleteFunc(s.folders, func(dir string) bool { return dir == own })
}

// symlinkGrantsIntoHome makes each grant under the user's home appear under the sandbox's HOME too. With symlinks, every rule
// applies to both names on both systems, and a symlink leads nowhere in a sandbox that lacks the grant.
func (s *surveyor) symlinkGrantsIntoHome() {
	for _, name := range s.homeSymlinks() {
		link, target := filepath.Join(s.Facts.Env["HOME"], name), filepath.Join(string(s.User), name)
		s.Facts.Root.Links[link] = target
		// On Linux, the file broker has a rule of its own that protects these symlinks.
		if s.OS == spec.MacOS {
			s.add(oci.Entry{Path: link, Access: oci.Protect, Kind: oci.Link, Missing: true})
		}
		maps.DeleteFunc(s.Facts.Root.Files, func(file, _ string) bool { return abspath.Within(file, link) })
	}
}

// homeSymlinks returns the paths, relative to HOME, that become symlinks to grants.
func (s *surveyor) homeSymlinks() []string {
	if !s.ownsHome() {
		return nil
	}
	home := s.Facts.Env["HOME"]
	return slices.DeleteFunc(outermost(s.grantsInHome()), func(name string) bool {
		target := filepath.Join(string(s.User), name)
		// A harness keeps its login, and lnk's settings for it, in a folder such as .claude.
		own, err := os.Lstat(filepath.Join(home, name))
		if s.Home != "" && name[0] == '.' && !strings.Contains(name, "/") && err == nil && own.IsDir() {
			s.notice("%s is granted, but ~/%s inside is the one in the sandbox's own HOME; name yours by its full path", target, name)
			return true
		}
		return abspath.Within(home, target)
	})
}

// grantsInHome returns the granted paths relative to the user's home, both as they were written and as they resolve.
func (s *surveyor) grantsInHome() []string {
	home := string(s.User)
	paths := slices.AppendSeq(slices.Clone(s.alsoInHome), maps.Keys(s.granted))
	for _, g := range s.Spec.Grants() {
		// An image lacks the symlinks that lead to a grant.
		if (g.Key == spec.KeyRead || g.Key == spec.KeyWrite) && !SkipsGrant(s.User, g) && !s.WithImage {
			paths = append(paths, g.Value)
		}
	}
	if s.granted.At(home) != oci.None {
		entries, _ := os.ReadDir(home)
		for _, entry := range entries {
			// Tools must be able to write their settings and caches, so the sandbox keeps its own unless a grant names them.
			if name := entry.Name(); !oci.ContainsToolFiles(name) && utf8.ValidString(name) {
				paths = append(paths, filepath.Join(home, name))
			}
		}
	}
	var names []string
	for _, path := range paths {
		if name, inHome := strings.CutPrefix(path, home+"/"); inHome && !s.inStateFolder(path) {
			names = append(names, name)
		}
	}
	return names
}

// outermost sorts relative paths, and drops those that are inside another.
func outermost(names []string) []string {
	all := map[string]bool{}
	for _, name := range names {
		all["/"+name] = true
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		return slices.ContainsFunc(slices.Collect(abspath.Parents("/"+name)), func(dir string) bool { return all[dir] })
	})
}

// ownsHome reports whether HOME belongs to the sandbox, rather than being a folder that the user granted.
func (s *surveyor) ownsHome() bool {
	return s.Facts.Env["HOME"] == oci.ThrowawayHome || s.Facts.Files.PersistentHome != ""
}
