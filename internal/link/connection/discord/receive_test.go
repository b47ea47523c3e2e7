package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// connect serves the replies by their paths, and a Gateway that calls identified once the bot has sent its token.
func connect(t *testing.T, replies map[string]string, identified func(conn *websocket.Conn, greeting string)) connection.Connection {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := replies[r.URL.RequestURI()]; ok {
			_, _ = io.WriteString(w, reply)
		} else if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			defer conn.Close()
			_ = conn.WriteMessage(websocket.TextMessage, []byte(`{"op":10,"d":{"heartbeat_interval":45000}}`))
			_, greeting, _ := conn.ReadMessage()
			identified(conn, string(greeting))
			<-t.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	c, err := open(connection.Config{
		Credentials: map[string]string{tokenVariable: "a.b.c"}, Dial: dial, Client: &http.Client{Transport: &http.Transport{DialTLSContext: dial}},
		HeardChats: func() []string { return []string{"7", "8"} },
	})
	must.OK(t, err)
	return c
}

const gateway = `{"url":"ws://gateway.discord.gg:443"}`

func TestACloseThatARetryWontHelpHasARemedy(t *testing.T) {
	for code, remedy := range map[int]string{4014: "Message Content Intent", 4011: "few servers", 4012: "Upgrade lnk"} {
		c := connect(t, map[string]string{"/api/v10/gateway": gateway}, func(conn *websocket.Conn, _ string) {
			_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""))
		})
		var refusal *connection.CredentialError
		if err := c.Receive(t.Context(), "", nil, nil); !errors.As(err, &refusal) {
			t.Fatalf("got %v, want an error with a remedy", err)
		}
		assert.Contains(t, refusal.Remedy, remedy)
	}
}

func TestAGatewayOnAnotherHostGetsNoToken(t *testing.T) {
	c := connect(t, map[string]string{"/api/v10/gateway": `{"url":"ws://elsewhere.invalid:443"}`}, func(*websocket.Conn, string) { t.Error("it got the token") })
	assert.ErrorContains(t, c.Receive(t.Context(), "", nil, nil), "is not an HTTPS server of discord.gg")
}

func TestMessagesFromWhileItWasAwayComeOnceAndInOrder(t *testing.T) {
	message := func(id string) string {
		return `{"id":"` + id + `","channel_id":"7","author":{"id":"2"},"content":"hi"}`
	}
	c := connect(t, map[string]string{
		"/api/v10/gateway":                       gateway,
		"/api/v10/channels/7":                    `{"id":"7","type":1}`,
		"/api/v10/channels/7/messages?limit=100": "[" + message("100") + "," + message("99") + "," + message("98") + "]",
	}, func(conn *websocket.Conn, _ string) {
		_ = conn.WriteMessage(websocket.TextMessage, []byte(`{"op":0,"t":"READY","d":{"user":{"id":"1"}}}`))
		for _, id := range []string{"100", "101"} {
			_ = conn.WriteMessage(websocket.TextMessage, []byte(`{"op":0,"t":"MESSAGE_CREATE","d":`+message(id)+`}`))
		}
	})
	var cursors []string
	err := c.Receive(t.Context(), "6:1 7:98 ", func() {}, func(m connection.Message) error {
		if cursors = append(cursors, m.Cursor); m.ID == "101" {
			return io.EOF
		}
		return nil
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want %v", err, io.EOF)
	}
	assert.EqualItems(t, cursors, []string{"6:1 7:99 ", "6:1 7:100 ", "6:1 7:101 "})
}

func direct(id int) string {
	return fmt.Sprintf(`{"id":"%d","channel_id":"7","author":{"id":"2"},"content":"hi"}`, id)
}

func send(conn *websocket.Conn, frames ...string) {
	for _, frame := range frames {
		_ = conn.WriteMessage(websocket.TextMessage, []byte(frame))
	}
}

const ready = `{"op":0,"s":1,"t":"READY","d":{"session_id":"S","user":{"id":"1"}}}`

// idsUntil receives up to a message, and returns the ids of all.
func idsUntil(t *testing.T, c connection.Connection, after, last string) (ids []string) {
	t.Helper()
	err := c.Receive(t.Context(), after, func() {}, func(m connection.Message) error {
		if m.Gap != nil {
			m.ID = fmt.Sprint("gap in ", m.Chat.ID, " ", m.Gap.IsLasting)
		}
		ids = append(ids, m.ID)
		return map[string]error{last: io.EOF}[m.ID]
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want %v", err, io.EOF)
	}
	return ids
}

func TestASessionIsResumedOrElseReadBack(t *testing.T) {
	for name, resumed := range map[string][]string{
		"resumed":   {`{"op":0,"s":3,"t":"MESSAGE_CREATE","d":` + direct(11) + `}`, `{"op":0,"s":4,"t":"RESUMED","d":{}}`},
		"forgotten": {`{"op":9,"d":false}`, ready},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t, map[string]string{
				"/api/v10/gateway": gateway, "/api/v10/channels/7": `{"id":"7","type":1}`, "/api/v10/channels/7/messages?limit=100": "[" + direct(11) + "," + direct(10) + "]",
			}, func(conn *websocket.Conn, greeting string) {
				if strings.Contains(greeting, `"op":2`) {
					send(conn, ready, `{"op":0,"s":2,"t":"MESSAGE_CREATE","d":`+direct(10)+`}`, `{"op":7}`)
					return
				}
				assert.Contains(t, greeting, `"op":6`, `"session_id":"S"`, `"seq":2`)
				send(conn, append(resumed, `{"op":0,"s":5,"t":"MESSAGE_CREATE","d":`+direct(12)+`}`)...)
			})
			assert.EqualItems(t, idsUntil(t, c, "", "12"), []string{"10", "11", "12"})
		})
	}
}

func TestABusyChatIsReadBackPageByPage(t *testing.T) {
	page := func(newest int) string {
		var messages []string
		for id := newest; id > newest-pageSize; id-- {
			messages = append(messages, direct(id))
		}
		return "[" + strings.Join(messages, ",") + "]"
	}
	c := connect(t, map[string]string{
		"/api/v10/gateway": gateway, "/api/v10/channels/7": `{"id":"7","type":1}`,
		"/api/v10/channels/7/messages?limit=100": page(300), "/api/v10/channels/7/messages?limit=100&before=201": page(200),
	}, func(conn *websocket.Conn, _ string) { send(conn, ready) })
	ids := idsUntil(t, c, "7:150", "300")
	assert.Equal(t, fmt.Sprint(ids[0], " ", len(ids)), "151 150")
}

func TestSessionsStayBelowTheDailyLimit(t *testing.T) {
	c := connect(t, map[string]string{"/api/v10/gateway": gateway, "/api/v10/channels/7": `{"id":"7","type":1}`}, func(conn *websocket.Conn, _ string) {
		send(conn, ready, `{"op":0,"s":2,"t":"MESSAGE_CREATE","d":`+direct(10)+`}`)
	})
	for range maxLogins {
		idsUntil(t, c, "", "10")
	}
	assert.ErrorContains(t, c.Receive(t.Context(), "", nil, nil), "asks for a wait")
}

func TestOnlyTheBotsOwnPlaceholderIsFound(t *testing.T) {
	finder, _ := connect(t, map[string]string{
		"/api/v10/users/@me": `{"id":"1"}`,
		"/api/v10/channels/7/messages?limit=100": `[{"id":"6","author":{"id":"2"},"content":"…"},{"id":"5","author":{"id":"1"},"content":"…"},` +
			`{"id":"4","author":{"id":"1"},"content":"hi"}]`,
	}, nil).(connection.Finder)
	for text, want := range map[connection.Text]string{connection.Placeholder: "5", "hi": ""} {
		assert.Equal(t, must.Value(finder.Find(t.Context(), connection.Chat{ID: "7"}, text, "key", time.Time{})), want)
	}
}

func TestStrangersDoNotPushAHeardChatOutOfTheCursor(t *testing.T) {
	var cursor string
	r := &receiver{client: &client{config: connection.Config{HeardChats: func() []string { return []string{"100", "101"} }}}, chats: map[string]connection.Chat{}}
	r.accept = func(m connection.Message) error {
		cursor = m.Cursor
		return nil
	}
	for i := range 2 * maxMarks {
		channel := fmt.Sprint(100 + i)
		r.chats[channel] = connection.Chat{ID: channel, IsDirect: true}
		must.OK(t, r.deliver(t.Context(), &discordgo.Message{ID: "1", ChannelID: channel, Author: &discordgo.User{ID: channel}}))
	}
	assert.Contains(t, cursor, "100:1 ", "101:1 ", "139:1 ")
	assert.Equal(t, len(r.marks), maxMarks)
}

func TestTranslate(t *testing.T) {
	type message = connection.Message
	for fields, change := range map[string]func(*message){
		`"content":"<@!9> hi <@3>","mentions":[{"id":"9"},{"id":"3","username":"bo"}]`: func(m *message) { m.Text, m.MentionsBot = "hi @bo", true },
		`"content":"hi","referenced_message":{"author":{"id":"9"}}`:                    func(m *message) { m.MentionsBot = true },
		`"poll":{"question":{"text":"a"}}`:                                             func(m *message) { m.Text, m.Unreadable = "", "a poll" },
		`"content":"hi","webhook_id":"4"`:                                              func(m *message) { m.From.IsBot = true },
		`"message_snapshots":[{"message":{"content":"hi","attachments":[{"filename":"a.pdf","size":3,"url":"u"}]}}]`: func(m *message) {
			m.IsForwarded, m.Attachments = true, []connection.Attachment{{Name: "a.pdf", Size: 3, Ref: "u"}}
		},
	} {
		var m discordgo.Message
		must.OK(t, json.Unmarshal([]byte(`{"id":"1","author":{"id":"2","username":"ann"},`+fields+`}`), &m))
		want := message{ID: "1", From: connection.Account{ID: "2", Name: "ann"}, Text: "hi"}
		change(&want)
		assert.Equal(t, fmt.Sprintf("%+v", translate(&m, connection.Chat{}, "9")), fmt.Sprintf("%+v", want))
	}
}

func TestThreadsThatItWasNeverAddressedInAreReadBack(t *testing.T) {
	in := func(channel, id string) string {
		return `[{"id":"` + id + `","channel_id":"` + channel + `","author":{"id":"2"}},{"id":"40","channel_id":"` + channel + `","author":{"id":"2"}}]`
	}
	thread := func(id, parent, last string) string {
		return `{"id":"` + id + `","type":11,"parent_id":"` + parent + `","last_message_id":"` + last + `"}`
	}
	const api, private = "/api/v10/channels/", "/api/v10/channels/8/users/@me/threads/archived/private?limit=100"
	replies := map[string]string{
		"/api/v10/gateway": gateway, api + "7": `{"id":"7","type":1}`, api + "8": `{"id":"8","guild_id":"3"}`,
		api + "7/messages?limit=100": "[]", api + "8/messages?limit=100": in("8", "54"),
		"/api/v10/guilds/3/threads/active":          `{"threads":[` + thread("20", "8", "53") + "," + thread("21", "8", "40") + "," + thread("22", "9", "55") + `]}`,
		api + "8/threads/archived/public?limit=100": `{"threads":[` + thread("23", "8", "52") + `]}`,
		private:                `{"has_more":true,"threads":[` + thread("25", "8", "40") + `]}`,
		private + "&before=25": `{"threads":[` + thread("24", "8", "51") + `]}`,
	}
	for id, last := range map[string]string{"20": "53", "23": "52", "24": "51"} {
		replies[api+id], replies[api+id+"/messages?limit=100"] = thread(id, "8", last), in(id, last)
	}
	live := func(conn *websocket.Conn, _ string) {
		send(conn, ready, `{"op":0,"s":2,"t":"MESSAGE_CREATE","d":`+direct(60)+`}`)
	}
	assert.EqualItems(t, idsUntil(t, connect(t, replies, live), "50 7:50", "60"), []string{"51", "52", "53", "54", "60"})
	replies = maps.Clone(replies)
	delete(replies, private)
	assert.EqualItems(t, idsUntil(t, connect(t, replies, live), "50 7:50", "60"), []string{"gap in 8 true", "52", "53", "54", "60"})
}

func TestAChatThatIsTooBusyToReadBackIsReportedFirst(t *testing.T) {
	page := "[" + strings.Repeat(direct(300)+",", pageSize-1) + direct(300) + "]"
	c := connect(t, map[string]string{
		"/api/v10/gateway": gateway, "/api/v10/channels/7": `{"id":"7","type":1}`,
		"/api/v10/channels/7/messages?limit=100": page, "/api/v10/channels/7/messages?limit=100&before=300": page,
	}, func(conn *websocket.Conn, _ string) { send(conn, ready) })
	assert.EqualItems(t, idsUntil(t, c, "7:150", "300"), []string{"gap in 7 false", "300"})
}
