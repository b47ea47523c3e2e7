//go:build linux

package chattest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/gorilla/websocket"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// Discord serves crabline's REST API and Gateway. In front, it adds Discord's host names, empty lists of threads, and photos
// from people with a CDN, which fails the test if it gets a token.
func Discord(t lab.T, l *lab.Lab) *Service {
	t.Helper()
	const token, bot, guild, group, thread = "MTM1.discord.secret-key", "135000000000000001", "200000000000000001", "200000000000000002", "200000000000000003"
	server := startCrabline(l, t, "Discord", object{"botToken": token, "botUserId": bot})
	s := &Service{Name: "discord", Tokens: []string{token}, Env: []string{"DISCORD_BOT_TOKEN=" + token}, WrongEnv: []string{"DISCORD_BOT_TOKEN=MTM1.wrong.key"}}
	s.name(group, Group)
	s.name(thread, Thread)
	var gateway atomic.Pointer[websocket.Conn] // while the bot is ready for events
	s.inject = func(m Message) {
		sender := fmt.Sprint(300000000000000000 + int64(m.From))
		message := object{"senderId": sender, "senderName": m.From.String(), "content": m.Text}
		switch m.In {
		case Group:
			message["guildId"], message["channelId"] = guild, group
		case Thread:
			message["guildId"], message["channelId"], message["parentChannelId"] = guild, thread, group
		default:
			var direct struct{ ID string }
			l.Must(json.Unmarshal(server.post("/api/v10/users/@me/channels", "Bot "+token, object{"recipient_id": sender}), &direct))
			s.name(direct.ID, m.In)
			message["channelId"] = direct.ID
		}
		if m.MentionsBot {
			message["content"] = "<@" + bot + "> " + m.Text
		}
		lab.WaitFor(t, "the bot to connect", func() bool { return gateway.Load() != nil })
		server.inbound(s.Name, message)
	}

	l.Internet.Handle("discord.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/threads/active") || strings.Contains(r.URL.Path, "/threads/archived/") {
			respondWith(w, object{"threads": []object{}})
			return
		}
		status, reply := server.forward(r)
		var sent struct {
			ID, Content string
			Channel     string `json:"channel_id"`
		}
		if status == http.StatusOK && strings.Contains(r.URL.Path, "/messages") && json.Unmarshal(reply, &sent) == nil {
			if r.Method == http.MethodPost {
				s.record(sent.Channel, sent.ID, sent.Content)
			} else {
				s.edit(sent.Channel, sent.ID, sent.Content)
			}
		}
		respond(w, status, bytes.ReplaceAll(reply, []byte("ws://"+server.address+"/gateway"), []byte("wss://gateway.discord.gg")))
	}))
	l.Internet.Handle("gateway.discord.gg", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { relayGateway(server, &gateway, w, r) }))
	l.Internet.Handle("cdn.discordapp.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("Discord's CDN got the token")
		}
		_, _ = w.Write(Photo())
	}))
	return s
}

func relayGateway(server upstream, gateway *atomic.Pointer[websocket.Conn], w http.ResponseWriter, r *http.Request) {
	remote, _, err := (&websocket.Dialer{NetDialContext: server.dial}).Dial("ws://"+server.address+"/gateway?"+r.URL.RawQuery, nil) //nolint:bodyclose // gorilla needs no Close
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer remote.Close()
	bot, err := upgrade(w, r)
	if err != nil {
		return
	}
	defer bot.Close()
	defer gateway.CompareAndSwap(bot, nil)
	go func() {
		defer remote.Close()
		for {
			kind, frame, err := bot.ReadMessage()
			if err != nil || remote.WriteMessage(kind, frame) != nil {
				return
			}
		}
	}()
	withPhoto := strings.NewReplacer(photoMark, "",
		`"attachments":[]`, `"attachments":[{"filename":"photo.jpg","url":"https://cdn.discordapp.com/attachments/1/2/photo.jpg?hm=signature"}]`)
	for {
		kind, frame, err := remote.ReadMessage()
		if bytes.Contains(frame, []byte(photoMark)) {
			frame = []byte(withPhoto.Replace(string(frame)))
		}
		if err != nil || bot.WriteMessage(kind, frame) != nil {
			return
		}
		if bytes.Contains(frame, []byte(`"t":"READY"`)) {
			gateway.Store(bot)
		}
	}
}
