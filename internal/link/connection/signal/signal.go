// Package signal adapts Signal, through the JSON-RPC of signal-cli, https://github.com/AsamK/signal-cli.
package signal

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/markup"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

const (
	domain         = "signal.org"
	numberVariable = "SIGNAL_NUMBER"
	numberSource   = "Register a number for the agent in Signal on a phone. Write it with its country code, as in +15551234567."
)

// Adapter describes Signal.
func Adapter() connection.Adapter {
	return connection.Adapter{
		Service:     connection.Signal,
		Title:       "Signal",
		Credentials: []connection.Credential{{Variable: numberVariable, Title: "The agent's phone number", Source: numberSource}},
		Hosts:       []string{"*." + domain},
		Render:      markup.Signal,
		Link:        link,
		Open:        func(config connection.Config) (connection.Connection, error) { return newClient(config) },
	}
}

// client runs signal-cli while any of its methods needs it. They share one, since it locks the account.
type client struct {
	config connection.Config
	number string
	// dir is where signal-cli keeps the account's keys.
	dir string

	mu      sync.Mutex
	running *program
	users   int
}

func newClient(config connection.Config) (*client, error) {
	number := regexp.MustCompile(`[ ().-]`).ReplaceAllString(config.Credentials[numberVariable], "")
	if !regexp.MustCompile(`^\+[1-9]\d{6,14}$`).MatchString(number) {
		return nil, &connection.CredentialError{Cause: "that is not an international phone number", Remedy: numberSource}
	}
	return &client{config: config, number: number, dir: filepath.Join(config.StateDir, number)}, nil
}

// use calls work with a running signal-cli.
func (c *client) use(ctx context.Context, work func(*program) error) error {
	p, err := c.acquire(ctx)
	if err != nil {
		return err
	}
	defer c.release()
	return work(p)
}

func (c *client) acquire(ctx context.Context) (*program, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil && c.running.hasEnded() {
		c.running.stop()
		c.running = nil
	}
	if c.running == nil {
		p, err := c.start(ctx, "--account", c.number)
		if err != nil {
			return nil, err
		}
		c.running = p
	}
	c.users++
	return c.running, nil
}

// retire stops a program unless another method uses it too, and reports whether it did.
func (c *client) retire(p *program) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == 1 {
		p.stop()
	}
	return c.users == 1
}

func (c *client) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users--; c.users == 0 && c.running != nil {
		c.running.stop()
		c.running = nil
	}
}

// Identify only starts signal-cli, which checks the account before it answers anything.
func (c *client) Identify(ctx context.Context) (connection.Account, error) {
	return connection.Account{ID: c.number, Name: c.number, IsBot: true}, c.use(ctx, func(*program) error { return nil })
}

func (c *client) Send(ctx context.Context, to connection.Chat, text connection.Text, _ string) (string, error) {
	params := map[string]string{"message": string(text)}
	if to.IsDirect {
		params["recipient"] = to.ID
	} else {
		params["groupId"] = to.ID
	}
	var sent struct {
		Timestamp int64 `json:"timestamp"`
	}
	err := c.use(ctx, func(p *program) error {
		ctx, cancel := context.WithTimeout(ctx, wire.Timeout)
		defer cancel()
		return call(ctx, p, "send", params, &sent)
	})
	return strconv.FormatInt(sent.Timestamp, 10), err
}

func (*client) Edit(context.Context, connection.Chat, string, connection.Text) error {
	return wire.Rejected("a message on Signal is not edited")
}

func (*client) Delete(context.Context, connection.Chat, string) error {
	return wire.Rejected("a message on Signal is not deleted")
}

// Download opens the file that signal-cli saved when the message came.
func (c *client) Download(_ context.Context, attachment connection.Attachment) (io.ReadCloser, error) {
	file, err := os.OpenInRoot(c.attachmentsDir(), attachment.Ref)
	if err != nil {
		return nil, wire.Rejected("signal-cli does not have the file")
	}
	return file, nil
}

func (c *client) attachmentsDir() string { return filepath.Join(c.dir, "attachments") }

func (c *client) journalDir() string { return filepath.Join(c.dir, "journal-v1") }
