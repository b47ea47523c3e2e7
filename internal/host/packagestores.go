package host

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// cacheTag marks a folder as a cache, which backup programs skip. See https://bford.info/cachedir/.
const cacheTag = "Signature: 8a477f597d28d172789f06886806bc55\n"

// mayUse reports whether a tool is on PATH, or the project has its lock file.
func (s *surveyor) mayUse(program, lockFile string) bool {
	_, err := os.Lstat(filepath.Join(s.Project, lockFile))
	return err == nil || s.realProgram(program) != ""
}

// storePlacer returns [toolsettings.Machine.PlaceStore], or nil if pnpm is not in use.
func (s *surveyor) storePlacer() func(dir string) bool {
	if !s.ownsHome() || !s.mayUse("pnpm", "pnpm-lock.yaml") {
		return nil
	}
	return s.placeStore
}

// placeStore makes the path of the user's store lead to the sandbox's own, unless the user's is granted. That one is
// never shared unasked, since the user's other projects run its files.
func (s *surveyor) placeStore(dir string) bool {
	if s.grantedAt(dir) == oci.Write {
		return true
	}
	overlaps := func(path string) bool { return abspath.Within(dir, path) || abspath.Within(path, dir) }
	isInTheWay := func(e oci.Entry) bool { return overlaps(e.Path) }
	if s.OS != spec.Linux || s.WithImage || slices.ContainsFunc(s.Facts.Entries, isInTheWay) || s.inStateFolder(dir) {
		return false
	}
	for link := range s.Facts.Root.Links {
		if overlaps(link) {
			return false
		}
	}
	// A folder such as .cache could become a symlink to a grant.
	own := filepath.Join(s.Facts.Env["HOME"], ".lnk-pnpm-store")
	// The file also makes the folder, which pnpm could not do through a dangling symlink.
	s.Facts.Root.Links[dir], s.Facts.Root.Files[filepath.Join(own, "CACHEDIR.TAG")] = own, cacheTag
	return true
}

// besidePNPMStore returns all that is in PNPM_HOME but the store, whose path must stay free for the sandbox's own.
func besidePNPMStore(dir string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "store" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// copyFromUVCache spares uv a hard link that must fail, and its warning: on Linux, HOME and the project are two mounts.
func (s *surveyor) copyFromUVCache() {
	const variable = "UV_LINK_MODE"
	if _, isSet := s.Facts.Env[variable]; !isSet && s.OS == spec.Linux && s.mayUse("uv", "uv.lock") {
		s.Facts.Env[variable] = "copy"
	}
}
