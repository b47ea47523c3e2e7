package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/base/ipscope"
	"github.com/lnk-sandbox/lnk/proxy/internal/dns"
	"github.com/lnk-sandbox/lnk/proxy/internal/policy"
	"github.com/lnk-sandbox/lnk/proxy/internal/relay"
	"github.com/lnk-sandbox/lnk/spec"
)

const (
	acceptRetryDelay = 20 * time.Millisecond
	maxUDPQueries    = 256 // answered at once; more wait in the socket
)

// Redirected is a connection from a listener whose client dialed another address than the one that it has reached.
type Redirected interface {
	Unwrap() (conn net.Conn, dialed netip.AddrPort)
}

// Serve serves l as an HTTP proxy, with CONNECT. Like every Serve method, it returns
// at once and keeps serving until l or the proxy is closed.
func (p *Proxy) Serve(l net.Listener) {
	p.addOwnPort(l)
	p.accept(l, relay.HTTP, func(c *client) { (&session{client: c, explicit: true}).serve() })
}

// ServeTransparent serves connections that the kernel redirected to l.
// The LocalAddr of each one must be the address that its client dialed, unless it is a [Redirected].
func (p *Proxy) ServeTransparent(l net.Listener) {
	p.addOwnPort(l)
	p.accept(l, relay.Other, func(c *client) {
		c.setSending(true)
		go p.serveTransparent(c)
	})
}

// ServePort forwards each connection to l, which is inside the sandbox, to a port of this machine's loopback.
func (p *Proxy) ServePort(l net.Listener, port spec.Port) {
	p.accept(l, relay.Other, func(c *client) {
		c.setSending(true)
		go p.servePort(c, port)
	})
}

// ServeMapped forwards each connection to l, which is outside the sandbox, to the sandbox's published port. dial connects to that port.
func (p *Proxy) ServeMapped(l net.Listener, port spec.PortMapping, dial func(context.Context) (net.Conn, error)) {
	p.accept(l, relay.Other, func(c *client) { go p.servePublished(c, port, dial) })
}

// ServeDNS answers queries for allowed names with their checked addresses, or their SRV or TXT records. No query
// for another name leaves the machine. Either argument may be nil.
func (p *Proxy) ServeDNS(udp net.PacketConn, tcp net.Listener) {
	handler := dns.Handler(p.answerQuery)
	if tcp != nil {
		p.addOwnPort(tcp)
		p.accept(tcp, relay.Other, func(c *client) { go handler.ServeConn(c, p.firstByteTimeout) })
	}
	if udp != nil {
		inFlight := make(chan struct{}, maxUDPQueries)
		p.serveUntilClosed(udp, func() error { return handler.ServePacket(udp, inFlight) })
	}
}

// serveTransparent serves a client that believes it has reached the address that it dialed.
// On a web port, the name comes from the TLS hello or the Host header. Otherwise it comes from earlier DNS answers.
func (p *Proxy) serveTransparent(c *client) {
	dialed := c.localAddr()
	if policy.IsLocalhost(policy.NameOf(dialed.Addr())) { // only a range of [localhost] ports is redirected from there
		p.servePort(c, spec.Port(dialed.Port()))
		return
	}
	target, anyProtocol := p.decider.GuessTarget(dialed)
	var opening relay.Opening
	if target.OnWebPort() && !anyProtocol {
		c.setSending(false) // TLS and HTTP clients wait for an answer
		byAddress := policy.Target{Name: policy.NameOf(dialed.Addr()), Port: target.Port}
		switch opening = c.PeekOpening(false, p.firstByteTimeout); opening.Protocol {
		case relay.Silent:
			_ = c.Close()
			return
		case relay.HTTP:
			(&session{client: c, outerCall: policy.Call{Target: byAddress, ClientDialed: dialed.Addr()}}).serve()
			return
		case relay.TLS:
			target = byAddress
			if name, err := spec.ParseName(opening.Host); err == nil {
				target.Name = name
			}
		case relay.Other:
		}
	}
	route, refusal := p.decide(policy.Call{Target: target, Kind: auditlog.Tunnel, ClientDialed: dialed.Addr()}, c.watchHangUp)
	var t *tunnel
	if refusal == nil && route.AnyProtocol {
		t, refusal = p.connect(c, route)
	}
	switch {
	case refusal != nil:
		c.refuse(c.GuessProtocol(), refusal)
	case opening.Protocol == relay.Silent: // here it is only the zero value: the first bytes have not been peeked at yet
		p.serveTunnel(c, route, t)
	default:
		p.serveOpening(c, route, t, opening)
	}
}

func (p *Proxy) servePort(c *client, port spec.Port) {
	route, refusal := p.decide(policy.Call{Target: policy.Localhost(port), Kind: auditlog.Port}, c.watchHangUp)
	if refusal == nil && route.HasRequestRules() {
		p.serveTunnel(c, route, nil)
		return
	}
	var t *tunnel
	if refusal == nil {
		t, refusal = p.connect(c, route)
	}
	if refusal != nil {
		c.refuse(relay.Other, refusal)
		return
	}
	if len(route.Secrets) > 0 {
		// A secret for localhost applies to all ports, so only plain HTTP to localhost is read.
		t.startDownstream()
		opening := c.PeekOpening(true, p.firstByteTimeout)
		if name, _ := spec.ParseName(opening.Host); opening.Protocol == relay.HTTP && policy.IsLocalhost(name) {
			p.serveOpening(c, route, t, opening)
			return
		}
	}
	t.run()
}

func (p *Proxy) servePublished(c *client, port spec.PortMapping, dial func(context.Context) (net.Conn, error)) {
	defer c.cut() // if the client was not connected, a plain close would look like an empty answer
	route := &policy.Route{
		Call:  policy.Call{Target: policy.Localhost(port.Inside), Kind: auditlog.Publish},
		Grant: spec.Grant{Key: spec.KeyPublish, Value: port.String()},
		Scope: ipscope.Loopback,
	}
	if _, isOwn := p.ownPorts.Load(port.Inside); isOwn {
		p.recordRefusal(route.Call, policy.Blocked("the port belongs to the sandbox's proxy, which is never published"))
		return
	}
	call, refusal := p.begin(route, func(rules *policy.Rules) bool { return rules.Publishes(port) })
	if refusal != nil {
		return
	}
	ctx, cancel := context.WithTimeout(call.ctx, dialTimeout)
	far, err := dial(ctx)
	cancel()
	if t, refusal := newTunnel(call, c, far, err); refusal == nil {
		t.run()
	}
}

func (p *Proxy) addOwnPort(l net.Listener) {
	if tcp, ok := l.Addr().(*net.TCPAddr); ok {
		p.ownPorts.Store(spec.Port(tcp.AddrPort().Port()), true)
	}
}

// accept passes each of l's clients to serve, which must not block. protocol is what those clients speak.
func (p *Proxy) accept(l net.Listener, protocol relay.Protocol, serve func(*client)) {
	p.serveUntilClosed(l, func() error {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		if p.clients.take(maxConnections) {
			if c := p.newClient(conn); c != nil {
				serve(c)
			}
			return nil
		}
		refusal := p.recordRefusal(policy.Call{Kind: auditlog.Tunnel}, tooMany("connections"))
		if protocol != relay.HTTP {
			_ = relay.Reset(conn)
			return nil
		}
		_, _ = conn.Write(rawResponse(refusal)) // this fits in a new socket's buffer, so it does not block
		_ = conn.Close()
		return nil
	})
}

// serveUntilClosed repeats step until l or the proxy is closed.
func (p *Proxy) serveUntilClosed(l io.Closer, step func() error) {
	r := &resource{cut: func() { _ = l.Close() }, isListener: true, awaited: true}
	if !p.track(r) {
		r.cut()
		return
	}
	go func() {
		defer p.untrack(r)
		defer r.cut()
		for p.ctx.Err() == nil {
			if err := step(); errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(acceptRetryDelay) // most likely, the process is out of file descriptors
			}
		}
	}()
}
