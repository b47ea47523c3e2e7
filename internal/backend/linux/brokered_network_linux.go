package linux

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

const dnsPort spec.Port = 53

// brokeredLoopback implements backend.Loopback for the Landlock back end. The broker accepts each connection that is for
// the supervisor, and sends it here with the address that was dialed. That decides which listener gets it.
type brokeredLoopback struct {
	*runner
	transparent *brokeredListener

	// updating orders the changes that are sent to the broker. mu is never held during one, since its reply may wait behind a connection.
	updating sync.Mutex
	ranges   []spec.PortRange
	mu       sync.Mutex
	byPort   map[spec.Port]*brokeredListener
}

func newBrokeredLoopback(r *runner) *brokeredLoopback {
	l := &brokeredLoopback{runner: r, byPort: map[spec.Port]*brokeredListener{}}
	l.transparent = l.newListener(0)
	for _, port := range []spec.Port{oci.ProxyPort, dnsPort} {
		l.byPort[port] = l.newListener(port)
	}
	return l
}

func (l *brokeredLoopback) network() backend.Network {
	return backend.Network{Proxy: []net.Listener{l.byPort[oci.ProxyPort]}, Transparent: []net.Listener{l.transparent}, DNSStreams: l.byPort[dnsPort], Loopback: l}
}

func (l *brokeredLoopback) ports() []spec.Port {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.byPort))
}

// deliver takes over the descriptor of an OpConnection.
func (l *brokeredLoopback) deliver(m proc.Message) {
	conn, err := adopt(m.FDs[0], net.FileConn)
	if err != nil {
		return
	}
	l.mu.Lock()
	listener := l.byPort[spec.Port(m.Dialed.Port())]
	l.mu.Unlock()
	if listener == nil || !m.Dialed.Addr().IsLoopback() {
		listener = l.transparent
	}
	select {
	case listener.arrivals <- redirectedConn{conn, m.Dialed}:
	case <-listener.closed:
		_ = conn.Close()
	}
}

// Listen implements backend.Loopback.
func (l *brokeredLoopback) Listen(port spec.Port) ([]net.Listener, error) {
	l.updating.Lock()
	defer l.updating.Unlock()
	if slices.Contains(l.ports(), port) {
		return nil, unix.EADDRINUSE
	}
	if err := l.update(append(l.ports(), port), l.ranges); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byPort[port] = l.newListener(port)
	return []net.Listener{l.byPort[port]}, nil
}

// Redirect implements backend.Loopback.
func (l *brokeredLoopback) Redirect(ranges []spec.PortRange) error {
	l.updating.Lock()
	defer l.updating.Unlock()
	l.ranges = ranges
	return l.update(l.ports(), ranges)
}

func (l *brokeredLoopback) update(ports []spec.Port, ranges []spec.PortRange) error {
	_, err := l.request(proc.OpRedirect, proc.RunnerFields{Ports: ports, Ranges: ranges})
	return err
}

func (l *brokeredLoopback) release(port spec.Port) {
	l.updating.Lock()
	defer l.updating.Unlock()
	l.mu.Lock()
	delete(l.byPort, port)
	l.mu.Unlock()
	_ = l.update(l.ports(), l.ranges) // It fails only if the sandbox has ended.
}

// Dial implements backend.Loopback. It tries again while the server's queue is full.
func (l *brokeredLoopback) Dial(ctx context.Context, port spec.Port) (net.Conn, error) {
	const pause = 20 * time.Millisecond
	for {
		fds, err := l.request(proc.OpDial, proc.RunnerFields{Port: port})
		if err == nil {
			return adopt(fds[0], net.FileConn)
		} else if !errors.Is(err, unix.EINPROGRESS) {
			return nil, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// brokeredListener is a port of the sandbox's loopback or, with the port 0, every other address.
type brokeredListener struct {
	loopback *brokeredLoopback
	port     spec.Port
	arrivals chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

func (l *brokeredLoopback) newListener(port spec.Port) *brokeredListener {
	return &brokeredListener{loopback: l, port: port, arrivals: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *brokeredListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrivals:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *brokeredListener) Close() error {
	l.closing.Do(func() {
		// The proxy's own ports close only with the sandbox.
		if close(l.closed); l.port != 0 && l.port != oci.ProxyPort && l.port != dnsPort {
			l.loopback.release(l.port)
		}
	})
	return nil
}

func (l *brokeredListener) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(l.port)}
}

// redirectedConn is a proxy.Redirected.
type redirectedConn struct {
	net.Conn
	dialed netip.AddrPort
}

func (c redirectedConn) Unwrap() (net.Conn, netip.AddrPort) { return c.Conn, c.dialed }
