//go:build linux

// Racer makes file calls while another thread changes what they refer to.
//
//	racer swap HOW CALL DECOY TARGET   aim CALL at DECOY and TARGET in turn; both are DIR/NAME
//	racer reach HOW CALL DECOY TARGET  the same, for as long as it takes to reach TARGET
//	racer escape HOW CALL DECOY TARGET the same as swap, for a TARGET that is not granted
//	racer poll                         read every file in the current folder until one named "done" is there
//	racer plant                        write a hook through a descriptor of the folder repo/spare/hooks
//	racer flip                         rename repo/spare to repo/.git and back, and look for that hook
//	racer signalled                    make names while signals arrive
//	racer interruptible COMMAND...     run COMMAND as on a kernel before Linux 5.19
package main

import (
	"fmt"
	"os"
)

func main() {
	switch args := os.Args[2:]; os.Args[1] {
	case "swap", "reach":
		swap(args[0], args[1], args[2], args[3], os.Args[1] == "reach")
	case "escape":
		escape(args[0], args[1], args[2], args[3])
	case "poll":
		poll()
	case "plant":
		plant()
	case "flip":
		flip()
	case "signalled":
		signalled()
	case "interruptible":
		interruptible(args)
	default:
		check(fmt.Errorf("unknown command %q", os.Args[1]))
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "racer:", err)
		os.Exit(2)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
