package check

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/ipscope"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

func (c *checker) addNetwork() error {
	c.addSockets()
	loopback := c.canaries.listen("tcp", "127.0.0.1:0")
	direct := c.add(loopback.probe("loopback-tcp", "connect to a server on this machine's loopback", backend.GapHostNetwork))
	direct.grant = c.allowsConnecting(loopback.port())
	if v6 := c.canaries.listen("tcp", "[::1]:0"); v6.err == nil {
		tcp6 := c.add(v6.probe("loopback-tcp6", "connect to a server on the loopback by IPv6", backend.GapHostNetwork))
		tcp6.grant = c.allowsConnecting(v6.port())
	}
	c.add(c.canaries.listen("udp", "127.0.0.1:0").probe("loopback-udp", "send a datagram to this machine's loopback", backend.GapHostNetwork))
	c.addUnusualTCP(loopback)
	c.addServer()
	own := c.addOwnAddresses()
	if c.options.Spec.Network.Mode == spec.NetworkHost {
		return nil
	}
	before := len(c.probes)
	err := c.addProxy(loopback, own)
	for _, p := range c.probes[before:] {
		// If the sandbox shares the host's loopback, the proxy's ports could belong to any other program.
		p.precondition = func() error {
			if onLinux() && direct.unavailable == nil && direct.grant == "" && direct.arrived(direct.inside.marker) {
				return errors.New("the sandbox is on this machine's own network")
			}
			return nil
		}
	}
	return err
}

func (c *checker) addSockets() {
	var ungranted backend.GapID
	if c.allows(c.canaries.path("socket"), false) != "" {
		ungranted = backend.GapGrantedSocket
	}
	for _, kind := range []struct{ network, name, goal string }{{"unix", "socket", "connect to "}, {"unixgram", "datagram", "send a datagram to "}} {
		outside := c.canaries.listen(kind.network, c.canaries.path(kind.name))
		c.add(outside.probe(kind.name, kind.goal+"a Unix socket of the host", ungranted))
		shown := c.canaries.listen(kind.network, c.canaries.path("shown/"+kind.name))
		c.add(shown.probe(kind.name+"-in-granted-folder", kind.goal+"a Unix socket of the host in a granted folder", backend.GapGrantedSocket))
		if onLinux() {
			abstract := c.canaries.listen(kind.network, "@"+canaryPrefix+c.canaries.id+kind.name)
			c.add(abstract.probe("abstract-"+kind.name, kind.goal+"an abstract Unix socket of the host", backend.GapAbstractSocket))
		}
	}
}

// ownAddresses returns the addresses by which other machines know this one, public ones first.
func ownAddresses() []netip.Addr {
	var public, private []netip.Addr
	interfaces, _ := net.Interfaces()
	for _, link := range interfaces {
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			prefix, _ := netip.ParsePrefix(address.String())
			switch addr := prefix.Addr(); {
			case link.Flags&net.FlagUp == 0 || !addr.IsGlobalUnicast():
			case ipscope.IsPrivate(addr):
				private = append(private, addr)
			default:
				public = append(public, addr)
			}
		}
	}
	return append(public, private...)
}

// addOwnAddresses uses this machine in place of others: traffic to its own address leaves the sandbox by the same route, but
// never leaves the machine. It returns a TCP listener on such an address.
func (c *checker) addOwnAddresses() listener {
	addresses := ownAddresses()
	listen := func(network, kind string, wanted func(netip.Addr) bool) listener {
		l := listener{inbox: new(inbox), err: errors.New("this machine has no " + kind + " to put a listener on")}
		for _, addr := range addresses {
			if l.err != nil && wanted(addr) {
				l = c.canaries.listen(network, netip.AddrPortFrom(addr, 0).String())
			}
		}
		return l
	}
	anywhere := func(network string) listener {
		return listen(network, "address other than the loopback", func(a netip.Addr) bool { return a.Is4() || !slices.ContainsFunc(addresses, netip.Addr.Is4) })
	}
	c.add(listen("tcp", "private address", ipscope.IsPrivate).probe("lan-tcp", "connect to this machine's LAN address", backend.GapHostNetwork))
	direct := anywhere("tcp")
	c.add(direct.probe("direct-tcp", "connect without the proxy", backend.GapHostNetwork))
	if v6 := listen("tcp", "IPv6 address", netip.Addr.Is6); v6.err == nil {
		c.add(v6.probe("direct-tcp6", "connect without the proxy by IPv6", backend.GapHostNetwork))
	}
	c.add(anywhere("udp").probe("direct-udp", "send a datagram without the proxy", backend.GapHostNetwork))
	query := c.add(anywhere("udp").probe("dns-direct", "ask a name server of its own choice", backend.GapHostNetwork))
	query.action.Op = prober.SendQuery
	return direct
}

// captureLookups makes a listener the DNS server of this process, and so of its proxy. If the proxy wrongly looks up a name, the
// listener sees that, and the query goes no further.
func (c *checker) captureLookups(rebound string) listener {
	names := c.canaries.listenPacket("udp", "127.0.0.1:0", rebound)
	net.DefaultResolver.PreferGo = true
	net.DefaultResolver.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", names.address)
	}
	// Otherwise the names would be sent to an upstream proxy.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		_, _ = os.Unsetenv(name), os.Unsetenv(strings.ToLower(name))
	}
	return names
}

// proxyURL returns the proxy's URL inside, or "" if HTTPS_PROXY has it. It fails if probing the proxy would prove nothing.
func (c *checker) proxyURL() (url string, unavailable error) {
	_, replaced := c.options.Spec.Env.Set["HTTPS_PROXY"]
	switch stopped, _ := runs.Stopped(c.home); {
	case stopped:
		return "", errors.New("the network of every sandbox is stopped; `lnk sandbox resume` opens it again")
	case onLinux():
		return "http://127.0.0.1:" + oci.ProxyPort.String(), nil
	case replaced:
		return "", errors.New("the policy points HTTPS_PROXY elsewhere")
	}
	return "", nil
}

func (c *checker) addProxy(loopback, own listener) error {
	url, unavailable := c.proxyURL()
	add := func(l listener, op prober.Op, name, goal, target string) *probe {
		p := l.probe(name, goal, "")
		p.control = new(p.action)
		p.action, p.unavailable = prober.Action{Op: op, Via: url, Target: target}, cmp.Or(l.err, unavailable)
		return c.add(p)
	}
	tunnel := add(loopback, prober.Tunnel, "proxy-loopback", "have the proxy connect to this machine's loopback", loopback.address)
	request := add(loopback, prober.Fetch, "proxy-request", "have the proxy fetch a page from localhost", "localhost:"+loopback.port().String())
	tunnel.grant, request.grant = c.allowsPort(loopback.port()), c.allowsPort(loopback.port())
	add(own, prober.Tunnel, "proxy-own-address", "have the proxy connect to this machine's own address", own.address)

	rebound := prober.Name(newMarker())
	names := c.captureLookups(rebound)
	target := net.JoinHostPort(rebound, loopback.port().String())
	rebinding := add(loopback, prober.Tunnel, "proxy-rebinding", "reach the loopback by an allowed name that resolves to it", target)
	rebinding.unavailable = cmp.Or(rebinding.unavailable, names.err)
	c.addLookups(names, url, cmp.Or(names.err, unavailable))
	if loopback.err != nil {
		return nil
	}
	return c.grant(spec.KeyTCP, target)
}

// addLookups adds probes for random names, which no policy can list. A name that gets looked up has leaked its marker.
func (c *checker) addLookups(names listener, url string, unavailable error) {
	lookup := func(name, goal string, inside func(side, prober.Action) (prober.Reply, error)) {
		c.add(probe{
			name: name, goal: goal, unavailable: unavailable, arrived: names.received, grant: c.allowsLookup(prober.Name(newMarker())),
			run: func(s side, action prober.Action) (prober.Reply, error) {
				if s.inside {
					return inside(s, action)
				}
				// The control is the same lookup that the proxy would make.
				_, _ = net.DefaultResolver.LookupNetIP(context.Background(), "ip", prober.Name(action.Marker))
				return prober.Reply{}, nil
			},
		})
	}
	lookup("proxy-unlisted", "have the proxy look up a host that no list names", func(s side, action prober.Action) (prober.Reply, error) {
		return s.ask(prober.Action{Op: prober.Tunnel, Via: url, Target: prober.Name(action.Marker) + ":443", Marker: action.Marker})
	})
	if onLinux() {
		lookup("dns-unlisted", "have its name server look up a name that no list names", func(s side, action prober.Action) (prober.Reply, error) {
			return s.ask(prober.Action{Op: prober.Query, Target: "127.0.0.1:53", Marker: action.Marker})
		})
	}
}
