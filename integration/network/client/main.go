// Command client is an ordinary Go client, for tests to run in a sandbox. It prints
// the reply to an http(s) URL, or the echo of one message from a ws(s) URL.
// If $KEY is set, it is sent as a bearer token.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/coder/websocket"
)

func main() {
	header, call := http.Header{}, get
	if key := os.Getenv("KEY"); key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
	if strings.HasPrefix(os.Args[1], "ws") {
		call = exchange
	}
	reply, err := call(context.Background(), os.Args[1], header)
	fmt.Println(string(reply))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func get(ctx context.Context, url string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header = header
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = errors.New(reply.Status)
	}
	return body, err
}

func exchange(ctx context.Context, url string, header http.Header) ([]byte, error) {
	conn, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPHeader: header})
	if err != nil {
		return nil, err
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	if err := conn.Write(ctx, websocket.MessageText, []byte("hello")); err != nil {
		return nil, err
	}
	_, message, err := conn.Read(ctx)
	return message, err
}
