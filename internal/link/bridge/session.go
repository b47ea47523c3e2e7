package bridge

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
	"github.com/lnk-sandbox/lnk/internal/supervisor/secret"
)

// wayOut is what a session needs of its network.
type wayOut interface {
	check(connection.Adapter) error
	opened() <-chan struct{}
}

// session serves one connection, with one set of tokens.
type session struct {
	store   connections.Store
	adapter connection.Adapter
	conn    connection.Connection
	// paired is the connection at the session's start. Its shared chats may have changed since.
	paired  connections.Connection
	tokens  secret.Tokens
	agent   servedAgent
	network wayOut
	log     func(string)

	started     time.Time
	inbox       spool.Spool[entry]
	letters     spool.Spool[outbox.Letter]
	spawn       func(func(context.Context))
	lanes       lanes
	sharedTurns chan struct{}
	rates       memberRates
	questions   questions
	health      health
}

func (s *session) service() string { return string(s.adapter.Service) }

func (s *session) prepare() {
	s.started = time.Now()
	s.inbox, s.letters = spool.Spool[entry](s.store.Path(s.service(), "inbox")), outbox.Outbox(s.store).Letters(s.adapter.Service)
	s.lanes.entries, s.sharedTurns = map[conversation][]spool.Item[entry]{}, make(chan struct{}, maxSharedTurns)
}

// run returns when ctx has ended, and the session no longer touches its files.
func (s *session) run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	s.spawn = func(task func(context.Context)) { tasks.Go(func() { task(ctx) }) }
	s.prepare()
	s.setHealth(&s.health.receiving, connections.Health{State: connections.Connecting})

	items, err := s.inbox.Waiting()
	s.logError("can't read a message in its inbox", err)
	for _, item := range items {
		s.dispatch(item)
	}
	s.spawn(s.sendLetters)
	s.spawn(s.collectOwed)
	s.spawn(func(ctx context.Context) { s.askOwner(ctx, s.agent.Questions(ctx)) })
	s.spawn(func(ctx context.Context) {
		for sleep(ctx, time.Minute, nil) {
			s.inbox.Prune(time.Now())
			s.letters.Prune(time.Now())
			sleep(ctx, 24*time.Hour, nil)
		}
	})
	s.receive(ctx)
}

func cursorPath(from connections.Store, service string) string {
	return from.Path(service, "cursor-v1")
}

// receive takes messages until ctx ends.
func (s *session) receive(ctx context.Context) {
	stored, _ := os.ReadFile(cursorPath(s.store, s.service())) // some services have none
	cursor := string(stored)
	accept := func(m connection.Message) error {
		isKept, err := s.route(ctx, m)
		if err != nil || m.Cursor == "" {
			return err
		}
		if cursor = m.Cursor; isKept { // a stranger causes no write
			_ = store.WriteFile(cursorPath(s.store, s.service()), []byte(cursor)) // with an older one, repeats are recognized
		}
		return nil
	}
	connected := func() { s.setHealth(&s.health.receiving, connections.Health{State: connections.Connected}) }
	for failures := 0; ; failures++ {
		started := time.Now()
		err := s.conn.Receive(ctx, cursor, connected, accept)
		if time.Since(started) > longestDelay {
			failures = 0
		}
		if err == nil {
			err = fmt.Errorf("%s closed the connection", s.adapter.Title)
		}
		if ctx.Err() != nil || !s.backOff(ctx, &s.health.receiving, err, failures) {
			return
		}
	}
}

// persist repeats a write until it succeeds or ctx ends. To go on without it, as on a full disk, would repeat a message later.
func (s *session) persist(ctx context.Context, write func() error) {
	for failures := 0; ; failures++ {
		if err := write(); err == nil || !s.backOff(ctx, &s.health.sending, err, failures) {
			if err == nil && failures > 0 {
				s.setHealth(&s.health.sending, connections.Health{State: connections.Connected})
			}
			return
		}
	}
}

func (s *session) logf(format string, args ...any) {
	s.log(s.tokens.Redact(s.adapter.Title + ": " + fmt.Sprintf(format, args...)))
}

func (s *session) logError(what string, err error) {
	if err != nil {
		s.logf("%s: %v", what, err)
	}
}
