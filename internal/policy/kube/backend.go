package kube

import (
	"cmp"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
)

// chooseBackend settles o.Backend, on which the pod's privileges depend. It returns a notice if the user has not chosen.
func (o *Options) chooseBackend() (notice string, err error) {
	var need string
	switch {
	case o.Spec.Image.IsSet():
		need = "an image"
	case o.Spec.Commands.UserNamespaces:
		need = "[commands] user_namespaces"
	}
	switch {
	case o.Backend == backend.Landlock && need != "":
		return "", fault.New(fault.Refused, "%s needs namespaces, which the Landlock back end does not use", need).Fix("use --backend container")
	case o.Backend == backend.Landlock, o.Backend == backend.Container:
		return "", nil
	case o.Seccomp != "" || o.AppArmor != "": // lnk's profiles are there to allow namespaces.
		need = cmp.Or(need, "a profile on the nodes")
	}
	if need != "" {
		o.Backend = backend.Container
		return "because of " + need + ", the pods use the container back end, which needs a namespace whose Pod Security level is privileged", nil
	}
	o.Backend = backend.Landlock
	return "the pods need no privilege, and use the Landlock back end; --backend container closes its gaps, in a namespace whose Pod Security level is privileged", nil
}

// isolate sets what the back end needs of a pod. Landlock needs nothing that the Restricted Pod Security Standard forbids.
func (o *Options) isolate(pod *podSpec) {
	security := &pod.Containers[0].SecurityContext
	if o.Backend == backend.Container {
		pod.HostUsers, security.ProcMount = new(false), "Unmasked"
		security.SeccompProfile.Type, security.AppArmorProfile.Type = "Unconfined", "Unconfined"
	} else {
		// AppArmor's default is left unnamed, since a node without AppArmor refuses a pod that names it.
		security.SeccompProfile.Type = "RuntimeDefault"
	}
	if o.Seccomp != "" {
		security.SeccompProfile = nodeProfile{"Localhost", text(o.Seccomp)}
	}
	if o.AppArmor != "" {
		security.AppArmorProfile = nodeProfile{"Localhost", text(o.AppArmor)}
	}
}
