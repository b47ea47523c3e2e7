package discord

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bwmarrin/discordgo"
	"golang.org/x/time/rate"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

const (
	// maxMarks is how many chats the cursor remembers, and maxChats how many channels' facts are kept.
	maxMarks = 20
	maxChats = 1000
	// pageSize is the most messages that Discord lists at once. A chat is read back for at most maxPages.
	pageSize = 100
	maxPages = 100
	// After maxLogins new sessions in a row, there is one in each loginInterval.
	maxLogins     = 20
	loginInterval = 2 * time.Minute
)

// mark is the last message that was taken from a channel.
type mark struct{ channel, message string }

type receiver struct {
	*client
	accept func(connection.Message) error
	botID  string
	chats  map[string]connection.Chat
	// marks are those of the chats in which the bot was last addressed, oldest first. The cursor lists them.
	marks []mark
	// floor is an id up to which every message has been passed on, in all chats. It is in the cursor too.
	floor string
}

// Receive resumes a connection that has lasted, as Discord asks from time to time. It returns any other failure, so
// that the caller sees it and sets the pace.
func (c *client) Receive(ctx context.Context, after string, connected func(), accept func(connection.Message) error) error {
	if left := c.logins.Tokens(); left < 1 {
		return wire.RateLimit(time.Duration((1 - left) * float64(loginInterval)).Round(time.Second))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &receiver{client: c, accept: accept, chats: map[string]connection.Chat{}}
	for field := range strings.FieldsSeq(after) {
		if channel, message, ok := strings.Cut(field, ":"); ok {
			r.marks = append(r.marks, mark{channel, message})
		} else {
			r.floor = field
		}
	}

	session := c.newSession()
	session.Dialer = wire.Dialer(ctx, c.config, "discord.gg")
	session.SyncEvents, session.StateEnabled, session.Identify.Compress, session.Identify.Token = true, false, false, c.token
	session.Identify.Intents = discordgo.IntentGuildMessages | discordgo.IntentDirectMessages | discordgo.IntentMessageContent
	events := make(chan any) // The library's events have no common type.
	session.AddHandler(func(_ *discordgo.Session, event any) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	})
	resumptions := rate.NewLimiter(rate.Every(loginInterval), 1)
	open := func() {
		go func() { // Open takes no context, and has no time limit.
			defer time.AfterFunc(wire.Timeout, func() { cancel(errors.New("the Gateway of Discord does not answer")) }).Stop()
			if err := session.Open(); err != nil {
				cancel(c.explain(err))
			}
		}()
	}

	for open(); ; {
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case event := <-events:
			switch event := event.(type) {
			case *discordgo.Ready:
				c.logins.Reserve()
				r.botID = event.User.ID
				connected()
				err = r.catchUp(ctx)
			case *discordgo.MessageCreate:
				r.raiseFloor(event.ID, time.Now())
				err = r.deliver(ctx, event.Message)
			case *discordgo.Disconnect:
				if !resumptions.Allow() {
					return cmp.Or(context.Cause(ctx), errors.New("the Gateway of Discord closed the connection"))
				}
				open()
			}
		}
		if err != nil {
			return err
		}
	}
}

// compareIDs orders decimal numbers, which for Discord's ids is by time.
func compareIDs(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// deliver passes on a message, unless it is a notice, was passed on before, or is in a channel that is closed to the bot.
func (r *receiver) deliver(ctx context.Context, m *discordgo.Message) error {
	if m == nil || m.Author == nil || m.Type != discordgo.MessageTypeDefault && m.Type != discordgo.MessageTypeReply {
		return nil
	}
	isHere := func(last mark) bool { return last.channel == m.ChannelID }
	at := slices.IndexFunc(r.marks, isHere)
	if at >= 0 && compareIDs(m.ID, r.marks[at].message) <= 0 {
		return nil
	}
	chat, err := r.chat(ctx, m.ChannelID)
	if errors.Is(err, connection.ErrRejected) {
		return nil
	} else if err != nil {
		return err
	}
	message := translate(m, chat, r.botID)
	if !message.From.IsBot && (at >= 0 || chat.IsDirect || message.MentionsBot) {
		r.marks = append(slices.DeleteFunc(r.marks, isHere), mark{m.ChannelID, m.ID})
		r.forgetOldest()
	}
	for _, last := range r.marks {
		message.Cursor += last.channel + ":" + last.message + " "
	}
	message.Cursor += r.floor
	return r.accept(message)
}

// forgetOldest keeps the marks within maxMarks. Anybody can address the bot, and must not push out a chat that is heard.
func (r *receiver) forgetOldest() {
	if len(r.marks) <= maxMarks {
		return
	}
	heard := r.config.HeardChats()
	// The newest may be in a chat that it is about to share.
	if at := slices.IndexFunc(r.marks[:len(r.marks)-1], func(last mark) bool { return !slices.Contains(heard, last.channel) }); at >= 0 {
		r.marks = slices.Delete(r.marks, at, at+1)
	}
}

func (r *receiver) chat(ctx context.Context, channelID string) (connection.Chat, error) {
	if chat, known := r.chats[channelID]; known {
		return chat, nil
	}
	channel, err := get[discordgo.Channel](ctx, r.client, "channels/"+channelID, "")
	if err != nil {
		return connection.Chat{}, err
	}
	chat := connection.Chat{ID: channelID, Title: channel.Name, IsDirect: channel.Type == discordgo.ChannelTypeDM}
	if channel.IsThread() {
		chat.ID, chat.Thread = channel.ParentID, channelID
	}
	if len(r.chats) >= maxChats {
		clear(r.chats)
	}
	r.chats[channelID] = chat
	return chat, nil
}

func translate(m *discordgo.Message, chat connection.Chat, botID string) connection.Message {
	message := connection.Message{
		ID: m.ID, Chat: chat,
		From: connection.Account{ID: m.Author.ID, Name: cmp.Or(m.Author.GlobalName, m.Author.Username), IsBot: m.Author.Bot || m.Author.System || m.WebhookID != ""},
	}
	var names []string
	for _, user := range m.Mentions {
		name := "@" + user.Username
		if user.ID == botID {
			name, message.MentionsBot = "", true
		}
		names = append(names, "<@"+user.ID+">", name, "<@!"+user.ID+">", name)
	}
	if to := m.ReferencedMessage; to != nil && to.Author != nil && to.Author.ID == botID {
		message.MentionsBot = true
	}
	if to := m.ReferencedMessage; to != nil {
		if message.RepliesTo = to.Content; to.Content != "" && to.Author != nil {
			message.QuotedID = to.Author.ID
		}
	}
	if m.Content == "" && len(m.Attachments) == 0 && len(m.StickerItems) > 0 {
		message.Unreadable = "a sticker"
	} else if m.Poll != nil {
		message.Unreadable = "a poll"
	}
	text, files := strings.NewReplacer(names...).Replace(m.Content), m.Attachments
	for _, forwarded := range m.MessageSnapshots {
		if message.IsForwarded = true; forwarded.Message != nil {
			text, files = text+"\n\n"+forwarded.Message.Content, append(files, forwarded.Message.Attachments...)
		}
	}
	message.Text = strings.TrimSpace(text)
	for _, file := range files {
		message.Attachments = append(message.Attachments, connection.Attachment{Name: file.Filename, Size: int64(file.Size), Ref: file.URL})
	}
	return message
}
