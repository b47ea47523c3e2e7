package signal

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

// relay is signal-cli's proxy. signal-cli can't give the bridge's proxy its password, so the relay asks for none, and in
// return reaches only Signal.
type relay struct{ listener net.Listener }

// openRelay returns a relay whose port is open for lifetime.
func openRelay(lifetime context.Context) (relay, error) {
	listener, err := new(net.ListenConfig).Listen(lifetime, "tcp", "127.0.0.1:0")
	if err == nil {
		context.AfterFunc(lifetime, func() { _ = listener.Close() })
	}
	return relay{listener}, err
}

// properties are those of Java that send signal-cli through the relay.
func (r relay) properties() []string {
	host, port, _ := net.SplitHostPort(r.listener.Addr().String())
	return []string{"-Dhttps.proxyHost=" + host, "-Dhttps.proxyPort=" + port, "-Dhttp.proxyHost=" + host, "-Dhttp.proxyPort=" + port}
}

// serve serves the processes of one session, until lifetime ends.
func (r relay) serve(lifetime context.Context, config connection.Config, session int) {
	server := &http.Server{
		ReadHeaderTimeout: wire.Timeout,
		ErrorLog:          log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if !comesFrom(session, request.RemoteAddr, r.listener.Addr().String()) {
				http.Error(w, "this relay serves only the signal-cli that lnk has started", http.StatusForbidden)
				return
			}
			tunnel(lifetime, config, w, request)
		}),
	}
	context.AfterFunc(lifetime, func() { _ = server.Close() })
	_ = server.Serve(r.listener)
}

func tunnel(lifetime context.Context, config connection.Config, w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "this relay serves only CONNECT", http.StatusMethodNotAllowed)
		return
	}
	remote, err := wire.DialWithin(r.Context(), config, domain, r.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	defer remote.Close()
	local, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer local.Close()
	defer context.AfterFunc(lifetime, func() { _ = remote.Close() })()
	_, _ = io.WriteString(local, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(remote, buffered.Reader)
		_ = remote.Close()
	}()
	_, _ = io.Copy(local, remote)
}
