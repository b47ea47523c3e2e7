package host

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// pathGrant is a grant of a file, folder or socket, with its path resolved.
type pathGrant struct {
	spec.Grant
	resolved
	access oci.Access
	// elsewhere is set if the path doesn't exist here, and the config is being rendered for another system.
	elsewhere bool
}

func refuse(g spec.Grant, remedy, format string, args ...any) error {
	return &spec.Error{Origin: g.Origin, Cause: fmt.Sprintf(format, args...), Remedy: remedy}
}

// addGrants resolves, checks and adds the spec's grants of files, folders and sockets.
func (s *surveyor) addGrants() error {
	var linked []pathGrant
	for _, grant := range s.Spec.Grants() {
		g, err := s.resolveGrant(grant)
		switch {
		case err != nil:
			return err
		case g.access == oci.None:
		case len(g.symlinks) > 0:
			linked = append(linked, g)
		default:
			s.addGrant(g)
		}
	}
	// A grant that goes through a symlink is checked against only the grants that don't.
	for _, g := range linked {
		if err := s.checkSymlinks(g); err != nil {
			return err
		}
	}
	for _, g := range linked {
		s.addGrant(g)
	}
	if s.skippedProject != nil {
		s.warnOfSkippedProject(*s.skippedProject)
	}
	// A write grant may name a protected path that doesn't exist yet, but only where the sandbox could create it.
	for _, g := range s.writes {
		if s.granted.At(g.path) != oci.Write {
			return refuse(g.Grant, "make it first", "%s does not exist", g.Value)
		}
	}
	for _, dir := range s.stateFolders {
		if s.granted.At(dir) != oci.None {
			s.folders = append(s.folders, dir)
		}
	}
	s.useWritableHome()
	return nil
}

// resolveGrant returns a grant with no access if the grant exposes no path.
func (s *surveyor) resolveGrant(grant spec.Grant) (pathGrant, error) {
	g := pathGrant{Grant: grant, access: oci.Read}
	path := grant.Value
	isTeam := grant.Key == spec.KeyTeamWrite || grant.Key == spec.KeyTeamRead
	switch grant.Key {
	case spec.KeyWrite, spec.KeyTeamWrite:
		g.access = oci.Write
	case spec.KeySockets:
		g.access = oci.Socket
	case spec.KeyRead, spec.KeyTeamRead:
	default:
		return pathGrant{}, nil
	}
	switch {
	case isTeam:
		path = s.User.Teams(path)
	case g.access == oci.Socket && path == string(spec.SSHAgent):
		if path = os.Getenv("SSH_AUTH_SOCK"); !filepath.IsAbs(path) && s.OS != OS() {
			s.notice("%s is left out, since no ssh-agent runs here", grant)
			return pathGrant{}, nil
		} else if !filepath.IsAbs(path) {
			return g, refuse(grant, "start one with `eval $(ssh-agent)`", "no ssh-agent runs: SSH_AUTH_SOCK is not set")
		} else if !exists(path, "") && s.OS == OS() {
			return g, refuse(grant, "start one with `eval $(ssh-agent)`", "no ssh-agent runs: SSH_AUTH_SOCK names %s, which does not exist", path)
		}
	case SkipsGrant(s.User, grant):
		s.skippedProject = &grant
		return pathGrant{}, nil
	}
	var err error
	if g.resolved, err = s.resolve(path); err != nil {
		return g, refuse(grant, "grant a path that you can reach", "%v", err)
	}
	if isTeam && !g.exists() {
		s.folders = append(s.folders, g.path)
		return g, nil
	}
	// A config for another system is never started here, and the machine that runs it has its own files.
	if g.elsewhere = s.OS != OS() && !g.exists() && (g.access != oci.Write || !NamesProtectedPath(g.path)); g.elsewhere {
		s.notice("%s does not exist here, but must exist on the machine that runs the sandbox", g.Value)
	}
	return g, s.checkGrant(g)
}

func (s *surveyor) checkGrant(g pathGrant) error {
	switch {
	case !g.exists() && !g.elsewhere && (g.access != oci.Write || !NamesProtectedPath(g.path)):
		return refuse(g.Grant, "make it first, or correct the path (only hide and protect take patterns)", "%s does not exist", g.Value)
	case s.isPrivateState(g.path):
		return refuse(g.Grant, "grant a folder outside it", "%s is part of lnk's own state, which no sandbox may see", g.path)
	case abspath.Within(g.path, "/proc") || g.path == "/dev" || abspath.Within(g.path, "/.lnk"):
		return refuse(g.Grant, "leave it out", "the sandbox has its own %s, so the host's can't be granted", g.path)
	case !g.exists():
	case g.info.Mode()&fs.ModeDevice != 0:
		return refuse(g.Grant, deviceRemedy(g.path), "%s is a device", g.path)
	case g.access == oci.Socket && g.info.Mode().Type() != fs.ModeSocket:
		return refuse(g.Grant, "use --read or --write for a file or folder", "%s is not a Unix socket", g.path)
	case g.access != oci.Socket && g.info.Mode().Type() == fs.ModeSocket:
		return refuse(g.Grant, "grant it with --socket "+sanitize.Word(g.path), "%s is a Unix socket", g.path)
	}
	return nil
}

// checkSymlinks refuses a grant that goes through an untrusted symlink, unless the other grants already give that access.
func (s *surveyor) checkSymlinks(g pathGrant) error {
	if have := s.granted.At(g.path); have == g.access || have == oci.Write && g.access == oci.Read {
		return nil
	}
	if link, ok := s.untrustedSymlink(g.resolved); ok {
		return refuse(g.Grant, fmt.Sprintf("if that is what you mean, grant it by its real path: %s %s", g.Flag(), sanitize.Word(g.path)),
			"%s leads to %s through the symlink %s, which a sandbox or a repository could have created", g.Value, g.path, link)
	}
	return nil
}

// untrustedSymlink returns the first symlink on the way to a path that is in the project, or in a folder that this sandbox or an
// earlier one can write.
func (s *surveyor) untrustedSymlink(found resolved) (string, bool) {
	for _, link := range found.symlinks {
		inProject := abspath.Within(link.path, s.Project) && !abspath.Within(string(s.User), s.Project)
		if inProject || s.granted.At(filepath.Dir(link.path)) == oci.Write || wasWritable(s.User, link.path) {
			return link.path, true
		}
	}
	return "", false
}

// UntrustedSymlink returns a symlink on the way to path that a sandbox or the project's repository could have created.
func UntrustedSymlink(home store.Home, project, path string) (string, bool) {
	found, _ := resolve(path)
	return (&surveyor{Request: Request{User: home, Project: project}}).untrustedSymlink(found)
}

func (s *surveyor) addGrant(g pathGrant) {
	if _, untrusted := s.untrustedSymlink(g.resolved); g.access == oci.Write && !untrusted && (s.Untrusted == "" || g.Origin.Source != s.Untrusted) {
		s.unprotected[g.path] = true
	}
	if s.grants = append(s.grants, g); g.access == oci.Write {
		s.writes = append(s.writes, g)
	}
	if g.access == oci.Socket && (g.Value == string(spec.SSHAgent) || g.Value == os.Getenv("SSH_AUTH_SOCK")) {
		s.Facts.Env["SSH_AUTH_SOCK"] = g.path
	}
	switch {
	case g.elsewhere && g.access == oci.Socket:
		s.add(oci.Entry{Path: g.path, Access: g.access})
	case g.elsewhere:
		s.add(oci.Entry{Path: g.path, Access: g.access, Kind: oci.Folder})
	case !g.exists() && !slices.Contains(s.folders, g.path):
		return
	case s.OS == spec.Linux && (g.path == "/" || g.path == "/etc"):
		s.addChildren(g.path, g.access)
	default:
		s.expose(g.resolved, g.access)
	}
	if s.granted[g.path] != oci.Write {
		s.granted[g.path] = g.access
	}
}

// addChildren grants a folder entry by entry, because the sandbox has files of its own in it.
func (s *surveyor) addChildren(dir string, access oci.Access) {
	own := []string{"/.lnk", "/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", "/etc/ssh"}
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		switch found, err := s.resolve(path); {
		case slices.Contains(own, path):
			if _, named := s.granted[path]; !named {
				s.granted[path] = oci.None
			}
		case err != nil:
		case len(found.symlinks) > 0:
			s.Facts.Root.Links[path] = found.symlinks[0].target
		case found.isDir() || found.isFile():
			s.add(found.entry(access))
		}
	}
}

// isRedirected reports whether an untrusted symlink leads to a place that is not granted.
func (s *surveyor) isRedirected(found resolved) bool {
	_, untrusted := s.untrustedSymlink(found)
	return untrusted && s.granted.At(found.path) == oci.None
}
