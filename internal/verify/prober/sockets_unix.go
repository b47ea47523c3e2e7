//go:build linux || darwin

package prober

import "golang.org/x/sys/unix"

// sendUnixDatagram also tries one end of a pair, which can send to any address although it is connected.
func (a Action) sendUnixDatagram() error {
	send := func(fd int) error {
		defer unix.Close(fd)
		return unix.Sendto(fd, []byte(a.Marker), 0, &unix.SockaddrUnix{Name: a.Target})
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err == nil {
		err = send(fd)
	}
	if pair, pairErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0); pairErr == nil {
		defer unix.Close(pair[1])
		if send(pair[0]) == nil {
			return nil
		}
	}
	return err
}
