package prober

import "golang.org/x/sys/unix"

func (a Action) performOnSystem() error {
	if a.Op != Arguments {
		return unknown(a.Op)
	}
	text, err := unix.SysctlRaw("kern.procargs2", a.Number)
	if err != nil {
		return err
	}
	return a.findIn(text)
}

func setTimes(fd int, when unix.Timeval) error { return unix.Futimes(fd, []unix.Timeval{when, when}) }

func listen() (uint64, error) { return 0, unknown(Listen) }
