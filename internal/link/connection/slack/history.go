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
	"time"

	"github.com/slack-go/slack"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

const (
	// A chat or a thread is read back for at most maxPages pages. Slack limits the number of requests, whatever their size.
	pageSize = 999
	maxPages = 10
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

// catchUp fetches what the heard chats got while there was no connection, since Slack tries an event for only a few minutes.
// It passes them on in the order of their times, so that the cursor skips none.
func (r *receiver) catchUp(ctx context.Context) error {
	if r.at.floor == "" {
		return nil
	}
	// A chat that has been read may get a message while a later one is read.
	r.at.ceiling = idAt(time.Now())
	defer func() { r.at.ceiling = "" }()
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
	messages, err := r.readBack(ctx, connection.Chat{ID: channel})
	if err != nil {
		return nil, err
	}
	var replies []messageEvent
	for _, m := range messages {
		if m.LatestReply > r.at.floor { // A reply is not in the chat's history.
			more, err := r.readBack(ctx, connection.Chat{ID: channel, Thread: m.ID})
			if err != nil {
				return nil, err
			}
			replies = append(replies, more...)
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(replies, messages...), func(m messageEvent) bool {
		isOld := r.at.has(channel, m.ID) || seen[m.ID]
		seen[m.ID] = true
		return isOld
	}), nil
}

// readBack returns a thread's messages after the floor, or all of a chat's, since any may have new replies. It reports what it
// leaves out. It waits out a rate limit, since to start again would meet it again.
func (r *receiver) readBack(ctx context.Context, chat connection.Chat) (messages []messageEvent, err error) {
	query := url.Values{"limit": {strconv.Itoa(pageSize)}}
	if chat.Thread != "" {
		query.Set("oldest", r.at.floor)
	}
	gap := connection.Gap{From: timeOf(r.at.floor), To: time.Now(), Cause: "there were too many to read back"}
	for pages := 0; pages < maxPages; {
		p, err := r.read(ctx, chat, query)
		if limit, ok := errors.AsType[*connection.RateLimitError](err); ok {
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(limit.Wait):
				continue
			}
		} else if errors.Is(err, connection.ErrRejected) {
			gap.Cause, gap.IsLasting = err.Error(), true
			return messages, r.accept(connection.Message{Chat: chat, Gap: &gap})
		} else if err != nil {
			return nil, err
		}
		if messages, pages = append(messages, p.Messages...), pages+1; p.ResponseMetadata.Cursor == "" {
			return messages, nil
		}
		query.Set("cursor", p.ResponseMetadata.Cursor)
	}
	switch last := len(messages) - 1; {
	case last < 0:
	case chat.Thread != "":
		gap.From = timeOf(max(r.at.floor, messages[last].ID))
	case messages[last].ID > r.at.floor:
		gap.To = timeOf(messages[last].ID)
	default:
		gap.Cause, gap.IsLasting = "threads that began before "+timeOf(messages[last].ID).Format(time.DateTime)+" are too far back to be read", true
	}
	return messages, r.accept(connection.Message{Chat: chat, Gap: &gap})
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
