package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"
)

// dialStagger is how long one address has before the next is tried beside it (RFC 8305).
const dialStagger = 200 * time.Millisecond

// dial connects to one of the addresses that were checked, or through the company proxy.
func (p *Proxy) dial(ctx context.Context, r *route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if r.via != nil {
		return p.dialThrough(ctx, r.via, r.target)
	}
	dial := func(addr netip.Addr) (net.Conn, error) {
		return p.outside.dial(ctx, "tcp", netip.AddrPortFrom(addr, uint16(r.port)).String())
	}
	if len(r.addrs) == 1 {
		return dial(r.addrs[0])
	}
	return race(ctx, dialOrder(r.addrs, r.dialled), dial)
}

// dialOrder starts with preferred, if that is among addrs, and alternates between the families.
func dialOrder(addrs []netip.Addr, preferred netip.Addr) []netip.Addr {
	rest := slices.Clone(addrs)
	order := make([]netip.Addr, 0, len(addrs))
	for next := slices.Index(rest, preferred); len(rest) > 0; {
		next = max(next, 0)
		last := rest[next]
		order, rest = append(order, last), slices.Delete(rest, next, next+1)
		next = slices.IndexFunc(rest, func(a netip.Addr) bool { return a.Is4() != last.Is4() })
	}
	return order
}

// race returns the first connection made. The caller ends ctx afterwards, which ends the others.
func race(ctx context.Context, addrs []netip.Addr, dial func(netip.Addr) (net.Conn, error)) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	attempt := func(addr netip.Addr) {
		conn, err := dial(addr)
		select {
		case results <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	firstErr := errors.New("it has no address")
	for started, failed := 0, 0; failed < len(addrs); {
		var impatient <-chan time.Time
		if started < len(addrs) {
			go attempt(addrs[started])
			started++
			impatient = time.After(dialStagger)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, nil
			}
			if failed++; failed == 1 {
				firstErr = r.err
			}
		case <-impatient:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, firstErr
}
