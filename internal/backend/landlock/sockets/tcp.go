//go:build linux

package sockets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/spec"
)

// maxRefusedPorts is how many refused ports are remembered.
const maxRefusedPorts = 64

// loopback is the sandbox's own set of TCP ports.
type loopback struct {
	guard guard

	mu      sync.Mutex
	servers map[uint16][]*server // by the port that each has asked for
	// served are the ports on which the supervisor listens. Those in ranges go to it unless a server inside has them.
	served  []spec.Port
	ranges  []spec.PortRange
	refused map[spec.Port]bool

	// entrance is the socket on which the broker accepts for the proxy, one connection at a time. It lasts as long as the runner.
	entering     sync.Mutex
	entrance     int
	entrancePort uint16
}

// server is a socket of the sandbox's that listens.
type server struct {
	bound      netip.AddrPort
	port       uint16
	inode      uint64
	sharesPort bool
	// watch is an epoll that has the socket. Unlike a descriptor, that does not keep it open.
	watch int
	decoy int
}

// isOpen needs the loopback's lock.
func (v *server) isOpen() bool {
	if v.watch < 0 {
		return false
	}
	text, _ := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", v.watch))
	// A process that is out of descriptors learns nothing.
	if len(text) == 0 || bytes.Contains(text, []byte("\ntfd:")) {
		return true
	}
	_, _ = unix.Close(v.watch), unix.Close(v.decoy)
	v.watch = -1
	return false
}

func (l *loopback) isStillOpen(v *server) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return v.isOpen()
}

func (v *server) overlaps(ip netip.Addr) bool {
	return v.bound.Addr() == ip || v.bound.Addr().IsUnspecified() || ip.IsUnspecified()
}

// serversAt returns the open servers that would get a connection to an address. It needs the lock.
func (l *loopback) serversAt(at netip.AddrPort) (found []*server) {
	l.forgetClosed(at.Port())
	for _, v := range l.servers[at.Port()] {
		if v.overlaps(at.Addr()) {
			found = append(found, v)
		}
	}
	return found
}

func (l *loopback) forgetClosed(port uint16) {
	open := slices.DeleteFunc(l.servers[port], func(v *server) bool { return !v.isOpen() })
	if len(open) == 0 {
		delete(l.servers, port)
	} else {
		l.servers[port] = open
	}
}

// isTaken needs the lock.
func (l *loopback) isTaken(at netip.AddrPort, sharesPort bool) bool {
	isServed := slices.Contains(l.served, spec.Port(at.Port())) && (at.Addr() == localhost() || at.Addr().IsUnspecified())
	return isServed || slices.ContainsFunc(l.serversAt(at), func(v *server) bool { return !sharesPort || !v.sharesPort })
}

func loopbackAddress(port uint16) address { return addressOf(netip.AddrPortFrom(localhost(), port)) }

func realPort(fd int) uint16 {
	own, _ := unix.Getsockname(fd)
	if inet, ok := own.(*unix.SockaddrInet4); ok {
		return uint16(inet.Port)
	}
	return 0
}

func sharesPort(fd int) bool {
	value, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT)
	return value != 0
}

func (s *Stack) bindTCP(k *socket, a address) error {
	wanted, err := a.endpoint()
	switch {
	case err != nil:
		return err
	case k.bound.IsValid():
		return unix.EINVAL
	case !isOwn(wanted.Addr()):
		return unix.EADDRNOTAVAIL
	}
	s.tcp.mu.Lock()
	isTaken := wanted.Port() != 0 && s.tcp.isTaken(wanted, sharesPort(k.fd))
	s.tcp.mu.Unlock()
	if isTaken {
		return unix.EADDRINUSE
	}
	// With this option the kernel would not pick the port yet.
	if err := errors.Join(unix.SetsockoptInt(k.fd, unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0), loopbackAddress(0).bind(k.fd)); err != nil {
		return err
	}
	if k.bound, k.port = wanted, realPort(k.fd); wanted.Port() == 0 {
		k.bound = netip.AddrPortFrom(wanted.Addr(), k.port)
	}
	s.names.set(k.inode, socketNames{own: addressOf(k.bound)})
	return nil
}

func (s *Stack) listenTCP(k *socket, backlog int) error {
	if !k.bound.IsValid() {
		if err := s.bindTCP(k, addressOf(netip.AddrPortFrom(netip.IPv4Unspecified(), 0))); err != nil {
			return err
		}
	}
	l, v := &s.tcp, &server{bound: k.bound, inode: k.inode, sharesPort: sharesPort(k.fd)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isTaken(v.bound, v.sharesPort) {
		return unix.EADDRINUSE
	}
	var err error
	if v.watch, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if err = unix.EpollCtl(v.watch, unix.EPOLL_CTL_ADD, k.fd, &unix.EpollEvent{}); err == nil {
		v.decoy, err = l.guard.listen(k.fd, backlog)
	}
	if err != nil {
		_ = unix.Close(v.watch)
		return err
	}
	v.port = realPort(k.fd)
	l.add(v)
	return nil
}

// add needs the lock. Each time the ports in use have doubled, it forgets the closed servers of all of them.
func (l *loopback) add(v *server) {
	if l.servers == nil {
		l.servers = map[uint16][]*server{}
	}
	if count := len(l.servers); count >= 16 && count&(count-1) == 0 {
		for _, port := range slices.Collect(maps.Keys(l.servers)) {
			l.forgetClosed(port)
		}
	}
	l.servers[v.bound.Port()] = append(l.servers[v.bound.Port()], v)
}

// boundTo returns the address of the server that has an inode.
func (l *loopback) boundTo(inode uint64) (netip.AddrPort, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, servers := range l.servers {
		if i := slices.IndexFunc(servers, func(v *server) bool { return v.inode == inode }); i >= 0 {
			return servers[i].bound, true
		}
	}
	return netip.AddrPort{}, false
}

// route returns the server inside that has an address, or nil if a connection to it goes to the proxy.
func (l *loopback) route(to netip.AddrPort) (*server, error) {
	if !isOwn(to.Addr()) {
		return nil, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	port := spec.Port(to.Port())
	inRange := func(r spec.PortRange) bool { return r.First <= port && port <= r.Last }
	switch servers := l.serversAt(to); {
	case len(servers) > 0:
		return servers[rand.IntN(len(servers))], nil
	case to.Addr() != localhost():
	case slices.Contains(l.served, port) || slices.ContainsFunc(l.ranges, inRange):
		return nil, nil
	case l.refused == nil:
		l.refused = map[spec.Port]bool{port: true}
	case len(l.refused) < maxRefusedPorts:
		l.refused[port] = true
	}
	return nil, unix.ECONNREFUSED
}

// connectTCP returns EINPROGRESS, and a function that waits for the outcome, if a server inside has no room for the connection yet.
func (s *Stack) connectTCP(k *socket, a address) (wait func() error, err error) {
	to, err := a.endpoint()
	if err != nil {
		return nil, err
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(localhost(), to.Port())
	}
	v, err := s.tcp.route(to)
	switch {
	case err != nil:
		return nil, err
	case v == nil:
		err = s.connectToProxy(k, to)
	default:
		err = s.connectToServer(k.fd, v, to)
	}
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		s.names.set(k.inode, socketNames{own: s.names.of(k.inode).own, peer: addressOf(to)})
	}
	return func() error { return awaitServer(k.fd, func() bool { return s.tcp.isStillOpen(v) }) }, err
}

func (s *Stack) connectToServer(fd int, v *server, dialed netip.AddrPort) error {
	// The server may ask for its own address as soon as it has accepted.
	defer s.names.expect(fd, v, dialed)()
	if err := s.tcp.guard.startConnect(fd, v.port); err != nil {
		return err
	}
	return settle(fd, 0)
}

// connectToProxy accepts the socket's connection itself, and delivers that end.
func (s *Stack) connectToProxy(k *socket, dialed netip.AddrPort) error {
	l := &s.tcp
	l.entering.Lock()
	defer l.entering.Unlock()
	if err := l.openEntrance(); err != nil {
		return err
	}
	if err := l.guard.startConnect(k.fd, l.entrancePort); err != nil {
		return err
	}
	const patience = 5000 // milliseconds
	for port := realPort(k.fd); ; {
		fd, peer, err := unix.Accept4(l.entrance, socketFlags)
		if errors.Is(err, unix.EAGAIN) {
			if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(l.entrance), Events: unix.POLLIN}}, patience); ready == 0 && err == nil {
				return unix.ETIMEDOUT
			}
			continue
		} else if err != nil {
			return err
		}
		// Any other is left from an attempt that timed out.
		inet, ok := peer.(*unix.SockaddrInet4)
		if ok = ok && inet.Port == int(port); ok {
			_ = unix.SetsockoptString(fd, unix.SOL_IP, unix.IP_OPTIONS, "")
			err = cmp.Or(settle(k.fd, patience), s.Deliver(fd, dialed))
		}
		if _ = unix.Close(fd); ok {
			return err
		}
	}
}

func (l *loopback) openEntrance() error {
	if l.entrancePort != 0 {
		return nil
	}
	fd, err := newTCPSocket()
	if err != nil {
		return err
	}
	if err = loopbackAddress(0).bind(fd); err == nil {
		_, err = l.guard.listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	l.entrance, l.entrancePort = fd, realPort(fd)
	return nil
}

// Serve replaces the ports of the sandbox's loopback that lead to the proxy. It fails if a server inside has one of the ports.
func (s *Stack) Serve(ports []spec.Port, ranges []spec.PortRange) error {
	l := &s.tcp
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, port := range ports {
		if len(l.serversAt(netip.AddrPortFrom(localhost(), uint16(port)))) > 0 {
			return fmt.Errorf("port %d inside the sandbox: %w", port, unix.EADDRINUSE)
		}
	}
	l.served, l.ranges = ports, ranges
	return nil
}

// TakeRefused returns the ports of localhost that have refused a connection since the last call.
func (s *Stack) TakeRefused() []spec.Port {
	s.tcp.mu.Lock()
	defer s.tcp.mu.Unlock()
	defer clear(s.tcp.refused)
	return slices.Sorted(maps.Keys(s.tcp.refused))
}

// Dial connects to the server on a port of the sandbox's loopback. It does not wait for one whose queue is full.
func (s *Stack) Dial(port spec.Port) (fd int, err error) {
	to := netip.AddrPortFrom(localhost(), uint16(port))
	s.tcp.mu.Lock()
	servers := s.tcp.serversAt(to)
	s.tcp.mu.Unlock()
	if len(servers) == 0 {
		return -1, unix.ECONNREFUSED
	}
	if fd, err = newTCPSocket(); err != nil {
		return -1, err
	}
	if err = s.connectToServer(fd, servers[rand.IntN(len(servers))], to); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
