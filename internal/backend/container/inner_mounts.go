//go:build linux

package container

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/oci"
)

// addInnerMounts adds the mounts that only the sandbox's own mount namespace can receive.
// With no broker, these include a read-only one on each protected path that exists.
func addInnerMounts(config *oci.Config, pid int, brokered bool) error {
	devices := ownedDevices(config)
	if len(devices) == 0 && brokered {
		return nil
	}
	return inMountNamespace(pid, func() error {
		if err := makeDevicesReadOnly(devices); err != nil || brokered {
			return err
		}
		// From the deepest path up, so that each new mount copies those beneath it.
		protected := slices.Sorted(slices.Values(slices.Concat(config.Runtime.Linux.ReadonlyPaths, config.Policy.Files.Links)))
		for _, name := range slices.Backward(protected) {
			if err := mountReadOnly(name); err != nil {
				return fmt.Errorf("can't keep %s read-only: %w", name, err)
			}
		}
		return nil
	})
}

// inMountNamespace runs do on a thread in a process's mount namespace. The thread ends with it.
func inMountNamespace(pid int, do func() error) error {
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}
	defer mounts.Close()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(mounts.Fd()), unix.CLONE_NEWNS))
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}
