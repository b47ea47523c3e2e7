package linux

import (
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/host/device"
	"github.com/lnk-sandbox/lnk/oci"
)

// checkDevices repeats the survey's check, since a bundle may have been edited, or made when the path led to another device.
func checkDevices(config *oci.Config) error {
	for _, granted := range config.Runtime.Linux.Devices {
		found, refusal := device.Check(granted.Path)
		if refusal != nil {
			return fault.New(fault.InvalidSpec, "%s", refusal.Cause).Fix("%s", refusal.Remedy)
		}
		if found != granted {
			return fault.New(fault.InvalidSpec, "%s is not the device that config.json names", granted.Path).Fix("render the bundle again")
		}
	}
	return nil
}

func deviceGaps(config *oci.Config) []backend.Gap {
	var paths []string
	for _, granted := range config.Runtime.Linux.Devices {
		paths = append(paths, granted.Path)
	}
	if len(paths) == 0 {
		return nil
	}
	text := "nothing filters what it asks of the driver of " + strings.Join(paths, ", ") + ", and a flaw in that driver could let it out"
	return []backend.Gap{{ID: backend.GapDeviceDriver, Text: text}}
}
