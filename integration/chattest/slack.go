//go:build linux

package chattest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack/slacktest"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

const (
	slackBotToken = "xoxb-slack-secret-key"
	slackAppToken = "xapp-slack-secret-key"
	// slackBot is the user whom slacktest's auth.test names.
	slackBot    = "W012A3CDE"
	slackGroup  = "C100"
	slackThread = "1700000000.000000"
)

type slackFront struct {
	*Service
	server upstream
	// clock makes the messages' ids.
	clock atomic.Int64

	socketMu sync.Mutex
	socket   *websocket.Conn
	// history has every message, oldest first. Only one that comes while there is a socket is also an event.
	history []object
}

// Slack serves slacktest, which has auth.test, chat.postMessage, users.info and conversations.info. In front, it adds
// the check of tokens, an id for each message, chat.update, files, the chats' history, and all of Socket Mode.
func Slack(t lab.T, l *lab.Lab) *Service {
	t.Helper()
	var server *slacktest.Server
	l.Must(l.Internet.Do(func() error {
		server = slacktest.NewTestServer()
		return nil
	}))
	server.Start()
	t.Cleanup(server.Stop)
	f := &slackFront{server: upstream{l, server.ServerAddr}, Service: &Service{
		Name: "slack", Tokens: []string{slackBotToken, slackAppToken},
		Env:      []string{"SLACK_BOT_TOKEN=" + slackBotToken, "SLACK_APP_TOKEN=" + slackAppToken},
		WrongEnv: []string{"SLACK_BOT_TOKEN=" + slackBotToken, "SLACK_APP_TOKEN=xapp-wrong-key"},
	}}
	f.name(slackGroup+"/", Group)
	f.name(slackGroup+"/"+slackThread, Thread)
	f.inject = f.deliver
	l.Internet.Handle("slack.com", http.StripPrefix("/api", http.HandlerFunc(f.serveAPI)))
	l.Internet.Handle("wss-primary.slack.com", http.HandlerFunc(f.serveSocket))
	l.Internet.Handle("files.slack.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+slackBotToken {
			http.Redirect(w, r, "https://slack.com/signin", http.StatusFound)
			return
		}
		_, _ = w.Write(Photo())
	}))
	return f.Service
}

// timestamp is Slack's id of a message: the time, which the tick keeps apart from any other.
func timestamp(tick int64) string { return fmt.Sprintf("%d.%06d", time.Now().Unix(), tick) }

func (f *slackFront) deliver(m Message) {
	tick, user := f.clock.Add(1), fmt.Sprintf("U10%d", m.From)
	f.name("D"+user+"/", m.From.Direct())
	event := object{"type": "message", "ts": timestamp(tick), "user": user, "channel": "D" + user, "channel_type": "im"}
	if m.In != m.From.Direct() {
		event["channel"], event["channel_type"] = slackGroup, "channel"
	}
	if m.In == Thread {
		event["thread_ts"] = slackThread
	}
	if m.HasPhoto {
		event["subtype"], event["files"] = "file_share", []object{{"name": "photo.jpg", "url_private": "https://files.slack.com/files-pri/T1-F1/photo.jpg"}}
	}
	if m.MentionsBot {
		m.Text = "<@" + slackBot + "> " + m.Text
	}
	event["text"] = strings.TrimSuffix(m.Text, photoMark)
	envelope := object{"type": "events_api", "envelope_id": fmt.Sprint(tick), "payload": object{"type": "event_callback", "event": event}}
	f.socketMu.Lock()
	defer f.socketMu.Unlock()
	if f.history = append(f.history, event); f.socket != nil {
		_ = f.socket.WriteJSON(envelope)
	}
}

func (f *slackFront) serveAPI(w http.ResponseWriter, r *http.Request) {
	status, reply := f.server.forward(r)
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.FormValue("token"))
	switch method := r.URL.Path; {
	case method == "/apps.connections.open" && token == slackAppToken:
		respondWith(w, object{"ok": true, "url": "wss://wss-primary.slack.com/link/?ticket=1"})
	case method == "/apps.connections.open" || token != slackBotToken:
		respondWith(w, object{"ok": false, "error": "invalid_auth"})
	case len(r.FormValue("text")) > 4000:
		respondWith(w, object{"ok": false, "error": "msg_too_long"})
	case method == "/chat.postMessage" && status == http.StatusOK:
		id := timestamp(f.clock.Add(1))
		f.record(r.FormValue("channel")+"/"+r.FormValue("thread_ts"), id, r.FormValue("text"))
		f.socketMu.Lock()
		f.history = append(f.history, object{
			"type": "message", "ts": id, "user": slackBot, "channel": r.FormValue("channel"), "thread_ts": r.FormValue("thread_ts"),
			"text": r.FormValue("text"), "metadata": json.RawMessage(cmp.Or(r.FormValue("metadata"), "null")),
		})
		f.socketMu.Unlock()
		respondWith(w, object{"ok": true, "channel": r.FormValue("channel"), "ts": id})
	case method == "/conversations.history" || method == "/conversations.replies":
		respondWith(w, object{"ok": true, "messages": f.list(r.FormValue("channel"), r.FormValue("ts"), r.FormValue("oldest"))})
	case method == "/chat.update":
		f.edit(r.FormValue("channel")+"/", r.FormValue("ts"), r.FormValue("text"))
		respondWith(w, object{"ok": true})
	default:
		respond(w, status, reply)
	}
}

func (f *slackFront) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := upgrade(w, r)
	if err != nil {
		return
	}
	defer conn.Close()
	f.socketMu.Lock()
	f.socket = conn
	_ = conn.WriteJSON(object{"type": "hello"})
	f.socketMu.Unlock()
	go func() { // The library gives up a connection that is not pinged.
		for conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(lab.Patience)) == nil {
			time.Sleep(5 * time.Second)
		}
	}()
	for err == nil {
		_, _, err = conn.ReadMessage()
	}
}

// list returns a chat's messages newest first, or those of a thread oldest first. As on Slack, they don't name their chat.
func (f *slackFront) list(channel, thread, oldest string) (messages []object) {
	f.socketMu.Lock()
	defer f.socketMu.Unlock()
	parent := object{"type": "message", "ts": slackThread, "thread_ts": slackThread, "user": "U100", "text": "the thread's first message"}
	for _, m := range f.history {
		in, _ := m["thread_ts"].(string)
		if in != "" {
			parent["latest_reply"] = m["ts"]
		}
		if m["channel"] == channel && in == thread && fmt.Sprint(m["ts"]) > oldest {
			m = maps.Clone(m)
			delete(m, "channel")
			delete(m, "channel_type")
			messages = append(messages, m)
		}
	}
	if channel == slackGroup && (thread != "" || slackThread > oldest) {
		messages = slices.Insert(messages, 0, parent)
	}
	if thread == "" {
		slices.Reverse(messages)
	}
	return messages
}
