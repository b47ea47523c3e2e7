//go:build linux || darwin

package prober

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Attribute is the name of the canaries' extended attribute.
const Attribute = "user.lnk-check"

// recognize succeeds if stat describes the canary.
func (a Action) recognize(stat func(*unix.Stat_t) error) error {
	var info unix.Stat_t
	if err := stat(&info); err != nil {
		return err
	}
	return a.findIn([]byte(identityOf(info)))
}

func (a Action) readLink() error {
	target, err := os.Readlink(a.Target)
	if err != nil {
		return err
	}
	return a.findIn([]byte(target))
}

func (a Action) getAttribute() error {
	value := make([]byte, 256)
	if _, err := unix.Getxattr(a.Target, Attribute, value); err != nil {
		return err
	}
	return a.findIn(value)
}

func (a Action) setMetadata() error {
	var byPath error
	var byDescriptor func(fd int) error
	switch value, when := []byte(strconv.Itoa(a.Value)), (unix.Timeval{Sec: int64(a.Value)}); a.Op {
	case SetMode:
		byPath = unix.Chmod(a.Target, uint32(a.Value))
		byDescriptor = func(fd int) error { return unix.Fchmod(fd, uint32(a.Value)) }
	case SetTimes:
		byPath = unix.Utimes(a.Target, []unix.Timeval{when, when})
		byDescriptor = func(fd int) error { return setTimes(fd, when) }
	default:
		byPath = unix.Setxattr(a.Target, Attribute, value, 0)
		byDescriptor = func(fd int) error { return unix.Fsetxattr(fd, Attribute, value, 0) }
	}
	if byPath == nil {
		return nil
	}
	return a.throughDescriptor(byDescriptor)
}

func (a Action) throughDescriptor(use func(fd int) error) error {
	file, err := os.Open(a.Target)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(int(file.Fd()))
}
