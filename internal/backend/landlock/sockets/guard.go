//go:build linux

package sockets

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	loopbackIndex = 1
	secretSize    = 16
	// ownTTL marks the packets of the sandbox's servers. No system has it by default.
	ownTTL = 213
)

// guard keeps the sandbox's TCP apart from the rest of the host's loopback, which it shares.
//
// A server inside gets only the connections whose first packet has the sandbox's secret, in an IP option. An ordinary user can't
// see other processes' packets, so only the broker can make those. A socket filter would be the plain way to check that, but recent
// kernels reserve those for root on TCP. So each server shares its port with a decoy, and the program that picks between them checks.
//
// A client takes the handshake only from a server with ownTTL. So it can't reach a server of the host that has got the port of one that has ended.
type guard struct {
	option  string
	program []unix.SockFilter
}

func newGuard() guard {
	const (
		recordRoute, optionHeader = 7, 3
		secretAt                  = 0xfff00000 + 20 + optionHeader // from SKF_NET_OFF, past the IP header
		words                     = secretSize / 4
		decoy, server             = 0, 1 // in the order in which they listen
	)
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // It never fails.
	// The option's pointer is past its end, so the kernel records nothing in it.
	option := slices.Concat([]byte{recordRoute, optionHeader + secretSize, optionHeader + secretSize + 1}, secret, []byte{0})
	var program []unix.SockFilter
	for i := range words {
		program = append(program, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: secretAt + 4*uint32(i)},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: binary.BigEndian.Uint32(secret[4*i:]), Jf: uint8(2*(words-i) - 1)})
	}
	const result = unix.BPF_RET | unix.BPF_K
	return guard{string(option), append(program, unix.SockFilter{Code: result, K: server}, unix.SockFilter{Code: result, K: decoy})}
}

// newTCPSocket returns a socket of the broker's own, which does not block.
func newTCPSocket(family int) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return -1, err
	}
	if err := pinToLoopback(fd); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

// allowIPv4 lets an IPv6 socket use IPv4, in which all of the sandbox's packets travel. It reports whether the caller had ruled that out.
func allowIPv4(fd, family int) (wasOnlyIPv6 bool) {
	if family != unix.AF_INET6 {
		return false
	}
	value, _ := unix.GetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY)
	_ = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 0) // If this fails, so does the bind or the connect.
	return value != 0
}

// pinToLoopback keeps a socket from every other interface. Without a capability, that can't be taken back.
func pinToLoopback(fd int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex))
}

// listen has a socket that is bound listen, and returns its decoy. Nobody accepts from that.
func (g guard) listen(fd, family, backlog int) (decoy int, err error) {
	const highestTTL = 255
	if decoy, err = newTCPSocket(family); err != nil {
		return -1, err
	}
	allowIPv4(decoy, family)
	program := unix.SockFprog{Len: uint16(len(g.program)), Filter: &g.program[0]}
	for _, step := range []func() error{
		func() error { return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TTL, ownTTL) },
		func() error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) },
		func() error { return unix.SetsockoptInt(decoy, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) },
		// With this, it does not even answer.
		func() error { return unix.SetsockoptInt(decoy, unix.SOL_IP, unix.IP_MINTTL, highestTTL) },
		func() error { return loopbackAddress(family, realPort(fd)).bind(decoy) },
		func() error { return unix.Listen(decoy, 0) },
		func() error {
			return unix.SetsockoptSockFprog(decoy, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &program)
		},
		func() error { return unix.Listen(fd, backlog) },
	} {
		if err := step(); err != nil {
			_ = unix.Close(decoy)
			return -1, err
		}
	}
	return decoy, nil
}

// startConnect starts to connect a socket that does not block to a port of the host's loopback. Call settle until that has an outcome.
func (g guard) startConnect(fd, family int, port uint16) error {
	allowIPv4(fd, family)
	// With the last option, the kernel would put the handshake off until the first write.
	if err := errors.Join(unix.SetsockoptString(fd, unix.SOL_IP, unix.IP_OPTIONS, g.option), unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_MINTTL, ownTTL),
		ignoreUnsupported(unix.SetsockoptInt(fd, unix.SOL_TCP, unix.TCP_FASTOPEN_CONNECT, 0))); err != nil {
		return err
	}
	if err := loopbackAddress(family, port).connect(fd); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return nil
}

func ignoreUnsupported(err error) error {
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return err
}

// settle waits for a handshake, which on loopback is over at once unless the server's queue is full. It returns EINPROGRESS if the time was not enough.
func settle(fd, milliseconds int) error {
	if !isWritable(fd, milliseconds) {
		return unix.EINPROGRESS
	}
	// If the server has reset the connection already, the first read or write says so.
	// The option would make each packet longer, and the kernel's own resets have the usual TTL.
	return errors.Join(unix.SetsockoptString(fd, unix.SOL_IP, unix.IP_OPTIONS, ""), unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_MINTTL, 0))
}

func isWritable(fd, milliseconds int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, milliseconds)
	return ready > 0
}
