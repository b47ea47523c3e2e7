// Package discord adapts Discord's REST API and Gateway, https://discord.com/developers/docs.
package discord

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/markup"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

const (
	apiVersion    = "10"
	apiRoot       = "https://discord.com/api/v" + apiVersion + "/"
	fileHost      = "cdn.discordapp.com"
	tokenVariable = "DISCORD_BOT_TOKEN"
	botPage       = "Open your application at https://discord.com/developers/applications, and on its Bot page "
	tokenSource   = botPage + "press Reset Token."
)

// The Gateway's close codes that a retry won't help.
const (
	authenticationFailed = 4004
	invalidShard         = 4010
	shardingRequired     = 4011
	invalidVersion       = 4012
	invalidIntent        = 4013
	disallowedIntent     = 4014
)

// Adapter describes Discord.
func Adapter() connection.Adapter {
	return connection.Adapter{
		Service:      connection.Discord,
		Title:        "Discord",
		Credentials:  []connection.Credential{{Variable: tokenVariable, Title: "Bot token", Source: tokenSource, IsSecret: true}},
		Hosts:        []string{"discord.com", "gateway.discord.gg", fileHost},
		CanEdit:      true,
		EditInterval: 2 * time.Second,
		Render:       markup.Discord,
		Open:         open,
	}
}

// configureLibrary sets what the library has only as variables. It would speak version 9, and log to standard error.
var configureLibrary = sync.OnceFunc(func() {
	discordgo.APIVersion, discordgo.EndpointGateway = apiVersion, apiRoot+"gateway"
	discordgo.Logger = func(int, int, string, ...any) {}
})

type client struct {
	config connection.Config
	token  string
	rest   *discordgo.Session
	// logins keeps well below the 1,000 sessions a day after which Discord resets the token.
	logins *rate.Limiter
}

func open(config connection.Config) (connection.Connection, error) {
	c := &client{config: config, token: config.Credentials[tokenVariable], logins: rate.NewLimiter(rate.Every(loginInterval), maxLogins)}
	if !regexp.MustCompile(`^[\w-]+\.[\w-]+\.[\w-]+$`).MatchString(c.token) {
		return nil, &connection.CredentialError{Cause: "a Discord bot token has three parts, with dots between them", Remedy: tokenSource}
	}
	configureLibrary()
	c.rest = c.newSession()
	return c, nil
}

// newSession returns a session that leaves every retry to the caller.
func (c *client) newSession() *discordgo.Session {
	session, _ := discordgo.New("Bot " + c.token) // It never fails.
	session.Client = wire.WithoutRedirects(c.config.Client)
	session.Client.Timeout, session.Client.Transport = wire.Timeout, banReader{session.Client.Transport}
	session.ShouldRetryOnRateLimit, session.ShouldReconnectOnError, session.MaxRestRetries = false, false, 0
	return session
}

// banReader reads the wait of a ban by Discord's Cloudflare, whose reply is not the JSON that the library expects.
type banReader struct{ next http.RoundTripper }

func (b banReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests && !strings.Contains(response.Header.Get("Content-Type"), "json") {
		_ = response.Body.Close()
		return nil, wire.RateLimit(cmp.Or(wire.RetryAfter(response.Header), time.Minute))
	}
	return response, err
}

// call makes a request through the library's rate limiter, which has a bucket for each method and channel.
func call[Reply, Body any](ctx context.Context, c *client, method, resource, rest string, body *Body) (reply Reply, err error) {
	var content []byte
	if body != nil {
		if content, err = json.Marshal(body); err != nil {
			return reply, err
		}
	}
	content, err = c.rest.RequestRaw(method, apiRoot+resource+rest, "application/json", content, method+" "+resource, 0, discordgo.WithContext(ctx))
	if err == nil && method != http.MethodDelete { // That reply has no content.
		err = json.Unmarshal(content, &reply)
	}
	return reply, c.explain(err)
}

func get[Reply any](ctx context.Context, c *client, resource, query string) (Reply, error) {
	return call[Reply, struct{}](ctx, c, http.MethodGet, resource, query, nil)
}

func (c *client) Identify(ctx context.Context) (connection.Account, error) {
	me, err := get[discordgo.User](ctx, c, "users/@me", "")
	return connection.Account{ID: me.ID, Name: me.Username, IsBot: true}, err
}

// outgoing is a message that notifies nobody and has no preview. The library's own type lacks the nonce.
type outgoing struct {
	Content         connection.Text                  `json:"content"`
	AllowedMentions discordgo.MessageAllowedMentions `json:"allowed_mentions"`
	Flags           discordgo.MessageFlags           `json:"flags"`
	Nonce           string                           `json:"nonce,omitempty"`
	EnforceNonce    bool                             `json:"enforce_nonce,omitempty"`
}

func newOutgoing(text connection.Text) *outgoing {
	return &outgoing{
		Content: text, Flags: discordgo.MessageFlagsSuppressEmbeds,
		AllowedMentions: discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}},
	}
}

// messagesOf returns the resource of a chat's messages. To Discord, a thread is a channel.
func messagesOf(chat connection.Chat) string {
	return "channels/" + cmp.Or(chat.Thread, chat.ID) + "/messages"
}

func (c *client) Send(ctx context.Context, to connection.Chat, text connection.Text, key string) (string, error) {
	message := newOutgoing(text)
	if key != "" {
		digest := sha256.Sum256([]byte(messagesOf(to) + key))
		message.Nonce, message.EnforceNonce = fmt.Sprintf("%x", digest[:12]), true // A nonce has at most 25 characters.
	}
	sent, err := call[discordgo.Message](ctx, c, http.MethodPost, messagesOf(to), "", message)
	return sent.ID, err
}

// Find finds only a placeholder, of which a chat has one at a time. The history lacks the nonce, and any other text may be
// that of an earlier message too. For some minutes, Send itself recognizes those.
func (c *client) Find(ctx context.Context, in connection.Chat, text connection.Text, _ string, _ time.Time) (string, error) {
	if text != connection.Placeholder {
		return "", nil
	}
	me, err := c.Identify(ctx)
	if err != nil {
		return "", err
	}
	latest, err := get[[]discordgo.Message](ctx, c, messagesOf(in), "?limit="+strconv.Itoa(pageSize))
	at := slices.IndexFunc(latest, func(m discordgo.Message) bool {
		return m.Author != nil && m.Author.ID == me.ID && m.Content == string(text) && m.EditedTimestamp == nil
	})
	if at < 0 {
		return "", err
	}
	return latest[at].ID, nil
}

func (c *client) Edit(ctx context.Context, in connection.Chat, id string, text connection.Text) error {
	_, err := call[struct{}](ctx, c, http.MethodPatch, messagesOf(in), "/"+id, newOutgoing(text))
	return err
}

func (c *client) Delete(ctx context.Context, in connection.Chat, id string) error {
	_, err := call[struct{}, struct{}](ctx, c, http.MethodDelete, messagesOf(in), "/"+id, nil)
	return err
}

// Download sends no token, since the address is signed.
func (c *client) Download(ctx context.Context, attachment connection.Attachment) (io.ReadCloser, error) {
	return wire.Fetch(ctx, c.config.Client, attachment.Ref, "", fileHost)
}

// explain turns an error of the library into one of package connection.
func (c *client) explain(err error) error {
	if limit, ok := errors.AsType[*discordgo.RateLimitError](err); ok {
		return wire.RateLimit(limit.RetryAfter)
	}
	status := 0
	if refusal, ok := errors.AsType[*discordgo.RESTError](err); ok {
		status = refusal.Response.StatusCode
	}
	switch {
	case status == http.StatusUnauthorized, websocket.IsCloseError(err, authenticationFailed):
		return &connection.CredentialError{Cause: "Discord does not accept the bot token", Remedy: tokenSource}
	case websocket.IsCloseError(err, disallowedIntent):
		return &connection.CredentialError{Cause: "Discord does not let the bot read messages", Remedy: botPage + "turn on Message Content Intent."}
	case websocket.IsCloseError(err, invalidShard, shardingRequired, invalidVersion, invalidIntent):
		return &connection.CredentialError{
			Cause: "Discord refuses the session: " + wire.Redact(err, c.token).Error(), Remedy: "Upgrade lnk, and use a bot that is in only a few servers.",
		}
	case status >= http.StatusBadRequest && status < http.StatusInternalServerError:
		err = wire.Rejected("Discord rejected the request: " + err.Error())
	}
	return wire.Redact(err, c.token)
}
