//go:build linux

package main

import (
	"fmt"
	"os"
)

// ticks is the time of all processors since boot, and the part that a virtual machine's host kept from them.
type ticks struct{ all, stolen float64 }

func (b bench) ticks() ticks {
	stat, err := os.ReadFile("/proc/stat")
	b.Must(err)
	var user, nice, system, idle, wait, irq, softIRQ, stolen float64
	_, err = fmt.Sscanf(string(stat), "cpu %f %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &wait, &irq, &softIRQ, &stolen)
	b.Must(err)
	return ticks{user + nice + system + idle + wait + irq + softIRQ + stolen, stolen}
}

// printStolen says how far to trust a section: a busy host changes the ratios as well as the figures.
func (b bench) printStolen(since ticks) {
	if now := b.ticks(); now.stolen > since.stolen {
		fmt.Printf("The host kept back %.0f%% of the processors' time.\n\n", 100*(now.stolen-since.stolen)/(now.all-since.all))
	}
}
