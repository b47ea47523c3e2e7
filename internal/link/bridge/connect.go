package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/link/spool"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/internal/supervisor/secret"
	"github.com/lnk-sandbox/lnk/oci"
)

// Console is the user who connects.
type Console struct {
	// Credential returns a value from a variable or a prompt.
	Credential func(context.Context, connection.Credential) (string, error)
	// Out gets the pairing code, and Screen what a service shows to link a device.
	Out, Screen io.Writer
}

// setup is one `lnk agent connect`.
type setup struct {
	Bridge
	adapter  connection.Adapter
	network  *network
	console  Console
	store    connections.Store
	tokens   secret.Tokens
	settings map[string]string
}

// Connect checks a bot's credentials, pairs it with its owner, and stores both. A bot that is paired already only gets the new
// credentials. If it fails, nothing has changed.
func (b Bridge) Connect(ctx context.Context, service string, console Console) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &setup{Bridge: b, console: console, store: b.Agent.Connections(), tokens: secret.Tokens{}, settings: map[string]string{}}
	if s.adapter, err = b.adapter(service); err != nil {
		return err
	}
	if s.network, err = openNetwork(ctx, b.Agent); err != nil {
		return err
	}
	defer s.network.close()
	if err := s.network.check(s.adapter); err != nil {
		return err
	}
	switch current, readErr := s.store.Read(service); {
	case readErr == nil:
		err = s.renew(ctx, current)
	case fault.KindOf(readErr) == fault.NotFound:
		err = s.connect(ctx)
	default:
		err = readErr
	}
	if err != nil {
		return s.explain(err)
	}
	return s.announce()
}

func (s *setup) service() string { return string(s.adapter.Service) }

func (s *setup) readCredentials(ctx context.Context) error {
	for _, credential := range s.adapter.Credentials {
		value, err := s.console.Credential(ctx, credential)
		if err != nil {
			return err
		}
		if credential.IsSecret {
			s.tokens[credential.Variable] = value
		} else {
			s.settings[credential.Variable] = value
		}
	}
	return s.checkNoSandboxHasTokens()
}

// checkNoSandboxHasTokens is for the sandboxes that started before the tokens were known. Each later one checks itself.
func (s *setup) checkNoSandboxHasTokens() error {
	live, err := runs.List(s.Agent.User)
	for _, run := range live {
		text, _ := store.ReadFile(run.Config, oci.MaxSize) // it may have just ended
		config, err := oci.Decode(text)
		if err != nil {
			continue
		}
		hasToken := s.tokens.In(string(text))
		for _, name := range config.Policy.Env.Pass {
			hasToken = hasToken || s.tokens.In(os.Getenv(name))
		}
		for name := range config.Policy.Secrets {
			value, _, _ := secret.Lookup(s.Agent.User, name)
			hasToken = hasToken || s.tokens.In(value)
		}
		if hasToken {
			return fault.New(fault.Forbidden, "the running sandbox %s was given this token, as a variable or a secret", run.Name).
				Fix("get a new token from %s, and keep it out of that policy", s.adapter.Title)
		}
	}
	return err
}

// identify opens the connection, and refuses a bot that another agent has: each would get some of its messages.
func (s *setup) identify(ctx context.Context) (connection.Connection, connection.Account, error) {
	conn, err := s.adapter.Open(s.config(s.adapter, s.network, s.settings, s.tokens))
	var bot connection.Account
	if err == nil {
		bot, err = conn.Identify(ctx)
	}
	if err != nil {
		return nil, bot, err
	}
	names, _ := agent.Names(s.Agent.User)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == s.Agent.Name }) {
		other := s.Agent.Named(name).Connections()
		if c, err := other.Read(s.service()); err == nil && c.Bot.ID == bot.ID {
			return nil, bot, fault.New(fault.Refused, "the agent %s has that bot", name).Fix("make one for %s, or first run `%s`", s.Agent.Name, other.Command("disconnect", s.service()))
		}
	}
	return conn, bot, nil
}

func (s *setup) renew(ctx context.Context, current connections.Connection) error {
	taken := fault.New(fault.Refused, "%s is connected to %s already, as %s", s.Agent.Name, s.adapter.Title, nameOf(current.Bot)).
		Fix("to replace that bot, first run `%s`", s.store.Command("disconnect", s.service()))
	if s.adapter.Link != nil {
		return taken
	}
	if err := s.readCredentials(ctx); err != nil {
		return err
	}
	if _, bot, err := s.identify(ctx); err != nil {
		return err
	} else if bot.ID != current.Bot.ID {
		return taken
	}
	s.Notice(fmt.Sprintf("%s is paired with %s already, and keeps its owner and its shared chats", nameOf(current.Bot), nameOf(current.Owner)))
	return s.store.Edit(s.service(), func(c *connections.Connection) error {
		c.Settings, c.Hosts, c.Renewals = s.settings, s.adapter.Hosts, c.Renewals+1
		return s.tokenFile(s.service()).Write(s.tokens)
	})
}

func nameOf(p connections.Party) string { return cmp.Or(p.Name, p.ID) }

func (s *setup) connect(ctx context.Context) (err error) {
	if err := s.readCredentials(ctx); err != nil {
		return err
	}
	release, err := s.store.Claim(s.service())
	if errors.Is(err, store.ErrLocked) {
		return fault.New(fault.Refused, "another command is connecting %s to %s", s.Agent.Name, s.adapter.Title).Fix("finish that one, or end it")
	} else if err != nil {
		return store.Unwritable(err)
	}
	defer release()
	if slices.Contains(s.store.Services(), s.service()) {
		return fault.New(fault.Refused, "another command has just connected %s to %s", s.Agent.Name, s.adapter.Title).Fix("see `lnk agent status%s`", s.Agent.Flag())
	}
	clean := func() { _ = store.RemoveTree(s.store.Path(s.service())) }
	clean() // what a killed command left
	defer func() {
		if err != nil {
			clean()
		}
	}()
	config := s.config(s.adapter, s.network, s.settings, s.tokens)
	if err := os.MkdirAll(config.StateDir, 0o700); err != nil {
		return store.Unwritable(err)
	}
	if s.adapter.Link != nil {
		if err := s.adapter.Link(ctx, config, s.console.Screen); err != nil {
			return err
		}
	}
	conn, bot, err := s.identify(ctx)
	if err != nil {
		return err
	}
	code := connections.NewCode(time.Now())
	first, err := pair(ctx, conn, code, func() {
		s.Notice(fmt.Sprintf("within %.0f minutes, send this code to %s on %s, as a direct message; whoever sends it is %s's owner",
			connections.CodeLifetime.Minutes(), cmp.Or(bot.Name, bot.ID), s.adapter.Title, s.Agent.Name))
		fmt.Fprintln(s.console.Out, code.Text)
	})
	if err != nil {
		return err
	}
	return s.save(ctx, conn, bot, first)
}

// save writes the record last, since that makes the connection exist. first is the message with the code.
func (s *setup) save(ctx context.Context, conn connection.Connection, bot connection.Account, first connection.Message) error {
	// The service may deliver the code again, and the greeting's key then shows that it was dealt with.
	letters, greeting := outbox.Outbox(s.store).Letters(s.adapter.Service), "You are paired with "+s.Agent.Name+". It answers here while it is running."
	letter := outbox.Letter{To: outbox.Address{Service: s.adapter.Service, Chat: first.Chat}, Text: greeting}
	err := cmp.Or(letters.Put(spool.Item[outbox.Letter]{Key: keyOf(first), Added: time.Now(), Value: letter}),
		store.Unwritable(store.WriteFile(cursorPath(s.store, s.service()), []byte(first.Cursor))), s.tokenFile(s.service()).Write(s.tokens))
	if err != nil {
		return err
	}
	owner := connections.Party{ID: first.From.ID, Name: first.From.Name}
	err = s.store.Add(connections.Connection{
		Service: s.service(), Title: s.adapter.Title, Hosts: s.adapter.Hosts, Settings: s.settings, Paired: time.Now(),
		Bot: connections.Party{ID: bot.ID, Name: bot.Name}, Owner: owner, OwnerChat: first.Chat.ID,
	})
	if err != nil {
		return err
	}
	s.Notice(fmt.Sprintf("paired with %q (%s); if that is not you, run `%s`", owner.Name, owner.ID, s.store.Command("disconnect", s.service())))
	if _, err := conn.Send(ctx, first.Chat, s.adapter.Render(greeting)[0], letterKey(keyOf(first), 0)); err == nil {
		_ = letters.Finish(keyOf(first)) // otherwise the bridge sends it
	}
	return nil
}

// announce has a running agent start its bridge.
func (s *setup) announce() error {
	if a, err := agent.OpenSettings(s.Agent, nil); err == nil {
		if h, err := a.Harness(""); err == nil && !h.IsLink() {
			s.Notice(delivery.Lacks(h.Name))
		}
	}
	isRunning, err := s.Agent.NotifyServices()
	if text := fmt.Sprintf("%s is connected to %s", s.Agent.Name, s.adapter.Title); isRunning {
		s.Notice(text)
	} else if err == nil {
		s.Notice(fmt.Sprintf("%s, and answers there once it runs (lnk agent start%s)", text, s.Agent.Flag()))
	}
	return err
}

// explain gives an error a remedy, and keeps the tokens out of it.
func (s *setup) explain(err error) error {
	if refusal, ok := errors.AsType[*connection.CredentialError](err); ok {
		return fault.New(fault.Refused, "%s", s.tokens.Redact(refusal.Cause)).Fix("%s", refusal.Remedy)
	}
	if errors.Is(err, context.Canceled) || fault.KindOf(err) != "" && !s.tokens.In(err.Error()) {
		return err
	}
	return cmp.Or(s.network.check(s.adapter),
		error(fault.New(fault.Refused, "can't connect to %s: %s", s.adapter.Title, s.tokens.Redact(err.Error())).Fix("nothing was changed, so try again")))
}

func (b Bridge) config(adapter connection.Adapter, network *network, settings map[string]string, tokens secret.Tokens) connection.Config {
	credentials := map[string]string{}
	maps.Copy(credentials, settings)
	maps.Copy(credentials, tokens)
	stored, service := b.Agent.Connections(), string(adapter.Service)
	config := network.config(credentials, stored.Path(service, "state"))
	config.HeardChats = func() (ids []string) {
		if c, err := stored.Read(service); err == nil {
			ids = append(ids, c.OwnerChat)
			for _, chat := range c.Shared {
				ids = append(ids, chat.ID)
			}
		}
		return ids
	}
	return config
}
