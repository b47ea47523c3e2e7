package proxy

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The end of a burst never fills a pipe, so a wait has to run out: at most once for each gatherAfter bytes.
const (
	gatherAfter = 32 << 20
	gatherWait  = time.Millisecond
)

// gatherer lets a pipeful of a fast stream gather in its socket before the reader wakes.
// Waking for each packet takes time from the sender, which has to do it.
type gatherer struct {
	conn  net.Conn
	raw   syscall.RawConn
	since int64 // the stream's position when gathering last stopped
	on    bool
}

// read is RawConn.Read, at a position in the stream. Call stop before any other read.
func (g *gatherer) read(position int64, try func(fd uintptr) bool) error {
	if position-g.since < gatherAfter {
		return g.raw.Read(try)
	}
	if !g.on {
		g.on = true
		g.wakeAt(pipeSize)
	}
	_ = g.conn.SetReadDeadline(time.Now().Add(gatherWait))
	if err := g.raw.Read(try); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	g.stop(position)
	return g.raw.Read(try)
}

func (g *gatherer) stop(position int64) {
	if g.on {
		g.on, g.since = false, position
		g.wakeAt(1)
		_ = g.conn.SetReadDeadline(time.Time{})
	}
}

func (g *gatherer) wakeAt(bytes int) {
	_ = g.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVLOWAT, bytes) })
}
