package proxy

import (
	"io"
	"net"
	"sync"
	"testing"
)

func openPipes() int {
	pipes.mu.Lock()
	defer pipes.mu.Unlock()
	return pipes.open
}

func TestBusyTunnelsShareFewPipesAndIdleOnesHoldNone(t *testing.T) {
	const tunnels, size = 3 * maxPipes, 16 << 20
	r := newRig(t, "tcp=a.example:22")
	r.tcp(":22", func(conn net.Conn) {
		_, _ = io.Copy(conn, noise(size))
		_, _ = io.Copy(io.Discard, conn)
	})
	var conns []net.Conn
	for range tunnels {
		conns = append(conns, must(r.byConnect("a.example:22"))(t))
	}
	r.eventually("tunnels that nobody reads hold every pipe", func() bool { return openPipes() == maxPipes })
	// Its pipe, with bytes in it, must not pass to another tunnel.
	check(t, conns[0].Close())
	want := digest(noise(size))
	var wg sync.WaitGroup
	for _, conn := range conns[1:] {
		wg.Go(func() {
			if got := digest(io.LimitReader(conn, size)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
	wg.Wait()
	r.eventually("the pipes are closed", func() bool { return openPipes() == 0 })
}
