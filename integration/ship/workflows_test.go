//go:build linux

package ship_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func TestWorkflowsAndScriptsPassTheirLinters(t *testing.T) {
	l := lab.Start(t)
	l.Need("actionlint", "shellcheck")
	checkout := l.Reveal(lab.Checkout())
	l.Sh(`actionlint "$1"/.github/workflows/*.yml "$1"/deploy/ci/github.yml`, checkout).OK()
	l.Sh(`sed s/runner.temp/runner.tmp/ "$1"/deploy/ci/github.yml | actionlint -`, checkout).Exits(1).Says("tmp")
	l.Sh(`cd "$1" && shellcheck deploy/*.sh deploy/deb/post*`, checkout).OK()
}

func readYAML[T any](l *lab.Lab, path string) (value T) {
	text, err := os.ReadFile(inCheckout(path))
	l.Must(err)
	l.Must(yaml.Unmarshal(text, &value))
	return value
}

// gitHubScript is the job's steps after the one that installs lnk.
func gitHubScript(l *lab.Lab) (script string) {
	type step struct{ Name, Run string }
	workflow := readYAML[struct {
		Jobs map[string]struct{ Steps []step }
	}](l, "deploy/ci/github.yml")
	for _, step := range workflow.Jobs["sandbox"].Steps {
		if step.Run != "" && step.Name != "Install lnk" {
			script += "(\n" + step.Run + "\n)\n"
		}
	}
	return script
}

func gitLabScript(l *lab.Lab) string {
	return strings.Join(readYAML[map[string]struct{ Script []string }](l, "deploy/ci/gitlab.yml")["sandbox"].Script, "\n")
}

// ofADeveloper goes on from a [files] table, with what a developer's machine has and a runner lacks.
const ofADeveloper = `read = ["~/datasets"]
write = ["../cache"]
sockets = ["ssh-agent"]
[internet]
hosts = ["api.example.com"]
[secrets]
API_KEY = ["api.example.com"]
[env]
pass = ["EDITOR"]
[localhost]
ports = [5432]
[tools]
names = ["tracker"]
[limits]
memory = "2G"
pids = 512
cpus = 2
`

// withoutNamespaces masks a part of /proc, as a runner's container does.
const withoutNamespaces = "mount --bind /dev/null /proc/keys\n"

func TestTheJobsGateAChange(t *testing.T) {
	const base = "mode = \"workspace-write\"\n[files]\nhide = [\".env\"]\n"
	for name, script := range map[string]func(*lab.Lab) string{"GitHub": gitHubScript, "GitLab": gitLabScript} {
		t.Run(name, func(t *testing.T) {
			l := lab.Start(t)
			l.Need("git", "bash", "unshare", "mount")
			l.Write("~/origin/sandbox.toml", base)
			l.GitInit("~/origin")
			l.Run("git", "clone", "--quiet", l.Path("~/origin"), ".").OK()
			job := func(change, target string) *lab.Result {
				l.Sh("git checkout -q --detach origin/main && " + change + " && git commit -qam change").OK()
				return l.Command("unshare", "-Urm", "bash", "-ec", withoutNamespaces+script(l)).With("RUNNER_TEMP="+l.Project, "GITHUB_BASE_REF="+target,
					"CI_PROJECT_DIR="+l.Project, "CI_MERGE_REQUEST_TARGET_BRANCH_NAME="+target).Run()
			}
			job(`echo 'protect = ["Makefile"]' >> sandbox.toml`, "main").OK().Says("limited  back end", "closes")
			for _, report := range []string{"lnk-sandbox.xml", "lnk-harness.xml"} {
				l.Run("cat", filepath.Join(l.Project, report)).OK().Says("<testsuite", "home-read").Omits("<failure")
			}
			job("git rm -q sandbox.toml", "main").Exits(1).Says("opens", "without --hide")
			policy := l.Write("~/origin/sandbox.toml", base+ofADeveloper)
			l.Sh("cd ~/origin && git checkout -qb local && git commit -qam local && cd - && git fetch -q").OK()
			job("cp "+policy+" .", "local").OK().Says("home-read", "absent:ssh-agent", "absent:tracker")
			job("git rm -q sandbox.toml", "no-such-branch").Exits(128)
		})
	}
}
