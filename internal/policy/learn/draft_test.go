package learn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/internal/testutil/spectest"
	"github.com/lnk-sandbox/lnk/proxy"
	"github.com/lnk-sandbox/lnk/spec"
)

const home, project = "/home/dev", "/home/dev/project"

func recorderOf(policy spec.Spec) *Recorder {
	return &Recorder{Spec: policy.Anchor(project, home), OS: spec.Linux, Home: home, Project: project}
}

func drafted(t *testing.T, r *Recorder, refusals ...proxy.Refusal) (string, spec.Spec) {
	t.Helper()
	text, err := r.Draft(refusals, nil, false)
	if err != nil {
		t.Fatalf("%v, for %v", err, r.Spec.Grants())
	}
	file := must.Get(spec.Parse("draft", text))(t)
	return string(text), file.For(spec.Linux).Anchor(project, home)
}

func TestARunThatLackedNothingDraftsItsOwnPolicy(t *testing.T) {
	texts := [][]byte{[]byte("mode = 'workspace-write'\nfiles.toolchains = false\ncommands.allow = []\n")}
	for seed := range 100 {
		texts = append(texts, spectest.File(spectest.Rand(seed)))
	}
	for _, text := range texts {
		file := must.Get(spec.Parse("sandbox.toml", text))(t)
		r := recorderOf(file.For(spec.Linux))
		draft, policy := drafted(t, r)
		if diff := spec.Compare(r.Spec, policy); len(diff.Opens)+len(diff.Closes) > 0 {
			t.Fatalf("%+v between\n%s\nand\n%s", diff, text, draft)
		}
	}
}

func TestARefusedRequestIsOnlyAComment(t *testing.T) {
	draft, policy := drafted(t, recorderOf(spec.Spec{}),
		proxy.Refusal{Grant: spec.Grant{Key: spec.KeyRequests, Value: "DELETE api.example.com/repo"}},
		proxy.Refusal{Grant: spec.Grant{Key: spec.KeyTCP, Value: "example.com:22"}},
		proxy.Refusal{Host: "example.org", Reason: "a\n[files]\nread = ['~']"})
	if grants := policy.Grants(); len(grants) != 1 || grants[0].Key != spec.KeyTCP || !strings.Contains(draft, "DELETE api.example.com/repo") {
		t.Error(draft)
	}
}

func TestHostsPastTheLimitAreRefusedAndReported(t *testing.T) {
	r := recorderOf(spec.Spec{})
	for i := range maxHosts + 1 {
		if added := r.AddHost(spec.Grant{Key: spec.KeyHosts, Value: fmt.Sprintf("h%d.example.com", i)}); added != (i < maxHosts) {
			t.Fatalf("host %d: %t", i, added)
		}
	}
	if draft, policy := drafted(t, r); len(policy.Internet.Hosts) != maxHosts || !strings.Contains(draft, "more than these 256") {
		t.Error(draft)
	}
}

func TestAPortThatWasAddedIsNotAlsoAGuess(t *testing.T) {
	const guess = "only its error messages suggest it"
	r := recorderOf(spec.Spec{})
	r.readLine("curl: (7) Failed to connect to localhost port 8099 after 0 ms: Couldn't connect to server")
	if draft, _ := drafted(t, r); !strings.Contains(draft, guess) {
		t.Errorf("with only the message:\n%s", draft)
	}
	if draft, _ := drafted(t, r, proxy.Refusal{Grant: spec.Grant{Key: spec.KeyPorts, Value: "8099"}}); strings.Contains(draft, guess) {
		t.Errorf("with a refusal too:\n%s", draft)
	}
}
