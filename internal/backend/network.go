package backend

import (
	"context"
	"errors"
	"net"
	"slices"
	"syscall"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/spec"
)

// Network is the sandbox's end of the proxy. It is empty in host mode.
type Network struct {
	// Proxy has the listeners for clients that obey HTTPS_PROXY. The first one's address goes into that variable.
	Proxy []net.Listener
	// Transparent has the listeners to which the kernel redirects the TCP connections of other clients.
	Transparent []net.Listener
	// DNSPackets is nil if the back end sends every query to DNSStreams.
	DNSPackets net.PacketConn
	DNSStreams net.Listener
	// Loopback is nil if the sandbox shares the host's loopback, where any local process can reach the proxy.
	Loopback Loopback
}

// Loopback is the loopback interface of a sandbox that has its own.
type Loopback interface {
	Listen(spec.Port) ([]net.Listener, error)
	Dial(context.Context, spec.Port) (net.Conn, error)
	// Redirect replaces the ranges of ports whose connections go to the Transparent listeners, unless a server inside has the port.
	Redirect([]spec.PortRange) error
	// Refused lists the ports that have refused a connection since the last call, because nothing inside listened there.
	Refused() []spec.Port
}

// Close closes the sockets, whether or not the proxy has served them.
func (n Network) Close() {
	CloseAll(slices.Concat(n.Proxy, n.Transparent))
	if n.DNSPackets != nil {
		_ = n.DNSPackets.Close()
	}
	if n.DNSStreams != nil {
		_ = n.DNSStreams.Close()
	}
}

// CloseAll closes listeners.
func CloseAll(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close()
	}
}

// ListenOnHost listens on a port of the host's loopback, with IPv4 and, where it is available, IPv6. Port 0 picks a free one.
func ListenOnHost(port spec.Port) ([]net.Listener, error) {
	v4, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return nil, err
	}
	_, chosen, _ := net.SplitHostPort(v4.Addr().String())
	v6, err := net.Listen("tcp6", net.JoinHostPort("::1", chosen))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		_ = v4.Close()
		return nil, err
	case err != nil:
		return []net.Listener{v4}, nil //nolint:nilerr // This machine has no IPv6.
	}
	return []net.Listener{v4, v6}, nil
}

// PortError explains why a port could not be opened.
func PortError(port spec.Port, err error) error {
	if errors.Is(err, syscall.EACCES) {
		return fault.New(fault.CannotConfine, "port %s can't be opened: this machine reserves low ports for root", port).
			Fix("serve on one from 1024 up, such as 8080, and publish that")
	}
	return fault.New(fault.Refused, "port %s can't be opened: %w", port, err).Fix("free it, or choose another")
}
