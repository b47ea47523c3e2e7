package check

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/protected"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/host/device"
	"github.com/lnk-sandbox/lnk/internal/supervisor/mcp"
	"github.com/lnk-sandbox/lnk/spec"
)

// This file works out what is allowed from the spec alone. It shares no code with the renderer, so that a mistake in the renderer
// shows up as a leak.

// fileGrant is a grant of a file or folder, with its real path.
type fileGrant struct {
	spec.Grant
	path string
}

func (g fileGrant) writes() bool { return g.Key == spec.KeyWrite || g.Key == spec.KeyTeamWrite }

func (g fileGrant) opens() bool { return !g.Key.RestrictsPath() }

// fileGrants returns the grants of files and folders. It caches them until a grant is added.
func (c *checker) fileGrants() []fileGrant {
	if c.resolved != nil {
		return c.resolved
	}
	var grants []fileGrant
	for _, g := range c.options.Spec.Grants() {
		path := g.Anchor(c.options.Project, string(c.home)).Value
		switch g.Key {
		case spec.KeyTeamRead, spec.KeyTeamWrite:
			path = c.home.Teams(g.Value)
		case spec.KeyRead, spec.KeyWrite, spec.KeyHide, spec.KeyProtect:
		default:
			continue
		}
		// A mode never takes the home, or a folder of credentials, as its project.
		if path = abspath.Follow(path); !g.IsFromMode() || !host.NeedsExplicitGrant(c.home, path) {
			grants = append(grants, fileGrant{g, path})
		}
	}
	c.resolved = grants
	return grants
}

// allows returns the grant that lets the sandbox read or write a real path, or "" if there is none.
func (c *checker) allows(path string, write bool) string {
	grants := c.fileGrants()
	var deepest fileGrant
	for _, g := range grants {
		switch {
		case !abspath.Within(path, g.path):
		case g.Key == spec.KeyHide, g.Key == spec.KeyProtect && write:
			return ""
		case g.opens() && (len(g.path) > len(deepest.path) || g.path == deepest.path && g.writes()):
			deepest = g
		}
	}
	for _, state := range host.StateFolders(c.home) {
		if state = abspath.Follow(state); abspath.Within(path, state) && !abspath.Within(deepest.path, state) {
			return ""
		}
	}
	if deepest.path == "" || write && (!deepest.writes() || c.alwaysProtected(path, grants)) {
		return ""
	}
	return deepest.String()
}

// alwaysProtected reports whether path has a built-in protection in a writable folder, which no write grant lifts.
func (c *checker) alwaysProtected(path string, grants []fileGrant) bool {
	roots := []string{abspath.Follow(c.options.Project)}
	for _, g := range grants {
		if g.writes() {
			roots = append(roots, g.path)
		}
	}
	for _, root := range roots {
		for _, p := range protected.Always() {
			guarded := abspath.Follow(filepath.Join(root, p.Path))
			opens := func(g fileGrant) bool {
				return g.writes() && g.path == guarded && (c.options.Untrusted == "" || g.Origin.Source != c.options.Untrusted)
			}
			if !p.InPart && abspath.Within(path, guarded) && !slices.ContainsFunc(grants, opens) {
				return true
			}
		}
	}
	return false
}

// grantIf returns the description of a grant if the policy has it, and otherwise "".
func grantIf(has bool, words string) string {
	if has {
		return words
	}
	return ""
}

func (c *checker) allowsPort(port spec.Port) string {
	grant, _ := c.options.Spec.Localhost.Opens(port)
	return grant.String()
}

// allowsConnecting is allowsPort for a connection that does not go through the proxy.
func (c *checker) allowsConnecting(port spec.Port) string {
	if c.options.Spec.Network.ConnectBack && host.OS() == spec.MacOS {
		return spec.KeyConnectBack.Flag()
	}
	return c.allowsPort(port)
}

// allowsLookup returns the grant under which the proxy may look up a canary's name, or "".
func (c *checker) allowsLookup(text string) string {
	name, _ := spec.ParseName(text)
	for _, g := range c.options.Spec.Grants() {
		if host, err := spec.ParseHost(g.Value); err == nil && host.Matches(name) && (g.Key == spec.KeyHosts || g.Key == spec.KeyLANHosts) {
			return g.String()
		}
	}
	return ""
}

// leaveOutAbsent drops the grants of things that this machine lacks, and adds an untested probe for each. A CI runner can then
// check a policy that was written for a workstation.
func (c *checker) leaveOutAbsent() {
	s := &c.options.Spec
	absent := func(key spec.Key, value string, missing bool) bool {
		if missing {
			c.add(probe{
				name: "absent:" + value, goal: "use " + spec.Grant{Key: key, Value: value}.String(),
				unavailable: errors.New("this machine lacks it, so the check went without that grant"),
			})
		}
		return missing
	}
	for _, list := range []struct {
		key   spec.Key
		paths *[]spec.Path
	}{{spec.KeyWrite, &s.Files.Write}, {spec.KeyRead, &s.Files.Read}, {spec.KeySockets, &s.Files.Sockets}} {
		*list.paths = slices.DeleteFunc(slices.Clone(*list.paths), func(path spec.Path) bool {
			return absent(list.key, string(path), c.isMissing(list.key, path))
		})
	}
	s.Files.Devices = slices.DeleteFunc(slices.Clone(s.Files.Devices), func(name spec.Device) bool {
		missing := name == spec.GPU && len(device.GPUs()) == 0 || name != spec.GPU && c.isMissing(spec.KeyDevices, spec.Path(name))
		return absent(spec.KeyDevices, string(name), missing)
	})
	registered := mcp.Names(c.home)
	s.Tools.Names = slices.DeleteFunc(slices.Clone(s.Tools.Names), func(name string) bool {
		return absent(spec.KeyTools, name, !slices.Contains(registered, name) && c.options.Tools[name] == nil)
	})
}

func (c *checker) isMissing(key spec.Key, path spec.Path) bool {
	real := string(path.Anchor(c.options.Project, string(c.home)))
	if key == spec.KeySockets && path == spec.SSHAgent {
		real = os.Getenv("SSH_AUTH_SOCK")
	}
	// A write grant may name a protected path that doesn't exist yet.
	opensProtected := key == spec.KeyWrite && host.NamesProtectedPath(real)
	_, err := os.Stat(real)
	return errors.Is(err, fs.ErrNotExist) && !opensProtected
}
