package slack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

const (
	// A chat or a thread is read back for at most maxPages pages.
	pageSize = 200
	maxPages = 5
	// maxThreads is how many threads the cursor remembers.
	maxThreads = 20
)

// page is a part of a chat's history or of a thread. The library's own types fail on a message with a block that it can't read.
type page struct {
	slack.SlackResponse
	Messages []messageEvent `json:"messages"`
}

// read returns a page of a chat's messages, newest first, or of a thread's, oldest first and after its parent.
func (c *client) read(ctx context.Context, chat connection.Chat, query url.Values) (p page, err error) {
	method := "conversations.history"
	if query.Set("channel", chat.ID); chat.Thread != "" {
		method = "conversations.replies"
		query.Set("ts", chat.Thread)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, slack.APIURL+method+"?"+query.Encode(), nil)
	if err != nil {
		return p, err
	}
	request.Header.Set("Authorization", "Bearer "+c.config.Credentials[botToken.variable])
	response, err := c.web.Do(request)
	if err != nil {
		return p, c.explain(err, botToken)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		if err = json.NewDecoder(response.Body).Decode(&p); err == nil {
			err = p.Err()
		}
	case http.StatusTooManyRequests:
		return p, wire.RateLimit(cmp.Or(wire.RetryAfter(response.Header), time.Minute))
	default:
		err = fmt.Errorf("slack.com answered with status %d", response.StatusCode)
	}
	return p, c.explain(err, botToken)
}

// readBack returns the messages after oldest, and perhaps some before it. It waits out a rate limit, since to start again
// would meet it again. A chat that is closed to the bot has no messages.
func (c *client) readBack(ctx context.Context, chat connection.Chat, oldest string) (messages []messageEvent, err error) {
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	if chat.Thread != "" { // A chat's earlier messages are needed too, for their threads.
		query.Set("oldest", oldest)
	}
	for pages := 0; pages < maxPages; {
		p, err := c.read(ctx, chat, query)
		if limit, ok := errors.AsType[*connection.RateLimitError](err); ok {
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(limit.Wait):
				continue
			}
		} else if errors.Is(err, connection.ErrRejected) {
			break
		} else if err != nil {
			return nil, err
		}
		messages, pages = append(messages, p.Messages...), pages+1
		if p.ResponseMetadata.Cursor == "" || chat.Thread == "" && len(messages) > 0 && messages[len(messages)-1].ID <= oldest {
			break
		}
		query.Set("cursor", p.ResponseMetadata.Cursor)
	}
	return messages, nil
}

// position is where receiving goes on. Slack's ids are times with a fixed number of digits, so they compare as text.
type position struct {
	// latest is the id of the newest message that was passed on, in any chat.
	latest string
	// threads are those in which the bot was last addressed, oldest first.
	threads []connection.Chat
}

func parsePosition(cursor string) (p position) {
	for field := range strings.FieldsSeq(cursor) {
		if channel, thread, ok := strings.Cut(field, ":"); ok {
			p.threads = append(p.threads, connection.Chat{ID: channel, Thread: thread})
		} else {
			p.latest = field
		}
	}
	return p
}

func (p *position) String() string {
	fields := []string{p.latest}
	for _, chat := range p.threads {
		fields = append(fields, chat.ID+":"+chat.Thread)
	}
	return strings.Join(fields, " ")
}

func (p *position) remember(thread connection.Chat) {
	p.threads = append(slices.DeleteFunc(p.threads, func(chat connection.Chat) bool { return chat == thread }), thread)
	p.threads = p.threads[max(0, len(p.threads)-maxThreads):]
}

// catchUp fetches what the heard chats got while there was no connection, since Slack tries an event for only a few minutes.
// It passes them on in the order of their times, so that the cursor skips none.
func (r *receiver) catchUp(ctx context.Context) error {
	if r.at.latest == "" {
		return nil
	}
	var missed []messageEvent
	for i, channel := range r.config.HeardChats() {
		messages, err := r.missedIn(ctx, channel)
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Channel = channel; i == 0 { // The history names neither.
				m.ChannelType = directChannel
			}
			missed = append(missed, m)
		}
	}
	slices.SortStableFunc(missed, func(a, b messageEvent) int { return cmp.Compare(a.ID, b.ID) })
	for _, m := range missed {
		if err := r.deliver(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) missedIn(ctx context.Context, channel string) ([]messageEvent, error) {
	messages, err := r.readBack(ctx, connection.Chat{ID: channel}, r.at.latest)
	if err != nil {
		return nil, err
	}
	// A reply is not in the chat's history. Its parent says when the last one came, if that is among the messages.
	hasNews := map[string]bool{}
	for _, chat := range r.at.threads {
		hasNews[chat.Thread] = hasNews[chat.Thread] || chat.ID == channel
	}
	for _, m := range messages {
		hasNews[m.ID] = m.LatestReply > r.at.latest
	}
	var replies []messageEvent
	for thread, isDue := range hasNews {
		if isDue {
			more, err := r.readBack(ctx, connection.Chat{ID: channel, Thread: thread}, r.at.latest)
			if err != nil {
				return nil, err
			}
			replies = append(replies, more...)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(replies, messages...), func(m messageEvent) bool {
		isOld := m.ID <= r.at.latest || seen[m.ID]
		seen[m.ID] = true
		return isOld
	}), nil
}

// label stands for a message's key in its metadata, which the whole workspace can read.
func label(key string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(key))) }

func labelled(key string) slack.MsgOption {
	return slack.MsgOptionMetadata(slack.SlackMetadata{EventType: "lnk_message", EventPayload: map[string]any{"key": label(key)}})
}

// Find looks for the key in the metadata of the bot's messages.
func (c *client) Find(ctx context.Context, in connection.Chat, _ connection.Text, key string, since time.Time) (string, error) {
	const clockError = 10 * time.Minute
	me, err := c.api.AuthTestContext(ctx)
	if err != nil {
		return "", c.explain(err, botToken)
	}
	query := url.Values{
		"limit": {strconv.Itoa(pageSize)}, "include_all_metadata": {"true"}, "oldest": {strconv.FormatInt(since.Add(-clockError).Unix(), 10)},
	}
	for range maxPages {
		p, err := c.read(ctx, in, query)
		if err != nil {
			return "", err
		}
		for _, m := range p.Messages {
			if m.User == me.UserID && string(m.Metadata.Payload["key"]) == strconv.Quote(label(key)) {
				return m.ID, nil
			}
		}
		if p.ResponseMetadata.Cursor == "" {
			break
		}
		query.Set("cursor", p.ResponseMetadata.Cursor)
	}
	return "", nil
}
