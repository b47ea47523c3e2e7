//go:build linux

package sockets

import (
	"bytes"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
)

// The sandbox sees one network interface, whatever the host has.
const (
	loopbackName  = "lo\x00"
	loopbackFlags = unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING
	loopbackMTU   = 65536
	hardwareSize  = 6
)

func loopbackNetworks() []netip.Prefix {
	v4, v6 := ownAddresses()
	return []netip.Prefix{netip.PrefixFrom(localhost(), 8), netip.PrefixFrom(v4, 32), netip.PrefixFrom(netip.IPv6Loopback(), 128), netip.PrefixFrom(v6, 128)}
}

func netlinkHeader(size uint32, kind, flags uint16, sequence, port uint32) []byte {
	header := order.AppendUint16(order.AppendUint16(order.AppendUint32(nil, size), kind), flags)
	return order.AppendUint32(order.AppendUint32(header, sequence), port)
}

func attribute(kind uint16, value []byte) []byte {
	data := append(order.AppendUint16(order.AppendUint16(nil, uint16(unix.SizeofRtAttr+len(value))), kind), value...)
	return append(data, make([]byte, -len(data)&3)...)
}

// answerNetlink returns the replies to a request for the interfaces or their addresses. Any other list is empty.
func answerNetlink(request []byte, port uint32) (replies [][]byte) {
	if len(request) <= unix.SizeofNlMsghdr {
		return nil
	}
	kind, flags, family := order.Uint16(request[4:]), order.Uint16(request[6:]), request[unix.SizeofNlMsghdr]
	add := func(kind, flags uint16, parts ...[]byte) {
		body := slices.Concat(parts...)
		replies = append(replies, append(netlinkHeader(uint32(unix.SizeofNlMsghdr+len(body)), kind, flags, order.Uint32(request[8:]), port), body...))
	}
	number := func(value int32) []byte { return order.AppendUint32(nil, uint32(value)) }
	switch {
	case flags&unix.NLM_F_DUMP == 0:
		add(unix.NLMSG_ERROR, 0, number(-int32(unix.EOPNOTSUPP)), request[:unix.SizeofNlMsghdr])
		return replies
	case kind == unix.RTM_GETLINK:
		add(unix.RTM_NEWLINK, unix.NLM_F_MULTI, order.AppendUint16([]byte{0, 0}, unix.ARPHRD_LOOPBACK), number(loopbackIndex), number(loopbackFlags), number(0),
			attribute(unix.IFLA_IFNAME, []byte(loopbackName)), attribute(unix.IFLA_MTU, number(loopbackMTU)), attribute(unix.IFLA_ADDRESS, make([]byte, hardwareSize)))
	case kind == unix.RTM_GETADDR:
		for _, network := range loopbackNetworks() {
			ip, its := network.Addr().AsSlice(), byte(unix.AF_INET6)
			if network.Addr().Is4() {
				its = unix.AF_INET
			}
			if family != its && (family == unix.AF_INET || family == unix.AF_INET6) {
				continue
			}
			add(unix.RTM_NEWADDR, unix.NLM_F_MULTI, []byte{its, byte(network.Bits()), unix.IFA_F_PERMANENT, unix.RT_SCOPE_HOST}, number(loopbackIndex),
				attribute(unix.IFA_ADDRESS, ip), attribute(unix.IFA_LOCAL, ip), attribute(unix.IFA_LABEL, []byte(loopbackName)))
		}
	}
	add(unix.NLMSG_DONE, unix.NLM_F_MULTI, number(0))
	return replies
}

// The ioctl requests that concern network interfaces, wireless ones included, and the size of their struct ifreq.
const (
	firstInterfaceRequest, lastInterfaceRequest = unix.SIOCGIFNAME, 0x8bff
	requestSize                                 = 40
)

func describeInterface(c trap.Caller) error {
	const unsentBytes = 0x894b // SIOCOUTQNSD, which concerns the socket
	request, at := c.Int(1), c.Arg(2)
	// The broker traps requests of its own too.
	if request == unsentBytes || request < firstInterfaceRequest || request > lastInterfaceRequest {
		return trap.ErrPassToKernel
	}
	if request == unix.SIOCGIFCONF {
		return listInterfaces(c, at)
	}
	asked, err := c.Read(at, requestSize)
	if err != nil {
		return err
	}
	if request == unix.SIOCGIFNAME && order.Uint32(asked[unix.IFNAMSIZ:]) == loopbackIndex {
		return c.Write(at, []byte(loopbackName))
	}
	if request == unix.SIOCGIFNAME || !bytes.HasPrefix(asked, []byte(loopbackName)) {
		return unix.ENODEV
	}
	inet := func(ip netip.Addr) []byte { return addressOf(unix.AF_INET, netip.AddrPortFrom(ip, 0)) }
	answer, isKnown := map[int][]byte{
		unix.SIOCGIFFLAGS: order.AppendUint16(nil, loopbackFlags), unix.SIOCGIFINDEX: order.AppendUint32(nil, loopbackIndex),
		unix.SIOCGIFMTU: order.AppendUint32(nil, loopbackMTU), unix.SIOCGIFADDR: inet(localhost()),
		unix.SIOCGIFNETMASK: inet(netip.AddrFrom4([4]byte{255})), unix.SIOCGIFBRDADDR: inet(netip.IPv4Unspecified()),
		unix.SIOCGIFHWADDR: append(addressOfFamily(unix.ARPHRD_LOOPBACK), make([]byte, hardwareSize)...),
	}[request]
	if !isKnown {
		return unix.EOPNOTSUPP
	}
	return c.Write(at+unix.IFNAMSIZ, answer)
}

// listInterfaces fills in a struct ifconf, which has the size of a buffer and then its address.
func listInterfaces(c trap.Caller, at uint64) error {
	list, err := c.Read(at, 16)
	if err != nil {
		return err
	}
	size, room, buffer := uint32(requestSize), int32(order.Uint32(list)), order.Uint64(list[8:])
	if buffer != 0 && room < requestSize {
		size = 0
	} else if buffer != 0 {
		entry := make([]byte, requestSize)
		copy(entry, loopbackName)
		copy(entry[unix.IFNAMSIZ:], loopbackAddress(unix.AF_INET, 0))
		if err := c.Write(buffer, entry); err != nil {
			return err
		}
	}
	return c.Write(at, order.AppendUint32(nil, size))
}
