package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/base/ipscope"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
	"github.com/lnk-sandbox/lnk/proxy/internal/dns"
	"github.com/lnk-sandbox/lnk/spec"
)

// maxExcerpt limits how much of the sandbox's own text a message repeats.
const maxExcerpt = 300

var (
	// ErrNoSuchName is the cause of a failure if a granted name does not exist.
	ErrNoSuchName = errors.New("its name does not resolve")
	// ErrNotLogged is wrapped by an error that prevented a call from being logged.
	ErrNotLogged = errors.New("the call can't be logged")
)

// Refusal is the reason why a call does not go out. If Err is set, the call was allowed but failed.
type Refusal struct {
	Status     int // for an HTTP client
	Verdict    auditlog.Verdict
	Reason     string        // safe to print
	Grant      spec.Grant    // the grant that would allow the call, or zero
	RetryAfter time.Duration // how long until a rate-limited call could pass
	Err        error
	Target     Target // filled in when the refusal is recorded
}

func newRefusal(status int, verdict auditlog.Verdict, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Verdict: verdict, Reason: sanitize.Line(fmt.Sprintf(format, args...))}
}

// Blocked refuses a call that the policy does not allow.
func Blocked(format string, args ...any) *Refusal {
	return newRefusal(http.StatusForbidden, auditlog.Blocked, format, args...)
}

// Malformed refuses a call that the proxy can't parse.
func Malformed(format string, args ...any) *Refusal {
	return newRefusal(http.StatusBadRequest, auditlog.Blocked, format, args...)
}

// Unavailable refuses a call that the proxy can't serve at the moment.
func Unavailable(verdict auditlog.Verdict, format string, args ...any) *Refusal {
	return newRefusal(http.StatusServiceUnavailable, verdict, format, args...)
}

// Stopped refuses a call while the sandbox's network is stopped.
func Stopped() *Refusal {
	return Unavailable(auditlog.Stopped, "network access is stopped until you run lnk sandbox resume")
}

// Failed reports an allowed call that could not be completed.
func Failed(err error) *Refusal {
	refusal := newRefusal(http.StatusBadGateway, auditlog.Allowed, "%s", Excerpt(err.Error()))
	refusal.Err = err
	return refusal
}

// Needs sets the grant that would allow the call, and returns r.
func (r *Refusal) Needs(grant spec.Grant) *Refusal {
	r.Grant = grant
	return r
}

// Excerpt shortens untrusted text for use in a message.
func Excerpt(text string) string { return sanitize.Shorten(text, maxExcerpt) }

// lookupFailure replaces a resolver's error, which would reveal the address of the machine's name server.
func lookupFailure(err error) error {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		return ErrNoSuchName
	}
	return errors.New("its name could not be looked up")
}

// explainUnlisted refuses a target that no rule names.
func explainUnlisted(t Target) *Refusal {
	addr, isAddr := t.Name.Addr()
	switch {
	case IsLocalhost(t.Name):
		return Blocked("this port of the machine is not granted").Needs(spec.Grant{Key: spec.KeyPorts, Value: t.Port.String()})
	case isAddr && ipscope.Of(addr) != ipscope.Public:
		return explainNonPublic(t, addr)
	case dns.HasSuffix(t.Name, ".localhost"):
		return Blocked("this machine can be reached only as localhost")
	}
	if refusal := explainByHostsFile(t); refusal != nil {
		return refusal
	}
	grant, reason := t.internetGrant(), "the host is not granted"
	if grant.Key == spec.KeyTCP {
		reason = "this port of the host is not granted"
	}
	if looksPrivate(t.Name) {
		grant = t.lanGrant()
	}
	return Blocked("%s", reason).Needs(grant)
}

// explainAddresses refuses a granted name because none of its addresses is granted.
func (r *Route) explainAddresses(addrs []netip.Addr, own *interfaces) *Refusal {
	if len(addrs) == 0 {
		return Failed(errors.New("its name has no address"))
	}
	switch addr, scope := addrs[0], ipscope.Of(addrs[0]); {
	case (scope == ipscope.Public || scope == ipscope.Private) && containsAddr(own.addrs, addr):
		return Blocked("its address is this machine's own")
	case len(r.rules.requests.find(NameOf(addr))) > 0 && !r.HasRequestRules():
		return Blocked("its address has request rules, and can be reached only as %s", addr)
	case scope == ipscope.Public:
		return Blocked("its address is not on a private network").Needs(r.internetGrant())
	default:
		return explainNonPublic(r.Target, addr)
	}
}

func explainNonPublic(t Target, addr netip.Addr) *Refusal {
	switch ipscope.Of(addr) {
	case ipscope.Private:
		return Blocked("its address is on a private network").Needs(t.lanGrant())
	case ipscope.Loopback:
		return explainLoopbackAlias(t)
	default:
		return Blocked("its address is link-local, belongs to a metadata service or is otherwise reserved")
	}
}

// looksPrivate reports whether name has a form that never occurs in the public DNS.
func looksPrivate(name spec.Name) bool {
	_, isAddr := name.Addr()
	return !isAddr && (!strings.Contains(name.String(), ".") || dns.HasSuffix(name, ".local", ".internal", ".lan", ".home.arpa", ".localhost"))
}

// TCPGrant returns the grant that allows any protocol to t.
func (t Target) TCPGrant() spec.Grant { return spec.Grant{Key: spec.KeyTCP, Value: t.HostPort()} }

// internetGrant returns the narrowest [internet] grant for t. Port 0 stands for a DNS query.
func (t Target) internetGrant() spec.Grant {
	if t.OnWebPort() || t.Port == 0 {
		return spec.Grant{Key: spec.KeyHosts, Value: t.Name.String()}
	}
	return t.TCPGrant()
}

func (t Target) lanGrant() spec.Grant {
	return spec.Grant{Key: spec.KeyLANHosts, Value: t.internetGrant().Value}
}

// requestGrant returns a request rule that matches the route's request, or zero if none can be written.
func (r *Route) requestGrant() spec.Grant {
	if strings.Contains(r.Normalized.Decoded, "*") || r.Method == "*" || len(r.Normalized.Escaped) > maxExcerpt {
		return spec.Grant{}
	}
	segments := strings.Split(r.Normalized.Escaped, "/")
	for i, written := range segments {
		if segment, _ := url.PathUnescape(written); strings.Contains(segment, "/") {
			segments = append(segments[:i], "*") // no rule can name an encoded slash
			break
		}
	}
	rule, err := spec.ParseRequest(r.Method + " " + r.URLHost() + strings.Join(segments, "/"))
	if err != nil {
		return spec.Grant{}
	}
	return spec.Grant{Key: spec.KeyRequests, Value: rule.String()}
}

// LogEntry returns the start of the route's entry in the log.
func (r *Route) LogEntry() auditlog.Entry {
	entry := auditlog.Entry{Kind: r.Kind, Host: r.Name.String(), Port: uint16(r.Port), Verdict: auditlog.Allowed}
	if r.Grant.Origin == approval {
		entry.Rule = "answered yes to " + r.Grant.String()
	} else if r.Grant.Key != "" {
		entry.Rule = r.Grant.String()
	}
	return entry
}

// Explain decides a connection to t for lnk sandbox why. The grant is the one that allows it, or else one that would.
func (d *Decider) Explain(ctx context.Context, t Target) (allowed bool, reason string, grant spec.Grant) {
	permit, reason := d.Rules.Load().permit(t), "it is granted"
	if permit.HasRequestRules() {
		var requests []string
		for _, request := range permit.requests {
			requests = append(requests, request.String())
		}
		slices.Sort(requests)
		reason += " only for these requests: " + strings.Join(requests, ", ")
	}
	switch route, refusal := d.Decide(ctx, Call{Target: t, Kind: auditlog.Tunnel}, nil); {
	case refusal == nil:
		return true, reason, route.Grant
	case refusal.Err != nil:
		return true, reason + ", but " + refusal.Reason, cmp.Or(permit.grants[ipscope.Public], permit.grants[ipscope.Private])
	default:
		return false, refusal.Reason, refusal.Grant
	}
}
