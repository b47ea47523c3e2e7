package host

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // ssh's format for hashed names
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/spec"
)

// KnownHostsPath is where ssh finds KnownHosts inside.
const KnownHostsPath = "/etc/ssh/ssh_known_hosts"

// KnownHosts returns the user's and the system's known_hosts lines for the
// endpoints of [internet] tcp, and tells nothing of other hosts.
func KnownHosts(home state.Home, s spec.Spec) string {
	if len(s.Internet.TCP) == 0 {
		return ""
	}
	var kept strings.Builder
	for _, file := range []string{string(home) + "/.ssh/known_hosts", KnownHostsPath} {
		text, _ := state.ReadFile(file, 16<<20)
		for line := range strings.Lines(string(text)) {
			fields, marker := strings.Fields(line), ""
			if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
				marker, fields = fields[0]+" ", fields[1:]
			}
			if len(fields) < 3 {
				continue
			}
			for name := range strings.SplitSeq(fields[0], ",") {
				if slices.ContainsFunc(s.Internet.TCP, func(e spec.Endpoint) bool { return namesEndpoint(name, e) }) {
					fmt.Fprintf(&kept, "%s%s %s %s\n", marker, name, fields[1], fields[2])
				}
			}
		}
	}
	return kept.String()
}

func namesEndpoint(name string, endpoint spec.Endpoint) bool {
	const sshPort = 22
	if hashed, ok := strings.CutPrefix(name, "|1|"); ok {
		want := endpoint.Host.String()
		if endpoint.Port != sshPort {
			want = fmt.Sprintf("[%s]:%d", want, endpoint.Port)
		}
		salt, sum, _ := strings.Cut(hashed, "|")
		key, _ := base64.StdEncoding.DecodeString(salt)
		mac := hmac.New(sha1.New, key)
		mac.Write([]byte(want))
		return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
	}
	port := spec.Port(sshPort)
	if host, portText, err := net.SplitHostPort(name); err == nil {
		name = host
		port, _ = spec.ParsePort(portText)
	}
	parsed, err := spec.ParseName(name)
	return err == nil && endpoint.Matches(parsed, port)
}
