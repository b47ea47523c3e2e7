//go:build linux

package container

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

const (
	loopbackIndex   = 1
	dnsPort         = 53
	transparentPort = oci.ProxyPort + 1
)

// family is IPv4 or IPv6 inside the sandbox.
type family struct {
	domain   int
	loopback netip.Addr
	// own is a second address: with loopback's alone, getaddrinfo finds no family in use.
	own netip.Addr
	// The kernel's names and numbers that differ between the two.
	table                   nftables.TableFamily
	level, transparent      int
	addressAt, loopbackSize uint32
	icmp, echoRequest       byte
}

func families() []family {
	return []family{
		{unix.AF_INET, netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.MustParseAddr("198.18.0.1"), nftables.TableFamilyIPv4, unix.SOL_IP, unix.IP_TRANSPARENT, 16, 1, unix.IPPROTO_ICMP, 8},
		{unix.AF_INET6, netip.IPv6Loopback(), netip.MustParseAddr("fd00:6c6e:6b::1"), nftables.TableFamilyIPv6, unix.SOL_IPV6, unix.IPV6_TRANSPARENT, 24, 16, unix.IPPROTO_ICMPV6, 128},
	}
}

// network is the sandbox's side of the proxy: sockets made here, served outside.
type network struct {
	ready proc.Message
	err   error
}

func (n *network) add(purpose proc.Socket, fd int, err error) {
	if n.err = errors.Join(n.err, err); err == nil {
		n.ready.Sockets, n.ready.FDs = append(n.ready.Sockets, purpose), append(n.ready.FDs, fd)
	}
}

func (n *network) sendTo(supervisor *proc.Conn) error {
	if n.err != nil {
		return fmt.Errorf("setting up the sandbox's network: %w", n.err)
	}
	defer proc.CloseFDs(n.ready.FDs)
	return supervisor.Send(n.ready)
}

// openNetwork sets up this network namespace, unless it is the host's. Where
// clients that ignore the proxy can't be served, the message's Failure says why.
func openNetwork(isOwn bool) network {
	n := network{ready: proc.Message{Op: proc.OpReady}}
	if !isOwn {
		return n
	}
	links, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return network{err: err}
	}
	defer links.Close()
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}
	if n.err = links.LinkSetUp(lo); n.err != nil {
		return n
	}
	// Servers inside may take ports 80 and 443. A read-only /proc/sys only loses that.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	// The user's group, which is 0 here, may ping.
	_ = os.WriteFile("/proc/sys/net/ipv4/ping_group_range", []byte("0 0"), 0)
	v4 := families()[0]
	fd, err := v4.listen(unix.SOCK_STREAM, oci.ProxyPort, false)
	n.add(proc.ProxySocket, fd, err)
	fd, err = v4.listen(unix.SOCK_DGRAM, dnsPort, false)
	n.add(proc.DNSPacketSocket, fd, err)
	fd, err = v4.listen(unix.SOCK_STREAM, dnsPort, false)
	n.add(proc.DNSStreamSocket, fd, err)
	for _, f := range families() {
		if fd, err := f.redirectTCP(links, lo); err == nil {
			n.add(proc.TransparentSocket, fd, nil)
		} else if f.domain == unix.AF_INET {
			n.ready.Failure = proc.Failed(err).Failure
		}
	}
	return n
}

// redirectTCP makes every address local, and hands all TCP that is not for the
// sandbox itself to one listener. The route comes last: without the rule it
// would send such traffic to the sandbox's own servers.
func (f family) redirectTCP(links *netlink.Handle, lo netlink.Link) (int, error) {
	bits := f.own.BitLen()
	address := &netlink.Addr{IPNet: &net.IPNet{IP: f.own.AsSlice(), Mask: net.CIDRMask(bits, bits)}, Flags: unix.IFA_F_NODAD}
	if err := links.AddrAdd(lo, address); err != nil {
		return -1, err
	}
	fd, err := f.listen(unix.SOCK_STREAM, transparentPort, true)
	if err != nil {
		return -1, err
	}
	if err = f.addRule(); err == nil {
		err = links.RouteAdd(&netlink.Route{
			LinkIndex: loopbackIndex, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_MAIN, Scope: netlink.SCOPE_HOST, Src: f.own.AsSlice(),
			Dst: &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)},
		})
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

func (f family) addRule() error {
	// The connection stays open: closing it makes the kernel wait for an RCU grace period.
	rules, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	keepOpen = append(keepOpen, rules)
	table := rules.AddTable(&nftables.Table{Family: f.table, Name: "lnk"})
	chain := rules.AddChain(&nftables.Chain{
		Name: "out", Table: table, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle,
	})
	notTo := func(prefix []byte) []expr.Any {
		return []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.addressAt, Len: uint32(len(prefix))},
			&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: prefix},
		}
	}
	match := append(notTo(f.loopback.AsSlice()[:f.loopbackSize]), notTo(f.own.AsSlice())...)
	rules.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(match, isTCP(), f.toProxy())})
	rules.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(match, f.dropPing())})
	var refused *nftables.Set
	// One family is enough for a hint, since a client of localhost tries both, and each set slows the start.
	if f.domain == unix.AF_INET {
		refused, err = f.noteRefusals(rules, chain)
	}
	if err == nil {
		err = rules.Flush()
	}
	if err == nil {
		filters = append(filters, filter{f, rules, table, refused})
	}
	return err
}

func isTCP() []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
	}
}

func (f family) toProxy() []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: 1, Data: f.loopback.AsSlice()},
		&expr.Immediate{Register: 2, Data: []byte{byte(transparentPort >> 8), byte(transparentPort & 0xff)}},
		&expr.TProxy{Family: byte(f.table), RegAddr: 1, RegPort: 2},
	}
}

// dropPing is needed because every address is local, so the sandbox itself would answer a ping for any host.
func (f family) dropPing() []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{f.icmp}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{f.echoRequest}},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}
}

var keepOpen []*nftables.Conn

func (f family) listen(kind int, port spec.Port, transparent bool) (int, error) {
	fd, err := unix.Socket(f.domain, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: f.loopback.As16(), Port: int(port)}
	if f.domain == unix.AF_INET {
		address = &unix.SockaddrInet4{Addr: f.loopback.As4(), Port: int(port)}
	}
	if transparent {
		err = unix.SetsockoptInt(fd, f.level, f.transparent, 1)
	}
	if kind == unix.SOCK_STREAM {
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN))
	} else {
		err = unix.Bind(fd, address)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("port %d inside the sandbox: %w", port, err)
	}
	return fd, nil
}

// listenOnLoopback takes a port in both families, or in IPv4 where there is no IPv6.
func listenOnLoopback(port spec.Port) ([]int, error) {
	return inEachFamily(func(f family) (int, error) { return f.listen(unix.SOCK_STREAM, port, false) })
}

// streamSockets belong to this namespace wherever they are connected from.
func streamSockets() ([]int, error) {
	return inEachFamily(func(f family) (int, error) {
		return unix.Socket(f.domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	})
}

func inEachFamily(open func(family) (int, error)) ([]int, error) {
	var fds []int
	for _, f := range families() {
		fd, err := open(f)
		if err == nil {
			fds = append(fds, fd)
		} else if f.domain == unix.AF_INET {
			return nil, err
		}
	}
	return fds, nil
}
