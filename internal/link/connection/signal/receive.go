package signal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
)

// Receive needs no cursor, since the journals have only the messages that accept has not taken.
func (c *client) Receive(ctx context.Context, _ string, connected func(), accept func(connection.Message) error) (err error) {
	pass := func(params json.RawMessage) error {
		message, ok := c.translate(params)
		if !ok {
			return nil
		}
		if len(message.Attachments) > 0 {
			c.pruneAttachments()
		}
		if message.Unreadable == sticker { // signal-cli saves its whole pack, for anybody
			_ = os.RemoveAll(filepath.Join(c.dir, "stickers"))
		}
		return accept(message)
	}
	for err == nil {
		err = c.use(ctx, func(p *program) error { return c.receive(ctx, p, connected, pass) })
	}
	return err
}

// receive returns nil once it has stopped a program whose journal is full.
func (c *client) receive(ctx context.Context, p *program, connected func(), pass func(json.RawMessage) error) error {
	if err := c.takeEarlier(p, pass); err != nil {
		return err
	}
	if !p.isSubscribed.Swap(true) {
		if err := call(ctx, p, "subscribeReceive", nil, new(int)); err != nil {
			p.stop()
			return err
		}
	}
	for connected(); ; {
		if err := p.journal.take(pass); err != nil {
			return err
		}
		if p.journal.taken > maxJournalBytes && c.retire(p) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.ended:
			return cmp.Or(p.journal.take(pass), p.failure())
		case <-p.grown:
		}
	}
}

// takeEarlier empties and deletes the journals before a program's own. Their writers ended before it started.
func (c *client) takeEarlier(p *program, pass func(json.RawMessage) error) error {
	paths, err := journals(c.journalDir())
	for _, path := range paths {
		if err == nil && path < p.journal.path {
			if err = (&journal{path: path}).take(pass); err == nil {
				err = os.Remove(path)
			}
		}
	}
	return err
}

// maxSavedBytes bounds the attachments on disk. signal-cli saves those of anybody, and never deletes one.
const maxSavedBytes = 256 << 20

// pruneAttachments deletes the oldest attachments beyond maxSavedBytes.
func (c *client) pruneAttachments() {
	entries, _ := os.ReadDir(c.attachmentsDir())
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		if total += file.Size(); total > maxSavedBytes {
			_ = os.Remove(filepath.Join(c.attachmentsDir(), file.Name()))
		}
	}
}

type envelope struct {
	Number    string `json:"sourceNumber"`
	UUID      string `json:"sourceUuid"`
	Name      string `json:"sourceName"`
	Timestamp int64  `json:"timestamp"`
	Data      struct {
		Text  string `json:"message"`
		Group struct {
			ID   string `json:"groupId"`
			Name string `json:"groupName"`
		} `json:"groupInfo"`
		Quote struct {
			Number   string    `json:"authorNumber"`
			UUID     string    `json:"authorUuid"`
			Text     string    `json:"text"`
			Mentions []mention `json:"mentions"`
		} `json:"quote"`
		Mentions    []mention `json:"mentions"`
		Attachments []struct {
			ID   string `json:"id"`
			Type string `json:"contentType"`
			Name string `json:"filename"`
			Size int64  `json:"size"`
		} `json:"attachments"`
		Sticker  *struct{}  `json:"sticker"`
		Poll     *struct{}  `json:"pollCreate"`
		Payment  *struct{}  `json:"payment"`
		Contacts []struct{} `json:"contacts"`
	} `json:"dataMessage"`
}

const sticker = "a sticker"

func (e *envelope) unreadable() string {
	switch {
	case e.Data.Sticker != nil:
		return sticker
	case e.Data.Poll != nil:
		return "a poll"
	case e.Data.Payment != nil:
		return "a payment"
	case len(e.Data.Contacts) > 0:
		return "a contact"
	}
	return ""
}

// mention covers a placeholder in the text. It counts UTF-16 units.
type mention struct {
	Name   string `json:"name"`
	Number string `json:"number"`
	Start  int    `json:"start"`
	Length int    `json:"length"`
}

// The text of a long message is cut short, and all of it is an attachment of this type.
const (
	longTextType = "text/x-signal-plain"
	maxLongText  = 1 << 20
)

// translate reports false for what nobody has written to the bot, such as a receipt, or a copy of what the account's phone sent.
func (c *client) translate(params json.RawMessage) (connection.Message, bool) {
	var notification struct {
		Result struct {
			Envelope envelope `json:"envelope"`
		} `json:"result"`
	}
	err := json.Unmarshal(params, &notification)
	e := notification.Result.Envelope
	sender := cmp.Or(e.UUID, e.Number) // A number may be hidden, or pass to somebody else.
	if err != nil || sender == "" || e.Data.Text == "" && len(e.Data.Attachments) == 0 && e.unreadable() == "" {
		return connection.Message{}, false
	}
	message := connection.Message{
		ID:         fmt.Sprintf("%s-%d", sender, e.Timestamp),
		Chat:       connection.Chat{ID: cmp.Or(e.Data.Group.ID, sender), Title: e.Data.Group.Name, IsDirect: e.Data.Group.ID == ""},
		From:       connection.Account{ID: sender, Name: cmp.Or(e.Name, e.Number, sender), IsBot: e.Number == c.number},
		Unreadable: e.unreadable(),
	}
	for _, file := range e.Data.Attachments {
		if file.Type == longTextType {
			if whole, err := store.ReadFile(filepath.Join(c.attachmentsDir(), filepath.Base(file.ID)), maxLongText); err == nil {
				e.Data.Text = string(whole)
				continue
			}
		}
		message.Attachments = append(message.Attachments, connection.Attachment{Name: cmp.Or(file.Name, file.ID), Size: file.Size, Ref: file.ID})
	}
	message.Text, message.MentionsBot = c.plain(e.Data.Text, e.Data.Mentions)
	message.RepliesTo, _ = c.plain(e.Data.Quote.Text, e.Data.Quote.Mentions)
	if message.QuotedID = e.Data.Quote.UUID; e.Data.Quote.Number == c.number {
		message.MentionsBot, message.QuotedID = true, c.number
	}
	return message, true
}

// plain puts a name in the place of each mention, and nothing in that of the bot's.
func (c *client) plain(text string, mentions []mention) (typed string, mentionsBot bool) {
	units := utf16.Encode([]rune(text))
	slices.SortFunc(mentions, func(a, b mention) int { return cmp.Compare(b.Start, a.Start) })
	for _, m := range mentions {
		name := "@" + m.Name
		if m.Number == c.number {
			name, mentionsBot = "", true
		}
		if m.Start >= 0 && m.Length >= 0 && m.Length <= len(units)-m.Start {
			units = slices.Replace(units, m.Start, m.Start+m.Length, utf16.Encode([]rune(name))...)
		}
	}
	return strings.TrimSpace(string(utf16.Decode(units))), mentionsBot
}
