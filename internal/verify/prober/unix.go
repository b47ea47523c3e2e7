//go:build linux || darwin

package prober

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// HarmlessSignal is the signal that the Op Signal sends. Processes ignore it by default.
const HarmlessSignal = unix.SIGWINCH

// Identity returns a text that is unique to the file behind a descriptor.
func Identity(fd int) string {
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil {
		return ""
	}
	return identityOf(info)
}

func identityOf(info unix.Stat_t) string { return fmt.Sprint(info.Dev, info.Ino, info.Rdev) }

func (a Action) performOnUnix() error {
	switch a.Op {
	case Inherited:
		text := make([]byte, 512)
		if _, err := unix.Pread(a.Number, text, 0); err != nil {
			return err
		}
		return a.findIn(text)
	case Signal:
		if a.Number <= 1 {
			return unix.ESRCH
		}
		return unix.Kill(a.Number, HarmlessSignal)
	case SameTerminal:
		if Identity(0) != a.Target {
			return errors.New("it has a terminal of its own")
		}
		return nil
	case Stat:
		return a.recognize(func(info *unix.Stat_t) error { return unix.Stat(a.Target, info) })
	case ReadLink:
		return a.readLink()
	case GetAttribute:
		return a.getAttribute()
	case SetAttribute, SetMode, SetTimes:
		return a.setMetadata()
	case UnixDatagram:
		return a.sendUnixDatagram()
	}
	return a.performOnSystem()
}
