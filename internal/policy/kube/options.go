package kube

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sibling"
	"github.com/lnk-sandbox/lnk/spec"
)

// maxCount is the most pods that Kubernetes lets an indexed Job run at once.
const maxCount = 100_000

// maxNameLength leaves room in a pod's host name, NAME-INDEX, for any index.
const maxNameLength = 63 - len("-99999")

// Options describe a Job.
type Options struct {
	// Spec is the policy for Linux, anchored at Project and Home on this machine.
	Spec          spec.Spec
	Project, Home string
	Args          []string
	// NoEntrypoint skips the entry point of the policy's image.
	NoEntrypoint bool
	// Untrusted is the Origin.Source of the grants from the project's file, if that is not trusted.
	Untrusted string
	// Count is the number of pods, of which Parallel run at once; 0 means all.
	Count, Parallel int
	// Name defaults to the project's.
	Name string
	// Image contains lnk. The default is lnk:VERSION.
	Image string
	// Secret names the Secret that stores the values of secrets and passed variables.
	Secret string
	// Claim, unless empty, names the PersistentVolumeClaim that contains the project.
	Claim string
	// Seccomp and AppArmor, unless empty, name profiles on the nodes.
	Seccomp, AppArmor string
	// Backend is the one in the pods. By default that is Landlock, which needs no privilege, unless the other options need the container.
	Backend backend.Name
	// LeaveOutLocal drops the grants that have no meaning in a pod, with a notice, instead of refusing them.
	LeaveOutLocal bool
	Notice        func(string)
}

func (o *Options) setDefaults() {
	if o.Parallel == 0 || o.Parallel > o.Count {
		o.Parallel = o.Count
	}
	if o.Name == "" {
		words := regexp.MustCompile(`[a-z0-9]+`).FindAllString(strings.ToLower(filepath.Base(o.Project)), -1)
		name := strings.Join(append([]string{"lnk"}, words...), "-")
		o.Name = strings.TrimRight(name[:min(len(name), maxNameLength)], "-")
	}
	o.Image = cmp.Or(o.Image, defaultImage())
}

func defaultImage() string { return "lnk:" + strings.ReplaceAll(sibling.Version, "+", "_") }

func (o *Options) check() error {
	const label = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	isObject := func(name string) bool { return len(name) <= 253 && matches(label+`(\.`+label+`)*`, name) }
	const objectRemedy = "use lower-case letters, digits, '-' and '.'"
	switch {
	case o.Count < 1 || o.Count > maxCount:
		return fault.New(fault.Usage, "--count %d is out of range", o.Count).Fix("use 1 to %d", maxCount)
	case o.Parallel < 1:
		return fault.New(fault.Usage, "--parallel %d is out of range", o.Parallel).Fix("use 1 or more, or leave it out")
	case len(o.Name) > maxNameLength || !matches(label, o.Name):
		return fault.New(fault.Usage, "--job-name %q is not a valid name for a Job", o.Name).Fix("use up to %d lower-case letters, digits and '-'", maxNameLength)
	case !isObject(o.Secret):
		return fault.New(fault.Usage, "--pod-secret %q is not a valid name for a Secret", o.Secret).Fix(objectRemedy)
	case o.Claim != "" && !isObject(o.Claim):
		return fault.New(fault.Usage, "--pod-claim %q is not a valid name for a claim", o.Claim).Fix(objectRemedy)
	case !matches(`[\w\[][\w.:/@\[\]-]*`, o.Image):
		return fault.New(fault.Usage, "--pod-image %q is not an image reference", o.Image).Fix("write one such as registry.example.com/lnk:1")
	case o.Seccomp != "" && (!matches(`[\w.][\w./-]*`, o.Seccomp) || strings.HasPrefix(o.Seccomp, "..") || path.Clean(o.Seccomp) != o.Seccomp):
		return fault.New(fault.Usage, "--pod-seccomp %q is not a file in the kubelet's seccomp folder", o.Seccomp).Fix("write a relative path, such as lnk.json")
	case o.AppArmor != "" && !matches(`[\w./-]+`, o.AppArmor):
		return fault.New(fault.Usage, "--pod-apparmor %q is not a profile name", o.AppArmor).Fix("lnk's own is called lnk")
	case len(o.Args) == 0 && (o.Spec.Image.Ref == "" || o.NoEntrypoint):
		return fault.New(fault.Usage, "the Job has no command").Fix("give it after --, as in `-- make test`")
	}
	for _, arg := range o.Args {
		if !utf8.ValidString(arg) {
			return fault.New(fault.Usage, "the argument %q is not UTF-8, as a manifest must be", arg).Fix("pass it in a file")
		}
	}
	return nil
}

func matches(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(text)
}
