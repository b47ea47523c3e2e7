package telegram

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestTranslate(t *testing.T) {
	type message = connection.Message
	for fields, change := range map[string]func(*message){
		`"text":"😀 @My_Bot hi @other","entities":[{"type":"mention","offset":3,"length":7},{"type":"mention","offset":14,"length":6}]`: func(m *message) {
			m.Text, m.MentionsBot = "😀  hi @other", true
		},
		`"text":"/new@my_bot","entities":[{"type":"bot_command","offset":0,"length":11}]`: func(m *message) { m.Text, m.MentionsBot = "/new", true },
		`"text":"hi","entities":[{"type":"mention","offset":1,"length":7}]`:               func(*message) {},
		`"text":"hi","message_thread_id":4,"reply_to_message":{"from":{"id":9}}`:          func(m *message) { m.MentionsBot = true },
		`"text":"hi","message_thread_id":4,"is_topic_message":true,"reply_to_message":{"from":{"id":9},"forum_topic_created":{}}`: func(m *message) {
			m.Chat.Thread = "4"
		},
		`"text":"hi","forward_origin":{"type":"hidden_user"}`: func(m *message) { m.IsForwarded = true },
		`"text":"hi","sender_chat":{"id":-5}`:                 func(m *message) { m.From.IsBot = true },
		`"caption":"hi","document":{"file_id":"f","file_name":"a.pdf","file_size":3}`: func(m *message) {
			m.Attachments = []connection.Attachment{{Name: "a.pdf", Size: 3, Ref: "f"}}
		},
		`"voice":{"file_id":"f","file_size":3}`: func(m *message) {
			m.Text, m.Attachments = "", []connection.Attachment{{Name: "voice.ogg", Size: 3, Ref: "f"}}
		},
		`"text":"hi","reply_to_message":{"from":{"id":5},"text":"earlier"}`:                                         func(m *message) { m.RepliesTo, m.QuotedID = "earlier", "5" },
		`"text":"hi","reply_to_message":{"from":{"id":2},"text":"earlier","forward_origin":{"type":"hidden_user"}}`: func(m *message) { m.RepliesTo = "earlier" },
		`"location":{"latitude":1,"longitude":2}`:                                                                   func(m *message) { m.Text, m.Unreadable = "", "a location" },
		`"checklist":{"title":"a","tasks":[]}`:                                                                      func(m *message) { m.Text, m.Unreadable = "", "a checklist" },
		`"migrate_to_chat_id":-1001234567890`:                                                                       func(m *message) { *m = message{FormerChat: "-3", Chat: connection.Chat{ID: "-1001234567890"}} },
		`"migrate_from_chat_id":-2`:                                                                                 func(m *message) { *m = message{FormerChat: "-2", Chat: connection.Chat{ID: "-3"}} },
		`"new_chat_title":"x"`:                                                                                      nil,
	} {
		got, ok := translate([]byte(`{"message_id":1,"from":{"id":2,"first_name":"Ann"},"chat":{"id":-3,"type":"supergroup","title":"T"},`+fields+`}`),
			connection.Account{ID: "9", Name: "my_bot"})
		assert.Equal(t, ok, change != nil)
		if ok && change != nil {
			want := message{ID: "1", Chat: connection.Chat{ID: "-3", Title: "T"}, From: connection.Account{ID: "2", Name: "Ann"}, Text: "hi"}
			change(&want)
			assert.Equal(t, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
		}
	}
}

type badGateway struct{}

func (badGateway) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return &http.Response{StatusCode: http.StatusBadGateway, Body: io.NopCloser(strings.NewReader("<html>Bad Gateway</html>"))}, nil
}

func TestAnOutageIsReportedByItsStatus(t *testing.T) {
	conn := must.Value(open(connection.Config{Credentials: map[string]string{tokenVariable: "1:key"}, Client: &http.Client{Transport: badGateway{}}}))
	_, err := conn.Identify(t.Context())
	assert.Equal(t, fmt.Sprint(err), "api.telegram.org answered with status 502")
}
