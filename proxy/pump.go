package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

const bufferSize = 32 << 10

type buffer [bufferSize]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func borrowBuffer() *buffer { return buffers.Get().(*buffer) }

// errSinkGone ends one direction only: what the other side sent before it left is still to be passed on.
var errSinkGone = errors.New("the receiver has gone")

// pump copies until src ends, and adds the bytes to count. While it waits for a
// socket it holds no buffer and no pipe. It owns src's read deadline.
func pump(dst, src net.Conn, count *atomic.Int64) error {
	read := lazyReader(src)
	var bulk splicer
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
			err = bulk.moveWhileBusy(dst, src, count)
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
