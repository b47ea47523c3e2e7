package linux

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/spec"
)

// adopt turns a socket that was made inside the sandbox into one of net's types.
func adopt[T any](fd int, convert func(*os.File) (T, error)) (T, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return convert(file)
}

// adoptNetwork takes over the sockets in the runner's OpReady.
func (r *runner) adoptNetwork(ready proc.Message) (network backend.Network, err error) {
	for i, purpose := range ready.Sockets {
		var listener net.Listener
		if purpose == proc.DNSPacketSocket {
			network.DNSPackets, err = adopt(ready.FDs[i], net.FilePacketConn)
		} else {
			listener, err = adopt(ready.FDs[i], net.FileListener)
		}
		switch {
		case err != nil:
			return network, err
		case purpose == proc.ProxySocket:
			network.Proxy, network.Loopback = append(network.Proxy, listener), r
		case purpose == proc.TransparentSocket:
			network.Transparent = append(network.Transparent, listener)
		case purpose == proc.DNSStreamSocket:
			network.DNSStreams = listener
		}
	}
	return network, nil
}

// Listen implements backend.Loopback.
func (r *runner) Listen(port spec.Port) ([]net.Listener, error) {
	fds, err := r.request(proc.OpListen, proc.RunnerFields{Port: port})
	var listeners []net.Listener
	for _, fd := range fds {
		listener, adoptErr := adopt(fd, net.FileListener)
		if err = errors.Join(err, adoptErr); adoptErr == nil {
			listeners = append(listeners, listener)
		}
	}
	return listeners, err
}

// Redirect implements backend.Loopback.
func (r *runner) Redirect(ranges []spec.PortRange) error {
	_, err := r.request(proc.OpRedirect, proc.RunnerFields{Ranges: ranges})
	return err
}

// Refused implements backend.Loopback.
func (r *runner) Refused() []spec.Port {
	reply, err := r.exchange(proc.Message{Op: proc.OpRefusedPorts})
	if errors.Is(err, backend.ErrEnded) || errors.Is(err, syscall.EPIPE) || r.hasEnded() {
		<-r.ended
	}
	select {
	case <-r.ended: // If it was stopped too, the exchange has failed on a closed socket.
		return append(reply.Ports, r.lastRefused...)
	default:
		return reply.Ports
	}
}

// Dial implements backend.Loopback. It tries IPv4 and then IPv6.
func (r *runner) Dial(ctx context.Context, port spec.Port) (net.Conn, error) {
	fds, err := r.request(proc.OpDial, proc.RunnerFields{})
	if err != nil {
		return nil, err
	}
	addresses := []unix.Sockaddr{
		&unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)},
		&unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: int(port)},
	}
	var conn net.Conn
	for i, fd := range fds {
		if conn != nil {
			_ = unix.Close(fd)
			continue
		}
		conn, err = adopt(fd, func(file *os.File) (net.Conn, error) { return connect(ctx, file, addresses[i]) })
	}
	return conn, err
}

// connect waits in Go's poller, since a server whose queue is full answers late or never.
func connect(ctx context.Context, file *os.File, address unix.Sockaddr) (net.Conn, error) {
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var outcome error
	err = raw.Write(func(fd uintptr) bool {
		outcome = unix.Connect(int(fd), address)
		return !errors.Is(outcome, syscall.EINPROGRESS) && !errors.Is(outcome, syscall.EALREADY) && !errors.Is(outcome, syscall.EINTR)
	})
	if err == nil && outcome != nil && !errors.Is(outcome, syscall.EISCONN) {
		err = outcome
	}
	if err != nil {
		return nil, err
	}
	return net.FileConn(file)
}
