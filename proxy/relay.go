package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/lnk-sandbox/lnk/internal/calllog"
)

const bufferSize = 32 << 10

type buffer [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func borrowBuffer() *buffer { return buffers.Get().(*buffer) }

// errSinkGone ends one direction only: what the other side sent before it left is still to be passed on.
var errSinkGone = errors.New("the receiver has gone")

// pump copies until src ends, and adds the bytes to count. While it waits for a
// socket it holds no buffer and no pipe.
func pump(dst, src net.Conn, count *atomic.Int64) error {
	read := lazyReader(src)
	for {
		buf, n, err := read()
		if n > 0 {
			count.Add(int64(n))
			if _, writeErr := dst.Write(buf[:n]); writeErr != nil {
				err = errSinkGone
			}
		}
		if buf != nil {
			buffers.Put(buf)
		}
		if err == nil && n == bufferSize {
			err = spliceWhileBusy(dst, src, count)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// readFunc reads once into a borrowed buffer, which the caller returns unless it is nil.
type readFunc func() (buf *buffer, n int, err error)

func eagerReader(src io.Reader) readFunc {
	return func() (*buffer, int, error) {
		buf := borrowBuffer()
		n, err := src.Read(buf[:])
		return buf, n, err
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// reset closes conn and drops what it has yet to send, which the kernel would go on sending after a plain close.
func reset(conn net.Conn) error {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	return conn.Close()
}

// link is a call that is carried unread between two connections.
type link struct {
	*call
	near *client
	far  net.Conn

	downDone  chan struct{} // nil until the way down is open
	unwatch   func() bool
	abandoned atomic.Bool
}

// openDown starts to pass on what the far side sends, so that a server may speak first.
func (l *link) openDown() {
	l.downDone = make(chan struct{})
	go func() {
		defer close(l.downDone)
		unpace(l.near.Conn)
		err := pump(l.near.Conn, l.far, &l.received)
		if !l.abandoned.Load() {
			l.passEnd(l.near.Conn, err)
		}
		if l.kind == calllog.Publish { // then the sandbox is the far side
			l.near.setSending(false)
		}
	}()
}

// relay carries both ways until both have ended.
func (l *link) relay() {
	defer l.near.Close()
	defer l.close()
	if l.downDone == nil {
		l.openDown()
	}
	var err error
	if early := l.near.takeUnread(); len(early) > 0 {
		l.sent.Add(int64(len(early)))
		if _, writeErr := l.far.Write(early); writeErr != nil {
			err = errSinkGone
		}
	}
	if err == nil {
		err = pump(l.far, l.near.Conn, &l.sent)
	}
	l.passEnd(l.far, err)
	if l.kind != calllog.Publish {
		l.near.setSending(false)
	}
	<-l.downDone
}

// passEnd tells dst how its source ended: a half-close as such, a failure as a reset.
func (l *link) passEnd(dst net.Conn, err error) {
	switch {
	case err == nil:
		_ = closeWrite(dst)
	case !errors.Is(err, errSinkGone):
		_ = reset(dst)
		l.sever()
	}
}

// cut ends a link that is no longer allowed. One that merely outlasts the sandbox may still deliver what it has taken.
func (l *link) cut() {
	if l.proxy.ctx.Err() == nil {
		_ = reset(l.far)
	}
	l.sever()
}

func (l *link) sever() {
	_ = l.near.Close()
	_ = l.far.Close()
}

// abandon drops the far side of a link, if there is one, and leaves the client open.
func (l *link) abandon() {
	if l == nil {
		return
	}
	l.abandoned.Store(true)
	_ = l.far.Close()
	if l.downDone != nil {
		<-l.downDone
	}
	l.close()
}

func (l *link) close() {
	l.unwatch()
	_ = l.far.Close()
	l.end()
}
