// Package connection defines what the bridge needs of a chat service. Each package below it adapts one service.
//
// An adapter only translates. It decides nothing about who may speak, keeps no state on disk outside
// [Config.StateDir], and uses no network but [Config.Client] and [Config.Dial]. Its errors never contain a token.
package connection

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Service names a chat service, as the command line does.
type Service string

// The services.
const (
	Telegram Service = "telegram"
	Slack    Service = "slack"
	Discord  Service = "discord"
	Signal   Service = "signal"
)

// Adapter describes a service, and opens connections to it.
type Adapter struct {
	Service Service
	// Title is the service's name in a sentence.
	Title       string
	Credentials []Credential
	// Hosts are those that the agent's policy must grant, as sandbox.toml writes them.
	Hosts []string
	// CanEdit is set if an answer can be streamed by editing a message, at most once in EditInterval.
	CanEdit      bool
	EditInterval time.Duration
	// Render turns a model's Markdown into the service's messages. None is too long, breaks the service's
	// markup or mentions anybody, and each ends between two blocks where that is possible.
	Render func(markdown string) []Text
	// Link is nil unless the service must first make this machine a device of the account. Connecting calls it before
	// Open, with the StateDir that the connection will keep. It tells the user on out what to do, and waits for that.
	Link func(ctx context.Context, config Config, out io.Writer) error
	// Open makes no request.
	Open func(Config) (Connection, error)
}

// Credential is a value that the user supplies to connect.
type Credential struct {
	// Variable is the environment variable that may hold it. Title is what the prompt calls it, and Source says where to get it.
	Variable, Title, Source string
	IsSecret                bool
}

// Config is what an adapter needs to connect.
type Config struct {
	// Credentials has a value for each Credential's Variable.
	Credentials map[string]string
	// Client and Dial reach only the agent's granted hosts.
	Client *http.Client
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// StateDir is a private folder for a program that the adapter starts.
	StateDir string
	// HeardChats returns the ids of the owner's direct chat and then of the shared chats, or none before pairing. They are
	// those in which it is worth looking for missed messages.
	HeardChats func() []string
}

// Connection is one agent's bot on one service. Its methods may be called at the same time.
type Connection interface {
	// Identify checks the credentials, and returns the bot's own account.
	Identify(ctx context.Context) (Account, error)
	// Receive calls accept for each message, in order, until ctx ends or the connection fails. The caller then retries.
	// It acknowledges a message to the service only after accept has returned nil, and may deliver one twice.
	// after is the Cursor of the last accepted message, or "". It calls connected once messages can arrive.
	Receive(ctx context.Context, after string, connected func(), accept func(Message) error) error
	// Send returns the id of the new message. key is the same for each attempt at one message, for a service that can drop a repeat.
	Send(ctx context.Context, to Chat, text Text, key string) (id string, err error)
	// Edit and Delete are for the bot's own messages, on a service with CanEdit.
	Edit(ctx context.Context, in Chat, id string, text Text) error
	Delete(ctx context.Context, in Chat, id string) error
	// Download returns an attachment's content, of any size.
	Download(ctx context.Context, attachment Attachment) (io.ReadCloser, error)
}

// Finder is a [Connection] that can look up whether a Send took effect whose reply never came.
type Finder interface {
	// Find returns the id of the message that Send made of the same arguments after a time, or "" if it finds none.
	Find(ctx context.Context, in Chat, text Text, key string, since time.Time) (id string, err error)
}

// Placeholder is what an answer says until it is edited. Only a [Finder] is sent one, and can always find it.
const Placeholder Text = "…"

// DraftMark ends each message of an answer that is still being written. It is plain text on every service, and Render leaves room for it.
const DraftMark Text = "\n\n(unfinished)"

// Typist is a [Connection] that can show for a few seconds that the bot is writing.
type Typist interface {
	ShowTyping(ctx context.Context, in Chat) error
}

// Text is one message in a service's own markup. Only an adapter's Render makes one.
type Text string

// Account is a person or a bot. ID is the service's word, and Name is whatever its holder chose.
type Account struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	IsBot bool   `json:"is_bot,omitempty"`
}

// Chat is one conversation. A topic or a thread has the ID of the group or channel that it is in.
type Chat struct {
	ID       string `json:"id"`
	Thread   string `json:"thread,omitempty"`
	Title    string `json:"title,omitempty"`
	IsDirect bool   `json:"is_direct,omitempty"`
}

// Message is a message to the bot, or in a chat that it is in. All of it but From.ID, Chat.ID and FormerChat is untrusted.
type Message struct {
	// ID is unique within its chat. Cursor is where Receive goes on after it, or "" if the service has no such thing.
	ID     string  `json:"id"`
	Cursor string  `json:"cursor,omitempty"`
	Chat   Chat    `json:"chat"`
	From   Account `json:"from"`
	// Text is plain, and lacks the mention of the bot.
	Text string `json:"text"`
	// MentionsBot is also set for a reply to one of the bot's messages.
	MentionsBot bool `json:"mentions_bot,omitempty"`
	// IsForwarded is set if the sender passed on somebody else's words.
	IsForwarded bool         `json:"is_forwarded,omitempty"`
	Attachments []Attachment `json:"attachments,omitempty"`
	// RepliesTo is the text of the message that this one replies to, if the service gives it.
	RepliesTo string `json:"replies_to,omitempty"`
	// QuotedID is the account that wrote all of RepliesTo, or "" if that is not known.
	QuotedID string `json:"quoted_id,omitempty"`
	// Unreadable names what was sent in place of text or a file, as in "a location". It is the adapter's word.
	Unreadable string `json:"unreadable,omitempty"`
	// FormerChat is set on the service's notice that the chat with this id now has that of Chat.
	FormerChat string `json:"-"`
	// Gap is set on the adapter's notice that it could not read back all of Chat. That comes before any Cursor that passes the gap.
	Gap *Gap `json:"-"`
}

// Gap is a time from which messages may be missing.
type Gap struct {
	From, To time.Time
	// Cause is the adapter's word, and can follow "since".
	Cause string
	// IsLasting is set if each reading back will meet the same cause.
	IsLasting bool
}

// Attachment is a photo or a document. Ref tells Download where it is, and contains no token. Size is 0 if it is unknown.
type Attachment struct {
	Name string `json:"name"`
	Size int64  `json:"size,omitempty"`
	Ref  string `json:"ref"`
}

// ErrRejected matches the error for a request that a retry won't help, such as one to a chat that the bot has left.
var ErrRejected = errors.New("the service rejected the request")

// CredentialError means that the service refuses a credential, or that the bot lacks a permission. Remedy says what to do there.
type CredentialError struct{ Cause, Remedy string }

func (e *CredentialError) Error() string { return e.Cause }

// RateLimitError means that the service asks for a wait before the next attempt.
type RateLimitError struct{ Wait time.Duration }

func (e *RateLimitError) Error() string {
	return fmt.Sprintf("the service limits the rate, and asks for a wait of %s", e.Wait)
}
