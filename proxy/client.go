package proxy

import (
	"context"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lnk-sandbox/lnk/proxy/internal/policy"
	"github.com/lnk-sandbox/lnk/proxy/internal/relay"
)

// lingerTimeout is how long the proxy keeps reading from a client that already has its answer.
const lingerTimeout = time.Second

// client is a connection that a listener has accepted.
type client struct {
	relay.Peeker
	proxy       *Proxy
	dialed      netip.AddrPort // set if it came as a Redirected
	resource    resource
	destination atomic.Pointer[policy.Call] // where its requests go, once that is known

	readsEOF  atomic.Bool // nothing more is read from it
	isHTTP2   atomic.Bool // it counts against maxHTTP2
	isSending atomic.Bool // the sandbox may have sent bytes that are not yet delivered, so Proxy.Close waits
	delivered atomic.Bool // it is a tunnel, and everything that the sandbox sent has been delivered
}

// newClient takes over conn and its place in p.clients. It returns nil if the proxy is closed.
func (p *Proxy) newClient(conn net.Conn) *client {
	c := &client{Peeker: relay.Peeker{Conn: conn}, proxy: p}
	if redirected, ok := conn.(Redirected); ok {
		c.Conn, c.dialed = redirected.Unwrap()
	}
	c.resource = resource{cut: c.cut, allowedBy: c.allowedBy, quota: &p.clients}
	if !p.track(&c.resource) {
		_ = conn.Close()
		return nil
	}
	return c
}

func (c *client) allowedBy(rules *policy.Rules) bool {
	call := c.destination.Load()
	return call == nil || call.PermitUnder(rules).IsGranted()
}

// mustReset reports whether ending the connection now would truncate a stream. That is
// always so, unless the sandbox has ended and all of its bytes have been delivered.
func (c *client) mustReset() bool { return c.proxy.ctx.Err() == nil || !c.delivered.Load() }

func (c *client) cut() {
	if c.mustReset() {
		_ = relay.Reset(c.Conn)
	}
	_ = c.Close()
}

func (c *client) Close() error {
	c.proxy.untrack(&c.resource)
	if c.isHTTP2.Swap(false) {
		c.proxy.http2Clients.release()
	}
	c.setSending(false)
	return c.Conn.Close()
}

func (c *client) setSending(sending bool) {
	switch was := c.isSending.Swap(sending); {
	case sending && !was:
		c.proxy.sending.Add(1)
	case was && !sending:
		c.proxy.sending.Add(-1)
	}
}

func (c *client) CloseWrite() error { return relay.CloseWrite(c.Conn) }

func (c *client) Read(p []byte) (int, error) {
	if c.readsEOF.Load() {
		return 0, io.EOF
	}
	return c.Peeker.Read(p)
}

func (c *client) localAddr() netip.AddrPort {
	if c.dialed.IsValid() {
		return c.dialed
	}
	addr, _ := netip.ParseAddrPort(c.LocalAddr().String())
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

func (c *client) watchHangUp() (context.Context, func()) { return c.WatchHangUp(c.proxy.ctx) }

// refuse sends an HTTP error or a TLS alert, and closes the connection. A client of any other protocol is reset.
func (c *client) refuse(protocol relay.Protocol, refusal *policy.Refusal) {
	defer c.Close()
	var answer []byte
	switch protocol {
	case relay.HTTP:
		answer = rawResponse(refusal)
	case relay.TLS:
		const alert, fatal, accessDenied, internalError = 21, 2, 49, 80
		answer = []byte{alert, 3, 3, 0, 2, fatal, accessDenied}
		if refusal.Err != nil {
			answer[6] = internalError
		}
	default:
		_ = relay.Reset(c.Conn) // a plain close would look like an empty answer
		return
	}
	// Closing with unread bytes would reset the connection, and the answer could be lost.
	_ = c.SetDeadline(time.Now().Add(lingerTimeout))
	if _, err := c.Write(answer); err == nil && c.CloseWrite() == nil {
		_, _ = io.CopyN(io.Discard, c.Conn, 4*maxHeader)
	}
}

// resource is a listener, connection or call that SetStopped, SetPolicy or Close may have to cut.
type resource struct {
	cut        func()
	allowedBy  func(*policy.Rules) bool // nil means under any policy
	isListener bool                     // listeners stay open while the proxy is stopped
	awaited    bool                     // Close waits until it is untracked
	quota      *quota                   // if set, the resource has taken a place there, which untrack releases
	outbound   *atomic.Int64            // for a call, the bytes that have left the sandbox
}

// track registers r, or returns false if the proxy is closed. Check the rules and the stop state
// afterwards: a change that the check misses is then sure to find r and cut it.
func (p *Proxy) track(r *resource) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		r.quota.release()
		return false
	}
	p.resources[r] = struct{}{}
	if r.awaited {
		p.awaited.Add(1)
	}
	return true
}

// untrack undoes track. It may be called more than once.
func (p *Proxy) untrack(r *resource) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, tracked := p.resources[r]; tracked {
		delete(p.resources, r)
		r.quota.release()
		if r.awaited {
			p.awaited.Done()
		}
	}
}

func (p *Proxy) tracked() []*resource {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.resources))
}

func (p *Proxy) cut(chosen func(*resource) bool) {
	for _, r := range p.tracked() {
		if chosen(r) {
			r.cut()
		}
	}
}

// outboundBytes adds up what the open calls have read from the sandbox.
func (p *Proxy) outboundBytes() (sum int64) {
	for _, r := range p.tracked() {
		if r.outbound != nil {
			sum += r.outbound.Load()
		}
	}
	return sum
}

// quota counts how many of something are in use.
type quota struct{ used atomic.Int64 }

func (q *quota) take(limit int64) bool {
	if q.used.Add(1) > limit {
		q.release()
		return false
	}
	return true
}

func (q *quota) release() {
	if q != nil {
		q.used.Add(-1)
	}
}
