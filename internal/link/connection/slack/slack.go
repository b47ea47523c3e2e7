// Package slack adapts Slack's Web API and Socket Mode, https://docs.slack.dev/apis/events-api/using-socket-mode.
package slack

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/markup"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

// token is one of the two that a Slack app has.
type token struct{ variable, title, prefix, source string }

var (
	botToken = token{"SLACK_BOT_TOKEN", "bot token", "xoxb-",
		"Open your app at https://api.slack.com/apps, install it under OAuth & Permissions, and copy the Bot User OAuth Token."}
	appToken = token{"SLACK_APP_TOKEN", "app-level token", "xapp-",
		"Open your app at https://api.slack.com/apps, and under Basic Information generate an App-Level Token with the scope connections:write."}
)

// Adapter describes Slack.
func Adapter() connection.Adapter {
	return connection.Adapter{
		Service: connection.Slack,
		Title:   "Slack",
		Credentials: []connection.Credential{
			{Variable: botToken.variable, Title: "Bot token", Source: botToken.source, IsSecret: true},
			{Variable: appToken.variable, Title: "App-level token", Source: appToken.source, IsSecret: true},
		},
		// Slack names the host of each WebSocket anew.
		Hosts:   []string{"slack.com", "*.slack.com"},
		CanEdit: true,
		// An app may call chat.update 50 times in a minute.
		EditInterval: 2 * time.Second,
		Render:       markup.Slack,
		Open:         open,
	}
}

type client struct {
	api    *slack.Client
	web    *http.Client
	config connection.Config
}

func open(config connection.Config) (connection.Connection, error) {
	for _, t := range []token{botToken, appToken} {
		if value := config.Credentials[t.variable]; !strings.HasPrefix(value, t.prefix) || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, &connection.CredentialError{Cause: "a Slack " + t.title + " is one word that starts with " + t.prefix, Remedy: t.source}
		}
	}
	web := wire.WithoutRedirects(config.Client)
	web.Timeout = wire.Timeout
	return &client{config: config, web: web, api: slack.New(config.Credentials[botToken.variable],
		slack.OptionAppLevelToken(config.Credentials[appToken.variable]), slack.OptionHTTPClient(web), slack.OptionLog(log.New(io.Discard, "", 0)),
	)}, nil
}

func (c *client) Identify(ctx context.Context) (connection.Account, error) {
	me, err := c.api.AuthTestContext(ctx)
	if err != nil {
		return connection.Account{}, c.explain(err, botToken)
	}
	// No other method takes an app-level token.
	if _, _, err := c.api.StartSocketModeContext(ctx); err != nil {
		return connection.Account{}, c.explain(err, appToken)
	}
	return connection.Account{ID: me.UserID, Name: me.User, IsBot: true}, nil
}

// literally has Slack look for neither names nor addresses in the text, and fetch no preview.
func literally(text connection.Text) slack.MsgOption {
	return slack.MsgOptionCompose(slack.MsgOptionText(string(text), false), slack.MsgOptionParse(false), slack.MsgOptionLinkNames(false),
		slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())
}

func (c *client) Send(ctx context.Context, to connection.Chat, text connection.Text, key string) (string, error) {
	options := []slack.MsgOption{literally(text), labelled(key)}
	if to.Thread != "" {
		options = append(options, slack.MsgOptionTS(to.Thread))
	}
	_, id, err := c.api.PostMessageContext(ctx, to.ID, options...)
	return id, c.explain(err, botToken)
}

func (c *client) Edit(ctx context.Context, in connection.Chat, id string, text connection.Text) error {
	_, _, _, err := c.api.UpdateMessageContext(ctx, in.ID, id, literally(text))
	return c.explain(err, botToken)
}

func (c *client) Delete(ctx context.Context, in connection.Chat, id string) error {
	_, _, err := c.api.DeleteMessageContext(ctx, in.ID, id)
	return c.explain(err, botToken)
}

// idPrefix starts the Ref of a file whose address has to be looked up.
const idPrefix = "id:"

// Download sends the token only to Slack's own file server. The address of an external file is its sender's choice.
func (c *client) Download(ctx context.Context, attachment connection.Attachment) (io.ReadCloser, error) {
	if id, ok := strings.CutPrefix(attachment.Ref, idPrefix); ok {
		info, _, _, err := c.api.GetFileInfoContext(ctx, id, 1, 1)
		if err != nil {
			return nil, c.explain(err, botToken)
		}
		attachment.Ref = info.URLPrivate
	}
	content, err := wire.Fetch(ctx, c.config.Client, attachment.Ref, "Bearer "+c.config.Credentials[botToken.variable], "files.slack.com")
	return content, c.explain(err, botToken)
}

// explain turns an error of the library, from a call with the given token, into one of package connection.
func (c *client) explain(err error, used token) error {
	if limit, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return wire.RateLimit(limit.RetryAfter)
	}
	if status, ok := errors.AsType[slack.StatusCodeError](err); ok && status.Code == http.StatusTooManyRequests {
		return wire.RateLimit(time.Minute)
	}
	if refusal, ok := errors.AsType[slack.SlackErrorResponse](err); ok {
		switch refusal.Err {
		case "invalid_auth", "not_authed", "account_inactive", "token_revoked", "token_expired", "not_allowed_token_type":
			return &connection.CredentialError{Cause: "Slack does not accept the " + used.title, Remedy: used.source}
		case "missing_scope":
			return &connection.CredentialError{
				Cause: "Slack's " + used.title + " lacks a scope", Remedy: "Give the app the manifest in docs/connections.md. " + used.source,
			}
		case "ratelimited", "rate_limited":
			return wire.RateLimit(time.Minute)
		case "internal_error", "fatal_error", "service_unavailable", "request_timeout", "update_failed",
			"org_login_required", "team_added_to_org", "external_channel_migrating", "accesslimited":
			err = errors.New("the request failed at Slack: " + refusal.Err)
		default:
			err = wire.Rejected("Slack rejected the request: " + refusal.Err)
		}
	}
	return wire.Redact(err, c.config.Credentials[botToken.variable], c.config.Credentials[appToken.variable])
}
