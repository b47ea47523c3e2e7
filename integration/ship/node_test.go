//go:build linux

package ship_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// node stands in for a kubelet: it runs a pod's container under Podman, set up as the pod asks. It holds no limit on
// resources and loads no AppArmor profile.
type node struct {
	*engine
	t *testing.T
	// secrets holds values by SECRET/KEY.
	secrets map[string]string
	// claims holds the folder of each claim.
	claims map[string]string
}

type fieldRef struct{ FieldPath string }

type pod struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		HostUsers       *bool
		SecurityContext struct{ FSGroup int }
		Containers      []podContainer
		Volumes         []struct {
			Name                  string
			PersistentVolumeClaim struct{ ClaimName string }
			EmptyDir              *struct{}
			DownwardAPI           struct {
				Items []struct {
					Path     string
					FieldRef fieldRef
				}
			}
		}
	}
}

type podContainer struct {
	Command, Args []string
	WorkingDir    string
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef     *fieldRef
			SecretKeyRef *struct {
				Name, Key string
				Optional  bool
			}
		}
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	SecurityContext struct {
		RunAsUser, RunAsGroup                            int
		AllowPrivilegeEscalation, ReadOnlyRootFilesystem bool
		Capabilities                                     struct{ Drop []string }
		ProcMount                                        string
		SeccompProfile                                   struct{ Type, LocalhostProfile string }
	}
}

// rootOnNode is the id that the pod's root has on the node.
func (p pod) rootOnNode() int {
	if p.Spec.HostUsers != nil && !*p.Spec.HostUsers {
		return 1 << 20
	}
	return 0
}

func (n node) run(manifest string) *lab.Result {
	var p pod
	n.Must(json.Unmarshal([]byte(manifest), &p))
	c, env := p.Spec.Containers[0], n.environment(p)
	flags := slices.Concat(n.security(p), n.volumes(p), []string{"--workdir", c.WorkingDir, "--entrypoint", c.Command[0]})
	for name, value := range env {
		flags = append(flags, "--env", name+"="+value)
	}
	var args []string
	for _, arg := range slices.Concat(c.Command[1:], c.Args) {
		args = append(args, expand(arg, env))
	}
	return n.engine.run(flags, args...)
}

// expand reads $$ and $(NAME) as a kubelet does.
func expand(text string, env map[string]string) string {
	return regexp.MustCompile(`\$\$|\$\([^)]*\)`).ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		if value, ok := env[reference[2:len(reference)-1]]; ok {
			return value
		}
		return reference
	})
}

func (p pod) field(ref fieldRef) string {
	return p.Metadata.Annotations[strings.TrimSuffix(strings.TrimPrefix(ref.FieldPath, "metadata.annotations['"), "']")]
}

func (n node) environment(p pod) map[string]string {
	env := map[string]string{"KUBERNETES_SERVICE_HOST": "10.96.0.1"}
	for _, v := range p.Spec.Containers[0].Env {
		switch from := v.ValueFrom; {
		case from.FieldRef != nil:
			env[v.Name] = p.field(*from.FieldRef)
		case from.SecretKeyRef == nil:
			env[v.Name] = expand(v.Value, env)
		default:
			if value, ok := n.secrets[from.SecretKeyRef.Name+"/"+from.SecretKeyRef.Key]; ok {
				env[v.Name] = value
			} else if !from.SecretKeyRef.Optional {
				n.t.Fatalf("there is no secret %+v", from.SecretKeyRef)
			}
		}
	}
	return env
}

func (n node) security(p pod) []string {
	asked := p.Spec.Containers[0].SecurityContext
	flags := []string{"--passwd=false", "--read-only-tmpfs=false", fmt.Sprint("--read-only=", asked.ReadOnlyRootFilesystem),
		fmt.Sprintf("--user=%d:%d", asked.RunAsUser, asked.RunAsGroup), "--cap-drop", strings.Join(asked.Capabilities.Drop, ",")}
	if ids := fmt.Sprintf("0:%d:65536", p.rootOnNode()); p.rootOnNode() != 0 {
		flags = append(flags, "--uidmap", ids, "--gidmap", ids)
	}
	if asked.SeccompProfile.Type == "RuntimeDefault" {
		dockers, _ := n.dockersProfile()
		flags = append(flags, n.seccompFlag(dockers))
	}
	for option, wanted := range map[string]bool{
		"no-new-privileges":  !asked.AllowPrivilegeEscalation,
		"unmask=ALL":         asked.ProcMount == "Unmasked",
		"seccomp=unconfined": asked.SeccompProfile.Type == "Unconfined",
		"seccomp=" + n.Path("seccomp/"+asked.SeccompProfile.LocalhostProfile): asked.SeccompProfile.Type == "Localhost",
	} {
		if wanted {
			flags = append(flags, "--security-opt", option)
		}
	}
	return flags
}

// volumes are as a kubelet makes them: root's, open to all if empty, and with a projected file behind two links.
func (n node) volumes(p pod) (flags []string) {
	dirs := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim.ClaimName; claim != "" {
			dirs[volume.Name] = n.claims[claim]
			if group := p.Spec.SecurityContext.FSGroup; group != 0 {
				const regroup = `chgrp -R "$1" "$2" && chmod -R g+rwX "$2" && find "$2" -type d -exec chmod g+s {} +`
				n.AsRoot("sh", "-c", regroup, "sh", fmt.Sprint(p.rootOnNode()+group), n.claims[claim]).Run().OK()
			}
			continue
		}
		dir := n.TempDir()
		dirs[volume.Name] = dir
		n.Must(os.Chown(dir, p.rootOnNode(), p.rootOnNode()))
		if volume.EmptyDir != nil {
			n.Must(os.Chmod(dir, 0o777))
			continue
		}
		n.Must(os.Mkdir(filepath.Join(dir, "..1"), 0o755))
		n.Must(os.Symlink("..1", filepath.Join(dir, "..data")))
		for _, item := range volume.DownwardAPI.Items {
			n.Must(os.WriteFile(filepath.Join(dir, "..1", item.Path), []byte(p.field(item.FieldRef)), 0o644))
			n.Must(os.Symlink("..data/"+item.Path, filepath.Join(dir, item.Path)))
		}
	}
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		flags = append(flags, "--volume", dirs[mount.Name]+":"+mount.MountPath+map[bool]string{true: ":ro"}[mount.ReadOnly])
	}
	// The image of a company would trust its own authority, as this one must the lab's.
	return append(flags, "--volume", "/etc/ssl/certs/ca-certificates.crt:/etc/ssl/certs/ca-certificates.crt:ro")
}
