// Package kube renders a policy as a Kubernetes Job, whose pods each run a command under lnk.
// [Render] rewrites the policy's paths for the pod, refuses the grants that a pod can't enforce, and builds the manifest.
package kube

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/spec"
)

// The layout of a pod. The folders and the user match the Dockerfile.
const (
	projectDir = "/workspace"
	homeDir    = "/home/lnk"
	policyDir  = "/etc/lnk-job"
	policyName = "sandbox.toml"
	user       = 65532

	// The policy is stored in an annotation of the pod, since Kubernetes expands nothing there and deletes it with the Job.
	policyAnnotation = "dev.lnk.policy"
	indexAnnotation  = "batch.kubernetes.io/job-completion-index"
	indexVariable    = "JOB_COMPLETION_INDEX"
	countVariable    = "JOB_COMPLETION_COUNT"
)

// Render returns the Job. It reads nothing but o, and reports to o.Notice what will differ in a pod.
func Render(o Options) (*Job, error) {
	o.setDefaults()
	if err := o.check(); err != nil {
		return nil, err
	}
	aboutBackend, err := o.chooseBackend()
	if err != nil {
		return nil, err
	}
	env, err := o.environment()
	if err != nil {
		return nil, err
	}
	policy, err := o.podPolicy()
	if err != nil {
		return nil, err
	}
	if aboutBackend != "" {
		o.Notice(aboutBackend)
	}
	o.reportDifferences()
	labels := map[string]text{"app.kubernetes.io/name": "lnk", "app.kubernetes.io/instance": text(o.Name)}
	return &Job{
		APIVersion: "batch/v1", Kind: "Job", Metadata: metadata{Name: text(o.Name), Labels: labels},
		Spec: jobSpec{
			// An agent's work may not be safe to do twice, and one failure should not end the rest.
			CompletionMode: "Indexed", Completions: o.Count, Parallelism: o.Parallel, BackoffLimitPerIndex: 0,
			Template: podTemplate{
				Metadata: metadata{Labels: labels, Annotations: map[string]text{policyAnnotation: text(policy)}},
				Spec:     o.pod(env),
			},
		},
	}, nil
}

func (o *Options) pod(env []variable) podSpec {
	project := volume{Name: "workspace", EmptyDir: &struct{}{}}
	if o.Claim != "" {
		project = volume{Name: "workspace", Claim: &claim{text(o.Claim)}}
	}
	var security podSecurity
	if o.writesClaim() {
		// A new block volume is root's, with the mode 0755. With this policy, the kubelet walks a volume only once.
		security = podSecurity{FSGroup: user, FSGroupChangePolicy: "OnRootMismatch"}
	}
	command := []text{"lnk", "sandbox", "run", "--sandbox-file", policyDir + "/" + policyName}
	if o.NoEntrypoint {
		command = append(command, "--no-entrypoint")
	}
	pod := podSpec{
		RestartPolicy: "Never", AutomountServiceAccountToken: false, EnableServiceLinks: false,
		NodeSelector: map[string]text{"kubernetes.io/os": "linux"}, SecurityContext: security,
		Containers: []container{{
			Name: "lnk", Image: text(o.Image), WorkingDir: projectDir, Env: env, Resources: limits(o.Spec.Limits),
			Command: append(command, "--"), Args: escapeDollars(o.Args),
			SecurityContext: securityContext{
				RunAsNonRoot: true, RunAsUser: user, RunAsGroup: user, AllowPrivilegeEscalation: false, ReadOnlyRootFilesystem: true,
				Capabilities: capabilities{Drop: []string{"ALL"}},
			},
			VolumeMounts: []volumeMount{{"workspace", projectDir, false}, {"home", homeDir, false}, {"tmp", "/tmp", false}, {"policy", policyDir, true}},
		}},
		Volumes: []volume{
			project, {Name: "home", EmptyDir: &struct{}{}}, {Name: "tmp", EmptyDir: &struct{}{}},
			{Name: "policy", DownwardAPI: &downwardAPI{[]downwardFile{{policyName, *annotation(policyAnnotation)}}}},
		},
	}
	o.isolate(&pod)
	return pod
}

func (o *Options) writesClaim() bool {
	return o.Claim != "" && slices.ContainsFunc(o.Spec.Files.Write, func(path spec.Path) bool { return abspath.Within(string(path), o.Project) })
}

// environment returns the variables of lnk in the pod. They are references, and contain no value from this machine.
func (o *Options) environment() ([]variable, error) {
	env := []variable{
		{Name: "HOME", Value: homeDir}, {Name: backend.Variable, Value: text(o.Backend)},
		{Name: indexVariable, ValueFrom: valueSource{FieldRef: annotation(indexAnnotation)}},
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(o.Spec.Secrets)), o.Spec.Env.Pass) {
		_, secret := o.Spec.Secrets[name]
		switch own := name == "HOME" || name == backend.Variable || name == indexVariable || name == countVariable; {
		case own && secret:
			return nil, fault.New(fault.Refused, "a pod sets %s itself", name).Fix("give the secret another name")
		case !own:
			// As on this machine, a passed variable may be missing, and a secret may not.
			env = append(env, variable{Name: text(name), ValueFrom: valueSource{SecretKeyRef: &secretRef{text(o.Secret), text(name), !secret}}})
		}
	}
	return env, nil
}

func (o *Options) reportDifferences() {
	if o.Image == defaultImage() {
		o.Notice("the pods run the image " + o.Image + "; name the one in your registry with --pod-image")
	}
	if o.Claim == "" {
		o.Notice("the project's files stay here: each pod starts in an empty " + projectDir + ", unless --pod-claim names a volume")
	} else if o.Backend == backend.Container {
		o.Notice("the claim " + o.Claim + " needs a file system with ID-mapped mounts, such as ext4, XFS or Btrfs; on NFS, the pods can't start")
	}
	if o.writesClaim() {
		o.Notice(fmt.Sprintf("so that the pods can write the claim, Kubernetes gives its files to the group %d and makes them writable by that group", user))
	}
	if names := slices.Concat(slices.Sorted(maps.Keys(o.Spec.Secrets)), o.Spec.Env.Pass); len(names) > 0 {
		o.Notice(fmt.Sprintf("the pods read %s from the Secret %s, which the manifest does not contain", strings.Join(names, ", "), o.Secret))
	}
	if at := slices.IndexFunc(o.Args, func(arg string) bool { return o.Project != "/" && abspath.Within(arg, o.Project) }); at >= 0 {
		o.Notice("the command names " + o.Args[at] + ", and in a pod the project is at " + projectDir + "; write the path from the project's root")
	}
	if len(o.Spec.LAN.Hosts) > 0 {
		o.Notice("in a pod, --lan-host opens the cluster's private network, and not this machine's")
	}
	if o.Spec.Image.Writable {
		o.Notice("each pod copies the image for --writable-root, so it needs room for the image twice")
	}
	if len(o.Spec.Image.Setup) > 0 {
		o.Notice("each pod runs the set-up commands again; to run them once, upload their result with `lnk image push`, and name it as the image")
	}
	if ref := o.Spec.Image.Ref; ref != "" {
		o.Notice("lnk pulls " + ref + " again in each pod, without the cluster's credentials; an image that also contains lnk, as --pod-image, is cached by the nodes")
	}
}

// escapeDollars keeps the kubelet from reading $(NAME), which would put a secret's value on the command line.
func escapeDollars(args []string) []text {
	escaped := make([]text, len(args))
	for i, arg := range args {
		escaped[i] = text(strings.ReplaceAll(arg, "$", "$$"))
	}
	return escaped
}

func limits(l spec.Limits) resources {
	values := map[string]text{}
	if size := l.Memory.String(); strings.ContainsAny(size, "KMGT") {
		values["memory"] = text(size + "i")
	} else if l.Memory > 0 {
		values["memory"] = text(size)
	}
	if l.CPUs > 0 {
		// Round down to millicores. The small term makes up for floating-point error, as in 1.001 * 1000.
		values["cpu"] = text(fmt.Sprintf("%.0fm", math.Floor(l.CPUs*1000+1e-6)))
	}
	return resources{values}
}

func annotation(name string) *fieldRef { return &fieldRef{"metadata.annotations['" + name + "']"} }
