//go:build unix

package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/images"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/spec"
)

// withTrustedProject gives the agent the project ~/web, with text in its sandbox.toml.
func (w *world) withTrustedProject(text string) {
	w.harness("outside", "")
	w.write("web/sandbox.toml", "mode = 'workspace-write'\n"+text)
	w.check(must(policy.Open(w.user, w.path("web"))).Trust(func(policy.Review) error { return nil }))
	w.change(Change{Home: w.path("web"), Settings: []Setting{Set(KeyProjectPolicy, true), Set(KeyHarness, "outside")}})
}

func TestNeitherAProjectNorAVisitOpensAModelsPort(t *testing.T) {
	w := newWorld(t)
	w.withTrustedProject("localhost.ports = ['11000-12000']")
	w.change(Change{Settings: []Setting{Set(KeyModelPort, 11000)}})
	ports := must(w.open().ToolSpec()).Filter(func(g spec.Grant) bool { return g.Key == spec.KeyPorts }).Grants()
	assert.Equal(t, fmt.Sprint(ports), "[--port 11001-11433 --port 11435-12000]")
	w.says(strings.Join(w.launch("").StartWarnings(), "\n"), "opens 11434, a model's port")

	a := w.open()
	a.visit.Grants = flags("port=11400-11500")
	_, err := a.Launch("")
	w.refused(err, "that includes 11434")
	a.visit.Grants = flags("port=11400-11433 port=11435-11500")
	must(a.Launch(""))
}

func TestALaunchCarriesTheDigestOfTheTrustedDockerfile(t *testing.T) {
	w := newWorld(t)
	file := must(images.ReadDockerfile(w.write("web/Dockerfile", "FROM scratch\n")))
	w.withTrustedProject("image.dockerfile = 'Dockerfile'")
	launch := w.launch("")
	w.write("web/Dockerfile", "FROM other.invalid/image\n")
	trusted := launch.ForInspection().TrustedDockerfile
	assert.Equal(t, trusted.Path, file.Path)
	assert.Equal(t, trusted.Digest, file.Digest())
	assert.Equal(t, w.launch("").Options.Spec.Image.IsSet(), false)
}

func TestAnAgentsImageAndVariablesReplaceItsProjects(t *testing.T) {
	w := newWorld(t)
	w.withTrustedProject("image.ref = 'project'\nenv.set = {A = 'project', B = 'project'}")
	w.allow("image=own env=A=own")
	s := w.launch("").Options.Spec
	assert.Equal(t, fmt.Sprintf("%s %s %s", s.Image.Ref, s.Env.Set["A"], s.Env.Set["B"]), "own own project")
}

func TestAnAgentThatHasItsOwnHomeAgainIsNotItsProjects(t *testing.T) {
	w := newWorld(t)
	w.withTrustedProject("")
	w.write("Link/Agents/main/Config/project.json", fmt.Sprintf(`{"version": 1, "root": %q}`, w.path("web")))
	isBonded := func(r resident) bool { return r.bond.Root != "" }
	assert.Equal(t, slices.ContainsFunc(residents(w.user), isBonded), true)
	w.change(Change{Home: w.handle().Dir("Home")})
	assert.Equal(t, slices.ContainsFunc(residents(w.user), isBonded), false)
}
