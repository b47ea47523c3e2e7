package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"log"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"
	"golang.org/x/time/rate"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

// Receive lets the library replace a connection that has lasted, as Slack asks every few hours. It returns any other
// failure, so that the caller sees it and sets the pace.
func (c *client) Receive(ctx context.Context, after string, connected func(), accept func(connection.Message) error) error {
	me, err := c.api.AuthTestContext(ctx)
	if err != nil {
		return c.explain(err, botToken)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	socket := socketmode.New(c.api, socketmode.OptionDialer(wire.Dialer(ctx, c.config, "slack.com")), socketmode.OptionLog(log.New(io.Discard, "", 0)))
	ended := make(chan error, 1)
	go func() { ended <- socket.RunContext(ctx) }()

	r := &receiver{client: c, accept: accept, botID: me.UserID, names: map[string]string{}, at: parsePosition(after)}
	attempts := rate.NewLimiter(rate.Every(10*time.Second), 2)
	for {
		var event socketmode.Event
		select {
		case err := <-ended:
			return cmp.Or(ctx.Err(), c.explain(err, appToken))
		case event = <-socket.Events:
		}
		switch data := event.Data.(type) {
		case *slack.ConnectingEvent:
			if !attempts.Allow() {
				return errors.New("the connection to Slack ended at once; check that the app has Socket Mode on")
			}
		case *slack.ConnectionErrorEvent:
			return c.explain(data.ErrorObj, appToken)
		case *socketmode.ErrorBadMessage: // The library can't read some part of it, which may be one that is not needed.
			event.Request = &socketmode.Request{}
			_ = json.Unmarshal(data.Message, event.Request)
		}
		switch request := event.Request; {
		case request == nil:
		case request.Type == socketmode.RequestTypeHello:
			connected()
			if err := r.catchUp(ctx); err != nil {
				return err
			}
		case request.EnvelopeID != "":
			var callback struct {
				Event messageEvent `json:"event"`
			}
			if json.Unmarshal(request.Payload, &callback) == nil {
				if err := r.deliver(ctx, callback.Event); err != nil {
					return err
				}
			}
			if err := socket.AckCtx(ctx, request.EnvelopeID, nil); err != nil {
				return err
			}
		}
	}
}

type messageEvent struct {
	Type        string `json:"type"`
	Subtype     string `json:"subtype"`
	ID          string `json:"ts"`
	Channel     string `json:"channel"`
	ChannelType string `json:"channel_type"`
	Thread      string `json:"thread_ts"`
	ThreadOwner string `json:"parent_user_id"`
	User        string `json:"user"`
	Bot         string `json:"bot_id"`
	Text        string `json:"text"`
	LatestReply string `json:"latest_reply"`
	Files       []file `json:"files"`
	Attachments []struct {
		// A message that is forwarded is shared. One whose link is in the text is only unfurled.
		IsShared   bool   `json:"is_share"`
		IsUnfurled bool   `json:"is_msg_unfurl"`
		Text       string `json:"text"`
		Files      []file `json:"files"`
	} `json:"attachments"`
	Metadata struct {
		Payload map[string]json.RawMessage `json:"event_payload"`
	} `json:"metadata"`
}

// file has only an ID in an event from a channel that is shared with another workspace.
type file struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Size int64  `json:"size"`
	URL  string `json:"url_private"`
}

// directChannel is the ChannelType of a direct chat.
const directChannel = "im"

type receiver struct {
	*client
	accept func(connection.Message) error
	botID  string
	// names has those of people and channels, by id.
	names map[string]string
	at    position
}

func (r *receiver) deliver(ctx context.Context, m messageEvent) error {
	message, ok := r.translate(ctx, m)
	if !ok {
		return nil
	}
	thread := connection.Chat{ID: m.Channel, Thread: message.Chat.Thread}
	var heard []string
	if r.at.advance(m.ID); !message.From.IsBot && (message.Chat.IsDirect || message.MentionsBot) {
		heard = r.config.HeardChats()
		r.at.remember(messageKey{m.Channel, m.ID}, heard)
	}
	if thread.Thread != "" && slices.Contains(heard, m.Channel) {
		text, author := r.parent(ctx, thread)
		if message.RepliesTo == "" {
			message.QuotedID = author
		}
		message.RepliesTo = strings.TrimSpace(text + "\n\n" + message.RepliesTo)
	}
	message.Cursor = r.at.String()
	return r.accept(message)
}

// parent returns the text and the author of a thread's first message, or "" if Slack does not tell it in time.
func (r *receiver) parent(ctx context.Context, thread connection.Chat) (text, author string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	p, _ := r.read(ctx, thread, url.Values{"limit": {"1"}})
	if len(p.Messages) == 0 || p.Messages[0].ID != thread.Thread {
		return "", ""
	}
	text, _ = plain(p.Messages[0].Text, r.botID)
	return text, p.Messages[0].User
}

// translate reports false for what is not a new message, such as an edit or the notice that somebody has joined.
func (r *receiver) translate(ctx context.Context, m messageEvent) (connection.Message, bool) {
	if m.Type != "message" || m.User == "" || !slices.Contains([]string{"", "file_share", "thread_broadcast", "me_message"}, m.Subtype) {
		return connection.Message{}, false
	}
	if m.Thread == m.ID { // In the history, a message with replies is in its own thread.
		m.Thread, m.ThreadOwner = "", ""
	}
	message := connection.Message{
		ID:   m.ID,
		Chat: connection.Chat{ID: m.Channel, Thread: m.Thread, IsDirect: m.ChannelType == directChannel},
		From: connection.Account{ID: m.User, Name: r.name(ctx, m.User, r.person), IsBot: m.Bot != "" || m.User == r.botID || m.User == "USLACKBOT"},
	}
	if !message.Chat.IsDirect {
		message.Chat.Title = r.name(ctx, m.Channel, r.channel)
	}
	message.Text, message.MentionsBot = plain(m.Text, r.botID)
	message.MentionsBot = message.MentionsBot || m.ThreadOwner == r.botID
	for _, attachment := range m.Attachments {
		switch text, _ := plain(attachment.Text, r.botID); {
		case attachment.IsShared:
			message.Text, message.IsForwarded = strings.TrimSpace(message.Text+"\n\n"+text), true
			m.Files = append(m.Files, attachment.Files...)
		case attachment.IsUnfurled:
			message.RepliesTo = strings.TrimSpace(message.RepliesTo + "\n\n" + text)
		}
	}
	for _, file := range m.Files {
		address, _, _ := strings.Cut(file.URL, "?") // The query may be a token for the file.
		message.Attachments = append(message.Attachments, connection.Attachment{Name: cmp.Or(file.Name, "document"), Size: file.Size, Ref: cmp.Or(address, idPrefix+file.ID)})
	}
	return message, true
}

const (
	maxNames = 1000
	// lookupTimeout leaves time for two names and a parent in the three seconds after which Slack sends an event again.
	lookupTimeout = 900 * time.Millisecond
)

// name returns the id itself if Slack does not tell the name in time.
func (r *receiver) name(ctx context.Context, id string, lookUp func(context.Context, string) string) string {
	if _, known := r.names[id]; !known {
		if len(r.names) >= maxNames {
			clear(r.names)
		}
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		if name := lookUp(ctx, id); ctx.Err() == nil {
			r.names[id] = name
		}
	}
	return cmp.Or(r.names[id], id)
}

func (r *receiver) person(ctx context.Context, id string) string {
	user, err := r.api.GetUserInfoContext(ctx, id)
	if err != nil {
		return ""
	}
	return cmp.Or(user.Profile.DisplayName, user.RealName, user.Name)
}

func (r *receiver) channel(ctx context.Context, id string) string {
	channel, err := r.api.GetConversationInfoContext(ctx, &slack.GetConversationInfoInput{ChannelID: id})
	if err != nil {
		return ""
	}
	return channel.Name
}

// control matches a mention, a link or an escape. What a person types of these characters arrives escaped.
var control = regexp.MustCompile(`<[^<>]+>|&(amp|lt|gt);`)

// plain returns the text as it was typed, without the mentions of the bot.
func plain(text, botID string) (typed string, mentionsBot bool) {
	typed = control.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '&' {
			return html.UnescapeString(match)
		}
		target, label, _ := strings.Cut(html.UnescapeString(match[1:len(match)-1]), "|")
		switch {
		case target == "@"+botID:
			mentionsBot = true
			return ""
		case strings.HasPrefix(target, "!"):
			return cmp.Or(label, "@"+target[1:])
		case label == "":
			return target
		case strings.HasPrefix(target, "@"), strings.HasPrefix(target, "#"):
			return target[:1] + label
		case slices.Contains([]string{"", "http://", "https://", "mailto:", "tel:"}, strings.TrimSuffix(target, label)):
			return label
		}
		return label + " (" + target + ")"
	})
	return strings.TrimSpace(typed), mentionsBot
}
