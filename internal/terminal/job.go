//go:build linux || darwin

package terminal

import "syscall"

// Follow does for this process what a stop by signal means for the command. The
// caller then continues the command, and if told to, first makes it its
// terminal's foreground job. r may be nil.
func (r *Relay) Follow(signal syscall.Signal) (foreground bool) {
	if r == nil {
		StopSelf(false)
		return false
	}
	wantsKeys := signal == syscall.SIGTTIN || signal == syscall.SIGTTOU
	if !wantsKeys || !r.Foreground() {
		r.Suspend()
	}
	if wantsKeys {
		r.Want()
	}
	return wantsKeys
}
