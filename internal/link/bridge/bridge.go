// Package bridge connects an agent to its chat services. It runs in lnk-bridge, outside every sandbox, and is the only
// holder of the services' tokens. Who is speaking is its word alone.
//
// Connect pairs a bot with its owner. Serve then runs a session for each connection, in which a message takes these steps:
//
//  1. session.route (route.go) drops it, takes it as a code, or stores it in the inbox. Only then is it acknowledged.
//  2. session.answer (inbox.go) delivers it to the agent, after the earlier messages of its conversation.
//  3. A reply (reply.go) shows the answer as it is written. The entry leaves the inbox when all of it has been sent.
//
// Each step stores what it has done, so a new process goes on where a killed one was.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/supervisor/secret"
)

// Bridge is that of one agent.
type Bridge struct {
	Agent    agent.Handle
	Adapters []connection.Adapter
	// Notice takes a line for the user, or for the agent's log.
	Notice func(string)
}

func (b Bridge) adapter(service string) (connection.Adapter, error) {
	at := slices.IndexFunc(b.Adapters, func(a connection.Adapter) bool { return string(a.Service) == service })
	if at < 0 {
		return connection.Adapter{}, fault.New(fault.NotFound, "this lnk can't connect to %q", service).Fix("upgrade lnk")
	}
	return b.Adapters[at], nil
}

func (b Bridge) tokenFile(service string) secret.TokenFile {
	return secret.TokenFile{User: b.Agent.User, Agent: b.Agent.Name, Service: service}
}

// running is a session's goroutine.
type running struct {
	// identity differs once the connection was made anew, or was given its tokens again.
	identity string
	cancel   context.CancelFunc
	done     chan struct{}
}

func (r running) stop() {
	r.cancel()
	<-r.done
}

// Serve serves the agent's connections, as they come and go, until ctx ends or there is none left.
func (b Bridge) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	network, err := openNetwork(ctx, b.Agent)
	if err != nil {
		return err
	}
	defer network.close()
	stored, sessions := b.Agent.Connections(), map[string]running{}
	onChange(ctx, func() {
		wanted := map[string]string{}
		for _, service := range stored.Services() {
			c, readErr := stored.Read(service)
			tokens, tokenErr := b.tokenFile(service).Read()
			wanted[service] = fmt.Sprint(c.Paired.UnixNano(), c.Renewals, c.Settings, tokens, readErr, tokenErr)
		}
		for service, session := range sessions {
			if wanted[service] != session.identity {
				session.stop()
				delete(sessions, service)
			}
		}
		for service, identity := range wanted {
			if _, ok := sessions[service]; !ok {
				ctx, cancel := context.WithCancel(ctx)
				session := running{identity, cancel, make(chan struct{})}
				sessions[service] = session
				go func() {
					defer close(session.done)
					b.serveOne(ctx, service, network)
				}()
			}
		}
		if len(sessions) == 0 {
			cancel()
		}
	}, stored.Path())
	for _, session := range sessions {
		session.stop()
	}
	return nil
}

func (b Bridge) serveOne(ctx context.Context, service string, network *network) {
	stored := b.Agent.Connections()
	release, err := stored.Claim(service)
	for errors.Is(err, store.ErrLocked) && sleep(ctx, 50*time.Millisecond, nil) {
		release, err = stored.Claim(service)
	}
	var s *session
	if err == nil {
		defer release()
		s, err = b.openSession(service, network)
	}
	switch {
	case err == nil:
		s.run(ctx)
	case ctx.Err() == nil && slices.Contains(stored.Services(), service):
		b.Notice(service + ": " + err.Error())
		_ = stored.WriteHealth(service, connections.Health{State: connections.Broken, Since: time.Now(), Problem: err.Error()})
		<-ctx.Done()
	}
}

func (b Bridge) openSession(service string, network *network) (s *session, err error) {
	s = &session{store: b.Agent.Connections(), agent: liveAgent{b.Agent}, network: network, log: b.Notice}
	if s.adapter, err = b.adapter(service); err != nil {
		return nil, err
	}
	if s.paired, err = s.store.Read(service); err != nil {
		return nil, err
	}
	if s.tokens, err = b.tokenFile(service).Read(); err != nil {
		return nil, err
	}
	config := b.config(s.adapter, network, s.paired.Settings, s.tokens)
	if s.conn, err = s.adapter.Open(config); err != nil {
		return nil, fault.New(fault.BadState, "%s", s.tokens.Redact(err.Error())).Fix("run `%s` again", s.store.Command("connect", service))
	}
	return s, nil
}
