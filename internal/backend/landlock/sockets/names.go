//go:build linux

package sockets

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
)

const (
	// maxNames is how many sockets' addresses are remembered at least. For an older socket, the kernel gives the real ones.
	maxNames    = 8192
	maxArrivals = 1024
	// connectTime is how long an arrival may take to appear in the kernel's table.
	connectTime = time.Second
)

// socketNames are the addresses that the sandbox believes a socket to have. nil means the real one.
type socketNames struct{ own, peer address }

// names has the socketNames of sockets, by inode.
type names struct {
	mu                sync.Mutex
	current, previous map[uint64]socketNames
	// arrivals are the connections to servers inside whose accepted ends are not known yet, oldest first.
	arrivals []*arrival
}

// arrival is a connection whose server has another port than it believes.
type arrival struct {
	dialed                 address
	serverPort, clientPort uint16
	made                   time.Time
	// client is its descriptor while the kernel has yet to pick its port, and then -1.
	client int
}

func (n *names) set(inode uint64, known socketNames) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.store(inode, known)
}

func (n *names) store(inode uint64, known socketNames) {
	if n.current == nil || len(n.current) >= maxNames {
		n.current, n.previous = map[uint64]socketNames{}, n.current
	}
	n.current[inode] = known
}

func (n *names) of(inode uint64) socketNames {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known, ok := n.current[inode]; ok {
		return known
	}
	return n.previous[inode]
}

// expect notes that a client is about to connect to a server. Call the result before the client is closed.
func (n *names) expect(client int, v *server, dialed netip.AddrPort) (connected func()) {
	if dialed == netip.AddrPortFrom(localhost(), v.port) {
		return func() {}
	}
	a := &arrival{dialed: addressOf(v.family, dialed), serverPort: v.port, client: client, made: time.Now()}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.arrivals = append(n.arrivals[max(len(n.arrivals)-maxArrivals, 0):], a)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		a.clientPort, a.client = realPort(a.client), -1
	}
}

// ofAccepted asks the kernel which sockets the arrivals have become, until it finds this one.
func (n *names) ofAccepted(inode uint64) (found address) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.arrivals) == 0 {
		return nil
	}
	table, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|socketFlags, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil
	}
	defer unix.Close(table)
	n.arrivals = slices.DeleteFunc(n.arrivals, func(a *arrival) bool {
		if found != nil {
			return false
		}
		if a.client >= 0 {
			a.clientPort = realPort(a.client)
		}
		accepted, exists := a.acceptedSocket(table)
		if accepted != 0 {
			n.store(accepted, socketNames{own: a.dialed})
		}
		if accepted == inode {
			found = a.dialed
		}
		return accepted != 0 || !exists && a.client < 0 && time.Since(a.made) > connectTime
	})
	return found
}

// acceptedSocket returns the inode of the server's end, which is 0 until the server has accepted it.
func (a *arrival) acceptedSocket(table int) (inode uint64, exists bool) {
	const (
		requestSize = unix.SizeofNlMsghdr + 56 // struct inet_diag_req_v2
		peerPortAt  = unix.SizeofNlMsghdr + 6  // in struct inet_diag_msg
		inodeAt     = unix.SizeofNlMsghdr + 68
		anyStates   = ^uint32(0)
	)
	host := append(localhost().AsSlice(), make([]byte, 12)...)
	request := netlinkHeader(requestSize, unix.SOCK_DIAG_BY_FAMILY, unix.NLM_F_REQUEST, 0, 0)
	request = order.AppendUint32(append(request, unix.AF_INET, unix.IPPROTO_TCP, 0, 0), anyStates)
	request = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(request, a.serverPort), a.clientPort)
	request = order.AppendUint64(order.AppendUint32(slices.Concat(request, host, host), loopbackIndex), ^uint64(0)) // no cookie
	if _, err := unix.Write(table, request); err != nil {
		return 0, false
	}
	var reply [512]byte
	// With no such connection, the kernel describes the listener.
	if size, _ := unix.Read(table, reply[:]); size < inodeAt+4 || order.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY || binary.BigEndian.Uint16(reply[peerPortAt:]) == 0 {
		return 0, false
	}
	return uint64(order.Uint32(reply[inodeAt:])), true
}

func (s *Stack) ownName(c trap.Caller) error {
	inode, err := c.SocketAt(c.Int(0))
	if err != nil {
		return trap.ErrPassToKernel
	}
	if imitated := s.imitationOf(inode); imitated != nil {
		return imitated.ownAddress().writeTo(c, c.Arg(1), c.Arg(2))
	}
	known := s.names.of(inode)
	if known.own == nil && known.peer == nil {
		if known.own = s.tcp.boundTo(inode); known.own == nil {
			known.own = s.names.ofAccepted(inode)
		}
	}
	if known.own == nil {
		return trap.ErrPassToKernel
	}
	return known.own.writeTo(c, c.Arg(1), c.Arg(2))
}

func (s *Stack) peerName(c trap.Caller) error {
	inode, err := c.SocketAt(c.Int(0))
	if err != nil {
		return trap.ErrPassToKernel
	}
	peer := s.names.of(inode).peer
	if imitated := s.imitationOf(inode); imitated != nil {
		if peer = imitated.peerAddress(); peer == nil {
			return unix.ENOTCONN
		}
	}
	if peer == nil {
		return trap.ErrPassToKernel
	}
	return peer.writeTo(c, c.Arg(1), c.Arg(2))
}
