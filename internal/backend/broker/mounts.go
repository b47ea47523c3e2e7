//go:build linux

package broker

import (
	"os"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/oci"
)

// MountsBeside returns the mounts that a sandbox with a broker needs. It leaves out those whose job the broker does.
// They would keep git from replacing a file or renaming across a folder, and a mount that hides a file is detached when the user saves that file.
func MountsBeside(config *oci.Config) []specs.Mount {
	var kept []specs.Mount
	view := config.View()
	accessAbove := func(name string) oci.Access {
		for _, above := range slices.Backward(kept) {
			if abspath.Within(name, above.Destination) {
				return oci.MountAccess(above)
			}
		}
		return oci.None
	}
	for _, m := range config.Runtime.Mounts {
		access := oci.MountAccess(m)
		onlyBlocksRename := access == oci.Write && m.Source == m.Destination && m.Destination != config.Policy.Files.PersistentHome &&
			view.At(path.Dir(m.Destination)) == oci.Write
		hidesFile := access == oci.Hide && slices.Contains(config.Policy.Files.Hide, m.Destination) && isReachedOnlyByOpen(m.Destination)
		if !onlyBlocksRename && !hidesFile || accessAbove(m.Destination) != oci.Write {
			kept = append(kept, m)
		}
	}
	return kept
}

// isReachedOnlyByOpen reports whether a file gives away nothing unless it is opened. The broker does not see an execve or a connect.
func isReachedOnlyByOpen(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 == 0
}
