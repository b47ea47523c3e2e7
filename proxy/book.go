package proxy

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/lnk-sandbox/lnk/spec"
)

const (
	bookPage       = 4096 // addresses; the book has two pages
	namesAtAddress = 16
)

// addressBook remembers which names DNS gave each address for. When its page is
// full it starts another and drops the one before, so what is in use stays.
type addressBook struct {
	mu           sync.Mutex
	page, before map[netip.Addr][]spec.Name
	standIns     map[spec.Name]netip.Addr
	issued       uint16
}

func (b *addressBook) remember(name spec.Name, addrs []netip.Addr) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, addr := range addrs {
		known := b.read(addr)
		if len(known) == 0 || known[0] != name {
			others := slices.DeleteFunc(slices.Clone(known), func(n spec.Name) bool { return n == name })
			known = append([]spec.Name{name}, others[:min(len(others), namesAtAddress-1)]...)
		}
		b.write(addr, known)
	}
}

// names returns the names of addr, the latest first.
func (b *addressBook) names(addr netip.Addr) []spec.Name {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.read(addr)
	if len(known) > 0 {
		b.write(addr, known)
	}
	return slices.Clone(known)
}

// standIn returns an address in 198.19.0.0/16, which is reserved, for a name that is not resolved here.
func (b *addressBook) standIn(name spec.Name) netip.Addr {
	b.mu.Lock()
	defer b.mu.Unlock()
	addr, ok := b.standIns[name]
	if !ok || !slices.Equal(b.read(addr), []spec.Name{name}) {
		if b.standIns == nil || len(b.standIns) >= bookPage {
			b.standIns = map[spec.Name]netip.Addr{}
		}
		b.issued++
		addr = netip.AddrFrom4([4]byte{198, 19, byte(b.issued >> 8), byte(b.issued)})
		b.standIns[name] = addr
	}
	b.write(addr, []spec.Name{name})
	return addr
}

func (b *addressBook) read(addr netip.Addr) []spec.Name {
	if known, ok := b.page[addr]; ok {
		return known
	}
	return b.before[addr]
}

func (b *addressBook) write(addr netip.Addr, names []spec.Name) {
	if _, ok := b.page[addr]; !ok && (b.page == nil || len(b.page) >= bookPage) {
		b.page, b.before = map[netip.Addr][]spec.Name{}, b.page
	}
	b.page[addr] = names
}
