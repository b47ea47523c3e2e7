//go:build !linux && !darwin

package prober

import "syscall"

// HarmlessSignal is the signal that the Op Signal sends.
const HarmlessSignal = syscall.Signal(0)

// Identity returns a text that is unique to the file behind a descriptor.
func Identity(int) string { return "" }

func listen() (uint64, error) { return 0, unknown(Listen) }

func (a Action) performOnUnix() error { return unknown(a.Op) }
