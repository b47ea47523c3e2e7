package slack

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestTranslate(t *testing.T) {
	type message = connection.Message
	r := &receiver{botID: "UBOT", names: map[string]string{"U1": "Ann", "C1": "general"}}
	for fields, change := range map[string]func(*message){
		`"text":"<@UBOT> hi"`:             func(m *message) { m.MentionsBot = true },
		`"text":"&lt;@UBOT&gt; &amp;lt;"`: func(m *message) { m.Text = "<@UBOT> &lt;" },
		`"text":"<!here> <#C2|ops> <http://a.example|a.example> <https://a.example/?b&amp;c|docs>"`: func(m *message) {
			m.Text = "@here #ops a.example docs (https://a.example/?b&c)"
		},
		`"text":"hi","thread_ts":"0.1","parent_user_id":"UBOT"`: func(m *message) { m.Chat.Thread, m.MentionsBot = "0.1", true },
		`"text":"hi","bot_id":"B1"`:                             func(m *message) { m.From.IsBot = true },
		`"attachments":[{"is_share":true,"text":"hi"}]`:         func(m *message) { m.IsForwarded = true },
		`"text":"hi","subtype":"file_share","files":[{"name":"a.pdf","size":3,"url_private":"https://files.slack.com/a?t=xoxe-1"}]`: func(m *message) {
			m.Attachments = []connection.Attachment{{Name: "a.pdf", Size: 3, Ref: "https://files.slack.com/a"}}
		},
		`"attachments":[{"is_share":true,"is_msg_unfurl":true,"text":"hi","files":[{"name":"a.pdf","url_private":"u"}]}]`: func(m *message) {
			m.IsForwarded, m.Attachments = true, []connection.Attachment{{Name: "a.pdf", Ref: "u"}}
		},
		`"text":"hi","attachments":[{"is_msg_unfurl":true,"text":"linked"}]`: func(m *message) { m.RepliesTo = "linked" },
		`"text":"hi","subtype":"me_message"`:                                 func(*message) {},
		`"text":"hi","thread_ts":"1.2"`:                                      func(*message) {},
		`"text":"hi","subtype":"channel_join"`:                               nil,
	} {
		var event messageEvent
		must.OK(t, json.Unmarshal([]byte(`{"type":"message","ts":"1.2","user":"U1","channel":"C1","channel_type":"channel",`+fields+`}`), &event))
		got, ok := r.translate(t.Context(), event)
		assert.Equal(t, ok, change != nil)
		if ok && change != nil {
			want := message{ID: "1.2", Chat: connection.Chat{ID: "C1", Title: "general"}, From: connection.Account{ID: "U1", Name: "Ann"}, Text: "hi"}
			change(&want)
			assert.Equal(t, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
		}
	}
}
