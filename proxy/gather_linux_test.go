package proxy

import (
	"io"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyALongStreamGathersAndOnlyUntilAWaitRunsOut(t *testing.T) {
	r := newRig(t)
	conn := r.open(r.tcp(":22", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }))
	raw, _ := rawSocket(conn)
	g := gatherer{conn: conn, raw: raw}
	wakesAt := func(fd uintptr) int { return must(unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT))(t) }
	// Nothing arrives, so a read that gathers has to run out.
	gathered := func(position int64) bool {
		check(t, g.read(position, func(fd uintptr) bool { return wakesAt(fd) == 1 }))
		return g.since == position
	}
	for _, step := range []struct {
		position int64
		want     bool
	}{{gatherAfter - 1, false}, {gatherAfter, true}, {2*gatherAfter - 1, false}, {2 * gatherAfter, true}} {
		if got := gathered(step.position); got != step.want {
			t.Errorf("at byte %d: gathered %t, want %t", step.position, got, step.want)
		}
	}
}

func TestTheEndOfALongBurstArrivesAndTalkGoesOn(t *testing.T) {
	const size = gatherAfter + pipeSize/4
	r := newRig(t, "tcp=a.example:22")
	r.tcp(":22", func(conn net.Conn) {
		for {
			_, _ = io.Copy(conn, noise(size))
			if _, err := io.CopyN(conn, conn, 1); err != nil {
				return
			}
		}
	})
	conn := must(r.byConnect("a.example:22"))(t)
	want := digest(noise(size))
	for range 2 {
		if got := digest(io.LimitReader(conn, size)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		must(conn.Write([]byte("?")))(t)
		expect(t, conn, "?")
	}
}
