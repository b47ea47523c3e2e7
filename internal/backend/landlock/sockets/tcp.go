//go:build linux

package sockets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/held"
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
	family int
	bound  binding
	port   uint16
	inode  uint64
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

// binding is an address that a socket has asked for, and the options that decide what it conflicts with.
type binding struct {
	netip.AddrPort
	isOnlyIPv6, sharesPort bool
}

func bindingOf(k *socket, at netip.AddrPort) binding {
	shares, _ := unix.GetsockoptInt(k.FD, unix.SOL_SOCKET, unix.SO_REUSEPORT)
	return binding{at, k.isOnlyIPv6, shares != 0}
}

// covers reports whether a connection to ip would reach it.
func (b binding) covers(ip netip.Addr) bool {
	return b.Addr() == ip || b.Addr().IsUnspecified() && (b.Addr().Is4() == ip.Is4() || b.Addr().Is6() && !b.isOnlyIPv6)
}

// serversAt returns the open servers that would get a connection to an address. It needs the lock.
func (l *loopback) serversAt(at netip.AddrPort) []*server {
	l.forgetClosed(at.Port())
	return slices.DeleteFunc(slices.Clone(l.servers[at.Port()]), func(v *server) bool { return !v.bound.covers(at.Addr()) })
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
func (l *loopback) isTaken(b binding) bool {
	if slices.Contains(l.served, spec.Port(b.Port())) && (b.covers(localhost()) || b.covers(netip.IPv6Loopback())) {
		return true
	}
	l.forgetClosed(b.Port())
	return slices.ContainsFunc(l.servers[b.Port()], func(v *server) bool {
		return (v.bound.covers(b.Addr()) || b.covers(v.bound.Addr())) && (!b.sharesPort || !v.bound.sharesPort)
	})
}

// firstFree returns the address, or the next one that no server has asked for. The kernel knows only the servers' real ports.
func (l *loopback) firstFree(b binding) netip.AddrPort {
	l.mu.Lock()
	defer l.mu.Unlock()
	for b.sharesPort = false; b.Port() < math.MaxUint16 && l.isTaken(b); {
		b.AddrPort = netip.AddrPortFrom(b.Addr(), b.Port()+1)
	}
	return b.AddrPort
}

// serverOnLocalhost returns one of the open servers on a port of localhost, or nil. It needs the lock.
func (l *loopback) serverOnLocalhost(port spec.Port) (*server, netip.AddrPort) {
	for _, ip := range []netip.Addr{localhost(), netip.IPv6Loopback()} {
		at := netip.AddrPortFrom(ip, uint16(port))
		if servers := l.serversAt(at); len(servers) > 0 {
			return servers[rand.IntN(len(servers))], at
		}
	}
	return nil, netip.AddrPort{}
}

func loopbackAddress(family int, port uint16) address {
	return addressOf(family, netip.AddrPortFrom(localhost(), port))
}

func realPort(fd int) uint16 {
	switch own, _ := unix.Getsockname(fd); own := own.(type) {
	case *unix.SockaddrInet4:
		return uint16(own.Port)
	case *unix.SockaddrInet6:
		return uint16(own.Port)
	}
	return 0
}

func (s *Stack) bindTCP(k *socket, a address) error {
	wanted, err := a.endpointFor(k)
	switch {
	case err != nil:
		return err
	case k.bound.IsValid():
		return unix.EINVAL
	case !isOwn(wanted.Addr()):
		return unix.EADDRNOTAVAIL
	}
	k.isOnlyIPv6 = allowIPv4(k.FD, k.family) || k.isOnlyIPv6
	s.tcp.mu.Lock()
	isTaken := wanted.Port() != 0 && s.tcp.isTaken(bindingOf(k, wanted))
	s.tcp.mu.Unlock()
	if isTaken {
		return unix.EADDRINUSE
	}
	// With this option the kernel would not pick the port yet.
	if err := errors.Join(unix.SetsockoptInt(k.FD, unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 0), loopbackAddress(k.family, 0).bind(k.FD)); err != nil {
		return err
	}
	if k.bound, k.port = wanted, realPort(k.FD); wanted.Port() == 0 {
		k.bound = s.tcp.firstFree(bindingOf(k, netip.AddrPortFrom(wanted.Addr(), k.port)))
	}
	s.names.set(k.inode, socketNames{own: addressOf(k.family, k.bound)})
	return nil
}

func (s *Stack) listenTCP(k *socket, backlog int) error {
	if !k.bound.IsValid() {
		if err := s.bindTCP(k, addressOf(k.family, netip.AddrPortFrom(unspecified(k.family), 0))); err != nil {
			return err
		}
	}
	l, v := &s.tcp, &server{family: k.family, bound: bindingOf(k, k.bound), inode: k.inode}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isTaken(v.bound) {
		return unix.EADDRINUSE
	}
	var err error
	if v.watch, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if err = unix.EpollCtl(v.watch, unix.EPOLL_CTL_ADD, k.FD, &unix.EpollEvent{}); err == nil {
		v.decoy, err = l.guard.listen(k.FD, k.family, backlog)
	}
	if err != nil {
		_ = unix.Close(v.watch)
		return err
	}
	v.port = realPort(k.FD)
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

// boundTo returns the address of the server that has an inode, or nil.
func (l *loopback) boundTo(inode uint64) address {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, servers := range l.servers {
		if i := slices.IndexFunc(servers, func(v *server) bool { return v.inode == inode }); i >= 0 {
			return addressOf(servers[i].family, servers[i].bound.AddrPort)
		}
	}
	return nil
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
	case !isLocalhost(to.Addr()):
	case slices.Contains(l.served, port) || slices.ContainsFunc(l.ranges, inRange):
		return nil, nil
	case l.refused == nil:
		l.refused = map[spec.Port]bool{port: true}
	case len(l.refused) < maxRefusedPorts:
		l.refused[port] = true
	}
	return nil, unix.ECONNREFUSED
}

// connectTCP returns EINPROGRESS for as long as a server inside has no room for the connection.
func (s *Stack) connectTCP(k *socket, a address) error {
	if k.awaited != nil {
		return s.checkAwaited(k)
	}
	to, err := a.endpointFor(k)
	if err != nil {
		return err
	}
	if to.Addr().IsUnspecified() {
		to = netip.AddrPortFrom(sourceFor(to.Addr()), to.Port())
	}
	v, err := s.tcp.route(to)
	switch {
	case err != nil:
		return err
	case v == nil:
		err = s.connectToProxy(k, to)
	default:
		err = s.connectToServer(k, v, to)
	}
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		s.names.set(k.inode, socketNames{own: s.names.of(k.inode).own, peer: addressOf(k.family, to)})
	}
	if errors.Is(err, unix.EINPROGRESS) {
		k.awaited = v
	}
	return err
}

// checkAwaited gives up once the server has ended, since the socket would ignore the kernel's refusal.
func (s *Stack) checkAwaited(k *socket) error {
	err := settle(k.FD, 0)
	switch {
	case errors.Is(err, unix.EINPROGRESS) && s.tcp.isStillOpen(k.awaited):
		return err
	case errors.Is(err, unix.EINPROGRESS):
		_ = unix.Shutdown(k.FD, unix.SHUT_RDWR) // This ends the attempt.
		err = unix.ECONNREFUSED
	case err == nil:
		if _, unconnected := unix.Getpeername(k.FD); unconnected != nil {
			err = unix.ETIMEDOUT
		}
	}
	k.awaited = nil
	return err
}

// finishConnecting follows a connect that does not block, and releases the socket.
func (s *Stack) finishConnecting(k *socket) {
	const interval = 50 * time.Millisecond
	for errors.Is(s.checkAwaited(k), unix.EINPROGRESS) {
		time.Sleep(interval)
	}
	s.held.Release(k, true)
}

func (s *Stack) connectToServer(k *socket, v *server, dialed netip.AddrPort) error {
	// The server may ask for its own address as soon as it has accepted.
	defer s.names.expect(k.FD, v, dialed)()
	if err := s.tcp.guard.startConnect(k.FD, k.family, v.port); err != nil {
		return err
	}
	return settle(k.FD, 0)
}

// connectToProxy accepts the socket's connection itself, and delivers that end.
func (s *Stack) connectToProxy(k *socket, dialed netip.AddrPort) error {
	l := &s.tcp
	l.entering.Lock()
	defer l.entering.Unlock()
	if err := l.openEntrance(); err != nil {
		return err
	}
	if err := l.guard.startConnect(k.FD, k.family, l.entrancePort); err != nil {
		return err
	}
	const patience = 5000 // milliseconds
	for port := realPort(k.FD); ; {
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
			err = cmp.Or(settle(k.FD, patience), s.Deliver(fd, dialed))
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
	fd, err := newTCPSocket(unix.AF_INET)
	if err != nil {
		return err
	}
	if err = loopbackAddress(unix.AF_INET, 0).bind(fd); err == nil {
		_, err = l.guard.listen(fd, unix.AF_INET, unix.SOMAXCONN)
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
		if v, _ := l.serverOnLocalhost(port); v != nil {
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
	s.tcp.mu.Lock()
	v, to := s.tcp.serverOnLocalhost(port)
	s.tcp.mu.Unlock()
	if v == nil {
		return -1, unix.ECONNREFUSED
	}
	if fd, err = newTCPSocket(unix.AF_INET); err != nil {
		return -1, err
	}
	if err = s.connectToServer(&socket{File: held.File{FD: fd}, family: unix.AF_INET}, v, to); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
