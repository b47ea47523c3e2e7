package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/lnk-sandbox/lnk/internal/calllog"
	"github.com/lnk-sandbox/lnk/spec"
)

const acceptPause = 20 * time.Millisecond

// Serve serves l as an HTTP proxy, with CONNECT. Like each Serve method it returns
// at once, and serves until l or the proxy is closed.
func (p *Proxy) Serve(l net.Listener) {
	p.noteOwnPort(l.Addr())
	p.accept(l, speaksHTTP, func(c *client) { p.serveHTTP(&session{client: c, explicit: true}) })
}

// ServeTransparent serves connections that were diverted to l on their way
// elsewhere. Each one's LocalAddr must be the address that its client dialled.
func (p *Proxy) ServeTransparent(l net.Listener) {
	p.noteOwnPort(l.Addr())
	p.accept(l, speaksOther, func(c *client) {
		c.setSending(true)
		go p.serveDiverted(c)
	})
}

// ServePort joins each connection to l, which is inside, to a port of this machine's loopback.
func (p *Proxy) ServePort(l net.Listener, port spec.Port) {
	p.accept(l, speaksOther, func(c *client) {
		c.setSending(true)
		go p.servePort(c, port)
	})
}

// ServePublished joins each connection to l, which is outside, to one that dial makes to the sandbox's port.
func (p *Proxy) ServePublished(l net.Listener, port spec.Port, dial func(context.Context) (net.Conn, error)) {
	p.accept(l, speaksOther, func(c *client) { go p.servePublished(c, port, dial) })
}

func (p *Proxy) servePort(c *client, port spec.Port) {
	r, d := p.decide(wish{target: localhost(port), kind: calllog.Port}, c.untilGone)
	if d == nil && r.restricted() {
		p.carry(c, r, nil)
		return
	}
	var l *link
	if d == nil {
		l, d = p.connect(c, r)
	}
	if d != nil {
		_ = c.Close()
		return
	}
	if len(r.secrets) > 0 {
		// A secret names no port, so all but plain HTTP to this machine is left as it is.
		l.openDown()
		o := c.readOpening(true)
		if name, _ := spec.ParseName(o.host); o.protocol == speaksHTTP && isLocalhost(name) {
			p.carryOpened(c, r, l, o)
			return
		}
	}
	l.relay()
}

func (p *Proxy) servePublished(c *client, port spec.Port, dial func(context.Context) (net.Conn, error)) {
	defer c.Close()
	r := &route{
		wish:  wish{target: localhost(port), kind: calllog.Publish},
		rule:  spec.Grant{Key: spec.KeyPublish, Value: port.String()},
		scope: loopback,
	}
	if p.isOwnPort(port) {
		p.deny(r.kind, r.target, blocked(spec.Grant{}, "the port is the sandbox's own proxy, which is never published"))
		return
	}
	call, d := p.begin(r, func(rules *rules) bool { return hasPort(rules.published, port) })
	if d != nil {
		return
	}
	ctx, cancel := context.WithTimeout(call.ctx, dialTimeout)
	far, err := dial(ctx)
	cancel()
	if l, d := join(call, c, far, err); d == nil {
		l.relay()
	}
}

func (p *Proxy) noteOwnPort(addr net.Addr) {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ownPorts[spec.Port(tcp.AddrPort().Port())] = true
	}
}

func (p *Proxy) isOwnPort(port spec.Port) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ownPorts[port]
}

// accept hands each of l's clients to serve, which must not block. spoken is their protocol.
func (p *Proxy) accept(l net.Listener, spoken protocol, serve func(*client)) {
	full := func(conn net.Conn) {
		if d := p.deny(calllog.Tunnel, target{}, crowded("connections")); spoken == speaksHTTP {
			_, _ = conn.Write(d.response()) // it fits a new socket's buffer
		}
	}
	p.listen(l, func() error {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		if c := p.adopt(conn, full); c != nil {
			serve(c)
		}
		return nil
	})
}

// listen repeats step until l or the proxy is closed.
func (p *Proxy) listen(l io.Closer, step func() error) {
	h := &hold{cut: func() { _ = l.Close() }, listener: true, awaited: true}
	if !p.keep(h) {
		h.cut()
		return
	}
	go func() {
		defer p.release(h)
		defer h.cut()
		for p.ctx.Err() == nil {
			if err := step(); errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(acceptPause) // out of descriptors, most likely
			}
		}
	}()
}
