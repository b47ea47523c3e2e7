package bridge

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/markup"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/supervisor/approval"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
	"github.com/lnk-sandbox/lnk/internal/supervisor/secret"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

const token = "1:the-secret-token"

var (
	owner    = connection.Account{ID: "1", Name: "Olivia"}
	member   = connection.Account{ID: "2", Name: "Martin"}
	direct   = connection.Chat{ID: "d1", IsDirect: true}
	shared   = connection.Chat{ID: "g1", Title: "Family"}
	unshared = connection.Chat{ID: "g2", Title: "Work"}
)

type post struct{ chat, text, key string }

// rig is a service and an agent, with a session between them.
type rig struct {
	t       *testing.T
	store   connections.Store
	canEdit bool
	canFind bool
	// turn answers a message, by default with its text. fail, if set, may fail a request to the service.
	turn func(context.Context, delivery.Message) (delivery.Answer, error)
	fail func(method string) error

	incoming  chan connection.Message
	accepted  chan error
	questions chan []events.Waiting
	owed      chan link.OwedAnswer
	lastID    int

	mu        sync.Mutex
	posts     []post
	delivered []delivery.Message
	answers   []string
	stopped   []string
	logged    []string
}

func newRig(t *testing.T) *rig {
	r := &rig{
		t: t, store: connections.Store{User: store.Home(t.TempDir()), Agent: "main"}, canEdit: true, canFind: true,
		incoming: make(chan connection.Message), accepted: make(chan error), questions: make(chan []events.Waiting),
		owed: make(chan link.OwedAnswer),
		turn: func(_ context.Context, m delivery.Message) (delivery.Answer, error) {
			return delivery.Answer{Text: "re " + m.Text}, nil
		},
	}
	must.OK(t, r.store.Add(connections.Connection{
		Service: "telegram", Owner: connections.Party{ID: owner.ID}, OwnerChat: direct.ID, Bot: connections.Party{ID: "bot"}, Shared: []connections.Party{{ID: shared.ID}},
	}))
	return r
}

func (r *rig) session() *session {
	var conn connection.Connection = r
	if r.canFind {
		conn = finder{r}
	}
	return &session{
		store: r.store, conn: conn, agent: r, network: r, tokens: secret.Tokens{"TOKEN": token}, paired: must.Value(r.store.Read("telegram")),
		adapter: connection.Adapter{Service: connection.Telegram, Title: "Telegram", CanEdit: r.canEdit, Render: markup.Telegram},
		log:     func(line string) { r.locked(func() { r.logged = append(r.logged, line) }) },
	}
}

// start runs a session until the result is called, or the test ends.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s := r.session()
	running.Go(func() { s.run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// receive returns once the message is acknowledged.
func (r *rig) receive(m connection.Message) {
	r.t.Helper()
	if r.lastID++; m.ID == "" {
		m.ID = strconv.Itoa(r.lastID)
	}
	r.incoming <- m
	must.OK(r.t, <-r.accepted)
}

func (r *rig) say(from connection.Account, in connection.Chat, text string) {
	r.t.Helper()
	r.receive(connection.Message{From: from, Chat: in, Text: text, MentionsBot: !in.IsDirect})
}

// settle waits until all that was accepted is dealt with.
func (r *rig) settle() {
	r.t.Helper()
	s := r.session()
	s.prepare()
	must.Eventually(r.t, "the inbox and the outbox are empty", func() bool { return s.inbox.Len()+s.letters.Len() == 0 })
}

func (r *rig) texts(in connection.Chat) (texts []string) {
	r.locked(func() {
		for _, p := range r.posts {
			if p.chat == in.ID+in.Thread {
				texts = append(texts, p.text)
			}
		}
	})
	return texts
}

func (r *rig) waitFor(in connection.Chat, text string) {
	r.t.Helper()
	must.Eventually(r.t, text+" is posted", func() bool {
		return slices.ContainsFunc(r.texts(in), func(posted string) bool { return strings.Contains(posted, text) })
	})
}

func (r *rig) messages() (all []delivery.Message) {
	r.locked(func() { all = slices.Clone(r.delivered) })
	return all
}

func (r *rig) failure(method string) error {
	if r.fail == nil {
		return nil
	}
	return r.fail(method)
}

func (*rig) Identify(context.Context) (connection.Account, error) {
	return connection.Account{ID: "bot"}, nil
}

func (r *rig) Receive(ctx context.Context, _ string, connected func(), accept func(connection.Message) error) error {
	if err := r.failure("receive"); err != nil {
		return err
	}
	for connected(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case m := <-r.incoming:
			r.accepted <- accept(m)
		}
	}
}

func (r *rig) Send(ctx context.Context, to connection.Chat, text connection.Text, key string) (id string, err error) {
	if err = r.failure("send"); err != nil {
		return "", err
	}
	r.locked(func() {
		id, r.posts = strconv.Itoa(len(r.posts)), append(r.posts, post{to.ID + to.Thread, string(text), key})
	})
	err = r.failure("sent")
	return id, cmp.Or(err, ctx.Err())
}

type finder struct{ *rig }

func (f finder) Find(_ context.Context, _ connection.Chat, _ connection.Text, key string, _ time.Time) (id string, _ error) {
	f.locked(func() {
		if at := slices.IndexFunc(f.posts, func(p post) bool { return p.key == key }); at >= 0 {
			id = strconv.Itoa(at)
		}
	})
	return id, nil
}

func (r *rig) ShowTyping(context.Context, connection.Chat) error { return r.failure("typing") }

func (r *rig) Edit(_ context.Context, _ connection.Chat, id string, text connection.Text) error {
	if err := r.failure("edit"); err != nil {
		return err
	}
	r.locked(func() { r.posts[must.Value(strconv.Atoi(id))].text = string(text) })
	return r.failure("edited")
}

func (r *rig) Delete(_ context.Context, _ connection.Chat, id string) error {
	r.locked(func() { r.posts[must.Value(strconv.Atoi(id))] = post{} })
	return nil
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (r *rig) Download(_ context.Context, attachment connection.Attachment) (io.ReadCloser, error) {
	if err := r.failure("download"); err != nil {
		return nil, err
	}
	if attachment.Ref == "endless" {
		return io.NopCloser(zeros{}), nil
	}
	return io.NopCloser(strings.NewReader(attachment.Ref)), nil
}

func (r *rig) Deliver(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
	r.locked(func() { r.delivered = append(r.delivered, m) })
	return r.turn(ctx, m)
}

func (r *rig) Stop(_ context.Context, _ link.Connection, conversation string) (bool, error) {
	r.locked(func() { r.stopped = append(r.stopped, conversation) })
	return false, r.failure("stop")
}

func (r *rig) Collect(ctx context.Context, _ string, take func(link.OwedAnswer) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case answer := <-r.owed:
			r.accepted <- take(answer)
		}
	}
}

func (r *rig) Questions(context.Context) <-chan []events.Waiting { return r.questions }

func (r *rig) Answer(q events.Waiting, answer approval.Answer) error {
	r.locked(func() { r.answers = append(r.answers, q.ID+" "+string(answer)) })
	return nil
}

func (*rig) check(connection.Adapter) error { return nil }
func (*rig) opened() <-chan struct{}        { return nil }

// untilCancelled is a turn that never ends by itself.
func untilCancelled(ctx context.Context, m delivery.Message) (delivery.Answer, error) {
	m.OnText("so far")
	<-ctx.Done()
	return delivery.Answer{}, ctx.Err()
}
