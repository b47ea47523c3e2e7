package proxy

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/spec"
)

const (
	lookupTimeout = 10 * time.Second
	// Behind a company proxy, queries for outside names often get no answer at all.
	chainedLookupTimeout = 2 * time.Second
	lookupLife           = 10 * time.Second
	failedLookupLife     = time.Second
	maxLookups           = 1024
	maxAddresses         = 32
)

// lookups shares one resolution among the calls of a few seconds.
type lookups struct {
	mu     sync.Mutex
	byName map[spec.Name]*lookup
}

type lookup struct {
	done  chan struct{}
	addrs []netip.Addr
	err   error
	until time.Time
}

func (l *lookup) stale() bool {
	select {
	case <-l.done:
		return time.Now().After(l.until)
	default:
		return false
	}
}

// join returns the lookup of name, and whether the caller is the one to make it.
func (s *lookups) join(name spec.Name) (l *lookup, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.byName[name]; l != nil && !l.stale() {
		return l, false
	}
	if s.byName == nil || len(s.byName) >= maxLookups {
		s.byName = map[spec.Name]*lookup{}
	}
	l = &lookup{done: make(chan struct{})}
	s.byName[name] = l
	return l, true
}

// resolve returns the addresses of a name that is allowed, unchecked. If a query
// has to leave the machine, announce runs first, and may forbid it.
func (p *Proxy) resolve(name spec.Name, chained bool, announce func() error) ([]netip.Addr, error) {
	if addr, ok := name.Addr(); ok {
		return []netip.Addr{addr.Unmap()}, nil
	}
	l, first := p.lookups.join(name)
	if !first {
		<-l.done
		return l.addrs, l.err
	}
	defer close(l.done)
	if announce != nil {
		if l.err = announce(); l.err != nil {
			return nil, l.err
		}
	}
	timeout, life := lookupTimeout, lookupLife
	if chained {
		timeout = chainedLookupTimeout
	}
	ctx, cancel := context.WithTimeout(p.ctx, timeout)
	defer cancel()
	found, err := p.outside.lookup(ctx, name.String())
	for _, addr := range found[:min(len(found), maxAddresses)] {
		if addr = addr.Unmap(); !slices.Contains(l.addrs, addr) {
			l.addrs = append(l.addrs, addr)
		}
	}
	if err != nil && !chained {
		life = failedLookupLife
	}
	l.err, l.until = err, time.Now().Add(life)
	return l.addrs, l.err
}
