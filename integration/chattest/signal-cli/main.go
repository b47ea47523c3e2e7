// Command signal-cli stands in for the program of that name, between its JSON-RPC on standard input and package chattest's
// Signal. It finds its proxy as the native build does, and its code is always scanned by the same phone.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const phone = "+15550000000"

func main() {
	log.SetFlags(0)
	properties := map[string]*string{}
	for _, name := range []string{"https.proxyHost", "https.proxyPort", "http.proxyHost", "http.proxyPort"} {
		properties[name] = flag.String("D"+name, "", "a Java property")
	}
	dir, account := flag.String("config", "", "the folder of the keys"), flag.String("account", "", "the number")
	flag.Parse()
	proxy := &url.URL{Scheme: "http", Host: net.JoinHostPort(*properties["https.proxyHost"], *properties["https.proxyPort"])}
	http.DefaultClient.Transport = &http.Transport{Proxy: http.ProxyURL(proxy)}
	keys := filepath.Join(*dir, "keys")
	_, missing := os.Stat(keys)
	if *account != "" && (*account != phone || missing != nil) {
		log.Fatalf("User %s is not registered.", *account)
	}

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		check(json.Unmarshal(lines.Bytes(), &request))
		answer := func(result string) { fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, result) }
		switch {
		case request.Method == "version":
			answer(`{"version":"0.13.22"}`)
		case request.Method == "listAccounts" && missing != nil:
			answer(`[]`)
		case request.Method == "listAccounts":
			answer(`[{"number":"` + phone + `"}]`)
		case request.Method == "startLink":
			answer(`{"deviceLinkUri":"sgnl://linkdevice?uuid=a&pub_key=b"}`)
		case request.Method == "finishLink":
			check(os.WriteFile(keys, nil, 0o600))
			answer(`{"number":"` + phone + `"}`)
		case request.Method == "subscribeReceive":
			answer(`0`)
			go receive(*dir)
		default:
			reply, err := read(http.Post("https://chat.signal.org/api/v1/rpc", "application/json", bytes.NewReader(lines.Bytes())))
			if err != nil {
				reply = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":-3,"message":"Failed to send message"}}`, request.ID)
			}
			fmt.Printf("%s\n", bytes.TrimSpace(reply))
		}
	}
}

// receive takes the steps of signal-cli's ReceiveHelper: it caches a message, acknowledges it, decrypts it, prints it and
// deletes it. A message can be decrypted only once, so an end of this process before it is printed loses it.
func receive(dir string) {
	const decrypting, reconnecting = 30 * time.Millisecond, 100 * time.Millisecond
	cached, ratchet := filepath.Join(dir, "data", "1.d", "msg-cache", "envelope"), filepath.Join(dir, "ratchet")
	check(os.MkdirAll(filepath.Dir(cached), 0o700))
	for {
		envelope, err := read(http.Get("https://chat.signal.org/queue"))
		number, event, ok := strings.Cut(string(envelope), " ")
		if err != nil || !ok {
			time.Sleep(reconnecting)
			continue
		}
		check(os.WriteFile(cached, envelope, 0o600))
		_, _ = read(http.Post("https://chat.signal.org/acknowledge/"+number, "", nil))
		if last, _ := os.ReadFile(ratchet); string(last) != number {
			check(os.WriteFile(ratchet, []byte(number), 0o600))
			time.Sleep(decrypting)
			fmt.Printf(`{"jsonrpc":"2.0","method":"receive","params":{"subscription":0,"result":%s}}`+"\n", complete(event, dir))
		}
		check(os.Remove(cached))
	}
}

// complete adds a mention or a photo to one of crabline's events, whose text says where it belongs.
func complete(event, dir string) string {
	if strings.Contains(event, "\ufffc") {
		event = strings.Replace(event, `"message":`, `"mentions":[{"number":"`+phone+`","start":0,"length":1}],"message":`, 1)
	}
	if strings.Contains(event, " [photo]") {
		photo, err := read(http.Get("https://cdn.signal.org/a1"))
		check(errors.Join(err, os.MkdirAll(filepath.Join(dir, "attachments"), 0o700)))
		check(os.WriteFile(filepath.Join(dir, "attachments", "a1.jpg"), photo, 0o600))
		event = strings.Replace(event, ` [photo]"`, `","attachments":[{"id":"a1.jpg"}]`, 1)
	}
	return event
}

func read(response *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
