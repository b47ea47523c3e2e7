//go:build linux

package ship_test

import (
	"os"
	"slices"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/integration/modeltest"
)

const everydayScript = `
lnk doctor
export LNK_BACKEND=landlock
lnk sandbox check
mkdir project && cd project
echo 'the user has a secret' > ~/private

lnk run --internet-host git.example.com -- sh -ec '
	git clone -q https://git.example.com/repo.git . && echo changed >> README
	git -c user.name=Dev -c user.email=dev@example.com commit -qam "git works" && git log -1 --format=%s'
lnk run --internet-host npm.example.com -- sh -ec '
	echo {} > package.json && npm install --silent --no-audit --no-update-notifier --registry https://npm.example.com greet && node -r greet -e 0'
lnk run --internet-host example.com -- sh -ec '
	python3 -m venv --without-pip venv && venv/bin/python -c "$0"' '
import tempfile, urllib.request
with tempfile.TemporaryFile() as file:
    file.write(urllib.request.urlopen("https://example.com").read())
    file.seek(0)
    print(file.read().decode())'

lnk claude --yes -- --print 'Run the command.' < /dev/null
cat seen`

// everydayWork uses lnk in a container that has no namespaces for it. The container is lent this machine's tools.
func everydayWork(t *testing.T, e *engine, flags []string) {
	t.Helper()
	const tools = "/opt/lnk-mcp"
	e.Need("git", "npm", "python3")
	if _, err := os.Stat(tools + "/node_modules/.bin/claude"); err != nil {
		lab.Lacks(t, "Claude Code, from .ci/install/tools.sh")
	}
	_, remote := e.Internet.GitRemote(map[string]string{"README": "cloned"})
	e.Internet.Handle("git.example.com", remote)
	e.Internet.Handle("npm.example.com", lab.NPMRegistry(map[string]string{"greet": "console.log('npm works')"}))
	e.Internet.Handle("example.com", lab.Text("Python works"))
	model := &modeltest.Model{Tool: "Bash", Command: "{ env; cat /home/lnk/private /proc/[0-9]*/environ; } > seen; echo ran-$((6*7))"}
	e.Internet.Handle("api.anthropic.com", model)

	lent := []string{
		"--entrypoint=sh", "--volume=" + lab.Bin() + ":/opt/lnk:ro", "--env=PATH=/opt/lnk:" + tools + "/node_modules/.bin:/usr/local/bin:/usr/bin",
		"--env=ANTHROPIC_API_KEY=" + modeltest.Key, "--env=NODE_EXTRA_CA_CERTS=" + e.Getenv("NODE_EXTRA_CA_CERTS"),
	}
	for _, dir := range []string{"/usr", "/etc/alternatives", "/etc/ssl", tools} {
		lent = append(lent, "--volume="+dir+":"+dir+":ro")
	}
	e.run(slices.Concat(flags, lent), "-ec", everydayScript).OK().
		Says("limited  back end", "a seccomp filter, a masked /proc", "blocked   direct-tcp", "blocked   home-read").
		Says("git works", "npm works", "Python works", modeltest.Answer, "ANTHROPIC_API_KEY=").
		Omits("LEAK", modeltest.Key, "the user has a secret")
	if !model.GotResult.Load() {
		t.Error("the model never got the shell call's output")
	}
}
