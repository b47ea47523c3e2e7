//go:build linux

package sockets

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
)

var order = binary.NativeEndian

const (
	familySize     = 2
	lengthSize     = 4
	maxAddressSize = 128
)

// address is a struct sockaddr.
type address []byte

// socketAndAddress reads the arguments of bind or connect.
func socketAndAddress(c trap.Caller) (inode uint64, a address, err error) {
	if inode, err = c.SocketAt(c.Int(0)); err == nil {
		a, err = readAddress(c, c.Arg(1), c.Int(2))
	}
	return inode, a, err
}

func readAddress(c trap.Caller, at uint64, size int) (address, error) {
	if size < familySize || size > maxAddressSize {
		return nil, unix.EINVAL
	}
	return c.Read(at, size)
}

func (a address) family() int { return int(order.Uint16(a)) }

func addressOfFamily(family uint16) address { return order.AppendUint16(nil, family) }

func addressOf(endpoint netip.AddrPort) address {
	a := append(binary.BigEndian.AppendUint16(addressOfFamily(unix.AF_INET), endpoint.Port()), endpoint.Addr().AsSlice()...)
	return append(a, make([]byte, unix.SizeofSockaddrInet4-len(a))...)
}

func (a address) endpoint() (netip.AddrPort, error) {
	switch {
	case len(a) < unix.SizeofSockaddrInet4:
		return netip.AddrPort{}, unix.EINVAL
	case a.family() != unix.AF_INET:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:])), nil
}

func (a address) bind(fd int) error { return a.pass(unix.SYS_BIND, fd) }

func (a address) connect(fd int) error { return a.pass(unix.SYS_CONNECT, fd) }

func (a address) pass(call uintptr, fd int) error {
	for {
		switch _, _, errno := unix.Syscall(call, uintptr(fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

// writeTo ends a call that has a buffer for an address, and a pointer to that buffer's size.
func (a address) writeTo(c trap.Caller, buffer, length uint64) error {
	room, err := c.Read(length, lengthSize)
	if err != nil {
		return err
	}
	size := int(int32(order.Uint32(room)))
	if size < 0 {
		return unix.EINVAL
	}
	if err := c.Write(buffer, a[:min(size, len(a))]); err != nil {
		return err
	}
	return c.Write(length, order.AppendUint32(nil, uint32(len(a))))
}

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// ownAddress is the sandbox's second address. With loopback's alone, getaddrinfo finds no family in use.
func ownAddress() netip.Addr { return netip.AddrFrom4([4]byte{198, 18, 0, 1}) }

func isOwn(ip netip.Addr) bool { return ip.IsLoopback() || ip.IsUnspecified() || ip == ownAddress() }

// sourceFor returns the address that a client has when it connects to ip.
func sourceFor(ip netip.Addr) netip.Addr {
	if ip.IsLoopback() || ip.IsUnspecified() {
		return localhost()
	}
	return ownAddress()
}
