package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"
)

// company finds the proxy that lnk's own environment names for a call, or nil.
// No error of this file holds that proxy's URL, which may have a password in it.
type company func(scheme string, t target) (*url.URL, error)

var errCompanyPassword = errors.New("the company proxy wants a valid user and password, in HTTPS_PROXY and HTTP_PROXY of lnk's own environment")

func findCompany(getenv func(string) string) company {
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	var unusable error
	read := func(names ...string) string {
		for _, name := range names {
			if setting := getenv(name); setting != "" {
				if !isProxyURL(setting) {
					unusable = fmt.Errorf("%s of lnk's own environment is not an http, https or socks5 URL; a password in it must be URL-encoded", name)
				}
				return setting
			}
		}
		return ""
	}
	config := httpproxy.Config{
		HTTPProxy:  read("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"),
		HTTPSProxy: read("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"),
		NoProxy:    cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")),
	}
	if unusable != nil || config.HTTPProxy == "" && config.HTTPSProxy == "" {
		return func(string, target) (*url.URL, error) { return nil, unusable }
	}
	find := config.ProxyFunc()
	return func(scheme string, t target) (*url.URL, error) {
		return find(&url.URL{Scheme: scheme, Host: t.hostPort()})
	}
}

// isProxyURL guards against httpproxy, which goes direct when it can't read a setting.
func isProxyURL(setting string) bool {
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	u, err := url.Parse(setting)
	// In me:12#34@proxy the host is "me", and an error would show the password's start as its port.
	return err == nil && u.Hostname() != "" && defaultPort(u.Scheme) != "" && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

func defaultPort(scheme string) string {
	switch scheme {
	case "http":
		return "80"
	case "https":
		return "443"
	case "socks5", "socks5h":
		return "1080"
	}
	return ""
}

func basicToken(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// dialThrough asks the company proxy for t by name, as its own filter expects.
func (p *Proxy) dialThrough(ctx context.Context, via *url.URL, t target) (net.Conn, error) {
	conn, err := p.outside.dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPort(via.Scheme))))
	if err != nil {
		return nil, fmt.Errorf("the company proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel := conn
	switch via.Scheme {
	case "https":
		tunnel = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: p.outside.roots})
		fallthrough
	case "http":
		err = askForTunnel(tunnel, via.User, t)
	default:
		err = askSOCKS(conn, via, t)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tunnel, nil
}

func askForTunnel(conn net.Conn, user *url.Userinfo, t target) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: t.hostPort()}, Host: t.hostPort(), Header: http.Header{}}
	if user != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+basicToken(user))
	}
	if err := request.Write(conn); err != nil {
		return fmt.Errorf("the company proxy: %w", err)
	}
	reply, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(conn, maxHeader)}), request)
	switch {
	case err != nil:
		return errors.New("the company proxy gave no answer in HTTP")
	case reply.StatusCode == http.StatusProxyAuthRequired:
		return errCompanyPassword
	case reply.StatusCode/100 != 2:
		return fmt.Errorf("the company proxy answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}

// byteByByte keeps a buffered reader from taking a server's greeting along with the header.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

func askSOCKS(conn net.Conn, via *url.URL, t target) error {
	dialer, err := socks.FromURL(via, alreadyDialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", t.hostPort())
	}
	if err != nil {
		return fmt.Errorf("the company proxy: %w", err)
	}
	return nil
}

type alreadyDialled struct{ conn net.Conn }

func (d alreadyDialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }
