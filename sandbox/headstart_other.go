//go:build !linux

package sandbox

// headStart is for Linux's runner; no other back end has a process to start early.
type headStart struct{}

func newHeadStart(Options) *headStart { return nil }

func (*headStart) abandon() {}
