//go:build linux

package ship_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

const (
	jobsPath     = "/apis/batch/v1/namespaces/privileged/jobs"
	podsPath     = "/api/v1/namespaces/restricted/pods"
	fullPodsPath = "/api/v1/namespaces/privileged/pods"
	keyValue     = "sk-real-0b8d2635"
)

type storedJob struct {
	Spec struct {
		CompletionMode           string
		Completions, Parallelism int
		Template                 json.RawMessage
	}
}

func (s *apiServer) render(args ...string) string {
	return s.Lnk(append([]string{"sandbox", "render", "--format", "kubernetes"}, args...)...).OK().Omits(keyValue, s.Home).Stdout
}

// podOf does as the Job controller: it makes the pod of one index from the template that the server stored.
func (s *apiServer) podOf(manifest string, index int) (job storedJob, pod string) {
	s.Must(json.Unmarshal([]byte(s.create(jobsPath, manifest)), &job))
	var template struct {
		Metadata struct {
			GenerateName string            `json:"generateName"`
			Annotations  map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec json.RawMessage `json:"spec"`
	}
	s.Must(json.Unmarshal(job.Spec.Template, &template))
	template.Metadata.GenerateName = "pod-"
	template.Metadata.Annotations["batch.kubernetes.io/job-completion-index"] = fmt.Sprint(index)
	text, err := json.Marshal(template)
	s.Must(err)
	// JSON may hold these as they are, and YAML may not.
	return job, strings.NewReplacer("\u0085", `\u0085`, "\x7f", `\u007f`).Replace(string(text))
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	s := startAPIServer(t, e.Lab)
	s.namespace("privileged")
	s.namespace("restricted")
	e.Setenv("KEY", keyValue)
	e.Internet.Handle("api.example.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "right key:", r.Header.Get("Authorization") == "Bearer "+keyValue)
	}))
	e.Internet.Handle("other.org", http.NotFoundHandler())
	n := node{engine: e, t: t, secrets: map[string]string{"keys/KEY": keyValue, "keys/REGION": "north"}}

	theServerIsStrict(s)
	aPodHoldsThePolicy(t, s, n)
	textStaysText(s, n)
	aClaimHoldsTheProject(s, n)
	aPodWithTheContainerBackend(s, n)
}

func theServerIsStrict(s *apiServer) {
	manifest := s.render("--backend=container", "--", "true")
	s.refuses(jobsPath, strings.Replace(manifest, "hostUsers:", "hostUser:", 1), "unknown field")
	s.refuses(jobsPath, strings.Replace(manifest, "hostUsers: false", "hostUsers: true", 1), "procMount")
	s.create(jobsPath, manifest)
	s.create(jobsPath, s.render("--json", "--job-name", "123", "--image", "registry.example.com/tools:1", "--memory", "100000000"))
	s.create(jobsPath, s.render("--count", "100000", "--job-name", strings.Repeat("n", 57), "--pod-claim", "no", "--", "true"))
}

func aPodHoldsThePolicy(t *testing.T, s *apiServer, n node) {
	policy := s.Write("~/policy.toml", `mode = "workspace-write"
files.hide = [".env", "~/.ssh"]
internet.hosts = ["api.example.com"]
secrets.KEY = ["api.example.com"]
env.pass = ["REGION", "UNSET"]
limits = {memory = "1.5G", cpus = 0.5, timeout = "10m"}
`)
	const script = `echo "$JOB_COMPLETION_INDEX of $JOB_COMPLETION_COUNT in $REGION, ${UNSET-unset}"
		touch result && echo wrote
		curl -fsS -H "Authorization: Bearer $KEY" https://api.example.com
		env; touch .env/x || echo hidden; cat /etc/lnk-job/sandbox.toml; curl -fsS https://other.org; exit 7`
	job, manifest := s.podOf(s.render("--sandbox-file", policy, "--job-name=work", "--count=5", "--parallel=2", "--pod-secret=keys", "--", "sh", "-c", script), 3)
	assert.Equal(t, fmt.Sprint(job.Spec.CompletionMode, job.Spec.Completions, job.Spec.Parallelism), "Indexed5 2")
	stored := s.create(podsPath, manifest)
	if !strings.Contains(stored, `"requests":{"cpu":"500m","memory":"1536Mi"}`) || strings.Contains(stored, "serviceAccountToken") {
		t.Errorf("the pod lacks its limits, or has a token: %s", stored)
	}
	n.run(stored).Exits(7).Says("3 of 5 in north, unset\nwrote\nright key: true\n", "KEY=lnk_", "hidden\n", "--internet-host other.org").Omits(keyValue, "user namespaces")
	if got := s.Internet.Requests(); len(got) != 1 {
		t.Errorf("the internet saw %v", got)
	}
}

func textStaysText(s *apiServer, n node) {
	words := []string{"$(KEY)", "$$(KEY)", "$$", "$", "$(", "no", "1_0", "0o7", "~", "", " a ", "a: b # c", "\n\t- x\n---\n", `"'\`, "é\u0085\u2028\ufeff😀\x1b\x7f", "version = 1\n x\n", "--help"}
	value := strings.Join(words, " ")
	args := []string{"--job-name=text", "--pod-secret=keys", "--secret=KEY@api.example.com", "--env=TEXT=" + value, "--", "sh", "-c", `printf '<%s>' "$TEXT" "$@"`, "sh"}
	_, manifest := s.podOf(s.render(append(args, words...)...), 0)
	n.run(s.create(podsPath, manifest)).OK().Prints("<" + value + "><" + strings.Join(words, "><") + ">")
}

func aClaimHoldsTheProject(s *apiServer, n node) {
	volume := s.TempDir()
	s.Write(volume+"/input", "data")
	s.Mkdir(volume + "/out")
	// As on a new block volume, all belongs to the pod's root.
	s.AsRoot("chown", "-R", "0:0", volume).Run().OK()
	n.claims = map[string]string{"project": volume}
	_, manifest := s.podOf(s.render("--job-name=claim", "--pod-claim=project", "--mode=read-only", "--write=out", "--",
		"sh", "-c", "cat input > out/$JOB_COMPLETION_INDEX; echo changed > input"), 0)
	stored := s.create(podsPath, manifest)
	n.run(strings.Replace(stored, `"fsGroup":65532`, `"fsGroup":0`, 1)).Fails().Says("out/0: Permission denied")
	n.run(stored).Fails().Says("Read-only")
	s.Run("cat", volume+"/input", volume+"/out/0").OK().Prints("datadata")
}

func aPodWithTheContainerBackend(s *apiServer, n node) {
	_, full := s.podOf(s.render("--job-name=full", "--backend=container", "--", "sh", "-c", "touch file && echo $PPID"), 0)
	s.refuses(podsPath, full, "seccompProfile")
	stored := s.create(fullPodsPath, full)
	n.run(stored).OK().Prints("1")
	n.run(strings.Replace(stored, `"procMount":"Unmasked"`, `"procMount":"Default"`, 1)).Exits(125).Says("this pod (a masked /proc)", "procMount: Unmasked")

	s.Write("seccomp/lnk.json", s.Lnk("doctor", "profile", "kubelet").OK().Omits("includes", `"bpf"`, "init_module").Stdout)
	_, manifest := s.podOf(s.render("--job-name=profile", "--pod-seccomp=lnk.json", "--pod-apparmor=lnk", "--mode=read-only", "--",
		"sh", "-c", "touch file || echo held"), 0)
	n.run(s.create(fullPodsPath, manifest)).OK().Prints("held")
}

func TestRenderRefusesWhatIsNotForAJob(t *testing.T) {
	l := lab.Start(t)
	const render = "lnk sandbox render --format kubernetes "
	l.Sh(render+"--os linux -- true").OK().Says("kind: Job", "--pod-image", "--pod-claim")
	l.Sh(render + `-- "$PWD/run.sh"`).OK().Says("in a pod the project is at /workspace")
	l.Sh(render + "--image dev --no-entrypoint -- true").OK().Says("--no-entrypoint")
	l.Sh("lnk sandbox render --count 2 -- true").Exits(2).Prints("").Says("--format kubernetes")
	l.Sh(render + "--os macos -- true").Exits(2).Prints("").Says("Linux")
	l.Sh(render + "--agent main -- true").Exits(2).Prints("").Says("--sandbox-file")
	l.Sh(render+"--port 5432 -- true").Exits(1).Prints("").Says("--port 5432", "--leave-out-local")

	l.Write("sandbox.toml", "mode = 'read-only'\ninternet.hosts = ['example.com']\n")
	if manifest := l.Sh(render + "-- true").OK().Says("left out").Stdout; strings.Contains(manifest, "example.com") {
		t.Errorf("an untrusted file opened a host:\n%s", manifest)
	}
	l.GitInit(".")
	l.Write("sandbox.toml", "files.write = ['src']\n")
	l.Sh(render+"--pod-claim data -- true").Exits(1).Prints("").Says("could open more in a pod", "lnk sandbox trust")
	l.Write("sandbox.toml", "files.write = ['.', '.git/hooks']\n")
	if manifest := l.Sh(render + "--pod-claim data -- true").OK().Says("left out").Stdout; strings.Contains(manifest, "hooks") {
		t.Errorf("an untrusted file opened the hooks:\n%s", manifest)
	}
	l.Sh(render + "--pod-claim data --sandbox-file sandbox.toml -- true").OK().Says("/workspace/.git/hooks")
}
