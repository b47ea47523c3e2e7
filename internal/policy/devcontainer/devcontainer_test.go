package devcontainer

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/spec"
)

func read(t *testing.T, text string) (Proposal, error) {
	t.Helper()
	dir := t.TempDir()
	must.OK(t, os.CopyFS(dir, fstest.MapFS{
		".devcontainer/devcontainer.json": {Data: []byte(text)},
		".devcontainer/Dockerfile":        {Data: []byte("FROM debian\n# no pip here\nRUN apt-get update\n")},
		"requirements.txt":                {},
	}))
	return Read(dir)
}

func TestTranslation(t *testing.T) {
	for _, c := range []struct{ text, grants, leftOut string }{
		{"\uFEFF// comment\r\n{\"image\": \"a//b:1\", /* and */}\r\n// end", "--image a//b:1", ""},
		{
			`{"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": {"A": "1", "B": "${localEnv:X}"}, "cacheFrom": "x"}}`,
			"--dockerfile .devcontainer/Dockerfile --build-context . --build-target dev --build-arg A=1 --profile apt", "build.args.B build.cacheFrom",
		},
		{`{"dockerFile": "../../Dockerfile", "onCreateCommand": "true"}`, "", "build onCreateCommand"},
		{
			`{"containerEnv": {"A": "1", "B": "${localEnv:B}", "C": "${localEnv:HOME}", "D": 4}, "remoteEnv": {"PATH": "${containerEnv:PATH}:/x", "E": null}}`,
			"--env A=1 --env B", "containerEnv.C containerEnv.D remoteEnv.PATH",
		},
		{`{"forwardPorts": [3000, "db:5432", 0], "appPort": "8000:8010"}`, "--publish 3000 --publish 8000:8010", "forwardPorts db:5432 forwardPorts 0"},
		{
			`{"image": "a", "postCreateCommand": {"b": "npm install -g x", "a": ["echo", "a b"]}, "onCreateCommand": "echo ${HOME}", "initializeCommand": "x", "name": "n"}`,
			`--image a --setup 'echo ${HOME}' --setup 'echo '\''a b'\''' --setup 'npm install -g x' --profile npm`, "initializeCommand name",
		},
		{
			`{"image": "a", "postCreateCommand": {"a": "npm install --silent && true", "b": "pip install -r requirements.txt", "c": "pip install -e .[dev]", "d": "apt-get install make"}}`,
			"--image a --setup 'apt-get install make' --profile apt", "postCreateCommand.a postCreateCommand.b postCreateCommand.c",
		},
		{`{"image": "a", "containerEnv": {"V": "7"}, "onCreateCommand": "echo $V"}`, `--image a --env V=7 --setup 'export V=7; echo $V'`, ""},
		{`{"image": "a", "containerEnv": {"DIR": "/home/node/.x"}, "onCreateCommand": "touch ~/.x"}`, "--image a", "containerEnv.DIR onCreateCommand"},
		{`{"image": 7, "dockerComposeFile": "compose.yml"}`, "", "image dockerComposeFile"},
	} {
		found, err := read(t, c.text)
		must.OK(t, err)
		var grants, leftOut []string
		for _, g := range found.Grants {
			grants = append(grants, g.String())
		}
		for _, omission := range found.LeftOut {
			leftOut = append(leftOut, omission.Key)
		}
		assert.Equal(t, strings.Join(grants, " "), c.grants)
		assert.Equal(t, strings.Join(leftOut, " "), c.leftOut)
	}
}

func TestABrokenFileIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{"{\n\"image\" 1}": "line 2", "[]": "not a JSON object", strings.Repeat("[", 500_000): "limit"} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, "devcontainer.json", cause)
	}
}

// FuzzRead checks that whatever a repository's file proposes can be written as a policy.
func FuzzRead(f *testing.F) {
	f.Add(`{"image": "a", /* b */ "containerEnv": {"A": "1", "B": "${localEnv:B}"}, "postCreateCommand": {"a": ["echo", "b"], "c": "pip install x"},}`)
	f.Add(`{"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "args": {"A": "1"}}, "forwardPorts": [3000, "db:5432"], "appPort": "80:81"}`)
	f.Fuzz(func(t *testing.T, text string) {
		found, err := read(t, text)
		if err != nil {
			return
		}
		empty := must.Get(spec.Parse("sandbox.toml", []byte(`mode = "workspace-write"`)))(t)
		if _, err := empty.Allow(spec.Linux, found.Grants...); err != nil {
			t.Errorf("%v can't be written: %v", found.Grants, err)
		}
	})
}
