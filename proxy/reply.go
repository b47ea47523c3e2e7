package proxy

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// replyWriter passes each write on at once.
type replyWriter struct {
	http.ResponseWriter
	*exchange
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *replyWriter) WriteHeader(status int) {
	header := w.Header()
	scrubHeader(w.swaps, header)
	if _, ok := header["Content-Type"]; !ok {
		header["Content-Type"] = nil // or net/http would guess one
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.received.Add(int64(n))
	if err == nil {
		err = http.NewResponseController(w.ResponseWriter).Flush()
	}
	return n, err
}

// unblockWhenCut ends a call that is cut while it waits for its client. The caller defers stop.
func (w *replyWriter) unblockWhenCut(r *http.Request) (stop func()) {
	done := make(chan struct{})
	unwatch := context.AfterFunc(w.ctx, func() {
		defer close(done)
		control, past := http.NewResponseController(w.ResponseWriter), time.Unix(1, 0)
		if r.ProtoMajor == 1 {
			_ = control.SetReadDeadline(past)
		}
		_ = control.SetWriteDeadline(past)
	})
	return func() {
		if !unwatch() {
			<-done
		}
	}
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// upgraded is the far side of a websocket.
type upgraded struct {
	io.ReadCloser
	writer io.Writer
	sent   *atomic.Int64
}

func (u upgraded) Write(p []byte) (int, error) {
	n, err := u.writer.Write(p)
	u.sent.Add(int64(n))
	return n, err
}

type bufferPool struct{}

func (bufferPool) Get() []byte  { return borrowBuffer()[:] }
func (bufferPool) Put(b []byte) { buffers.Put((*buffer)(b)) }
