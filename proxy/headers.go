package proxy

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var (
	// hopByHopHeaders apply to a single connection, so a proxy does not pass them on (RFC 9110, 7.6.1).
	hopByHopHeaders = [...]string{
		"Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	}
	// overrideHeaders make some servers act on a different method, path or host than the one that a request rule matched.
	overrideHeaders = [...]string{
		"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url", "X-Forwarded-Host", "Forwarded",
	}
)

func upgradeProtocol(header http.Header) string {
	if !httpguts.HeaderValuesContainsToken(header["Connection"], "Upgrade") {
		return ""
	}
	return header.Get("Upgrade")
}

// removeHopByHop is used for requests and replies. goproxy removes only some of these headers, and only from requests.
func removeHopByHop(header http.Header) {
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range hopByHopHeaders {
		delete(header, name)
	}
}

// suppressDefaults keeps net/http from adding these headers if they are absent.
func suppressDefaults(header http.Header, names ...string) {
	for _, name := range names {
		if _, ok := header[name]; !ok {
			header[name] = nil
		}
	}
}

// isOverride treats _ in a header's name as -, as CGI and its successors do.
func isOverride(name string, _ []string) bool {
	return slices.Contains(overrideHeaders[:], http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")))
}
