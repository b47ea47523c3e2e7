package telegram

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/wire"
)

// pollSeconds is how long Telegram may hold a poll that has nothing to return.
const pollSeconds = 25

// maxUpdates is the most that one poll returns.
const maxUpdates = 100

// update leaves its message undecoded, so that one that the library can't read does not block those after it.
type update struct {
	ID      int64           `json:"update_id"`
	Message json.RawMessage `json:"message"`
}

// Receive polls by itself, since the library's loop acknowledges an update before its handler has returned.
func (c *client) Receive(ctx context.Context, after string, connected func(), accept func(connection.Message) error) error {
	me, err := c.Identify(ctx)
	if err != nil {
		return err
	}
	// The cursor is not sent as an offset. After a quiet week Telegram may go on with lower ids, which that would acknowledge.
	next, _ := strconv.ParseInt(after, 10, 64)
	var offset int64
	for wait := 0; ; wait = pollSeconds {
		updates, err := c.poll(ctx, offset, wait)
		if err != nil {
			return c.explain(err)
		}
		if wait == 0 {
			connected()
		}
		offset = 0 // The poll has acknowledged all before it.
		for _, u := range updates {
			offset = u.ID + 1
			wasAccepted := wait == 0 && u.ID < next && u.ID >= next-maxUpdates
			if message, ok := translate(u.Message, me); ok && !wasAccepted {
				message.Cursor = strconv.FormatInt(offset, 10)
				if err := accept(message); err != nil {
					return err
				}
			}
		}
	}
}

// poll returns the errors that the library would.
func (c *client) poll(ctx context.Context, offset int64, wait int) ([]update, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.Timeout)
	defer cancel()
	query := url.Values{"timeout": {strconv.Itoa(wait)}, "allowed_updates": {`["message"]`}}
	if offset > 0 {
		query.Set("offset", strconv.FormatInt(offset, 10))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+"/bot"+c.api.Token()+"/getUpdates?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Result     []update `json:"result"`
		Parameters struct {
			RetryAfter int `json:"retry_after"`
		} `json:"parameters"`
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	switch response.StatusCode {
	case http.StatusOK:
		return reply.Result, err
	case http.StatusUnauthorized:
		return nil, bot.ErrorUnauthorized
	case http.StatusConflict:
		return nil, bot.ErrorConflict
	case http.StatusTooManyRequests:
		return nil, &bot.TooManyRequestsError{RetryAfter: reply.Parameters.RetryAfter}
	}
	return nil, statusError(response.StatusCode)
}

// translate reports false for what nobody has written, such as the notice that somebody has joined.
func translate(raw json.RawMessage, me connection.Account) (connection.Message, bool) {
	var m models.Message
	switch err := json.Unmarshal(raw, &m); {
	case err == nil && m.MigrateToChatID != 0: // A group has become a supergroup. Each of the two has a notice.
		return moved(m.Chat.ID, m.MigrateToChatID), true
	case err == nil && m.MigrateFromChatID != 0:
		return moved(m.MigrateFromChatID, m.Chat.ID), true
	case err != nil || m.From == nil:
		return connection.Message{}, false
	}
	message := connection.Message{
		ID:   strconv.Itoa(m.ID),
		Chat: connection.Chat{ID: strconv.FormatInt(m.Chat.ID, 10), Title: m.Chat.Title, IsDirect: m.Chat.Type == models.ChatTypePrivate},
		From: connection.Account{
			ID: strconv.FormatInt(m.From.ID, 10), Name: strings.TrimSpace(m.From.FirstName + " " + m.From.LastName),
			// Whoever writes in the name of a channel or a group has an account that all such senders share.
			IsBot: m.From.IsBot || m.SenderChat != nil,
		},
		IsForwarded: m.ForwardOrigin != nil || m.ViaBot != nil,
		Attachments: attachments(&m), Unreadable: unreadable(&m),
	}
	if m.IsTopicMessage { // A plain reply has a thread's id too, to which nothing can be sent.
		message.Chat.Thread = strconv.Itoa(m.MessageThreadID)
	}
	message.Text, message.MentionsBot = withoutMention(m.Text+m.Caption, slices.Concat(m.Entities, m.CaptionEntities), me)
	if to := m.ReplyToMessage; to != nil && to.From != nil && to.ForumTopicCreated == nil && strconv.FormatInt(to.From.ID, 10) == me.ID {
		message.MentionsBot = true
	}
	if to := m.ReplyToMessage; to != nil {
		message.RepliesTo = to.Text + to.Caption
		if message.RepliesTo != "" && to.From != nil && to.ForwardOrigin == nil && to.ViaBot == nil && m.ExternalReply == nil {
			message.QuotedID = strconv.FormatInt(to.From.ID, 10)
		}
	}
	if m.Quote != nil { // the part that the sender has selected, which may be from another chat
		message.RepliesTo = m.Quote.Text
	}
	return message, m.Text != "" || m.Caption != "" || len(message.Attachments) > 0 || message.Unreadable != ""
}

func moved(from, to int64) connection.Message {
	return connection.Message{FormerChat: strconv.FormatInt(from, 10), Chat: connection.Chat{ID: strconv.FormatInt(to, 10)}}
}

func unreadable(m *models.Message) string {
	switch {
	case m.Location != nil, m.Venue != nil:
		return "a location"
	case m.Sticker != nil:
		return "a sticker"
	case m.Contact != nil:
		return "a contact"
	case m.Poll != nil:
		return "a poll"
	case m.Story != nil:
		return "a story"
	case m.Dice != nil, m.Game != nil:
		return "a game"
	case m.Checklist != nil:
		return "a checklist"
	case m.PaidMedia != nil, m.Invoice != nil:
		return "something to pay for"
	case m.RichMessage != nil && m.Text == "":
		return "a rich message"
	}
	return ""
}

// withoutMention removes each mention of the bot. Entities are in order, and count UTF-16 units.
func withoutMention(text string, entities []models.MessageEntity, me connection.Account) (rest string, found bool) {
	units, handle := utf16.Encode([]rune(text)), "@"+strings.ToLower(me.Name)
	for _, entity := range slices.Backward(entities) {
		start, end := entity.Offset, entity.Offset+entity.Length
		if start < 0 || start > end || end > len(units) {
			continue
		}
		covered := strings.ToLower(string(utf16.Decode(units[start:end])))
		switch {
		case entity.Type == models.MessageEntityTypeMention && covered == handle:
		case entity.Type == models.MessageEntityTypeTextMention && entity.User != nil && strconv.FormatInt(entity.User.ID, 10) == me.ID:
		case entity.Type == models.MessageEntityTypeBotCommand && strings.HasSuffix(covered, handle):
			start = end - len(handle)
		default:
			continue
		}
		units, found = slices.Delete(units, start, end), true
	}
	return strings.TrimSpace(string(utf16.Decode(units))), found
}

func attachments(m *models.Message) []connection.Attachment {
	switch {
	case len(m.Photo) > 0:
		largest := slices.MaxFunc(m.Photo, func(a, b models.PhotoSize) int { return cmp.Compare(a.Width, b.Width) })
		return []connection.Attachment{{Name: "photo.jpg", Size: int64(largest.FileSize), Ref: largest.FileID}}
	case m.Document != nil:
		return []connection.Attachment{{Name: cmp.Or(m.Document.FileName, "document"), Size: m.Document.FileSize, Ref: m.Document.FileID}}
	// No harness reads a recording. It is passed on so that its sender is told.
	case m.Voice != nil:
		return []connection.Attachment{{Name: "voice.ogg", Size: m.Voice.FileSize, Ref: m.Voice.FileID}}
	case m.Audio != nil:
		return []connection.Attachment{{Name: cmp.Or(m.Audio.FileName, "audio"), Size: m.Audio.FileSize, Ref: m.Audio.FileID}}
	case m.Video != nil:
		return []connection.Attachment{{Name: cmp.Or(m.Video.FileName, "video"), Size: m.Video.FileSize, Ref: m.Video.FileID}}
	case m.VideoNote != nil:
		return []connection.Attachment{{Name: "video.mp4", Size: int64(m.VideoNote.FileSize), Ref: m.VideoNote.FileID}}
	}
	return nil
}
