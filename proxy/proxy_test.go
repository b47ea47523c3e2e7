package proxy

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/auditlog"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/internal/testutil/proxytest"
	"github.com/lnk-sandbox/lnk/proxy/internal/dns"
	"github.com/lnk-sandbox/lnk/proxy/internal/relay"
	"github.com/lnk-sandbox/lnk/spec"
)

func streamForever(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, "one\n")
	if r.URL.Path == "/flood" {
		_, _ = io.Copy(w, proxytest.Noise(1<<40))
	}
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func (r *rig) stream(address string) io.Reader {
	r.Helper()
	reply := must.Get(r.client(nil).Get(address))(r)
	r.Cleanup(func() { _ = reply.Body.Close() })
	proxytest.Expect(r, reply.Body, "one\n")
	return reply.Body
}

func (r *rig) greeted(conn net.Conn, err error) net.Conn {
	r.Helper()
	must.OK(r, err)
	proxytest.Expect(r, conn, "greeting\n")
	return conn
}

func (r *rig) forwardPort(port spec.Port) string {
	inside := r.listener()
	r.ServePort(inside, port)
	return inside.Addr().String()
}

func (r *rig) publish(port spec.Port) string {
	outside, server := r.listener(), r.tcp("inside", proxytest.GreetAndEcho)
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", server) }
	r.ServeMapped(outside, spec.PortMapping{Outside: port, Inside: port}, dial)
	return outside.Addr().String()
}

var everyKindOfGrant = []string{
	"internet-host=a.example", "tcp=a.example:22", "request=GET api.example/*", "lan-host=nas.example:22", "port=22", "publish=3000",
}

func (r *rig) openEveryKind() map[string]io.Reader {
	r.web(streamForever).tcp(":22", proxytest.GreetAndEcho)
	return map[string]io.Reader{
		"plain": r.stream("http://a.example/"), "unread": r.stream("http://a.example/flood"),
		"TLS": r.stream("https://a.example/"), "terminated TLS": r.stream("https://api.example/"),
		"tcp": r.greeted(r.byConnect("a.example:22")), "lan": r.greeted(r.transparently("nas.example:22")),
		"port": r.greeted(r.open(r.forwardPort(22)), nil), "publish": r.greeted(r.open(r.publish(3000)), nil),
	}
}

func (r *rig) expectAllCut(open map[string]io.Reader) {
	r.Helper()
	must.Eventually(r, "every call ends", func() bool {
		return !slices.ContainsFunc(r.logged(), func(e auditlog.Entry) bool { return e.Open }) && r.serverConns.used.Load() == 0
	})
	for _, conn := range open {
		expectEnd(r, conn)
	}
}

func TestStopCutsEverythingUntilResumed(t *testing.T) {
	r := newRig(t, everyKindOfGrant...)
	open := r.openEveryKind()
	r.SetStopped(true)
	r.expectAllCut(open)
	_, before, _ := r.world()
	r.get("http://a.example/").want(t, http.StatusServiceUnavailable, "lnk sandbox resume")
	r.get("http://"+r.explicit+"/tools/x").want(t, http.StatusServiceUnavailable, "lnk sandbox resume")
	r.fetch(r.client((*rig).transparently), "GET https://a.example/").want(t, 0, "no such host")
	r.wantReset(r.forwardPort(22))
	r.wantReset(r.publish(3000))
	if _, after, _ := r.world(); len(after) != len(before) || r.logged()[len(r.logged())-1].Verdict != auditlog.Stopped {
		t.Errorf("dialed %v; logged %v", after[len(before):], r.logged())
	}
	r.SetStopped(false)
	r.openEveryKind()
}

func TestStopDropsWhatIsStillQueuedForAServer(t *testing.T) {
	r := newRig(t, "tcp=a.example:22")
	stopped, heard := make(chan struct{}), make(chan error, 1)
	r.tcp(":22", func(conn net.Conn) {
		<-stopped
		_, err := io.Copy(io.Discard, conn)
		heard <- err
	})
	conn := must.Get(r.byConnect("a.example:22"))(t)
	for err := error(nil); err == nil; { // until every buffer on the way is full
		must.OK(t, conn.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		_, err = conn.Write(make([]byte, relay.BufferSize))
	}
	r.SetStopped(true)
	r.expectAllCut(nil)
	close(stopped)
	if <-heard == nil {
		t.Error("the server could read on to a clean end")
	}
}

func TestCloseFirstPassesOnWhatTheSandboxSent(t *testing.T) {
	const size = 20 << 10
	r := newRig(t, "tcp=a.example:22")
	heard, dialling := make(chan string, 1), make(chan struct{})
	r.tcp(":22", func(conn net.Conn) { heard <- proxytest.Digest(conn) })
	r.network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		close(dialling)
		time.Sleep(50 * time.Millisecond) // a server that is far away
		return r.dial(ctx, network, address)
	}
	conn := must.Get(r.transparently("a.example:22"))(t)
	must.Get(io.Copy(conn, proxytest.Noise(size)))(t)
	must.OK(t, conn.Close())
	<-dialling
	must.OK(t, r.Close())
	if got := r.logged(); got[len(got)-1].Sent != size || <-heard != proxytest.Digest(proxytest.Noise(size)) {
		t.Errorf("the log is %+v", got)
	}
}

func TestTakingGrantsAwayClosesTheirConnectionsOnly(t *testing.T) {
	r := newRig(t, append(everyKindOfGrant, "tcp=b.example:22")...)
	open := r.openEveryKind()
	kept := r.greeted(r.byConnect("b.example:22"))
	must.OK(t, r.SetPolicy(policyOf(t, "tcp=b.example:22")))
	fmt.Fprint(kept, "still here")
	proxytest.Expect(t, kept, "still here")
	must.OK(t, kept.Close())
	r.expectAllCut(open)
}

func TestNarrowingClosesWhatItNoLongerCovers(t *testing.T) {
	r := newRig(t, "internet-host=*", "request=GET api.example/*", "lan-host=192.168.7.0/24").web(streamForever)
	open := map[string]io.Reader{"path": r.stream("https://api.example/old"), "range": r.stream("https://nas.example/")}
	aliased := tls.Client(must.Get(r.byConnect("a.example:443"))(t), r.clientTLS("b.example"))
	must.OK(t, aliased.Handshake())
	open["server name"] = aliased
	must.OK(t, r.SetPolicy(policyOf(t, "internet-host=a.example", "internet-host=nas.example", "request=GET api.example/new")))
	for _, conn := range open {
		expectEnd(t, conn)
	}
	r.stream("https://api.example/new")
}

func TestARunningSandboxCannotGetANewSecretOrRequestRule(t *testing.T) {
	r := newRig(t, "internet-host=a.example").web(hello)
	for _, grant := range []string{"request=GET b.example/*", "secret=KEY@b.example"} {
		if err := r.SetPolicy(policyOf(t, grant)); err == nil {
			t.Errorf("%s was taken", grant)
		}
	}
	r.get("http://a.example/").want(t, http.StatusOK, "hello")
}

func TestAPortReachesEitherLoopback(t *testing.T) {
	r := newRig(t, "port=5432")
	r.tcp("[::1]:5432", proxytest.GreetAndEcho)
	r.tcp(":6379", proxytest.GreetAndEcho)
	r.greeted(r.open(r.forwardPort(5432)), nil)
	r.greeted(r.byConnect("localhost:5432"))
	r.wantReset(r.forwardPort(6379))
	r.wantRefusal("--port 6379")
}

func TestTheProxyItselfIsNeverPublished(t *testing.T) {
	r := newRig(t)
	own := spec.Port(netip.MustParseAddrPort(r.explicit).Port())
	must.OK(t, r.SetPolicy(policyOf(t, "publish="+own.String(), "publish=3000")))
	r.wantReset(r.publish(own))
	r.greeted(r.open(r.publish(3000)), nil)
}

func TestEveryKindOfRequestNeedsTheToken(t *testing.T) {
	local := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "local ", r.URL) })
	r := newRigWith(t, Config{Token: "open-sesame", Local: local}, "internet-host=a.example").web(hello)
	for password, status := range map[string]int{"": 407, "wrong": 407, "open-sesame": 200} {
		header := "Proxy-Authorization: " + basic("lnk:"+password) + "\r\n"
		for _, request := range []string{
			"GET http://a.example/ HTTP/1.0\r\n" + header, "GET http://" + r.explicit + "/tools/x HTTP/1.0\r\n" + header,
			"GET /tools/x HTTP/1.0\r\n" + header, "GET /tools/x HTTP/1.0\r\nAuthorization: Bearer " + password + "\r\n",
		} {
			send(r.open(r.explicit), request+"\r\n").want(t, status, "")
		}
		for _, address := range []string{"a.example:443", r.explicit} {
			if err := sendConnect(r.open(r.explicit), address, header); (err == nil) != (status == http.StatusOK) {
				t.Errorf("CONNECT %s with %q: %v", address, password, err)
			}
		}
	}
	if seen := r.requestsSeen(); len(seen) != 1 || seen[0].Header.Get("Proxy-Authorization") != "" {
		t.Errorf("the server saw %v", seen)
	}
}

func TestRequestsToTheProxyItself(t *testing.T) {
	r := newRigWith(t, Config{Local: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "local ", r.URL) })})
	direct := func(r *rig, _ string) (net.Conn, error) { return r.open(r.explicit), nil }
	for _, w := range []connectFunc{nil, (*rig).byConnect, direct} {
		r.fetch(r.client(w), "GET http://"+r.explicit+"/tools/x?y").want(t, http.StatusOK, "local /tools/x?y")
	}
	without := newRig(t)
	without.get("http://"+without.explicit+"/tools/x").want(t, http.StatusNotFound, "")
}

func TestACallIsLoggedBeforeItIsDialed(t *testing.T) {
	r := newRig(t, "tcp=a.example:22")
	r.tcp(":22", proxytest.GreetAndEcho)
	atDial := make(chan []auditlog.Entry, 1)
	r.network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		atDial <- r.logged()
		return r.dial(ctx, network, address)
	}
	conn := r.greeted(r.byConnect("a.example:22"))
	if got := <-atDial; len(got) != 1 || !got[0].Open {
		t.Errorf("at the dial, the log held %+v", got)
	}
	fmt.Fprint(conn, "four")
	proxytest.Expect(t, conn, "four")
	r.get("http://b.example/path?query")
	must.OK(t, conn.Close())
	must.OK(t, r.Close())
	var got []string
	for _, e := range r.logged() {
		got = append(got, fmt.Sprintln(e.Sandbox, e.Kind, e.Host, e.Port, e.Verdict, e.Rule+e.Reason, e.Sent, e.Received, e.Open))
	}
	want := []string{"box tunnel a.example 22 allowed --tcp a.example:22 4 13 false\n", "box http b.example 80 blocked the host is not granted 0 0 false\n"}
	assert.EqualItems(t, got, want)
}

func TestACallThatCannotBeLoggedIsRefused(t *testing.T) {
	logDir := filepath.Join(t.TempDir(), "logs")
	must.OK(t, os.WriteFile(logDir, nil, 0o600))
	r := newRigWith(t, Config{LogDir: logDir}, "internet-host=a.example").web(hello)
	r.fetch(r.client((*rig).transparently), "GET http://a.example/").want(t, 0, "no such host")
	if looked, _, _ := r.world(); len(looked) > 0 {
		t.Errorf("looked up %v", looked)
	}
	r.get("http://a.example/").want(t, http.StatusServiceUnavailable, "can't be logged")
	must.OK(t, os.Remove(logDir))
	r.get("http://a.example/").want(t, http.StatusOK, "hello")
}

func TestLimits(t *testing.T) {
	r := newRig(t, "internet-host=a.example").web(hello)
	const request = "GET http://a.example/ HTTP/1.1\r\nHost: a.example\r\nPadding: %s\r\n\r\n"
	send(r.open(r.explicit), fmt.Sprintf(request, strings.Repeat("x", maxHeader-200))).want(t, http.StatusOK, "hello")
	send(r.open(r.explicit), fmt.Sprintf(request, strings.Repeat("x", maxHeader))).want(t, http.StatusRequestHeaderFieldsTooLarge, "")
	for what, q := range map[string]*quota{"connections": &r.clients, "requests": &r.requests} {
		q.used.Add(maxConnections)
		send(r.open(r.explicit), fmt.Sprintf(request, "")).want(t, http.StatusServiceUnavailable, "4096 "+what)
		q.used.Add(-maxConnections)
	}
	send(r.open(r.explicit), fmt.Sprintf(request, "")).want(t, http.StatusOK, "hello")
}

func TestPastTheHTTP2LimitAClientGetsHTTP1(t *testing.T) {
	r := secretRig(t).web(hello)
	r.http2Clients.used.Add(maxHTTP2 - 1)
	defer r.http2Clients.used.Add(1 - maxHTTP2)
	for _, want := range []string{"HTTP/2.0", "HTTP/1.1"} {
		if got := r.get("https://api.example/"); got.status != http.StatusOK || got.proto != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestASilentClientIsDroppedButAQuietConnectionIsNot(t *testing.T) {
	r := newRig(t, "internet-host=a.example", "tcp=a.example:22").web(hello)
	r.tcp(":22", proxytest.GreetAndEcho)
	impatient := must.Get(New(Config{Policy: policyOf(t, "internet-host=a.example", "tcp=a.example:22")}))(t)
	*impatient.network, impatient.firstByteTimeout = *r.network, 50*time.Millisecond
	explicit, redirected := r.listener(), redirectedListener{r.listener(), make(chan netip.AddrPort, 1)}
	impatient.Serve(explicit)
	impatient.ServeTransparent(redirected)
	impatient.decider.History.Remember(must.Get(spec.ParseName("a.example"))(t), []netip.Addr{netip.MustParseAddr(addrA)})
	defer impatient.Close()
	redirect := func(port string) net.Conn {
		redirected.dialed <- netip.MustParseAddrPort(addrA + port)
		return r.open(redirected.Addr().String())
	}
	quiet := r.greeted(redirect(":22"), nil)
	halfHello := redirect(":443")
	_, _ = halfHello.Write(proxytest.HelloFor("a.example")[:20])
	for _, silent := range []net.Conn{halfHello, redirect(":443"), r.open(explicit.Addr().String())} {
		expectEnd(t, silent)
	}
	fmt.Fprint(quiet, "at last")
	proxytest.Expect(t, quiet, "at last")
	must.OK(t, quiet.Close())
}

func TestGarbageHarmsNothing(t *testing.T) {
	r := newRig(t, "internet-host=a.example", "request=GET api.example/*").web(hello)
	junk := must.Get(io.ReadAll(proxytest.Noise(600)))(t)
	for _, sent := range []string{
		string(junk), "\x16\x03\x01\xff\xff\x01" + string(junk), "CONNECT / HTTP/1.1\r\nHost: x\r\n\r\n", "CONNECT a.example HTTP/1.0\r\n\r\n",
		"CONNECT a.example:0 HTTP/1.0\r\n\r\n", "GET ftp://a.example/ HTTP/1.0\r\n\r\n", "GET http:x HTTP/1.0\r\n\r\n", "GET http:/// HTTP/1.0\r\n\r\n",
		"GET http://a.example:99999/ HTTP/1.0\r\n\r\n", "GET http://%c2%9b2J.example/ HTTP/1.0\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	} {
		for _, conn := range []net.Conn{
			r.open(r.explicit), r.open(r.dnsTCP), must.Get(r.transparently("a.example:80"))(t), must.Get(r.byConnect("api.example:443"))(t),
		} {
			fmt.Fprint(conn, sent)
			_ = relay.CloseWrite(conn)
			expectEnd(t, conn)
		}
		if reply := dns.Handler(r.answerQuery).Answer([]byte(sent), 512); len(reply) > 512 {
			t.Errorf("DNS answered with %d bytes", len(reply))
		}
	}
	if text := fmt.Sprint(r.Refusals()); strings.ContainsAny(text, "\u009b\x1b\n") {
		t.Errorf("the refusals are not plain: %q", text)
	}
	r.get("http://a.example/").want(t, http.StatusOK, "hello")
}
