package agent

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/spec"
)

// ExportedConfig is an agent's agent.toml and sandbox.toml, as they are sent to another machine.
type ExportedConfig struct{ Settings, Policy []byte }

// Export leaves out the settings and grants that only have a meaning on this machine, and lists them in left.
func (a *Agent) Export() (exported ExportedConfig, left []string, err error) {
	if err := a.checkRestrictionsPortable(); err != nil {
		return exported, nil, err
	}
	launch, err := a.Launch("")
	if err != nil {
		return exported, nil, err
	}
	for _, path := range launch.UserRuleFiles() {
		left = append(left, "your own deny rules in "+path)
	}
	if exists(launch.setupCopy()) && !a.Config.NoSetup {
		left = append(left, "your own instructions and skills for "+launch.Harness.Name+" (it gets those that you have on that machine)")
	}
	if a.Config.ProjectPolicy && a.Config.Home != "" {
		left = append(left, "your trust in its project's sandbox.toml, and the grants of your defaults")
	}
	settings := []Setting{Set(KeyCopiedHome, a.Config.CopiedHome || a.Config.Home != ""), Set(KeyHome, ""), Set(KeyNoSandbox, false), Set(KeyModelPort, 0)}
	if chosen := a.Config.Backend; chosen != "" {
		settings, left = append(settings, Set(KeyBackend, "")), append(left, "--backend "+string(chosen))
	}
	// Its subscription's login stays here, and a key that the other machine has must not replace it without consent.
	if launch.Login.Kind == Subscription && a.Config.Login == "" {
		if launch.Harness.Interactive { // it arrives stopped, and can sign in there
			settings = append(settings, Set(KeyLogin, string(Subscription)))
		} else {
			left = append(left, "its subscription's login (it will use an API key, billed by use, if that machine has only that)")
		}
	}
	if exported.Settings, _, err = a.configWith(settings); err != nil {
		return exported, nil, err
	}
	if a.Config.NoSandbox {
		left = append(left, "--no-sandbox")
	}
	if port := a.Config.ModelPort; port != 0 {
		left = append(left, "--model-port "+spec.Port(port).String())
	}
	for _, grant := range portsOf(a.policy) {
		if !slices.Contains(left, grant.String()) {
			left = append(left, grant.String())
		}
	}
	file, err := a.policy.Without(portKeys...)
	if err == nil {
		file, err = launch.withStoredRestrictions(file)
	}
	if err != nil {
		return exported, nil, err
	}
	exported.Policy = file.Bytes()
	return exported, left, nil
}

// withStoredRestrictions adds the hide and protect grants that come from files which stay on this machine: the user's
// defaults, and the sandbox.toml of a project around Home.
func (l *Launch) withStoredRestrictions(file *spec.File) (*spec.File, error) {
	home, user := abspath.Follow(l.Agent.Home()), abspath.Follow(string(l.Agent.User))
	var grants []spec.Grant
	for _, g := range l.restricted {
		if g.Key == spec.KeyRead { // of a read-only project
			g.Key = spec.KeyProtect
		}
		if !g.Key.RestrictsPath() || g.Origin.Source == filepath.Join(home, policyName) {
			continue
		}
		literal := g.Value
		for strings.Contains(literal, "*") && !abspath.Within(home, literal) {
			literal = filepath.Dir(literal)
		}
		path, _ := filepath.Rel(literal, g.Value)
		switch {
		case abspath.Within(g.Value, home):
			path, _ = filepath.Rel(home, g.Value)
		case abspath.Within(home, literal):
			if path != "." && !strings.HasPrefix(path, "**/") {
				return nil, fault.New(fault.Refused, "%s: %s would not apply on the other machine, where its Home has another path", g.Origin, g).
					Fix("write that pattern from the agent's Home, or start it with **/")
			}
			if inUser, ok := strings.CutPrefix(g.Value, user+"/"); ok && path != "." { // it covers more than Home
				grants = append(grants, spec.Grant{Key: g.Key, Value: "~/" + inUser})
			}
		case abspath.Within(g.Value, user):
			path = "~" + strings.TrimPrefix(g.Value, user)
		default:
			path = g.Value
		}
		grants = append(grants, spec.Grant{Key: g.Key, Value: path})
	}
	if len(grants) == 0 {
		return file, nil
	}
	return file.Allow(l.Agent.OS, grants...)
}

// checkRestrictionsPortable refuses a grant that restricts a part of Home by an absolute path. On the other machine Home has
// another path, so that part would be open.
func (a *Agent) checkRestrictionsPortable() error {
	home := abspath.Follow(a.Home())
	for _, g := range grantsOf(a.policy) {
		if top := topFolder(g.Value); top != "" && top != ".." || !g.Key.RestrictsPath() && g.Key != spec.KeyRead {
			continue
		}
		path := abspath.Follow(a.locate(g.Value))
		if abspath.Within(path, home) || g.Key != spec.KeyRead && a.Config.Home != "" && abspath.Within(home, path) {
			inHome := "."
			if abspath.Within(path, home) {
				inHome, _ = filepath.Rel(home, path)
			}
			return fault.New(fault.Refused, "%s: %s would not apply on the other machine, where its Home has another path", g.Origin, g).
				Fix("write it from Home in that file, as %q", inHome)
		}
	}
	return nil
}

// portKeys stay behind in a move, since they name ports of this machine.
var portKeys = []spec.Key{spec.KeyPorts, spec.KeyPublish}

func grantsOf(file *spec.File) []spec.Grant {
	return slices.Concat(file.For(spec.Linux).Grants(), file.For(spec.MacOS).Grants())
}

func portsOf(file *spec.File) []spec.Grant {
	return slices.DeleteFunc(grantsOf(file), func(g spec.Grant) bool { return !slices.Contains(portKeys, g.Key) })
}

// Import checks the files of an agent that arrives from another machine, and writes them into the folder of staging, whose
// name is not valid for an agent.
func Import(staging Handle, exported ExportedConfig) (a *Agent, err error) {
	a = &Agent{Handle: staging, OS: host.OS(), Notice: func(string) {}}
	if a.Config, err = a.parseConfig(exported.Settings); err != nil {
		return nil, err
	}
	file, err := spec.Parse("its sandbox.toml", exported.Policy)
	if err != nil {
		return nil, err
	}
	if a.Config.Home != "" || a.Config.NoSandbox || a.Config.Backend != "" || a.Config.ModelPort != 0 || len(portsOf(file)) > 0 {
		return nil, fault.New(fault.Refused, "an agent may not bring ports, a Home of its choice, --backend or --no-sandbox").Fix("use the same version of lnk on both machines")
	}
	if err := cmp.Or(a.writePolicy(file), store.WriteFile(a.configPath(), exported.Settings)); err != nil {
		return nil, err
	}
	// The folders of its Home have yet to come, and must not count as missing.
	home, err := os.OpenRoot(a.Home())
	if err != nil {
		return nil, err
	}
	defer home.Close()
	for _, grant := range a.Spec().Grants() {
		if top := topFolder(grant.Value); opensFiles(grant) && top != "" && !isDataFolder(top) && !opensProtected(grant) {
			_ = home.MkdirAll(grant.Value, 0o700) // the launch refuses what is wrong with it
		}
	}
	return a, nil
}
