package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/spec"
)

const testProject, testHome = "/home/dev/My App", "/home/dev"

func options(t *testing.T, policy string) Options {
	t.Helper()
	file := must.Get(spec.Parse("sandbox.toml", []byte(policy)))(t)
	return Options{
		Spec: file.For(spec.Linux).Anchor(testProject, testHome), Project: testProject, Home: testHome,
		Args: []string{"true"}, Count: 1, Secret: "lnk", Notice: func(string) {},
	}
}

// inPod lists the grants that a pod reads back, except those of its index.
func inPod(t *testing.T, o Options) string {
	t.Helper()
	job := must.Get(Render(o))(t)
	grants := options(t, string(job.Spec.Template.Metadata.Annotations[policyAnnotation])).Spec.Grants()
	grants = slices.DeleteFunc(grants, func(g spec.Grant) bool { return strings.HasPrefix(g.Value, "JOB_COMPLETION_") })
	return strings.ReplaceAll(list(grants), "'"+testProject+"'", ".")
}

func TestAPodHasTheSameGrants(t *testing.T) {
	for policy, want := range map[string]string{
		"":                         "",
		`mode = "workspace-write"`: "--mode workspace-write --write . --toolchains --command '*'",
		"mode = 'read-only'\ncommands.allow = ['git']":                 "--mode read-only --read . --toolchains --command git",
		"mode = 'read-only'\ncommands.allow = []":                      "--read /workspace --toolchains",
		"mode = 'read-only'\nfiles.toolchains = false":                 "--read /workspace --command '*'",
		"files.write = ['out']\nfiles.read = ['./~']":                  "--write /workspace/out --read '/workspace/~'",
		"files.hide = ['.env', '~/.ssh', '/usr/bin/gcc']":              "--hide /workspace/.env --hide /home/lnk/.ssh --hide /usr/bin/gcc",
		"files.hide = ['**/.env', '~/.ssh/id_*']":                      "--hide '/workspace/**/.env' --hide '/home/lnk/.ssh/id_*'",
		"commands.allow = ['" + testProject + "/run']":                 "--command /workspace/run",
		"internet.hosts = ['a.org']\ninternet.linux.hosts = ['b.org']": "--internet-host b.org",
		"files.read_if_present = ['docs']\ninternet.deny = ['a.org']":  "--read-if-present /workspace/docs --deny-host a.org",
		"limits = {memory = '1G', cpus = 2, timeout = '1m'}":           "--timeout 1m",
	} {
		o := options(t, policy)
		o.Claim = "project"
		if got := inPod(t, o); got != want {
			t.Errorf("%q:\n got %s\nwant %s", policy, got, want)
		}
	}
}

func TestOnlyAClaimThatIsWrittenGoesToThePodsGroup(t *testing.T) {
	for _, c := range []struct {
		policy, claim string
		regrouped     bool
	}{
		{"mode = 'workspace-write'", "project", true},
		{"mode = 'read-only'\nfiles.write = ['out']", "project", true},
		{"mode = 'read-only'", "project", false},
		{"mode = 'workspace-write'", "", false},
	} {
		o, notices := options(t, c.policy), ""
		o.Claim, o.Backend, o.Notice = c.claim, backend.Container, func(text string) { notices += text }
		job := must.Get(Render(o))(t)
		manifest, err := job.YAML()
		if err != nil || strings.Contains(string(manifest), "fsGroup: 65532") != c.regrouped {
			t.Errorf("%+v: %v\n%s", c, err, manifest)
		}
		if strings.Contains(notices, "group 65532") != c.regrouped || strings.Contains(notices, "NFS") != (c.claim != "") {
			t.Errorf("%+v: %s", c, notices)
		}
	}
}

func TestAPodHasOnlyThePrivilegesOfItsBackend(t *testing.T) {
	for _, c := range []struct {
		policy, seccomp string
		asked, want     backend.Name
		wantSeccomp     string
	}{
		{"", "", "", backend.Landlock, "RuntimeDefault"},
		{"", "", backend.Auto, backend.Landlock, "RuntimeDefault"},
		{"", "", backend.Container, backend.Container, "Unconfined"},
		{"image.ref = 'debian:13'", "", "", backend.Container, "Unconfined"},
		{"commands.user_namespaces = true", "", "", backend.Container, "Unconfined"},
		{"", "lnk.json", "", backend.Container, "Localhost"},
		{"", "own.json", backend.Landlock, backend.Landlock, "Localhost"},
	} {
		o := options(t, c.policy)
		o.Backend, o.Seccomp = c.asked, c.seccomp
		pod := must.Get(Render(o))(t).Spec.Template.Spec
		security, isFull := pod.Containers[0].SecurityContext, c.want == backend.Container
		if !slices.Contains(pod.Containers[0].Env, variable{Name: backend.Variable, Value: text(c.want)}) || security.SeccompProfile.Type != c.wantSeccomp ||
			(pod.HostUsers != nil) != isFull || (security.ProcMount != "") != isFull || (security.AppArmorProfile.Type != "") != isFull {
			t.Errorf("%+v: got %+v", c, pod)
		}
	}
}

func TestAPatternFromAboveTheProjectIsRefused(t *testing.T) {
	for pattern, refused := range map[string]bool{"~/**/.env": true, "~/My*": true, "../*/key": true, "~/*.pem": false, "/data/**/key": false} {
		_, err := Render(options(t, "files.hide = ['"+pattern+"']"))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "relative to the project") {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func TestLocalGrantsAreRefusedOrNamed(t *testing.T) {
	for policy, flag := range map[string]string{
		"files.read = ['~/data']":       "--read /home/dev/data",
		"files.write = ['..']":          "--write /home/dev",
		"files.write = ['/workspace']":  "--write /workspace",
		"files.read = ['../My App 2']":  "--read '/home/dev/My App 2'",
		"files.sockets = ['ssh-agent']": "--socket ssh-agent",
		"localhost.ports = [5432]":      "--port 5432",
		"localhost.publish = [3000]":    "--publish 3000",
		"network.mode = 'host'":         "--network-mode host",
		"browser.hosts = ['a.org']":     "--browser-host a.org",
		"tools.names = ['search']":      "--tool search",
		"teams.t.read = ['x']":          "--team-read t/x",
	} {
		o := options(t, policy)
		if _, err := Render(o); err == nil || !strings.Contains(err.Error(), flag+";") {
			t.Errorf("%s: got %v", policy, err)
		}
		var notices string
		o.LeaveOutLocal, o.Notice = true, func(text string) { notices += text + "\n" }
		if got := inPod(t, o); got != "" || !strings.Contains(notices, flag+"\n") {
			t.Errorf("%s: the pod has %q, and the notices are:\n%s", policy, got, notices)
		}
	}
}

func TestRefusals(t *testing.T) {
	policy := func(text string) func(*Options) { return func(o *Options) { o.Spec = options(t, text).Spec } }
	for want, change := range map[string]func(*Options){
		"at least 32M":         policy("limits.memory = '8M'"),
		"podPidsLimit":         policy("limits.pids = 10"),
		"--pod-claim, or":      policy("files = {write = ['.'], read = ['vendor']}"),
		"covers the project":   policy("files = {write = ['.'], protect = ['~']}"),
		"sets JOB_":            policy("secrets.JOB_COMPLETION_INDEX = ['a.org']"),
		"annotation can store": policy(fmt.Sprintf("env.set = {A = '%s', B = '%[1]s', C = '%[1]s'}", strings.Repeat("x", 90_000))),
		"has no sandbox":       func(o *Options) { o.Spec = spec.ForMode(spec.FullAccess) },
		"--backend container":  func(o *Options) { o.Backend, o.Spec.Image.Ref = backend.Landlock, "debian:13" },
		"no command":           func(o *Options) { o.Args = nil },
		"not UTF-8":            func(o *Options) { o.Args = []string{"\xff"} },
		"--count 0":            func(o *Options) { o.Count = 0 },
		"--count 100001":       func(o *Options) { o.Count = maxCount + 1 },
		"--parallel -1":        func(o *Options) { o.Parallel = -1 },
		"--job-name":           func(o *Options) { o.Name = "a\n" },
		"--pod-secret":         func(o *Options) { o.Secret = "" },
		"--pod-claim \"":       func(o *Options) { o.Claim = "Data" },
		"--pod-image":          func(o *Options) { o.Image = "a b" },
		"--pod-seccomp":        func(o *Options) { o.Seccomp = "a/../../b" },
		"--pod-apparmor":       func(o *Options) { o.AppArmor = " " },
	} {
		o := options(t, "")
		o.LeaveOutLocal = true
		change(&o)
		if _, err := Render(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAnyProjectGivesAName(t *testing.T) {
	for project, want := range map[string]text{"/My App": "lnk-my-app", "/日本": "lnk", "/" + strings.Repeat("a", 52) + " b": text("lnk-" + strings.Repeat("a", 52))} {
		o := options(t, "")
		o.Project = project
		if job, err := Render(o); err != nil || job.Metadata.Name != want {
			t.Errorf("%s: got %v, %v", project, job, err)
		}
	}
}

func TestLimitsAreNeverRoundedUp(t *testing.T) {
	for want, given := range map[string]spec.Limits{
		"map[]":                        {},
		"map[cpu:1001m memory:2Gi]":    {Memory: 2 << 30, CPUs: 1.001},
		"map[cpu:19m memory:10000001]": {Memory: 10_000_001, CPUs: 0.0199},
	} {
		assert.Equal(t, fmt.Sprint(limits(given).Limits), want)
	}
}
