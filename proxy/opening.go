package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"
)

type protocol int

const (
	speaksNothing protocol = iota
	speaksOther
	speaksTLS
	speaksHTTP
)

// opening is what a client's first bytes say.
type opening struct {
	protocol
	host       string // the server name or Host, as it was written; "" if there is none
	offersHTTP bool   // inside TLS
}

// readOpening looks at what c sends first, and leaves it to be read again. Where any
// protocol may pass, it waits as long as the client likes, and no longer than it must.
func (c *client) readOpening(raw bool) opening {
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	if !raw {
		_ = c.SetReadDeadline(time.Now().Add(c.proxy.patience))
	}
	if len(c.unread) == 0 && c.readMore() != nil {
		return opening{}
	}
	if raw {
		_ = c.SetReadDeadline(time.Now().Add(c.proxy.patience))
	}
	switch spoken := guessProtocol(c.unread, raw); {
	case spoken == speaksTLS:
		return parseHello(&lookahead{client: c})
	case spoken == speaksHTTP && raw:
		return parseHead(&lookahead{client: c})
	default:
		return opening{protocol: spoken}
	}
}

func guessProtocol(first []byte, raw bool) protocol {
	const handshakeRecord, majorVersion, clientHello = 22, 3, 1
	if first[0] == handshakeRecord && (len(first) < 2 || first[1] == majorVersion) && (len(first) < 6 || first[5] == clientHello) {
		return speaksTLS
	}
	line, _, whole := bytes.Cut(first, []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	startsAsMethod := 'A' <= first[0] && first[0] <= 'Z'
	endsAsRequest := bytes.HasSuffix(line, []byte(" HTTP/1.1")) || bytes.HasSuffix(line, []byte(" HTTP/1.0"))
	if whole && endsAsRequest || !whole && !raw && startsAsMethod {
		return speaksHTTP
	}
	return speaksOther
}

// lookahead reads from a client without using its bytes up.
type lookahead struct {
	client *client
	offset int
}

func (l *lookahead) Read(p []byte) (int, error) {
	if l.offset >= maxHeader {
		return 0, io.ErrUnexpectedEOF
	}
	if l.offset == len(l.client.unread) {
		if err := l.client.readMore(); err != nil {
			return 0, err
		}
	}
	n := copy(p, l.client.unread[l.offset:])
	l.offset += n
	return n, nil
}

var errHelloRead = errors.New("the hello has been read")

// parseHello lets crypto/tls read a ClientHello, however it is split, and stops it there.
func parseHello(r io.Reader) opening {
	o := opening{protocol: speaksOther}
	_ = tls.Server(muteConn{reader: r}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		offersHTTP := slices.Contains(hello.SupportedProtos, "h2") || slices.Contains(hello.SupportedProtos, "http/1.1")
		o = opening{protocol: speaksTLS, host: hello.ServerName, offersHTTP: offersHTTP}
		return nil, errHelloRead
	}}).Handshake()
	return o
}

// muteConn has all that a handshake uses of a connection.
type muteConn struct {
	net.Conn
	reader io.Reader
}

func (c muteConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (muteConn) Write(p []byte) (int, error)  { return len(p), nil }

func parseHead(r io.Reader) opening {
	request, err := http.ReadRequest(bufio.NewReader(r))
	if err != nil {
		return opening{protocol: speaksOther}
	}
	return opening{protocol: speaksHTTP, host: withoutPort(request.Host)}
}

func withoutPort(host string) string { return (&url.URL{Host: host}).Hostname() }
