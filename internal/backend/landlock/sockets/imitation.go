//go:build linux

package sockets

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
)

const maxDatagramSize = 4096

// imitation is a UDP or netlink socket as the sandbox sees it. It is really one end of a socket pair, which
// ignores the address that a message is sent to, and can't be connected elsewhere.
type imitation struct {
	family int
	// port is its UDP port, or its netlink address.
	port uint16
	// far is the broker's end.
	far *os.File

	mu sync.Mutex
	// peer is where its datagrams are meant to go.
	peer        netip.AddrPort
	isConnected bool
}

func (s *Stack) imitate(c trap.Caller, family, flags int) (int, error) {
	const firstEphemeralPort = 32768
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(pair[0])
	m := &imitation{family: family, port: firstEphemeralPort + rand.N[uint16](firstEphemeralPort-1), far: os.NewFile(uintptr(pair[1]), "imitation")}
	inode := inodeOf(pair[0])
	s.imitations.Store(inode, m)
	go func() {
		defer m.far.Close()
		defer s.imitations.Delete(inode)
		s.serveImitation(m)
	}()
	if err := unix.SetNonblock(pair[0], flags&unix.SOCK_NONBLOCK != 0); err != nil {
		return 0, err
	}
	return c.Give(pair[0], flags&unix.SOCK_CLOEXEC != 0)
}

// serveImitation returns when the sandbox has closed its end.
func (s *Stack) serveImitation(m *imitation) {
	queries := make(chan struct{}, maxQueries)
	for {
		message := make([]byte, maxDatagramSize)
		size, err := m.far.Read(message)
		switch {
		case err != nil:
			return
		case m.family == unix.AF_NETLINK:
			for _, reply := range answerNetlink(message[:size], uint32(m.port)) {
				_, _ = m.far.Write(reply)
			}
		case m.target().Port() != dnsPort:
			s.explainLoss(m.target())
		default:
			queries <- struct{}{}
			go func() {
				defer func() { <-queries }()
				if reply := s.askProxy(message[:size]); reply != nil {
					_, _ = m.far.Write(reply)
				}
			}()
		}
	}
}

// explainLoss tells the user of the first datagram that might have arrived in a container. There too, none leaves the sandbox.
// The address is unknown if sendmsg has named it.
func (s *Stack) explainLoss(to netip.AddrPort) {
	if !to.IsValid() || isOwn(to.Addr()) {
		s.firstLoss.Do(func() { s.Explain("a UDP datagram was not delivered, since UDP serves only name lookups; use TCP") })
	}
}

func (s *Stack) imitationOf(inode uint64) *imitation {
	value, _ := s.imitations.Load(inode)
	m, _ := value.(*imitation)
	return m
}

func (m *imitation) target() netip.AddrPort {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peer
}

// bind refuses a UDP server, which would never hear from anyone.
func (m *imitation) bind(c trap.Caller, a address) error {
	if m.family == unix.AF_NETLINK {
		return nil
	}
	wanted, err := a.endpoint()
	if err == nil && wanted.Port() != 0 {
		c.Explain("a server can't use UDP; use TCP")
		return unix.EOPNOTSUPP
	}
	return err
}

// connect accepts any address, since programs connect a UDP socket only to learn their own address too.
func (m *imitation) connect(a address) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.family == unix.AF_NETLINK || a.family() == unix.AF_UNSPEC {
		m.peer, m.isConnected = netip.AddrPort{}, false
		return nil
	}
	// A server sees a client of ::1 as one of 127.0.0.1, which PostgreSQL's rules do not match. This makes resolvers put that address first.
	if m.peer, err = a.endpoint(); m.peer.Addr() == netip.IPv6Loopback() {
		err = unix.ENETUNREACH
	}
	m.isConnected = err == nil
	return err
}

func netlinkAddress(port uint32) address {
	return order.AppendUint32(order.AppendUint32(order.AppendUint16(addressOfFamily(unix.AF_NETLINK), 0), port), 0)
}

func (m *imitation) ownAddress() address {
	if m.family == unix.AF_NETLINK {
		return netlinkAddress(uint32(m.port))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isConnected {
		return addressOf(m.family, netip.AddrPortFrom(unspecified(m.family), m.port))
	}
	return addressOf(m.family, netip.AddrPortFrom(sourceFor(m.peer.Addr()), m.port))
}

func (m *imitation) peerAddress() address {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.isConnected {
		return nil
	}
	return addressOf(m.family, m.peer)
}

func (s *Stack) imitationAt(c trap.Caller) *imitation {
	inode, _ := c.SocketAt(c.Int(0))
	return s.imitationOf(inode)
}

// sendTo notes where a datagram is meant to go. No socket of the sandbox's would send it there.
func (s *Stack) sendTo(c trap.Caller) error {
	m := s.imitationAt(c)
	if m == nil || m.family == unix.AF_NETLINK {
		return trap.ErrPassToKernel
	}
	a, err := readAddress(c, c.Arg(4), c.Int(5))
	if err != nil {
		return err
	}
	to, err := a.endpoint()
	if err != nil {
		return err
	}
	if to.Port() != dnsPort {
		s.explainLoss(to)
		return unix.ENETUNREACH
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peer = to
	return trap.ErrPassToKernel
}

func (s *Stack) receiveFrom(c trap.Caller) error {
	if m := s.imitationAt(c); m != nil {
		if room, err := c.Read(c.Arg(5), lengthSize); err == nil {
			m.fillInSender(c, c.Arg(4), order.Uint32(room))
		}
	}
	return trap.ErrPassToKernel
}

func (s *Stack) receiveMessage(c trap.Caller) error {
	if m := s.imitationAt(c); m != nil {
		// A struct msghdr starts with the buffer for the sender, and its size.
		if header, err := c.Read(c.Arg(1), 8+lengthSize); err == nil && order.Uint64(header) != 0 {
			m.fillInSender(c, order.Uint64(header), order.Uint32(header[8:]))
		}
	}
	return trap.ErrPassToKernel
}

// fillInSender comes before a message is received, since the kernel leaves the buffer as it is. Resolvers check who has answered.
func (m *imitation) fillInSender(c trap.Caller, buffer uint64, room uint32) {
	sender := netlinkAddress(0)
	if peer := m.target(); peer.IsValid() {
		sender = addressOf(m.family, peer)
	}
	_ = c.Write(buffer, sender[:min(int(room), len(sender))]) // The call itself reports a bad buffer.
}
