//go:build linux

package ship_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// apiServer is a real kube-apiserver with its etcd, on the loopback of a lab's workstation. It has no nodes.
type apiServer struct {
	*lab.Lab
	t      *testing.T
	client *http.Client
}

const (
	apiURL   = "https://127.0.0.1:6443"
	apiToken = "the-administrator"
)

func startAPIServer(t *testing.T, l *lab.Lab) *apiServer {
	t.Helper()
	l.Need("etcd", "kube-apiserver")
	certificate, key := l.Internet.CA.IssuePEM("127.0.0.1")
	certificateFile, keyFile := l.Write("~/api/cert", certificate), l.Write("~/api/key", key)
	l.Command("etcd", "--data-dir", l.Path("~/api/etcd"), "--unsafe-no-fsync", "--log-level=error").Start()
	l.WaitForPort("127.0.0.1:2379")
	server := l.Command("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1",
		"--advertise-address="+lab.WorkstationLAN, "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+certificateFile, "--tls-private-key-file="+keyFile,
		"--service-account-issuer="+apiURL, "--service-account-key-file="+certificateFile, "--service-account-signing-key-file="+keyFile,
		"--token-auth-file="+l.Write("~/api/tokens", apiToken+",admin,1,system:masters\n"), "--authorization-mode=RBAC").Start()

	transport := l.Client().Transport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: l.Internet.CA.Pool()}
	s := &apiServer{l, t, &http.Client{Transport: transport}}
	lab.WaitFor(t, "kube-apiserver", func() bool {
		if server.Exited() {
			t.Fatal(server.Wait())
		}
		status, _, _ := s.call(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	return s
}

// call sends YAML, and returns the reply's status, its warnings and its JSON.
func (s *apiServer) call(method, path, body string) (status int, warnings, reply string) {
	request, err := http.NewRequest(method, apiURL+path, strings.NewReader(body))
	s.Must(err)
	request.Header = http.Header{"Authorization": {"Bearer " + apiToken}, "Content-Type": {"application/yaml"}}
	response, err := s.client.Do(request)
	if err != nil {
		return 0, "", err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.Must(err)
	return response.StatusCode, strings.Join(response.Header.Values("Warning"), "\n"), string(text)
}

// create returns the object as the server stored it. It must draw no warning.
func (s *apiServer) create(path, manifest string) string {
	s.t.Helper()
	status, warnings, reply := s.call(http.MethodPost, path+"?fieldValidation=Strict", manifest)
	if status != http.StatusCreated || warnings != "" {
		s.t.Fatalf("%d %s %s\nfor:\n%s", status, warnings, reply, manifest)
	}
	return reply
}

func (s *apiServer) refuses(path, manifest, why string) {
	s.t.Helper()
	if status, _, reply := s.call(http.MethodPost, path+"?fieldValidation=Strict", manifest); status/100 != 4 || !strings.Contains(reply, why) {
		s.t.Errorf("want a refusal with %q, got %d %s", why, status, reply)
	}
}

// namespace makes one that enforces a Pod Security level, with the account that a controller would give it.
func (s *apiServer) namespace(level string) {
	s.t.Helper()
	s.create("/api/v1/namespaces", "{metadata: {name: "+level+", labels: {pod-security.kubernetes.io/enforce: "+level+"}}}")
	s.create("/api/v1/namespaces/"+level+"/serviceaccounts", "{metadata: {name: default}}")
}
