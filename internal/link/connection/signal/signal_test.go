//go:build unix

package signal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/oci"
)

const number = "+15550000000"

// install puts a signal-cli on PATH that saves its environment, and gives each request in turn one of the answers.
func install(t *testing.T, answers ...string) (c *client, bin string) {
	t.Helper()
	bin, err := filepath.EvalSymlinks(t.TempDir())
	must.OK(t, err)
	script := "#!/bin/sh\nenv > environment\n"
	for _, answer := range answers {
		script += `read -r request || exit; id=${request#*\"id\":}; echo "{\"id\":${id%%[!0-9]*},"'` + answer + "}'\n"
	}
	must.OK(t, os.WriteFile(filepath.Join(bin, "signal-cli"), []byte(script+"read -r request; echo User is not registered. >&2"), 0o700))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATH", bin+":/usr/bin:/bin")
	c, err = newClient(connection.Config{Credentials: map[string]string{numberVariable: number}, StateDir: t.TempDir()})
	must.OK(t, err)
	return c, bin
}

const current = `"result":{"version":"0.14.0"}`

func TestSignalCLIComesFromNoFolderThatASandboxCouldWrite(t *testing.T) {
	c, bin := install(t, current)
	t.Setenv("OTHER_TOKEN", "secret")
	_, err := c.Identify(t.Context())
	must.OK(t, err)
	environment, _ := os.ReadFile(filepath.Join(c.dir, "environment"))
	assert.Contains(t, string(environment), "JAVA_OPTS=-Dhttps.proxyHost=127.0.0.1 ")
	assert.Lacks(t, string(environment), "secret")

	home, err := store.Find()
	must.OK(t, err)
	sandbox := &oci.Config{}
	sandbox.Runtime.Mounts = []specs.Mount{{Type: "bind", Source: bin, Destination: bin, Options: []string{"rbind", "rw"}}}
	must.OK(t, host.RecordWritable(home, sandbox))
	_, err = c.Identify(t.Context())
	assert.ErrorContains(t, err, "which sandboxes can write")
}

func TestAnOldOrUnlinkedSignalCLIIsRefusedWithTheRemedy(t *testing.T) {
	for remedy, answers := range map[string][]string{"0.13.22 or later": {`"result":{"version":"0.13.9"}`}, "scan the code": nil} {
		c, _ := install(t, answers...)
		_, err := c.Identify(t.Context())
		var refusal *connection.CredentialError
		if !errors.As(err, &refusal) {
			t.Fatalf("got %v, want an error with a remedy", err)
		}
		assert.Contains(t, refusal.Remedy, remedy)
	}
}

func TestAFailureToSendIsToldApart(t *testing.T) {
	send := func(answer string) error {
		c, _ := install(t, current, answer)
		_, err := c.Send(t.Context(), connection.Chat{ID: "g"}, "hi", "")
		return err
	}
	failed := func(result string) string {
		return `"error":{"code":-1,"message":"Failed","data":{"response":{"results":[` + result + `]}}}`
	}
	must.OK(t, send(`"result":{"timestamp":1}`))
	assert.ErrorContains(t, send(failed(`{"type":"RATE_LIMIT_FAILURE","retryAfterSeconds":7}`)), "asks for a wait of 7s")
	if err := send(failed(`{"type":"UNREGISTERED_FAILURE"}`)); !errors.Is(err, connection.ErrRejected) {
		t.Errorf("got %v, want %v", err, connection.ErrRejected)
	}
	err := send(failed(`{"type":"NETWORK_FAILURE"}`))
	if err == nil || errors.Is(err, connection.ErrRejected) {
		t.Errorf("got %v, want an error that is worth a retry", err)
	}
}

func printed(text string) string {
	return `{"method":"receive","params":{"result":{"envelope":{"sourceUuid":"u","dataMessage":{"message":"` + text + `"}}}}}`
}

// andThen has signal-cli run a command after its last answer.
func andThen(t *testing.T, bin, command string) {
	t.Helper()
	path := filepath.Join(bin, "signal-cli")
	script := strings.Replace(string(must.Value(os.ReadFile(path))), "read -r request; echo User", command+"; read -r request; echo User", 1)
	must.OK(t, os.WriteFile(path, []byte(script), 0o700))
}

// textsUntil receives up to a message, which it does not accept.
func textsUntil(t *testing.T, c *client, last string) (texts []string) {
	t.Helper()
	err := c.Receive(t.Context(), "", func() {}, func(m connection.Message) error {
		texts = append(texts, m.Text)
		return map[string]error{last: io.EOF}[m.Text]
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want %v", err, io.EOF)
	}
	return texts
}

func TestAJournalKeepsOnlyWhatWasNotAccepted(t *testing.T) {
	c, bin := install(t, current, `"result":0`)
	andThen(t, bin, "echo '"+printed("new")+"'")
	left := must.Value(createJournal(c.journalDir()))
	_, err := left.WriteString(printed("first") + "\n{\"id\":1}\nnoise\n" + printed("second") + "\n" + printed("torn")[:50])
	must.OK(t, errors.Join(err, left.Close()))
	assert.Equal(t, must.Value(os.Stat(left.Name())).Mode(), 0o600)

	assert.EqualItems(t, textsUntil(t, c, "second"), []string{"first", "second"})
	assert.Lacks(t, string(must.Value(os.ReadFile(left.Name()))), "first")
	assert.EqualItems(t, textsUntil(t, c, "new"), []string{"second", "new"})
	assert.Equal(t, len(must.Value(journals(c.journalDir()))), 1)
}

func TestStickerPacksDoNotPileUp(t *testing.T) {
	c, bin := install(t, current, `"result":0`)
	withSticker := strings.Replace(printed("look"), `"message"`, `"sticker":{},"message"`, 1)
	andThen(t, bin, "mkdir -p stickers/earlier data; echo '"+withSticker+"'")
	textsUntil(t, c, "look")
	for name, want := range map[string]bool{"stickers": false, "data": true} {
		_, err := os.Stat(filepath.Join(c.dir, name))
		assert.Equal(t, err == nil, want)
	}
}

func TestAFullJournalIsReplaced(t *testing.T) {
	c, bin := install(t, current, `"result":0`)
	andThen(t, bin, fmt.Sprintf("if mkdir once; then printf '%%%ds\\n' ''; else echo '%s'; fi", maxJournalBytes, printed("later")))
	assert.EqualItems(t, textsUntil(t, c, "later"), []string{"later"})
	paths := must.Value(journals(c.journalDir()))
	assert.Equal(t, len(paths), 1)
	assert.Equal(t, must.Value(os.Stat(paths[0])).Size() < 1000, true)
}

// The message takes longer than the quiet second, and its printer ends with signal-cli's input.
func TestSignalCLIFinishesTheMessageInItsCacheBeforeItEnds(t *testing.T) {
	c, bin := install(t, current, `"result":0`)
	andThen(t, bin, "mkdir -p data/1.d/msg-cache; touch data/1.d/msg-cache/a; echo '"+printed("early")+"'; (sleep 2; echo '"+printed("late")+"'; rm -r data) & true")
	textsUntil(t, c, "early")
	assert.Contains(t, string(must.Value(os.ReadFile(must.Value(journals(c.journalDir()))[0]))), "early", "late")
}

func TestLinkingKeepsOnlyTheKeysOfTheRightPhone(t *testing.T) {
	for _, scanner := range []string{number, "+15550000009"} {
		c, _ := install(t, current, `"result":[]`, `"result":{"deviceLinkUri":"sgnl://linkdevice"}`, `"result":{"number":"`+scanner+`"}`)
		var out strings.Builder
		err := link(t.Context(), c.config, &out)
		assert.Contains(t, out.String(), "█▀")
		_, missing := os.Stat(c.dir)
		assert.Equal(t, err == nil, scanner == number)
		assert.Equal(t, missing == nil, scanner == number)
	}
}

// dialedThrough requests addresses through a relay that has no network, and returns what that tried to reach.
func dialedThrough(t *testing.T, session int, addresses ...string) <-chan string {
	t.Helper()
	dialed, proxy := make(chan string, 10), must.Value(openRelay(t.Context()))
	go proxy.serve(t.Context(), connection.Config{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		dialed <- address
		return nil, errors.New("no network")
	}}, session)
	web := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.listener.Addr().String()})}}
	for _, address := range addresses {
		if response, err := web.Get(address); err == nil {
			_ = response.Body.Close()
		}
	}
	return dialed
}

func TestTheRelayReachesOnlySignal(t *testing.T) {
	dialed := dialedThrough(t, must.Value(unix.Getsid(0)),
		"https://a.invalid", "https://a.signal.org.invalid", "https://a.signal.org:22", "http://a.signal.org", "https://chat.signal.org")
	assert.Equal(t, len(dialed), 1)
	assert.Equal(t, <-dialed, "chat.signal.org:443")
}

func TestOnlyTheNewestAttachmentsAreKeptAndRead(t *testing.T) {
	c, _ := install(t)
	must.OK(t, os.MkdirAll(c.attachmentsDir(), 0o700))
	must.OK(t, os.WriteFile(filepath.Join(c.dir, "keys"), nil, 0o600))
	for age, name := range []string{"new", "old"} {
		path, saved := filepath.Join(c.attachmentsDir(), name), time.Now().Add(-time.Duration(age)*time.Hour)
		must.OK(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, maxSavedBytes*2/3), os.Chtimes(path, saved, saved)))
	}
	c.pruneAttachments()
	for ref, want := range map[string]error{"new": nil, "old": connection.ErrRejected, "../keys": connection.ErrRejected} {
		file, err := c.Download(t.Context(), connection.Attachment{Ref: ref})
		if !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", ref, err, want)
		} else if err == nil {
			_ = file.Close()
		}
	}
}

func TestTranslate(t *testing.T) {
	type message = connection.Message
	c, _ := install(t)
	must.OK(t, os.MkdirAll(c.attachmentsDir(), 0o700))
	must.OK(t, os.WriteFile(filepath.Join(c.attachmentsDir(), "long"), []byte("hi there"), 0o600))
	for fields, change := range map[string]func(*message){
		`"dataMessage":{"message":"hi","quote":{"authorNumber":"` + number + `"}}`:   func(m *message) { m.MentionsBot, m.QuotedID = true, number },
		`"dataMessage":{"message":"hi","quote":{"authorUuid":"v","text":"earlier"}}`: func(m *message) { m.RepliesTo, m.QuotedID = "earlier", "v" },
		`"dataMessage":{"message":"\ufffc 😀 \ufffc","groupInfo":{"groupId":"g","groupName":"G"},` +
			`"mentions":[{"number":"` + number + `","start":0,"length":1},{"name":"Bo","start":5,"length":1},{"start":99,"length":1}]}`: func(m *message) {
			m.Text, m.MentionsBot, m.Chat = "😀 @Bo", true, connection.Chat{ID: "g", Title: "G"}
		},
		`"dataMessage":{"message":"hi","attachments":[{"id":"x.pdf","filename":"a.pdf","size":3}]}`: func(m *message) {
			m.Attachments = []connection.Attachment{{Name: "a.pdf", Size: 3, Ref: "x.pdf"}}
		},
		`"dataMessage":{"message":"hi","attachments":[{"id":"long","contentType":"text/x-signal-plain"}]}`:             func(m *message) { m.Text = "hi there" },
		`"dataMessage":{"message":"hi","quote":{"text":"ask \ufffc","mentions":[{"name":"Bo","start":4,"length":1}]}}`: func(m *message) { m.RepliesTo = "ask @Bo" },
		`"dataMessage":{"message":null,"sticker":{"packId":"a","stickerId":1}}`:                                        func(m *message) { m.Text, m.Unreadable = "", "a sticker" },
		`"dataMessage":{"contacts":[{"name":{}}]}`:                                                                     func(m *message) { m.Text, m.Unreadable = "", "a contact" },
		`"dataMessage":{"reaction":{"emoji":"x"},"contacts":[]}`:                                                       nil,
		`"syncMessage":{"sentMessage":{"message":"hi"}}`:                                                               nil,
	} {
		got, ok := c.translate([]byte(`{"result":{"envelope":{"sourceUuid":"u","sourceName":"Ann","timestamp":1,` + fields + `}}}`))
		assert.Equal(t, ok, change != nil)
		if ok && change != nil {
			want := message{ID: "u-1", Chat: connection.Chat{ID: "u", IsDirect: true}, From: connection.Account{ID: "u", Name: "Ann"}, Text: "hi"}
			change(&want)
			assert.Equal(t, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
		}
	}
}
