package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/calllog"
	"github.com/lnk-sandbox/lnk/internal/plain"
	"github.com/lnk-sandbox/lnk/spec"
)

const (
	maxRefusals = 256
	longestEcho = 300 // of what the sandbox sent, in a refusal
)

// Refusal counts the calls that were refused for one cause.
type Refusal struct {
	Host   string
	Port   spec.Port // 0 for a name lookup
	Count  int
	Reason string
	// Grant would allow the call. It is zero if nothing would.
	Grant spec.Grant
}

// Refusals returns what has been refused, in the order of first occurrence, up to
// 256 causes. Its text is safe to print.
func (p *Proxy) Refusals() []Refusal {
	p.refusals.mu.Lock()
	defer p.refusals.mu.Unlock()
	return slices.Clone(p.refusals.list)
}

type refusalList struct {
	mu    sync.Mutex
	list  []Refusal
	index map[Refusal]int // keys have no Count
}

func (l *refusalList) add(r Refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, seen := l.index[r]
	if !seen {
		if at = len(l.list); at == maxRefusals {
			return
		}
		if l.index == nil {
			l.index = map[Refusal]int{}
		}
		l.index[r], l.list = at, append(l.list, r)
	}
	l.list[at].Count++
}

// denial is the answer to a call that does not go out: a refusal, or the failure of an allowed call.
type denial struct {
	status  int
	verdict calllog.Verdict
	reason  string
	grant   spec.Grant
	wait    time.Duration // until a limited call could pass
	subject string        // set by deny
}

func blocked(grant spec.Grant, format string, args ...any) *denial {
	return &denial{status: http.StatusForbidden, verdict: calllog.Blocked, grant: grant, reason: fmt.Sprintf(format, args...)}
}

func malformed(format string, args ...any) *denial {
	return &denial{status: http.StatusBadRequest, verdict: calllog.Blocked, reason: fmt.Sprintf(format, args...)}
}

func failed(err error) *denial {
	return &denial{status: http.StatusBadGateway, verdict: calllog.Allowed, reason: err.Error()}
}

func stopped() *denial {
	return &denial{status: http.StatusServiceUnavailable, verdict: calllog.Stopped, reason: "the way out is stopped until lnk sandbox resume"}
}

func crowded(what string) *denial {
	reason := fmt.Sprintf("the sandbox has %d %s open, which is the limit", maxConnections, what)
	return &denial{status: http.StatusServiceUnavailable, verdict: calllog.Limited, reason: reason}
}

var errUnlogged = errors.New("the call can't be logged")

// note logs what is allowed but is no call of its own.
func (p *Proxy) note(e calllog.Entry) error { return asUnlogged(p.log.Append(e)) }

func asUnlogged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errUnlogged, err)
}

func unlogged(err error) *denial {
	return &denial{status: http.StatusServiceUnavailable, verdict: calllog.Blocked, reason: err.Error()}
}

// deny records d, and returns it.
func (p *Proxy) deny(kind calllog.Kind, t target, d *denial) *denial {
	d.reason = plain.Line(d.reason)
	if d.subject = "a call"; t.name != (spec.Name{}) {
		d.subject = t.hostPort()
	}
	if d.verdict != calllog.Allowed {
		p.refusals.add(Refusal{Host: t.name.String(), Port: t.port, Reason: d.reason, Grant: d.grant})
	}
	// A refusal stands whether or not it can be logged.
	_ = p.log.Append(calllog.Entry{Kind: kind, Host: t.name.String(), Port: uint16(t.port), Verdict: d.verdict, Reason: d.reason})
	return d
}

func (d *denial) text() string {
	if d.verdict == calllog.Allowed {
		return "lnk could not reach " + d.subject + ": " + d.reason
	}
	text := "lnk refused " + d.subject + ": " + d.reason
	if d.grant.Key != "" {
		text += "; allow it with " + d.grant.String()
	}
	return text
}

func (d *denial) header() http.Header {
	header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
	if d.wait > 0 {
		header.Set("Retry-After", strconv.Itoa(int((d.wait+time.Second-1)/time.Second)))
	}
	if d.status == http.StatusProxyAuthRequired {
		header.Set("Proxy-Authenticate", `Basic realm="lnk"`)
	}
	return header
}

func excerpt(text string) string {
	if len(text) > longestEcho {
		return text[:longestEcho] + "…"
	}
	return text
}

// unlisted explains why no rule names t.
func unlisted(t target) *denial {
	addr, isAddr := t.name.Addr()
	switch {
	case isLocalhost(t.name):
		return blocked(spec.Grant{Key: spec.KeyPorts, Value: t.port.String()}, "this port of the machine is not granted")
	case isAddr && scopeOf(addr) != public:
		return unreachable(t, addr)
	case hasSuffix(t.name, ".localhost"):
		return blocked(spec.Grant{}, "this machine is reached only as localhost")
	case looksPrivate(t.name):
		return blocked(lanGrantFor(t), "this host of the private network is not granted")
	case t.onWebPort() || t.port == 0:
		return blocked(spec.Grant{Key: spec.KeyHosts, Value: t.name.String()}, "the host is not granted")
	}
	return blocked(tcpGrantFor(t), "this port of the host is not granted")
}

// unreachable explains why one of t's addresses is closed.
func unreachable(t target, addr netip.Addr) *denial {
	switch scopeOf(addr) {
	case private:
		return blocked(lanGrantFor(t), "its address is on a private network")
	case public:
		return blocked(spec.Grant{}, "its address is public, and no grant opens it as such")
	case loopback:
		return blocked(spec.Grant{}, "its address is this machine's loopback, which is reached only as localhost")
	default:
		return blocked(spec.Grant{}, "its address is link-local, a metadata service's or otherwise reserved")
	}
}

func hasSuffix(name spec.Name, suffixes ...string) bool {
	text := name.String()
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

// looksPrivate reports whether name is of a kind that the public DNS never holds.
func looksPrivate(name spec.Name) bool {
	_, isAddr := name.Addr()
	return !isAddr && (!strings.Contains(name.String(), ".") || hasSuffix(name, ".local", ".internal", ".lan", ".home.arpa", ".localhost"))
}

func tcpGrantFor(t target) spec.Grant { return spec.Grant{Key: spec.KeyTCP, Value: t.hostPort()} }

func lanGrantFor(t target) spec.Grant {
	if t.onWebPort() || t.port == 0 {
		return spec.Grant{Key: spec.KeyLANHosts, Value: t.name.String()}
	}
	return spec.Grant{Key: spec.KeyLANHosts, Value: t.hostPort()}
}

// requestGrantFor returns a rule for this request, if one can be written.
func requestGrantFor(t target, method string, path judgedPath) spec.Grant {
	if strings.Contains(path.decoded, "*") || method == "*" || len(path.escaped) > longestEcho {
		return spec.Grant{}
	}
	segments := strings.Split(path.escaped, "/")
	for i, written := range segments {
		if segment, _ := url.PathUnescape(written); strings.Contains(segment, "/") {
			segments = append(segments[:i], "*") // no rule can name an encoded slash
			break
		}
	}
	rule, err := spec.ParseRequest(method + " " + hostHeader(t.name, "") + strings.Join(segments, "/"))
	if err != nil {
		return spec.Grant{}
	}
	return spec.Grant{Key: spec.KeyRequests, Value: rule.String()}
}
