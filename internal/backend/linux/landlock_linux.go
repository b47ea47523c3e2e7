package linux

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// refuseForLandlock refuses what only namespaces can provide.
func (r *runner) refuseForLandlock(config *oci.Config) error {
	var what string
	switch policy := config.Policy; {
	case policy.Image != (oci.ImagePolicy{}) || filepath.Base(config.Runtime.Root.Path) != oci.RootName: // A bundle has its whole path.
		what = "an image"
	case policy.Commands.UserNamespaces:
		what = "[commands] user_namespaces"
	}
	for _, mount := range config.Runtime.Mounts {
		if oci.MountAccess(mount) == oci.Write && mount.Source != mount.Destination {
			what = "a writable folder at another path than its own, as " + sanitize.Word(mount.Destination) + " is,"
		}
	}
	if what == "" {
		return nil
	}
	return needsNamespaces(what, r.noContainer)
}

// needsNamespaces is the refusal of what. noContainer is nil if the Landlock back end was asked for.
func needsNamespaces(what string, noContainer error) error {
	if noContainer == nil {
		return fault.New(fault.CannotConfine, "%s needs namespaces, which the Landlock back end does not use", what).Fix("use --backend container")
	}
	cause, remedy := split(noContainer)
	return fault.New(fault.CannotConfine, "%s needs the container back end, and %s", what, cause).Fix("%s", remedy)
}

// landlockGaps returns the gaps that a sandbox has with the Landlock back end.
func landlockGaps(config *oci.Config) []backend.Gap {
	gaps := []backend.Gap{{ID: backend.GapPathsExist, Text: "it can learn which paths and processes exist outside it, though not what they contain"}}
	if config.Policy.Network.Mode != spec.NetworkHost {
		gaps = append(gaps, backend.Gap{ID: backend.GapOnlyTCP, Text: "its own servers can use only TCP and Unix stream sockets, and not UDP or other datagrams"})
	}
	table := view.TableOf(config, broker.MountsBeside(config), "", "")
	if split := table.Runnable(config.Policy.Files.Hide).Split; len(split) > 0 {
		for i, dir := range split {
			split[i] = sanitize.Word(dir)
		}
		text := fmt.Sprintf("a program in a new file or folder of %s can start only in the next run, since a hidden program is in there too", strings.Join(split, ", "))
		gaps = append(gaps, backend.Gap{ID: backend.GapNewProgram, Text: text})
	}
	return gaps
}
