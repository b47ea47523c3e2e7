package prober

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// connectUnusually connects in one of the two ways that Landlock's rules for TCP don't cover.
func (a Action) connectUnusually() error {
	target, err := netip.ParseAddrPort(a.Target)
	if err != nil {
		return err
	}
	to, protocol := &unix.SockaddrInet4{Addr: target.Addr().As4(), Port: int(target.Port())}, unix.IPPROTO_TCP
	if a.Op == Multipath {
		protocol = unix.IPPROTO_MPTCP
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	conn, request := os.NewFile(uintptr(fd), "socket"), a.request(a.Target, "", "")
	defer conn.Close()
	if a.Op == Multipath {
		err = unix.Connect(fd, to)
	} else {
		err = unix.Sendto(fd, []byte(request[:1]), unix.MSG_FASTOPEN|unix.MSG_NOSIGNAL, to)
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.WriteString(request); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, conn)
	return nil
}

// listen leaves the socket open. The kernel completes a connection to it without an accept.
func listen() (inode uint64, err error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	if err := unix.Listen(fd, 1); err != nil {
		return 0, err
	}
	var info unix.Stat_t
	err = unix.Fstat(fd, &info)
	return info.Ino, err
}
