// Package providers asks models through their makers' SDKs. Those are slow to
// compile, so only lnk-harness's main imports this package.
package providers

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3/option"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/model"
)

// New returns the provider of every maker. The keys that it sends are the
// placeholders in the sandbox's environment.
func New(ollamaPort uint16) model.Provider {
	return func(ctx context.Context, request model.Request, heard func(string)) (model.Reply, error) {
		maker := request.Model.Maker()
		key := os.Getenv(maker.KeyVariable())
		at := func(url string) []option.RequestOption {
			return []option.RequestOption{option.WithBaseURL(url), option.WithAPIKey(key), option.WithMaxRetries(0)}
		}
		switch {
		case maker == link.Ollama:
			return askChat(ctx, at(fmt.Sprintf("http://127.0.0.1:%d/v1/", ollamaPort)), request, heard)
		case key == "":
			return model.Reply{}, fmt.Errorf("has no key; set %s, then stop and start the agent", maker.KeyVariable())
		case maker == link.Anthropic:
			return askAnthropic(ctx, key, request, heard)
		case maker == link.OpenRouter:
			return askChat(ctx, at("https://openrouter.ai/api/v1/"), request, heard)
		}
		return askResponses(ctx, at("https://api.openai.com/v1/"), request, heard)
	}
}

// refused sorts a provider's error. body is its JSON, or its words; status is 200 within a stream.
func refused(status int, body string) error {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(body), word) })
	}
	message := link.Cut(messageIn(body), 1000)
	if status != http.StatusOK {
		message = strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, message))
	}
	switch {
	case status == http.StatusRequestEntityTooLarge,
		says("prompt is too long", "context_length_exceeded", "context length", "context window", "context limit", "context size"):
		return fmt.Errorf("%w: %s", model.ErrTooLong, message)
	case says("insufficient_quota"): // waiting won't cure it
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status >= http.StatusInternalServerError,
		status == http.StatusOK && !says("invalid_"):
		return fmt.Errorf("%w: %s", model.ErrOff, message)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("refused its key: %s; set a valid one, then stop and start the agent", message)
	case status == http.StatusNotFound:
		return fmt.Errorf("was not found: %s; choose another with `lnk agent use --model`", message)
	}
	return fmt.Errorf("refused the request: %s", message)
}

func messageIn(body string) string {
	var parsed struct {
		Message string
		Error   struct{ Message string }
	}
	if json.Unmarshal([]byte(body), &parsed) != nil || parsed.Message+parsed.Error.Message == "" {
		return body
	}
	return parsed.Message + parsed.Error.Message
}

func refusedBy(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the SDK has it in memory
	return refused(response.StatusCode, string(body))
}

func unreachable(err error) error {
	return fmt.Errorf("%w: %w (`lnk sandbox log` shows what the proxy did)", model.ErrOff, err)
}

var errBrokenOff = errors.New("its answer broke off")

func base64Of(file model.File) string { return base64.StdEncoding.EncodeToString(file.Data) }

func dataURL(file model.File) string { return "data:" + file.Type + ";base64," + base64Of(file) }

// schemaOf is a tool's schema as the SDKs take it, with its parts' bytes unchanged.
func schemaOf(tool model.Tool) map[string]any {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(tool.Schema, &fields) // what is no object takes no arguments
	schema := map[string]any{"properties": json.RawMessage("{}")}
	for name, value := range fields {
		schema[name] = value
	}
	// Providers refuse a whole request for one schema with any of these at its top.
	for _, name := range []string{"oneOf", "anyOf", "allOf", "not", "enum"} {
		delete(schema, name)
	}
	schema["type"] = "object"
	return schema
}

func resultText(message model.Message) string {
	if message.Failed {
		return "Error: " + message.Text
	}
	return message.Text
}
