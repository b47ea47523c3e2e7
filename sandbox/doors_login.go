package sandbox

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

const loginTime = 10 * time.Minute

// logins holds when each port that was published for a login closes. Sandbox.updating guards it.
type logins map[spec.Port]time.Time

// loginPort is the port on localhost that a login's page will send the browser back to, or 0.
func loginPort(page *url.URL) spec.Port {
	query := page.Query()
	for _, key := range slices.Sorted(maps.Keys(query)) {
		back, err := url.Parse(query.Get(key))
		if err != nil || back.Scheme != "http" || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, back.Hostname()) {
			continue
		}
		if port, err := spec.ParsePort(back.Port()); err == nil && port >= 1024 && port != oci.ProxyPort {
			return port
		}
	}
	return 0
}

// publishForLogin gives each yes its whole time, also where the port is still open from an earlier one.
func (s *Sandbox) publishForLogin(ctx context.Context, port spec.Port) error {
	return s.changePolicy(ctx, func(policy *oci.Policy) {
		if !slices.Contains(policy.Localhost.Publish, port) {
			policy.Localhost.Publish = append(slices.Clip(policy.Localhost.Publish), port)
		} else if s.plan.logins[port].IsZero() {
			return // it is granted for good
		}
		end := time.Now().Add(loginTime)
		s.plan.logins[port] = end
		time.AfterFunc(loginTime, func() { s.endLogin(port, end) })
	})
}

func (s *Sandbox) endLogin(port spec.Port, end time.Time) {
	closed := false
	err := s.changePolicy(context.Background(), func(policy *oci.Policy) {
		if s.plan.logins[port].Equal(end) {
			delete(s.plan.logins, port)
			closed = slices.Contains(policy.Localhost.Publish, port)
			policy.Localhost.Publish = slices.DeleteFunc(slices.Clone(policy.Localhost.Publish), func(p spec.Port) bool { return p == port })
		}
	})
	if err == nil && closed {
		s.plan.tell(fmt.Sprintf("after 10 minutes, localhost:%s no longer leads into %s; if its login is not done, start that again", port, s.plan.Name))
	}
}

// keptIn adds to next the logins' ports that are open now, so that a change of grants cuts no login short.
func (l logins) keptIn(next, now spec.Localhost) spec.Localhost {
	for _, port := range now.Publish {
		if !l[port].IsZero() && !slices.Contains(next.Publish, port) && !slices.Contains(next.Ports, port) {
			next.Publish = append(slices.Clip(next.Publish), port)
		}
	}
	return next
}

// forget leaves open the ports that are granted from now on.
func (l logins) forget(granted spec.Localhost) {
	maps.DeleteFunc(l, func(port spec.Port, _ time.Time) bool { return slices.Contains(granted.Publish, port) })
}
