//go:build linux

package lab

import (
	"cmp"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
)

// Request is what a server of the internet saw of an HTTP request, apart from its body.
type Request struct {
	Method, Host, URI, Proto string
	Header                   http.Header
	TLS                      bool
	ServerName               string // of the TLS hello
}

// Text answers every request with text.
func Text(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

// Handle serves a host with HTTP on port 80, and with TLS (HTTP/1.1 and HTTP/2) on port 443. As at a content network,
// any address that serves also answers for every other host that has a handler, by the Host header, and has a
// certificate for any name. A later call for the same host replaces its handler.
func (in *Internet) Handle(host string, handler http.Handler) {
	in.t.Helper()
	in.HandlePort(host, 80, false, handler)
	in.HandlePort(host, 443, true, handler)
}

// HandlePort is Handle for one port, with TLS or without.
func (in *Internet) HandlePort(host string, port uint16, secure bool, handler http.Handler) {
	in.t.Helper()
	key := hostPort(canonical(host), port)
	for _, endpoint := range in.endpoints(host, port) {
		in.mu.Lock()
		in.handlers[key] = handler
		serving := in.serving[endpoint]
		in.serving[endpoint] = true
		in.mu.Unlock()
		if serving {
			continue
		}
		server := &http.Server{Handler: in.route(key, port)}
		if secure {
			server.TLSConfig = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				return new(in.CA.Issue(cmp.Or(hello.ServerName, endpoint.Addr().String()))), nil
			}}
		}
		in.serve(in.recorded(endpoint), server)
	}
}

func (in *Internet) route(fallback string, port uint16) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := Request{Method: r.Method, Host: r.Host, URI: r.RequestURI, Proto: r.Proto, Header: r.Header.Clone()}
		if r.TLS != nil {
			seen.TLS, seen.ServerName = true, r.TLS.ServerName
		}
		in.mu.Lock()
		in.requests = append(in.requests, seen)
		handler, ok := in.handlers[hostPort(canonical((&url.URL{Host: r.Host}).Hostname()), port)]
		if !ok {
			handler = in.handlers[fallback]
		}
		in.mu.Unlock()
		handler.ServeHTTP(w, r)
	})
}

func (m *Machine) serve(listener net.Listener, server *http.Server) {
	server.ErrorLog = log.New(io.Discard, "", 0) // tests break handshakes on purpose
	m.t.Cleanup(func() { _ = server.Close() })
	go func() {
		if server.TLSConfig != nil {
			_ = server.ServeTLS(listener, "", "")
		} else {
			_ = server.Serve(listener)
		}
	}()
}
