package proxy

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/lnk-sandbox/lnk/internal/calllog"
	"github.com/lnk-sandbox/lnk/spec"
)

// glanceTime is how long a refused client of the transparent listener has to show its protocol.
const glanceTime = 200 * time.Millisecond

// connect begins a call for c and dials it.
func (p *Proxy) connect(c *client, r *route) (*link, *denial) {
	call, d := p.begin(r, nil)
	if d != nil {
		return nil, d
	}
	far, err := p.dial(call.ctx, r)
	return join(call, c, far, err)
}

// join makes a link of a dial's result.
func join(call *call, near *client, far net.Conn, dialErr error) (*link, *denial) {
	if dialErr != nil {
		defer call.end()
		return nil, call.fail(dialErr)
	}
	l := &link{call: call, near: near, far: far}
	near.setSending(true)
	l.unwatch = context.AfterFunc(call.ctx, l.cut)
	return l, nil
}

// dialsFirst reports whether a tunnel is likely to be carried unread. Then it is dialled before
// the client speaks: a server may speak first, and a failure can be explained in the answer to CONNECT.
func (r *route) dialsFirst() bool {
	if r.restricted() || len(r.secrets) > 0 && r.onWebPort() && !r.raw {
		return false
	}
	return r.raw || r.port == portHTTPS
}

// isRead reports whether the proxy must serve the tunnel's requests one by one.
func (r *route) isRead(o opening) bool {
	switch o.protocol {
	case speaksTLS:
		return r.restricted() || len(r.secrets) > 0 && (o.offersHTTP || r.port == portHTTPS)
	case speaksHTTP:
		return !r.raw || len(r.secrets) > 0 && r.scope != public
	default:
		return false
	}
}

// carry serves a tunnel whose target is allowed. l is nil if it has not been dialled.
func (p *Proxy) carry(c *client, r *route, l *link) {
	if l != nil && r.raw {
		l.openDown()
	}
	if r.raw && r.scope == loopback && len(r.secrets) == 0 {
		l.relay() // a granted port of this machine answers to any name
		return
	}
	p.carryOpened(c, r, l, c.readOpening(r.raw))
}

func (p *Proxy) carryOpened(c *client, r *route, l *link, o opening) {
	named, d := p.checkOpening(c, r, o)
	switch {
	case d != nil:
	case named.isRead(o):
		l.abandon()
		p.serveHTTP(&session{client: c, target: named.target, dialled: r.dialled, answered: named.answered, secured: o.protocol == speaksTLS})
		return
	case l == nil:
		l, d = p.connect(c, named)
	case named != r:
		d = l.addAlias(named)
	}
	if d != nil {
		l.abandon()
		c.refuse(o.protocol, d)
		return
	}
	go l.relay() // leaves behind a stack that reading the opening has grown
}

// checkOpening decides on the name that a client asks for inside a tunnel, which may be another than the tunnel's.
func (p *Proxy) checkOpening(c *client, r *route, o opening) (*route, *denial) {
	if !r.raw && o.protocol != speaksTLS && o.protocol != speaksHTTP {
		return nil, p.notWeb(r, o)
	}
	if o.host == "" {
		return r, nil
	}
	name, err := spec.ParseName(o.host)
	if err != nil {
		return nil, p.deny(r.kind, r.target, blocked(spec.Grant{}, "it asks inside for %q, which is not a host name", excerpt(o.host)))
	}
	if name == r.name {
		return r, nil
	}
	if o.protocol == speaksTLS && r.isRead(o) {
		return nil, p.deny(r.kind, r.target, blocked(spec.Grant{}, "the TLS server name is another, %s", name))
	}
	inner := r.wish
	inner.name, inner.answered = name, false
	return p.decide(inner, c.untilGone)
}

func (p *Proxy) notWeb(r *route, o opening) *denial {
	switch {
	case o.protocol == speaksNothing:
		return malformed("the client sent nothing") // programs open spare connections, so this is no refusal
	case r.restricted():
		return p.deny(r.kind, r.target, blocked(spec.Grant{}, "a host with request rules takes only HTTP and HTTPS"))
	}
	return p.deny(r.kind, r.target, blocked(tcpGrantFor(r.target), "it speaks neither TLS nor HTTP/1"))
}

// serveDiverted serves a client that believes it has reached the address it dialled.
func (p *Proxy) serveDiverted(c *client) {
	dialled := c.localAddr()
	t, raw := p.guessTarget(dialled)
	var o opening
	if t.onWebPort() && !raw {
		c.setSending(false) // TLS and HTTP wait for an answer
		byAddress := target{nameOf(dialled.Addr()), t.port}
		switch o = c.readOpening(false); o.protocol {
		case speaksNothing:
			_ = c.Close()
			return
		case speaksHTTP:
			p.serveHTTP(&session{client: c, target: byAddress, dialled: dialled.Addr()})
			return
		case speaksTLS:
			if t = byAddress; o.host != "" {
				if name, err := spec.ParseName(o.host); err == nil {
					t.name = name
				}
			}
		case speaksOther:
		}
	}
	r, d := p.decide(wish{target: t, kind: calllog.Tunnel, dialled: dialled.Addr()}, c.untilGone)
	var l *link
	if d == nil && r.raw {
		l, d = p.connect(c, r)
	}
	switch {
	case d != nil:
		c.refuse(c.glance(), d)
	case o.protocol == speaksNothing:
		p.carry(c, r, l)
	default:
		p.carryOpened(c, r, l, o)
	}
}

// guessTarget names what a client meant by an address, from the answers that DNS gave it.
// raw says that a grant lets any protocol through to it.
func (p *Proxy) guessTarget(dialled netip.AddrPort) (t target, raw bool) {
	rules, port := p.rules.Load(), spec.Port(dialled.Port())
	names := p.book.names(dialled.Addr())
	var open []target
	for _, name := range names {
		t := target{name, port}
		if permit := rules.permit(t); permit.raw {
			return t, true
		} else if permit.opensAny() {
			open = append(open, t)
		}
	}
	if len(open) > 0 {
		return open[0], false
	}
	t = target{nameOf(dialled.Addr()), port}
	permit := rules.permit(t)
	if !permit.opensAny() && len(names) > 0 {
		t.name = names[0] // the refusal should speak of what the client asked for
	}
	return t, permit.raw
}

// glance returns the protocol of a client that speaks at once.
func (c *client) glance() protocol {
	_ = c.SetReadDeadline(time.Now().Add(glanceTime))
	if len(c.unread) == 0 && c.readMore() != nil {
		return speaksNothing
	}
	return guessProtocol(c.unread, true)
}
