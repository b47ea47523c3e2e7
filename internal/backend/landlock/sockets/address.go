//go:build linux

package sockets

import (
	"encoding/binary"
	"net/netip"
	"slices"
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

// addressOf returns an endpoint as a socket of that family has it.
func addressOf(family int, endpoint netip.AddrPort) address {
	a := binary.BigEndian.AppendUint16(addressOfFamily(uint16(family)), endpoint.Port())
	if family == unix.AF_INET {
		return slices.Concat(a, endpoint.Addr().AsSlice(), make([]byte, 8))
	}
	ip, unused := endpoint.Addr().As16(), make([]byte, 4)
	return slices.Concat(a, unused, ip[:], unused)
}

// endpoint gives an IPv4 address as such, even if it came as an IPv6 one.
func (a address) endpoint() (netip.AddrPort, error) {
	const withoutScope = unix.SizeofSockaddrInet6 - 4
	switch family := a.family(); {
	case family == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(a[4:])), binary.BigEndian.Uint16(a[2:])), nil
	case family == unix.AF_INET6 && len(a) >= withoutScope:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(a[8:])).Unmap(), binary.BigEndian.Uint16(a[2:])), nil
	case family == unix.AF_INET || family == unix.AF_INET6:
		return netip.AddrPort{}, unix.EINVAL
	}
	return netip.AddrPort{}, unix.EAFNOSUPPORT
}

// endpointFor is endpoint for a socket that takes only its own family.
func (a address) endpointFor(k *socket) (netip.AddrPort, error) {
	if a.family() != k.family {
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return a.endpoint()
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

// ownAddresses are the sandbox's further addresses. With loopback's alone, getaddrinfo finds no family in use.
func ownAddresses() (v4, v6 netip.Addr) {
	return netip.AddrFrom4([4]byte{198, 18, 0, 1}), netip.AddrFrom16([16]byte{0xfd, 0, 0x6c, 0x6e, 0, 0x6b, 15: 1})
}

func isOwn(ip netip.Addr) bool {
	v4, v6 := ownAddresses()
	return ip.IsLoopback() || ip.IsUnspecified() || ip == v4 || ip == v6
}

func isLocalhost(ip netip.Addr) bool { return ip == localhost() || ip == netip.IPv6Loopback() }

// inFamilyOf returns whichever of two addresses is of ip's family.
func inFamilyOf(ip, v4, v6 netip.Addr) netip.Addr {
	if ip.Is4() {
		return v4
	}
	return v6
}

func unspecified(family int) netip.Addr {
	if family == unix.AF_INET {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// sourceFor returns the address that a client has when it connects to ip.
func sourceFor(ip netip.Addr) netip.Addr {
	if ip.IsLoopback() || ip.IsUnspecified() {
		return inFamilyOf(ip, localhost(), netip.IPv6Loopback())
	}
	v4, v6 := ownAddresses()
	return inFamilyOf(ip, v4, v6)
}
