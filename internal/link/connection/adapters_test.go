package connection_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/link/connection/discord"
	"github.com/lnk-sandbox/lnk/internal/link/connection/slack"
	"github.com/lnk-sandbox/lnk/internal/link/connection/telegram"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// secret is a part of every token.
const secret = "s3cr3t"

type reply struct {
	status int
	body   string
}

// services has each one's replies as its documentation gives them. Each rate limit is of seven seconds.
var services = []struct {
	adapter                                      connection.Adapter
	tokens                                       []string
	sent, deleted, wrongToken, limited, leftChat reply
	// quiet are the parts of a request that prevent mentions and previews.
	quiet []string
}{
	{
		telegram.Adapter(), []string{"1:" + secret},
		reply{200, `{"ok":true,"result":{"message_id":5}}`},
		reply{200, `{"ok":true,"result":true}`},
		reply{401, `{"ok":false,"error_code":401,"description":"Unauthorized"}`},
		reply{429, `{"ok":false,"error_code":429,"parameters":{"retry_after":7}}`},
		reply{403, `{"ok":false,"error_code":403,"description":"Forbidden: bot was kicked"}`},
		[]string{`{"is_disabled":true}`, "HTML"},
	},
	{
		slack.Adapter(), []string{"xoxb-" + secret, "xapp-" + secret},
		reply{200, `{"ok":true,"ts":"5"}`},
		reply{200, `{"ok":true,"channel":"1","ts":"5"}`},
		reply{200, `{"ok":false,"error":"invalid_auth"}`},
		reply{429, `{"ok":false,"error":"ratelimited"}`},
		reply{200, `{"ok":false,"error":"not_in_channel"}`},
		[]string{"unfurl_links=false", "unfurl_media=false", "parse=none", "link_names=false"},
	},
	{
		discord.Adapter(), []string{"a.b." + secret},
		reply{200, `{"id":"5"}`},
		reply{204, ""},
		reply{401, `{"message":"401: Unauthorized","code":0}`},
		reply{429, `{"message":"You are being rate limited.","retry_after":7,"global":false}`},
		reply{403, `{"message":"Missing Access","code":50001}`},
		[]string{`"allowed_mentions":{"parse":[]`, `"flags":4`},
	},
}

// server answers in memory, and keeps each request's address, header and body as text.
type server struct {
	answer   func(request string) (reply, error)
	requests []string
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	var request strings.Builder
	request.WriteString(r.URL.String() + " ")
	_ = r.Header.Write(&request)
	if r.Body != nil {
		_, _ = io.Copy(&request, r.Body)
	}
	s.requests = append(s.requests, request.String())
	answer, err := s.answer(request.String())
	if err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	if recorder.Header().Set("Content-Type", "application/json"); strings.HasPrefix(answer.body, "<") {
		recorder.Header().Set("Content-Type", "text/html")
	}
	recorder.Header().Set("Retry-After", "7")
	recorder.Header().Set("Location", "https://elsewhere.invalid/")
	recorder.WriteHeader(answer.status)
	_, _ = recorder.WriteString(answer.body)
	return recorder.Result(), nil
}

func always(answer reply) *server {
	return &server{answer: func(string) (reply, error) { return answer, nil }}
}

func config(adapter connection.Adapter, tokens []string, s *server) connection.Config {
	credentials := map[string]string{}
	for i, credential := range adapter.Credentials {
		credentials[credential.Variable] = tokens[i]
	}
	return connection.Config{Credentials: credentials, Client: &http.Client{Transport: s}}
}

// everyCall returns the error of each method that talks to the service.
func everyCall(t *testing.T, c connection.Connection) []error {
	t.Helper()
	chat := connection.Chat{ID: "1"}
	_, identifying := c.Identify(t.Context())
	_, sending := c.Send(t.Context(), chat, "hello", "key")
	return []error{identifying, sending, c.Edit(t.Context(), chat, "5", "hello"), c.Delete(t.Context(), chat, "5"), c.Receive(t.Context(), "", func() {}, nil)}
}

func TestAServicesRefusalsAreToldApart(t *testing.T) {
	for _, service := range services {
		t.Run(service.adapter.Title, func(t *testing.T) {
			open := func(s *server) connection.Connection {
				c, err := service.adapter.Open(config(service.adapter, service.tokens, s))
				must.OK(t, err)
				return c
			}
			control := always(service.sent)
			id, err := open(control).Send(t.Context(), connection.Chat{ID: "1"}, "hello", "key")
			must.OK(t, err)
			assert.Equal(t, id, "5")
			must.OK(t, open(control).Edit(t.Context(), connection.Chat{ID: "1"}, id, "hello"))
			must.OK(t, open(always(service.deleted)).Delete(t.Context(), connection.Chat{ID: "1"}, id))
			for _, part := range service.quiet {
				assert.Contains(t, control.requests[0], part)
				assert.Contains(t, control.requests[1], part)
			}

			for _, err := range everyCall(t, open(always(service.wrongToken))) {
				var wrong *connection.CredentialError
				if !errors.As(err, &wrong) {
					t.Fatalf("got %v, want an error with a remedy", err)
				}
				assert.Equal(t, wrong.Remedy, service.adapter.Credentials[0].Source)
			}
			for _, err := range everyCall(t, open(always(service.limited))) {
				assert.ErrorContains(t, err, "asks for a wait of 7s")
			}
			for _, err := range everyCall(t, open(always(service.leftChat))) {
				if !errors.Is(err, connection.ErrRejected) {
					t.Errorf("got %v, want %v", err, connection.ErrRejected)
				}
			}
			for _, err := range everyCall(t, open(always(reply{502, "<html>Bad Gateway</html>"}))) {
				if err == nil || errors.Is(err, connection.ErrRejected) {
					t.Errorf("got %v, want an error that is worth a retry", err)
				}
			}
		})
	}
}

func TestNoErrorHasATokenAndNoRedirectGetsOne(t *testing.T) {
	for _, service := range services {
		for _, answer := range []func(request string) (reply, error){
			func(request string) (reply, error) { return reply{}, errors.New("can't send " + request) },
			func(request string) (reply, error) { return reply{400, "can't read " + request}, nil },
			func(request string) (reply, error) { return reply{502, request}, nil },
			func(string) (reply, error) { return reply{307, ""}, nil },
		} {
			s := &server{answer: answer}
			c, err := service.adapter.Open(config(service.adapter, service.tokens, s))
			must.OK(t, err)
			_, downloading := c.Download(t.Context(), connection.Attachment{Ref: "https://files.slack.com/a"})
			for _, err := range append(everyCall(t, c), downloading) {
				if err == nil {
					t.Fatal("got no error")
				}
				assert.Lacks(t, err.Error(), secret, "\n")
			}
			assert.Contains(t, strings.Join(s.requests, ""), secret)
			assert.Lacks(t, strings.Join(s.requests, ""), "elsewhere.invalid")
		}
	}
}

func TestAMalformedTokenIsNotSent(t *testing.T) {
	for _, service := range services {
		for _, token := range []string{"", secret, "1:a/../" + secret, service.tokens[0] + "\n" + secret} {
			_, err := service.adapter.Open(config(service.adapter, []string{token, token}, nil))
			var wrong *connection.CredentialError
			if !errors.As(err, &wrong) {
				t.Fatalf("got %v, want an error with a remedy", err)
			}
			assert.Lacks(t, wrong.Cause+wrong.Remedy, secret)
		}
	}
}

func TestAFileComesOnlyFromTheServicesOwnHost(t *testing.T) {
	for i, host := range map[int]string{1: "files.slack.com", 2: "cdn.discordapp.com"} {
		service, s := services[i], always(reply{200, "content"})
		c, err := service.adapter.Open(config(service.adapter, service.tokens, s))
		must.OK(t, err)
		for _, address := range []url.URL{
			{Scheme: "http", Host: host}, {Scheme: "https", Host: host + ".invalid"}, {Scheme: "https", Host: host + ":8443"},
			{Scheme: "https", User: url.User(host), Host: "elsewhere.invalid"},
		} {
			_, err := c.Download(t.Context(), connection.Attachment{Ref: address.String()})
			if !errors.Is(err, connection.ErrRejected) {
				t.Errorf("got %v, want %v", err, connection.ErrRejected)
			}
		}
		assert.EqualItems(t, s.requests, nil)

		file, err := c.Download(t.Context(), connection.Attachment{Ref: "https://" + host + "/a"})
		must.OK(t, err)
		content, _ := io.ReadAll(file)
		assert.Equal(t, string(content), "content")
		assert.Equal(t, strings.Contains(s.requests[0], secret), service.adapter.Service == connection.Slack) // Only Slack's files need the token.
	}
}

func TestTelegramIsToldOnlyOfAcceptedMessages(t *testing.T) {
	s := &server{answer: func(request string) (reply, error) {
		const message = `"message":{"message_id":1,"from":{"id":2},"chat":{"id":2},"text":"a"}`
		switch {
		case strings.Contains(request, "getMe"):
			return reply{200, `{"ok":true,"result":{"id":1,"username":"bot"}}`}, nil
		case !strings.Contains(request, "offset="): // The first is of a count that began anew, and the second was accepted before.
			return reply{200, `{"ok":true,"result":[{"update_id":3,` + message + `},{"update_id":909,` + message + `},{"update_id":910,` + message + `},{"update_id":911,"message":{"from":"unreadable"}}]}`}, nil
		}
		return reply{200, `{"ok":true,"result":[{"update_id":912,` + message + `}]}`}, nil
	}}
	c, err := services[0].adapter.Open(config(services[0].adapter, services[0].tokens, s))
	must.OK(t, err)
	var cursors []string
	err = c.Receive(t.Context(), "910", func() {}, func(m connection.Message) error {
		if cursors = append(cursors, m.Cursor); len(cursors) == 3 {
			return io.ErrShortWrite
		}
		return nil
	})
	if !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v, want %v", err, io.ErrShortWrite)
	}
	assert.EqualItems(t, cursors, []string{"4", "911", "913"})
	assert.Contains(t, s.requests[len(s.requests)-1], "offset=912")
}

func TestDiscordsBanIsWaitedOut(t *testing.T) {
	c := must.Value(discord.Adapter().Open(config(discord.Adapter(), services[2].tokens, always(reply{429, "<html>error code: 1015</html>"}))))
	for _, err := range everyCall(t, c) {
		limit, ok := errors.AsType[*connection.RateLimitError](err)
		if !ok || limit.Wait != 7*time.Second {
			t.Errorf("got %v, want a wait of 7s", err)
		}
	}
}

func TestSlacksPassingFailuresAreWorthARetry(t *testing.T) {
	for _, failure := range []string{"update_failed", "org_login_required", "team_added_to_org", "external_channel_migrating", "accesslimited"} {
		c := must.Value(slack.Adapter().Open(config(slack.Adapter(), services[1].tokens, always(reply{200, `{"ok":false,"error":"` + failure + `"}`}))))
		if err := c.Edit(t.Context(), connection.Chat{ID: "1"}, "5", "hello"); err == nil || errors.Is(err, connection.ErrRejected) {
			t.Errorf("got %v, want an error that is worth a retry", err)
		}
	}
}

func TestTelegramShowsTypingInATopic(t *testing.T) {
	s := always(services[0].deleted)
	typist, _ := must.Value(telegram.Adapter().Open(config(telegram.Adapter(), services[0].tokens, s))).(connection.Typist)
	must.OK(t, typist.ShowTyping(t.Context(), connection.Chat{ID: "-31", Thread: "47"}))
	assert.Contains(t, s.requests[0], "sendChatAction", "typing", "-31", "message_thread_id")
}
