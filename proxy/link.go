package proxy

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/lnk-sandbox/lnk/internal/calllog"
)

// link is a call that is carried unread between two connections.
type link struct {
	*call
	near *client
	far  net.Conn

	downDone  chan struct{} // nil until the way down is open
	unwatch   func() bool
	abandoned atomic.Bool
}

// connect begins a call for c and dials it.
func (p *Proxy) connect(c *client, r *route) (*link, *denial) {
	call, d := p.begin(r, nil)
	if d != nil {
		return nil, d
	}
	far, err := p.dial(call.ctx, r)
	return join(call, c, far, err)
}

// join makes a link of a dial's result.
func join(call *call, near *client, far net.Conn, dialErr error) (*link, *denial) {
	if dialErr != nil {
		defer call.end()
		return nil, call.fail(dialErr)
	}
	l := &link{call: call, near: near, far: far}
	near.setSending(true)
	l.unwatch = context.AfterFunc(call.ctx, l.cut)
	return l, nil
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
