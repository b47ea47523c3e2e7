// Package telegram adapts Telegram's Bot API, https://core.telegram.org/bots/api.
package telegram

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/markup"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

const (
	host          = "api.telegram.org"
	tokenVariable = "TELEGRAM_BOT_TOKEN"
	tokenSource   = "In Telegram, send /newbot to @BotFather, or /token for a bot that you have."
)

// Adapter describes Telegram.
func Adapter() connection.Adapter {
	return connection.Adapter{
		Service:     connection.Telegram,
		Title:       "Telegram",
		Credentials: []connection.Credential{{Variable: tokenVariable, Title: "Bot token", Source: tokenSource, IsSecret: true}},
		Hosts:       []string{host},
		CanEdit:     true,
		// A bot may write to a group 20 times in a minute.
		EditInterval: 3 * time.Second,
		Render:       markup.Telegram,
		Open:         open,
	}
}

type client struct {
	api  *bot.Bot
	http *http.Client
	// secret is the token without the bot's id.
	secret string
}

func open(config connection.Config) (connection.Connection, error) {
	token := config.Credentials[tokenVariable]
	if !regexp.MustCompile(`^\d+:[\w-]+$`).MatchString(token) {
		return nil, &connection.CredentialError{Cause: "a Telegram bot token is a number, a colon and a key", Remedy: tokenSource}
	}
	c := &client{http: wire.WithoutRedirects(config.Client)}
	_, c.secret, _ = strings.Cut(token, ":")
	var err error
	c.api, err = bot.New(token, bot.WithSkipGetMe(), bot.WithHTTPClient(wire.Timeout, outageClient{c.http}), bot.WithErrorsHandler(func(error) {}))
	return c, err
}

func (c *client) Identify(ctx context.Context) (connection.Account, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Timeout)
	defer cancel()
	me, err := c.api.GetMe(ctx)
	if err != nil {
		return connection.Account{}, c.explain(err)
	}
	return connection.Account{ID: strconv.FormatInt(me.ID, 10), Name: me.Username, IsBot: true}, nil
}

func (c *client) Send(ctx context.Context, to connection.Chat, text connection.Text, _ string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Timeout)
	defer cancel()
	topic, _ := strconv.Atoi(to.Thread)
	sent, err := c.api.SendMessage(ctx, &bot.SendMessageParams{
		ChatID: to.ID, MessageThreadID: topic, Text: string(text),
		ParseMode: models.ParseModeHTML, LinkPreviewOptions: &models.LinkPreviewOptions{IsDisabled: bot.True()},
	})
	if err != nil {
		return "", c.explain(err)
	}
	return strconv.Itoa(sent.ID), nil
}

// ShowTyping takes the place of a placeholder, which a bot that was killed could not find again.
func (c *client) ShowTyping(ctx context.Context, in connection.Chat) error {
	topic, _ := strconv.Atoi(in.Thread)
	_, err := c.api.SendChatAction(ctx, &bot.SendChatActionParams{ChatID: in.ID, MessageThreadID: topic, Action: models.ChatActionTyping})
	return c.explain(err)
}

func (c *client) Edit(ctx context.Context, in connection.Chat, id string, text connection.Text) error {
	ctx, cancel := context.WithTimeout(ctx, wire.Timeout)
	defer cancel()
	message, _ := strconv.Atoi(id)
	_, err := c.api.EditMessageText(ctx, &bot.EditMessageTextParams{
		ChatID: in.ID, MessageID: message, Text: string(text),
		ParseMode: models.ParseModeHTML, LinkPreviewOptions: &models.LinkPreviewOptions{IsDisabled: bot.True()},
	})
	if err == nil || strings.Contains(err.Error(), "message is not modified") {
		return nil
	}
	return c.explain(err)
}

func (c *client) Delete(ctx context.Context, in connection.Chat, id string) error {
	ctx, cancel := context.WithTimeout(ctx, wire.Timeout)
	defer cancel()
	message, _ := strconv.Atoi(id)
	_, err := c.api.DeleteMessage(ctx, &bot.DeleteMessageParams{ChatID: in.ID, MessageID: message})
	return c.explain(err)
}

func (c *client) Download(ctx context.Context, attachment connection.Attachment) (io.ReadCloser, error) {
	lookup, cancel := context.WithTimeout(ctx, wire.Timeout)
	defer cancel()
	file, err := c.api.GetFile(lookup, &bot.GetFileParams{FileID: attachment.Ref})
	if err != nil {
		return nil, c.explain(err)
	}
	content, err := wire.Fetch(ctx, c.http, c.api.FileDownloadLink(file), "", host)
	return content, wire.Redact(err, c.secret)
}

// explain turns an error of the library into one of package connection.
func (c *client) explain(err error) error {
	if limit, ok := errors.AsType[*bot.TooManyRequestsError](err); ok {
		return wire.RateLimit(time.Duration(limit.RetryAfter) * time.Second)
	}
	if status, ok := errors.AsType[statusError](err); ok {
		return status
	}
	switch {
	case errors.Is(err, bot.ErrorUnauthorized), errors.Is(err, bot.ErrorNotFound):
		return &connection.CredentialError{Cause: "Telegram does not accept the bot token", Remedy: tokenSource}
	case errors.Is(err, bot.ErrorConflict):
		return errors.New("another program or a webhook receives this bot's messages; stop it, or give this agent a bot of its own")
	case errors.Is(err, bot.ErrorBadRequest), errors.Is(err, bot.ErrorForbidden), bot.IsMigrateError(err):
		err = wire.Rejected("Telegram rejected the request: " + err.Error())
	}
	return wire.Redact(err, c.secret)
}

type statusError int

func (e statusError) Error() string { return fmt.Sprintf("%s answered with status %d", host, int(e)) }

// outageClient keeps a gateway's error page from the library, which would quote it.
type outageClient struct{ client *http.Client }

func (c outageClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.client.Do(request)
	if err == nil && response.StatusCode >= http.StatusInternalServerError {
		_ = response.Body.Close()
		return nil, statusError(response.StatusCode)
	}
	return response, err
}
