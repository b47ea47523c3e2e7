package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// connect serves a workspace in which D1 is the owner's chat and C1 is shared. api gives the fields of a reply, or "" for a
// rate limit. Each socket gets the next of the lists of frames.
func connect(t *testing.T, api func(*http.Request) string, sockets ...[]string) *client {
	t.Helper()
	var opened atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fields := `"user_id":"UBOT","url":"ws://wss.slack.com:443/socket"`
		if strings.Contains(r.URL.Path, "conversations.history") || strings.Contains(r.URL.Path, "conversations.replies") || strings.Contains(r.URL.Path, "chat.") || strings.Contains(r.URL.Path, "/files") {
			fields = api(r)
		}
		switch {
		case fields == "":
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case r.URL.Path != "/socket":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"ok":true,`+fields+`}`)
		default:
			conn := must.Value((&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil))
			defer conn.Close()
			for _, frame := range sockets[min(int(opened.Add(1)), len(sockets))-1] {
				_ = conn.WriteMessage(websocket.TextMessage, []byte(frame))
			}
			for err := error(nil); err == nil; {
				_, _, err = conn.ReadMessage()
			}
		}
	}))
	t.Cleanup(server.Close)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	c, _ := must.Value(open(connection.Config{
		Credentials: map[string]string{botToken.variable: "xoxb-1", appToken.variable: "xapp-1"},
		Dial:        dial, Client: &http.Client{Transport: &http.Transport{DialTLSContext: dial}},
		HeardChats: func() []string { return []string{"D1", "C1"} },
	})).(*client)
	return c
}

const (
	hello      = `{"type":"hello"}`
	disconnect = `{"type":"disconnect","reason":"refresh_requested"}`
)

func said(id, fields string) string {
	return `{"type":"message","user":"U1","text":"<@UBOT> at ` + id + `","ts":"` + id + `"` + fields + `}`
}

func event(id string) string {
	return `{"type":"events_api","envelope_id":"e","payload":{"type":"event_callback","event":` + said(id, `,"channel":"D1","channel_type":"im"`) + `}}`
}

func listed(messages ...string) string { return `"messages":[` + strings.Join(messages, ",") + `]` }

// receiveUntil returns the messages up to the one with an id.
func receiveUntil(t *testing.T, c *client, after, last string) (messages []string, cursor string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := c.Receive(ctx, after, func() {}, func(m connection.Message) error {
		if m.Gap != nil {
			messages = append(messages, fmt.Sprintf("gap %s/%s %d %t %t", m.Chat.ID, m.Chat.Thread, m.Gap.From.Unix(), time.Since(m.Gap.To) < time.Hour, m.Gap.IsLasting))
			return nil
		}
		messages, cursor = append(messages, fmt.Sprintf("%s %s/%s %t %s", m.ID, m.Chat.ID, m.Chat.Thread, m.Chat.IsDirect, strings.TrimSpace(m.QuotedID+" "+m.RepliesTo))), m.Cursor
		return map[string]error{last: io.EOF}[m.ID]
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want %v", err, io.EOF)
	}
	return messages, cursor
}

func TestMessagesFromWhileItWasAwayComeOnceAndInOrder(t *testing.T) {
	var wasLimited atomic.Bool
	broadcast := said("5.5", `,"thread_ts":"3.0","subtype":"thread_broadcast"`)
	c := connect(t, func(r *http.Request) string {
		if !wasLimited.Swap(true) {
			return ""
		}
		return map[string]string{
			"D1":     listed(said("5.6", "")) + `,"response_metadata":{"next_cursor":"next"}`,
			"D1next": listed(said("5.1", ""), said("5.0", "")),
			"C1":     listed(broadcast, said("5.2", ""), said("3.0", `,"thread_ts":"3.0","latest_reply":"5.5"`), said("2.0", `,"latest_reply":"4.0"`), said("1.0", `,"latest_reply":"5.4"`)),
			"C13.0":  listed(said("3.0", `,"thread_ts":"3.0"`), said("5.3", `,"thread_ts":"3.0"`), broadcast),
			"C11.0":  listed(said("1.0", `,"thread_ts":"1.0"`), said("5.4", `,"thread_ts":"1.0"`)),
		}[r.FormValue("channel")+r.FormValue("ts")+r.FormValue("cursor")]
	}, []string{hello, event("5.7")})
	messages, cursor := receiveUntil(t, c, "5.0", "5.7")
	assert.EqualItems(t, messages, []string{
		"5.1 D1/ true ", "5.2 C1/ false ", "5.3 C1/3.0 false U1 at 3.0", "5.4 C1/1.0 false U1 at 1.0", "5.5 C1/3.0 false U1 at 3.0", "5.6 D1/ true ", "5.7 D1/ true ",
	})
	assert.Contains(t, cursor, "C1/5.5", "D1/5.7")
}

func TestAConnectionThatSlackEndsIsReplacedAndMissesNothing(t *testing.T) {
	c := connect(t, func(r *http.Request) string {
		return map[string]string{"D1": listed(said("5.2", ""), said("5.1", "")), "C1": listed()}[r.FormValue("channel")]
	}, []string{hello, event("5.1"), disconnect}, []string{hello, event("5.3")})
	messages, _ := receiveUntil(t, c, "", "5.3")
	assert.EqualItems(t, messages, []string{"5.1 D1/ true ", "5.2 D1/ true ", "5.3 D1/ true "})

	c = connect(t, nil, []string{`{"type":"disconnect","reason":"link_disabled"}`})
	assert.ErrorContains(t, c.Receive(t.Context(), "", nil, nil), "Socket Mode")
}

func TestAMessageIsFoundByItsKey(t *testing.T) {
	var metadata atomic.Value
	c := connect(t, func(r *http.Request) string {
		if r.Method == http.MethodPost {
			metadata.Store(r.FormValue("metadata"))
			return `"ts":"5.1"`
		}
		assert.Equal(t, r.FormValue("include_all_metadata"), "true")
		return listed(fmt.Sprintf(`{"user":"U1","ts":"5.2","metadata":%s}`, metadata.Load()), fmt.Sprintf(`{"user":"UBOT","ts":"5.1","metadata":%s}`, metadata.Load()))
	})
	chat := connection.Chat{ID: "D1"}
	id := must.Value(c.Send(t.Context(), chat, "hi", "a key"))
	assert.Lacks(t, fmt.Sprint(metadata.Load()), "a key")
	for key, want := range map[string]string{"a key": id, "another": ""} {
		assert.Equal(t, must.Value(c.Find(t.Context(), chat, "hi", key, time.Now())), want)
	}
}

func TestAFileThatComesWithOnlyItsIDIsLookedUp(t *testing.T) {
	c := connect(t, func(r *http.Request) string {
		if r.Host == "files.slack.com" {
			return `"content":"` + r.URL.Path + `"`
		}
		return `"file":{"url_private":"https://files.slack.com/files-pri/` + r.FormValue("file") + `"}`
	})
	r := &receiver{client: c, names: map[string]string{"U1": "Ann"}}
	m, _ := r.translate(t.Context(), messageEvent{Type: "message", User: "U1", ChannelType: directChannel, Files: []file{{ID: "F1"}}})
	content := must.Value(c.Download(t.Context(), m.Attachments[0]))
	defer content.Close()
	assert.Contains(t, string(must.Value(io.ReadAll(content))), `"content":"/files-pri/F1"`)
}

func TestAMessageThatALaterOneOvertookSurvivesAKill(t *testing.T) {
	const start, old, overtaken, later, live = "1700000000.000000", "1700000001.000000", "1700009000.000000", "1700009001.000000", "1700020000.000000"
	var history atomic.Value
	history.Store(listed())
	c := connect(t, func(r *http.Request) string {
		return map[string]string{"D1": fmt.Sprint(history.Load()), "C1": listed()}[r.FormValue("channel")]
	}, []string{hello, event(old), event(later)}, []string{hello, event(live)})
	_, cursor := receiveUntil(t, c, start, later)
	history.Store(listed(said(later, ""), said(overtaken, ""), said(old, "")))
	messages, cursor := receiveUntil(t, c, cursor, live)
	assert.EqualItems(t, messages, []string{overtaken + " D1/ true ", live + " D1/ true "})
	assert.Lacks(t, cursor, later)
}

const more = `,"response_metadata":{"next_cursor":"next"}`

func TestAReplyInAnOldThreadIsFound(t *testing.T) {
	c := connect(t, func(r *http.Request) string {
		return map[string]string{
			"D1": listed(), "C1": listed(said("4.0", "")) + more, "C1next": listed(said("1.0", `,"latest_reply":"5.1"`)),
			"C11.0": listed(said("1.0", ""), said("5.1", `,"thread_ts":"1.0"`)),
		}[r.FormValue("channel")+r.FormValue("ts")+r.FormValue("cursor")]
	}, []string{hello, event("5.2")})
	messages, _ := receiveUntil(t, c, "5.0", "5.2")
	assert.EqualItems(t, messages, []string{"5.1 C1/1.0 false U1 at 1.0", "5.2 D1/ true "})
}

func TestWhatIsNotReadBackIsReportedFirst(t *testing.T) {
	for want, replies := range map[string]map[string]string{
		"gap C1/ 5 false false":   {"C1": listed(said("6.0", "")) + more},
		"gap C1/ 5 true true":     {"C1": listed(said("4.0", "")) + more},
		"gap C1/4.0 6 true false": {"C1": listed(said("4.0", `,"latest_reply":"8.0"`)), "C14.0": listed(said("6.0", "")) + more},
		"gap D1/ 5 true true":     {"C1": listed(), "D1": `"ok":false,"error":"channel_not_found"`},
	} {
		c := connect(t, func(r *http.Request) string {
			return cmp.Or(replies[r.FormValue("channel")+r.FormValue("ts")], listed())
		}, []string{hello, event("9.0")})
		messages, _ := receiveUntil(t, c, "5.0", "9.0")
		assert.Equal(t, messages[0], want)
	}
}
