package proxy

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/calllog"
	"github.com/lnk-sandbox/lnk/spec"
)

// session is a client whose requests the proxy reads.
type session struct {
	*client
	explicit bool       // it knows that it speaks to a proxy
	secured  bool       // the proxy has ended its TLS
	local    bool       // it has a tunnel to the proxy itself
	target   target     // otherwise, where it believes it is connected to
	dialled  netip.Addr // if it ignores the proxy
	answered bool       // the user has said yes to its target
}

type sessionKey struct{}

func silentLog() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) newServer() *http.Server {
	const slack = 4096 // net/http adds it to MaxHeaderBytes
	const streamWindow = 128 << 10
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	return &http.Server{
		Handler:   http.HandlerFunc(p.handle),
		Protocols: &protocols,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: bufferSize,
			// One upload that its server does not take must not stall the others.
			MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: maxStreams * streamWindow,
		},
		ReadHeaderTimeout:            p.patience,
		MaxHeaderBytes:               maxHeader - slack,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     silentLog(),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secured, ok := conn.(*tls.Conn); ok {
				conn = secured.NetConn()
			}
			return context.WithValue(ctx, sessionKey{}, conn)
		},
	}
}

// serveHTTP hands s to the HTTP server, and returns at once.
func (p *Proxy) serveHTTP(s *session) {
	s.setSending(false)
	var conn net.Conn = s
	if s.secured {
		s.bound.Store(&wish{target: s.target, answered: s.answered})
		conn = tls.Server(s, &tls.Config{GetConfigForClient: s.tlsConfig})
	}
	_ = p.server().Serve(&oneConn{conn: conn, addr: conn.LocalAddr()})
}

// tlsConfig offers HTTP/2 only while there is a place for it. The quota of requests
// does not bound its handlers: one that refuses waits too, if its client does not read.
func (s *session) tlsConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	leaf, err := s.proxy.authority.certificate(s.target.name)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*leaf}, NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true}
	if slices.Contains(hello.SupportedProtos, "h2") && s.proxy.multiplexed.take(maxMultiplexed) {
		s.multiplexed.Store(true)
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	return config, nil
}

// oneConn is a listener that has a single connection to give.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (*oneConn) Close() error     { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	s, _ := r.Context().Value(sessionKey{}).(*session)
	var d *denial
	if p.requests.take(maxConnections) {
		defer p.requests.give()
		d = p.dispatch(w, r, s)
	} else {
		d = p.deny(calllog.HTTP, s.target, crowded("requests"))
	}
	if d == nil {
		return
	}
	if r.Method == http.MethodConnect && s.hijack(w) {
		go s.refuse(speaksHTTP, d)
		return
	}
	d.write(w)
}

func (d *denial) write(w http.ResponseWriter) {
	maps.Copy(w.Header(), d.header())
	w.WriteHeader(d.status)
	_, _ = io.WriteString(w, d.text()+"\n")
}

func (p *Proxy) dispatch(w http.ResponseWriter, r *http.Request, s *session) *denial {
	switch {
	case s.explicit && !p.authorised(r):
		// Many clients try without the password first, so this is no refusal to report.
		return &denial{status: http.StatusProxyAuthRequired, subject: "a call", reason: "the proxy's password is missing or wrong"}
	case s.local, s.explicit && r.Method != http.MethodConnect && !r.URL.IsAbs():
		return p.serveLocal(w, r, s)
	}
	wish, d := s.wishOf(r)
	switch {
	case d != nil:
		return p.deny(wish.kind, wish.target, d)
	case s.explicit && isLocalhost(wish.name) && uint16(wish.port) == s.localAddr().Port():
		return p.serveLocal(w, r, s)
	}
	route, d := p.decide(wish, s.presence(r))
	switch {
	case d != nil:
		return d
	case r.Method == http.MethodConnect:
		return p.serveConnect(w, s, route)
	case !s.explicit:
		s.bound.Store(&route.wish)
	}
	return p.forward(w, r, s, route)
}

func (s *session) presence(r *http.Request) presence {
	if hasHTTP1Body(r) {
		return s.untilGone // net/http watches for a hang-up only once the body is read
	}
	return func() (context.Context, func()) { return r.Context(), func() {} }
}

func hasHTTP1Body(r *http.Request) bool { return r.ProtoMajor == 1 && r.ContentLength != 0 }

// wishOf reads where a request wants to go.
func (s *session) wishOf(r *http.Request) (wish, *denial) {
	w := wish{target: s.target, kind: calllog.HTTP, method: r.Method, path: r.URL.EscapedPath(), dialled: s.dialled, answered: s.answered}
	if s.secured || s.explicit && r.URL.Scheme == "https" {
		w.kind = calllog.HTTPS
	}
	isConnect := r.Method == http.MethodConnect
	switch {
	case isConnect && !s.explicit:
		return w, blocked(spec.Grant{}, "it sent CONNECT inside a tunnel")
	case isConnect:
		w = wish{kind: calllog.Tunnel}
	case r.URL.Opaque != "", r.URL.IsAbs() && r.URL.Scheme != "http" && r.URL.Scheme != "https":
		return w, malformed("its URL is neither http:// nor https://")
	}
	if r.Host == "" && !s.explicit {
		return w, nil
	}
	name, err := spec.ParseName(withoutPort(r.Host))
	switch {
	case err != nil:
		return w, malformed("%q is not a host name", excerpt(r.Host))
	case s.secured && name != w.name:
		return w, blocked(spec.Grant{}, "the request's Host is another, %s", name)
	}
	if w.name, w.answered = name, s.answered && name == w.name; s.explicit {
		if w.port, err = spec.ParsePort(cmp.Or(r.URL.Port(), defaultPort(r.URL.Scheme))); err != nil {
			return w, malformed("%q has no valid port", excerpt(r.Host))
		}
	}
	return w, nil
}

// authorised checks the token. A client that speaks to the proxy directly may send it as its own credentials.
func (p *Proxy) authorised(r *http.Request) bool {
	if p.config.Token == "" {
		return true
	}
	holds := func(header string) bool {
		given, isBearer := strings.CutPrefix(r.Header.Get(header), "Bearer ")
		if !isBearer {
			_, pair, _ := cutBasic(given)
			_, given, _ = strings.Cut(pair, ":")
		}
		return subtle.ConstantTimeCompare([]byte(given), []byte(p.config.Token)) == 1
	}
	return holds("Proxy-Authorization") || r.Method != http.MethodConnect && !r.URL.IsAbs() && holds("Authorization")
}

// hijack takes the client back from the HTTP server.
func (s *session) hijack(w http.ResponseWriter) bool {
	if !s.explicit {
		return false
	}
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return false
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	s.unread = slices.Concat(early, s.unread)
	return true
}

func (s *session) establish(w http.ResponseWriter) bool {
	if s.hijack(w) {
		if _, err := io.WriteString(s, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
			return true
		}
	}
	_ = s.Close()
	return false
}

func (p *Proxy) serveConnect(w http.ResponseWriter, s *session, r *route) (d *denial) {
	var l *link
	if r.dialsFirst() {
		if l, d = p.connect(s.client, r); d != nil {
			return d
		}
	}
	if !s.establish(w) {
		l.abandon()
		return nil
	}
	s.bound.Store(&r.wish)
	go p.carry(s.client, r, l) // the server's goroutine ends, and frees its buffers
	return nil
}

func (p *Proxy) serveLocal(w http.ResponseWriter, r *http.Request, s *session) *denial {
	if r.Method == http.MethodConnect {
		if s.establish(w) {
			p.serveHTTP(&session{client: s.client, local: true})
		}
		return nil
	}
	here := wish{target: localhost(spec.Port(s.localAddr().Port())), kind: calllog.Local}
	call, d := p.begin(&route{wish: here}, func(*rules) bool { return true })
	if d != nil {
		return d
	}
	defer call.end()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(call.ctx, cancel)()
	r = r.Clone(ctx)
	r.URL.Scheme, r.URL.Host = "", ""
	r.RequestURI = r.URL.RequestURI()
	r.Header.Del("Proxy-Authorization")
	if p.config.Local == nil {
		http.NotFound(w, r)
	} else {
		p.config.Local.ServeHTTP(w, r)
	}
	return nil
}
