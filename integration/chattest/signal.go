//go:build linux

package chattest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// SignalCLI is the package to give [lab.Main] for [Signal].
const SignalCLI = "./integration/chattest/signal-cli"

// Signal serves crabline's imitation of signal-cli's HTTP daemon as chat.signal.org, and in front keeps each message until it
// is acknowledged. The program [SignalCLI] takes the place of signal-cli, and adds linking, subscriptions, mentions and photos.
// Neither speaks Signal's own protocol.
func Signal(t lab.T, l *lab.Lab) *Service {
	t.Helper()
	const group = "Z3JvdXA="
	server := startCrabline(l, t, "Signal", object{"account": "+15550000000"})
	s := &Service{Name: "signal", Env: []string{"SIGNAL_NUMBER=+1 555 000 0000"}, WrongEnv: []string{"SIGNAL_NUMBER=+15550000009"}}
	s.name(group, Group)
	s.inject = func(m Message) {
		id := fmt.Sprintf("00000000-0000-4000-8000-00000000000%d", m.From)
		s.name(id, m.From.Direct())
		message := object{"sourceUuid": id, "sourceName": m.From.String(), "text": m.Text}
		if m.In != m.From.Direct() {
			message["groupId"] = group
		}
		if m.MentionsBot {
			message["text"] = "\ufffc " + m.Text
		}
		server.inbound(s.Name, message)
	}

	mux := http.NewServeMux()
	serveSignalQueue(t, server, mux)
	mux.HandleFunc("/api/v1/rpc", func(w http.ResponseWriter, r *http.Request) {
		status, reply := server.forward(r)
		var request struct {
			Params struct{ Recipient, GroupID, Message string }
		}
		var response struct {
			Result struct{ Timestamp json.Number }
		}
		if json.NewDecoder(r.Body).Decode(&request) == nil && json.Unmarshal(reply, &response) == nil && response.Result.Timestamp != "" {
			s.record(cmp.Or(request.Params.GroupID, request.Params.Recipient), response.Result.Timestamp.String(), request.Params.Message)
		}
		respond(w, status, reply)
	})
	l.Internet.Handle("chat.signal.org", mux)
	l.Internet.Handle("cdn.signal.org", lab.Text(string(Photo())))
	return s
}

// serveSignalQueue gives the oldest of crabline's events, after its number, until that number is acknowledged.
func serveSignalQueue(t lab.T, server upstream, mux *http.ServeMux) {
	var mu sync.Mutex
	var events []string
	acknowledged, arrived := 0, make(chan struct{})
	request, _ := http.NewRequest(http.MethodGet, "http://"+server.address+"/api/v1/events", nil) //nolint:noctx // the test's end closes the body
	stream, err := server.transport().RoundTrip(request)
	server.lab.Must(err)
	t.Cleanup(func() { _ = stream.Body.Close() })
	go func() {
		for lines := bufio.NewScanner(stream.Body); lines.Scan(); {
			if event, ok := strings.CutPrefix(lines.Text(), "data:"); ok {
				mu.Lock()
				close(arrived)
				events, arrived = append(events, event), make(chan struct{})
				mu.Unlock()
			}
		}
	}()
	mux.HandleFunc("GET /queue", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			mu.Lock()
			number, waiting, next := acknowledged, events[acknowledged:], arrived
			mu.Unlock()
			if len(waiting) > 0 {
				_, _ = fmt.Fprintf(w, "%d %s", number, waiting[0])
				return
			}
			select {
			case <-next:
			case <-r.Context().Done():
			}
		}
	})
	mux.HandleFunc("POST /acknowledge/{number}", func(_ http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.PathValue("number"))
		mu.Lock()
		defer mu.Unlock()
		acknowledged = max(acknowledged, number+1)
	})
}
