package sandbox

import (
	"encoding/base64"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/proxy"
	"github.com/lnk-sandbox/lnk/spec"
)

// proxyURL holds a password only where it must, since some clients choke on one.
func (l *launch) proxyURL() string {
	if l.token == "" {
		return "http://" + l.proxy
	}
	return "http://lnk:" + l.token + "@" + l.proxy
}

// ownNames are what a server inside prints as its address. The proxy would take them for the host's.
const ownNames = "localhost,127.0.0.1,::1,0.0.0.0,::," + oci.Hostname

// useProxy points clients at the proxy, but leaves alone what the spec sets.
func (l *launch) useProxy(config *oci.Config) {
	for name, value := range map[string]string{"HTTP_PROXY": l.proxyURL(), "HTTPS_PROXY": l.proxyURL(), "NO_PROXY": ownNames} {
		for _, name := range []string{name, strings.ToLower(name)} {
			if _, passed := l.env[name]; !passed && configured(config, name) == "" {
				l.env[name] = value
			}
		}
	}
}

func configured(config *oci.Config, name string) string {
	for _, variable := range config.Runtime.Process.Env {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// useSecrets gives each secret's placeholder to the command, and to git as its credential.
func (l *launch) useSecrets(secrets spec.Secrets, way *proxy.Proxy) {
	taken := map[spec.Host]bool{}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		l.env[name] = way.Placeholder(name)
		credential := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + l.env[name]))
		for _, host := range secrets[name] {
			// A second Authorization header would spoil the first.
			if !taken[host] {
				taken[host] = true
				l.configureGit("http.https://"+host.String()+"/.extraHeader", "Authorization: Basic "+credential)
			}
		}
	}
}

// configureGit adds a setting that needs no file and no helper program.
func (l *launch) configureGit(key, value string) {
	count, _ := strconv.Atoi(l.env["GIT_CONFIG_COUNT"])
	index := strconv.Itoa(count)
	l.env["GIT_CONFIG_KEY_"+index], l.env["GIT_CONFIG_VALUE_"+index] = key, value
	l.env["GIT_CONFIG_COUNT"] = strconv.Itoa(count + 1)
}

// trust has clients trust the run's CA, beside those that they trust outside.
func (l *launch) trust(authority []byte, config *oci.Config) {
	if authority == nil {
		return
	}
	const mostBytes = 8 << 20
	// The first of the system's usual bundles, and all that the user's variables add.
	var files []string
	for _, file := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if _, err := os.Stat(file); err == nil && files == nil {
			files = []string{file}
		}
	}
	view, bundle := config.View(), path.Join(l.dir, "ca-bundle.pem")
	for _, name := range host.CAVariables() {
		if file := configured(config, name); view.At(file) == oci.Read && !slices.Contains(files, config.Source(file)) {
			files = append(files, config.Source(file))
		}
		l.env[name] = bundle
	}
	l.files[bundle] = string(authority) + imageCertificates(config)
	for _, file := range files {
		text, _ := state.ReadFile(file, mostBytes)
		l.files[bundle] += host.Certificates(text)
	}
}
