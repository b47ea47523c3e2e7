package proxy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/spec"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour // its key dies with the run
	leafLife      = 30 * 24 * time.Hour
	clockSlack    = 24 * time.Hour
	maxLeaves     = 256
)

// authority signs certificates for the hosts whose TLS is ended, and is valid for no others.
// Its key is only ever in this process's memory.
type authority struct {
	hosts   map[spec.Host]bool
	names   hostSet[spec.Host]
	cert    *x509.Certificate
	key     *ecdsa.PrivateKey
	leafKey func() (*ecdsa.PrivateKey, error)

	mu     sync.Mutex
	leaves map[spec.Name]*tls.Certificate
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// newAuthority returns nil for no hosts.
func newAuthority(hosts []spec.Host) (*authority, error) {
	if len(hosts) == 0 {
		return nil, nil
	}
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// A name of its own keeps nested sandboxes' authorities apart in one bundle.
		Subject:               pkix.Name{Organization: []string{"lnk"}, CommonName: "lnk sandbox " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-clockSlack),
		NotAfter:              time.Now().Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	constrain(template, hosts)
	cert, err := sign(template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	a := &authority{hosts: map[spec.Host]bool{}, cert: cert, key: key, leafKey: sync.OnceValues(newKey)}
	for _, host := range hosts {
		a.hosts[host] = true
		a.names.add(host, host)
	}
	return a, nil
}

func constrain(template *x509.Certificate, hosts []spec.Host) {
	if slices.ContainsFunc(hosts, spec.Host.IsAny) {
		return
	}
	for _, host := range hosts {
		name, _ := host.Exact()
		if addr, ok := name.Addr(); ok {
			only := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
			template.PermittedIPRanges = append(template.PermittedIPRanges, only)
		} else {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, strings.TrimPrefix(host.String(), "*."))
		}
	}
	// A type of name that has no constraint is free.
	if template.PermittedDNSDomains == nil {
		template.PermittedDNSDomains = []string{"invalid"}
	}
	if template.PermittedIPRanges == nil {
		template.PermittedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(32, 32)}}
	}
}

func sign(template, parent *x509.Certificate, subject *ecdsa.PublicKey, signer *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, subject, signer)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func (a *authority) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw})
}

// covers reports whether the sandbox would trust a certificate for host.
func (a *authority) covers(host spec.Host) bool {
	name, _ := host.Exact() // for a wildcard the zero Name, which only "*" takes in
	return a != nil && (a.hosts[host] || len(a.names.find(name)) > 0)
}

func (a *authority) certificate(name spec.Name) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[name]; leaf != nil && time.Until(leaf.Leaf.NotAfter) > clockSlack {
		return leaf, nil
	}
	key, err := a.leafKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// GnuTLS would hold a common name against the authority's constraints.
		Subject:     pkix.Name{Organization: []string{"lnk"}},
		NotBefore:   time.Now().Add(-clockSlack),
		NotAfter:    time.Now().Add(leafLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if addr, ok := name.Addr(); ok {
		template.IPAddresses = []net.IP{addr.AsSlice()}
	} else {
		template.DNSNames = []string{name.String()}
	}
	cert, err := sign(template, a.cert, &key.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	if a.leaves == nil || len(a.leaves) >= maxLeaves {
		a.leaves = map[spec.Name]*tls.Certificate{}
	}
	a.leaves[name] = &tls.Certificate{Certificate: [][]byte{cert.Raw}, PrivateKey: key, Leaf: cert}
	return a.leaves[name], nil
}
