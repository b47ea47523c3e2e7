package bridge

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/proxy"
)

// network is the bridge's only way out: a proxy of its own, which follows the agent's hosts and `lnk sandbox stop`. The
// harness's proxy would not do, since messages must arrive while the harness is down.
type network struct {
	agent     agent.Handle
	proxy     *proxy.Proxy
	url       *url.URL
	transport *http.Transport
	// changed tells those who wait to retry that the way may be open now.
	changed link.Broadcast

	mu        sync.Mutex
	stamp     string
	launch    *agent.Launch
	policy    oci.Policy
	policyErr error
	// isApplied is set if the supervisor ran with the files that launch was read from.
	isApplied bool
	isStopped bool
}

// openNetwork returns a network that follows changes until ctx ends. The caller closes it.
func openNetwork(ctx context.Context, h agent.Handle) (n *network, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	// Any local process can reach the port, so the proxy demands a password.
	password := rand.Text()
	n = &network{agent: h, url: &url.URL{Scheme: "http", User: url.UserPassword("lnk", password), Host: listener.Addr().String()}}
	n.proxy, err = proxy.New(proxy.Config{Sandbox: h.Name + "-bridge", Token: password, Getenv: os.Getenv, LogDir: h.User.State("logs")})
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	n.transport = &http.Transport{
		DialContext: n.dial, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 30 * time.Second, IdleConnTimeout: 90 * time.Second, MaxIdleConnsPerHost: 8,
		// A connection that the machine's sleep broke would otherwise look idle for good.
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute},
	}
	_ = n.refresh() // each request reports it
	n.proxy.Serve(listener)
	go onChange(ctx, func() { _ = n.refresh() }, h.User.State(), h.User.State("agents", h.Name), h.Dir("Config"))
	return n, nil
}

// close cuts the connections first, since the proxy would wait for the idle ones to deliver their last bytes.
func (n *network) close() {
	n.transport.CloseIdleConnections()
	n.proxy.SetStopped(true)
	_ = n.proxy.Close()
}

func (n *network) config(credentials map[string]string, stateDir string) connection.Config {
	return connection.Config{Credentials: credentials, Client: &http.Client{Transport: n}, Dial: n.dial, StateDir: stateDir}
}

// refresh applies the stop state and the agent's hosts as they are now, and returns an error if nothing can be reached.
func (n *network) refresh() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	isStopped, _ := runs.Stopped(n.agent.User) // true, if it can't be read
	n.proxy.SetStopped(isStopped)
	isChanged := isStopped != n.isStopped
	n.isStopped = isStopped
	if stamp := n.policyStamp(); stamp != n.stamp || n.policyErr != nil {
		isChanged = n.readPolicy(stamp) || isChanged
	}
	if isChanged {
		n.transport.CloseIdleConnections()
		n.changed.Wake()
	}
	if isStopped {
		return fault.New(fault.Forbidden, "the network of every sandbox is stopped").Fix("`lnk sandbox resume` opens it again")
	}
	return n.policyErr
}

// readPolicy applies the agent's hosts, and reports whether they have changed. An edit that its supervisor has not applied,
// such as one by hand, leaves them as they are, unless they came from such an edit too. It needs n.mu.
func (n *network) readPolicy(stamp string) (isChanged bool) {
	var policy oci.Policy // with an error it stays empty
	launch, err := n.agent.OpenLaunch("", nil)
	if err == nil {
		n.stamp = stamp
	}
	isStale := err != nil || launch.Agent.IsStale()
	if n.isApplied && n.policyErr == nil && isStale {
		return false
	}
	n.isApplied = !isStale
	if n.launch, n.policyErr = launch, err; err == nil {
		policy.Internet, n.policyErr = launch.BridgeInternet()
	}
	if isChanged = !reflect.DeepEqual(policy, n.policy); isChanged {
		_ = n.proxy.SetPolicy(policy) // only a secret or a request rule can fail
		n.policy = policy
	}
	return isChanged
}

// policyStamp changes when the agent's files do, and when its supervisor has applied any other change to its grants.
func (n *network) policyStamp() string {
	var stamp strings.Builder
	settings, _ := filepath.Glob(n.agent.Dir("Config", "*.toml"))
	for _, path := range append(settings, n.agent.User.State("agents", n.agent.Name, "status.json")) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprint(&stamp, info.ModTime().UnixNano(), info.Size())
		}
		stamp.WriteByte('\n')
	}
	return stamp.String()
}

// check says why a service can't be reached, if the reason is lnk's own.
func (n *network) check(adapter connection.Adapter) error {
	if err := n.refresh(); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.launch == nil {
		return n.policyErr
	}
	return n.launch.CheckConnection(adapter.Title, adapter.Hosts)
}

// RoundTrip refreshes first, so that no request follows a stop or a deny whose command has returned.
func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	_ = n.refresh() // the proxy refuses the request, and logs that
	return n.transport.RoundTrip(request)
}

// dial opens a tunnel through the proxy.
func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	_ = n.refresh() // as in RoundTrip
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", n.url.Host)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	if err := n.connect(conn, address); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// connect loses no bytes to its buffer, since every service waits for the client to speak first.
func (n *network) connect(conn net.Conn, address string) error {
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address,
		Header: http.Header{"Proxy-Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(n.url.User.String()))}},
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // the body is the tunnel
	if err != nil || reply.StatusCode == http.StatusOK {
		return err
	}
	reason, _ := io.ReadAll(io.LimitReader(reply.Body, 1024))
	return fmt.Errorf("can't reach %s: %s", address, strings.TrimSpace(string(reason)))
}

// opened returns a channel that is closed at the next change of what may be reached.
func (n *network) opened() <-chan struct{} { return n.changed.Next() }
