package host

import (
	"slices"

	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/internal/host/device"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// addDevices checks and adds the granted devices.
func (s *surveyor) addDevices() error {
	for _, name := range s.Spec.Files.Devices {
		grant := spec.Grant{Key: spec.KeyDevices, Value: string(name), Origin: s.Spec.Origin(spec.KeyDevices, string(name))}
		if s.OS != spec.Linux {
			return refuse(grant, "leave it out, or move it to [files.linux]", "macOS can't enforce [files] devices")
		}
		paths := []string{grant.Value}
		if name == spec.GPU {
			if paths = device.GPUs(); len(paths) == 0 {
				return refuse(grant, "install its driver, or leave it out", "this machine has no GPU: there is no /dev/nvidia0, /dev/dri/renderD128 or the like")
			}
			s.addGPUFiles()
		}
		for _, path := range slices.DeleteFunc(paths, device.IsStandard) {
			found, refusal := device.Check(path)
			if refusal != nil {
				return refuse(grant, refusal.Remedy, "%s", refusal.Cause)
			}
			if !slices.Contains(s.Facts.Devices, found) {
				s.Facts.Devices = append(s.Facts.Devices, found)
			}
		}
	}
	return nil
}

func (s *surveyor) addGPUFiles() {
	for _, path := range device.GPUFacts() {
		s.exposeIfPresent(path)
	}
	if !s.WithImage {
		for _, path := range device.GPUSettings() {
			s.exposeIfPresent(path)
		}
		return
	}
	for _, path := range device.GPULibraries() {
		// The symlinks on the way are not the image's, so each name leads straight to its file.
		if found, ok := s.existing(path); ok && !s.isRedirected(found) {
			if s.add(found.entry(oci.Read)); found.path != path {
				s.Facts.Root.Links[path] = found.path
			}
		}
	}
}

// deviceRemedy is for a device that was granted as a file.
func deviceRemedy(path string) string {
	if _, refusal := device.Check(path); refusal != nil || device.IsStandard(path) {
		return "leave it out"
	}
	return "grant it with --device " + sanitize.Word(path)
}
