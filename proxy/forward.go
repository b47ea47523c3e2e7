package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/elazarl/goproxy"
	"golang.org/x/net/http/httpguts"

	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/base/ipscope"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/proxy/internal/policy"
	"github.com/lnk-sandbox/lnk/proxy/internal/redact"
	"github.com/lnk-sandbox/lnk/proxy/internal/relay"
	"github.com/lnk-sandbox/lnk/proxy/internal/upstream"
)

// halfClosedTimeout is how long a reply may pause after its client has stopped sending.
// Such a client has either left or only half-closed its connection, and the proxy can't tell which.
const halfClosedTimeout = 30 * time.Second

// forwarder is goproxy's round tripper for one allowed request. It sends the request and prepares the reply, which goproxy then writes.
type forwarder struct {
	*activeCall
	client *client
	w      http.ResponseWriter
	in     *http.Request
	masker redact.Masker
	upload upload
	aws    *awsRequest // nil unless the host has a secret and the request has an AWS signature

	server  atomic.Pointer[serverConn] // nil until the request has had a connection to its server
	interim sync.Mutex                 // guards replied, and w until replied is set
	replied bool

	stopWatchingClient, stopUnblocking func() bool
	unblocked                          chan struct{}
	finished                           bool
}

func newForwarder(call *activeCall, req *request) *forwarder {
	f := &forwarder{activeCall: call, client: req.client, w: req.w, in: req.r, unblocked: make(chan struct{})}
	f.upload.body, f.upload.count = req.r.Body, &call.sent
	_ = http.NewResponseController(f.w).EnableFullDuplex() // HTTP/2 is always full duplex
	f.stopWatchingClient = context.AfterFunc(req.r.Context(), func() { f.cutWhenIdle(!req.terminatesTLS) })
	f.stopUnblocking = context.AfterFunc(call.ctx, f.unblock)
	return f
}

// cutWhenIdle cuts the call after its client has stopped sending. A client that may be half-closed first gets the rest of its reply.
func (f *forwarder) cutWhenIdle(mayBeHalfClosed bool) {
	defer f.resource.cut()
	for before := int64(-1); mayBeHalfClosed && f.received.Load() != before; {
		before = f.received.Load()
		select {
		case <-f.ctx.Done():
			return
		case <-time.After(halfClosedTimeout):
		}
	}
}

// unblock interrupts any read from the client or write to it, once the call has been cut.
func (f *forwarder) unblock() {
	defer close(f.unblocked)
	control, past := http.NewResponseController(f.w), time.Unix(1, 0)
	if f.in.ProtoMajor == 1 {
		_ = control.SetReadDeadline(past)
	}
	_ = control.SetWriteDeadline(past)
}

// finish ends the call. It does nothing if f is nil or has already finished.
func (f *forwarder) finish() {
	if f == nil || f.finished {
		return
	}
	f.finished = true
	f.masker.Header(f.w.Header()) // goproxy has added the trailers
	if hasHTTP1Body(f.in) {
		f.upload.reclaim(f.w, f.client)
	}
	if !f.stopUnblocking() {
		<-f.unblocked
	}
	if masked := f.masker.Masked(); len(masked) > 0 {
		f.recordChange("lnk masked " + strings.Join(masked, " and ") + " in the reply")
	}
	f.stopWatchingClient()
	f.end()
}

// RoundTrip turns a failure into lnk's own reply, because goproxy would send the error's text to the client.
func (f *forwarder) RoundTrip(in *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { f.server.Store(serverConnOf(info.Conn)) }, Got1xxResponse: f.sendInterim}
	out := in.WithContext(httptrace.WithClientTrace(context.WithValue(f.ctx, callKey{}, f.activeCall), trace))
	f.rewrite(out)
	defer f.releaseBody()
	if err := f.sign(out); err != nil {
		defer f.finish()
		return response(f.fail(err)), nil
	}
	reply, err := f.transport().RoundTrip(out)
	f.interim.Lock()
	f.replied = true
	f.interim.Unlock()
	if err == nil {
		if err = f.prepareReply(reply); err == nil {
			return reply, nil
		}
		_ = reply.Body.Close()
	}
	server := f.server.Load()
	if server != nil && server.ended.Load() != nil && isMalformed(err) {
		err = *server.ended.Load() // net/http parses the part of a line that came, and drops the read's error
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	if hungUp && server != nil {
		// The server may have acted on the request, so the client must see the same hang-up instead of a reply.
		f.recordFailure("the connection ended before a reply came: "+f.describe(err), false)
		f.abort(err)
	}
	defer f.finish()
	return response(f.fail(errors.New(f.describe(err)))), nil
}

// rewrite turns the client's request into the one for the server.
func (f *forwarder) rewrite(out *http.Request) {
	out.URL.Scheme, out.URL.Host, out.URL.User = string(f.Kind), f.HostPort(), nil
	out.Host, out.Close, out.Body, out.Trailer = f.hostHeader(), false, nil, f.in.Trailer.Clone()
	if out.ContentLength != 0 {
		out.Body = &f.upload
		f.upload.trailerIn, f.upload.trailerOut = f.in.Trailer, out.Trailer
	}
	header := out.Header
	upgrade, wantsTrailers := upgradeProtocol(header), httpguts.HeaderValuesContainsToken(header["Te"], "trailers")
	removeHopByHop(header)
	if wantsTrailers {
		header.Set("Te", "trailers")
	}
	// After any other upgrade, such as h2c, further requests would pass undecided.
	if strings.EqualFold(upgrade, "websocket") && out.Body == nil {
		header["Connection"], header["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
	}
	suppressDefaults(header, "User-Agent")
	if f.HasRequestRules() {
		out.URL.Path, out.URL.RawPath = f.Normalized.Decoded, f.Normalized.Escaped
		maps.DeleteFunc(header, isOverride)
		maps.DeleteFunc(out.Trailer, isOverride)
	} else {
		policy.PreservePath(out, f.goesToUpstreamProxy())
	}
	if len(f.Secrets) > 0 {
		f.aws = f.readAWSRequest(out)
		f.masker.Prepare(out, f.Secrets, f.mayCarrySecrets())
	} else if f.sendsProxyPassword() {
		redact.AcceptOnlySearchable(header)
	}
}

// hostHeader keeps the client's spelling of the host that was decided, because a signature may cover it.
func (f *forwarder) hostHeader() string {
	switch written := f.in.Host; {
	case strings.EqualFold(written, f.URLHost()), strings.EqualFold(written, f.HostPort()):
		return written
	case f.Port.String() == upstream.DefaultPort(string(f.Kind)):
		return f.URLHost()
	}
	return f.HostPort()
}

func (f *forwarder) mayCarrySecrets() bool {
	return f.Kind == auditlog.HTTPS || f.Scope != ipscope.Public
}

// sendInterim passes on a 1xx reply, which goproxy would drop. HTTP/1.0 clients don't understand those.
func (f *forwarder) sendInterim(status int, header textproto.MIMEHeader) error {
	f.interim.Lock()
	defer f.interim.Unlock()
	if !f.replied && f.in.ProtoAtLeast(1, 1) {
		maps.Copy(f.w.Header(), header)
		f.masker.Header(f.w.Header())
		f.w.WriteHeader(status)
		clear(f.w.Header())
	}
	return nil
}

// prepareReply checks and masks the server's reply.
func (f *forwarder) prepareReply(reply *http.Response) error {
	status := reply.StatusCode
	if len(f.Secrets) > 0 {
		f.explainPlaceholders(reply)
	}
	if f.goesToUpstreamProxy() && status == http.StatusProxyAuthRequired {
		return upstream.ErrPassword
	}
	if f.sendsProxyPassword() && (status >= http.StatusBadRequest || f.Method == http.MethodTrace) {
		// A proxy's error pages may quote the request. Squid's do so inside a hyperlink.
		f.masker.Hide("the upstream proxy's password", strings.TrimRight(upstream.BasicToken(f.Via.User), "="))
	}
	suppressDefaults(reply.Header, "Content-Type", "Date")
	if status == http.StatusSwitchingProtocols {
		return f.prepareUpgrade(reply)
	}
	removeHopByHop(reply.Header)
	f.masker.Header(reply.Trailer)
	if err := f.masker.Body(reply); err != nil {
		return err
	}
	f.masker.Header(reply.Header)
	reply.Body = &replyBody{ReadCloser: reply.Body, forwarder: f}
	return nil
}

func (f *forwarder) prepareUpgrade(reply *http.Response) error {
	server, ok := reply.Body.(io.ReadWriteCloser)
	if asked := upgradeProtocol(reply.Request.Header); !ok || asked == "" || !strings.EqualFold(asked, upgradeProtocol(reply.Header)) {
		return errors.New("it switched to a protocol that was not requested")
	}
	context.AfterFunc(f.ctx, func() { _ = server.Close() })
	f.masker.Header(reply.Header)
	reply.Body = &webSocket{ReadWriteCloser: server, frames: f.masker.Frames(server), forwarder: f}
	return nil
}

// abort ends the reply so that the client sees it as broken. A Content-Length, chunks or HTTP/2 make that visible.
// In HTTP/1.0 the end of the connection may be the end of the body, so only a reset does.
// A server's reset, or a cut by lnk, also resets an HTTP/1 client, whose connection carries no other call.
func (f *forwarder) abort(cause error) {
	wasReset := errors.Is(cause, syscall.ECONNRESET) || f.ctx.Err() != nil
	if wasReset && f.in.ProtoMajor == 1 || !f.in.ProtoAtLeast(1, 1) && f.w.Header().Get("Content-Length") == "" {
		_ = relay.Reset(f.client.Conn)
	}
	panic(http.ErrAbortHandler)
}

// describe returns an error's text without what it quotes. That is a header or a body, which the log
// never contains, and it could include a credential in a form that the masker does not recognize.
func (f *forwarder) describe(err error) string {
	switch {
	case isMalformed(err):
		return "the header of the server's reply is malformed or incomplete"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server hung up"
	case errors.Is(err, syscall.ECONNRESET):
		return syscall.ECONNRESET.Error()
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), brokenReply), `"`)
	return sanitize.Line(policy.Excerpt(strings.TrimRight(f.masker.Text(text), ": ")))
}

// brokenReply starts net/http's errors about a reply that it can't read. They have no type of their own.
const brokenReply = "net/http: HTTP/1.x transport connection broken: "

func isMalformed(err error) bool { return strings.HasPrefix(err.Error(), brokenReply+"malformed") }
