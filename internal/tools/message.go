package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// object is JSON whose shape is the server's business.
type object = map[string]any

// message is one JSON-RPC message from the sandbox. The server gets it encoded
// afresh, so no repeated key can make it read another call than the user saw.
type message struct {
	fields object
	method string
	params object
}

const callMethod = "tools/call"

func parseMessage(body []byte) (*message, error) {
	m := &message{}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&m.fields); err != nil || m.fields == nil || decoder.More() {
		return nil, errors.New("send one JSON-RPC message in each request, and no batch")
	}
	for key := range m.fields {
		if !slices.Contains([]string{"jsonrpc", "id", "method", "params", "result", "error"}, key) {
			return nil, fmt.Errorf("a JSON-RPC message has no field %.40q", key)
		}
	}
	m.method, _ = m.fields["method"].(string)
	m.params, _ = m.fields["params"].(object)
	if _, named := m.fields["method"]; named && m.method == "" {
		return nil, errors.New("its method is no name")
	}
	// Some servers read keys in any case.
	for key := range m.params {
		if key != "name" && strings.EqualFold(key, "name") {
			return nil, fmt.Errorf("its params have the key %q", key)
		}
	}
	if m.method == callMethod && m.call() == "" {
		return nil, errors.New("the call has no name")
	}
	return m, nil
}

// call is the name by which the user allows m, or "" if m only lists, reads or keeps up the session.
func (m *message) call() string {
	switch m.method {
	case callMethod:
		name, _ := m.params["name"].(string)
		return name
	case "", "initialize", "server/discover", "ping", "logging/setLevel", "completion/complete", "subscriptions/listen",
		"tools/list", "prompts/list", "prompts/get", "resources/list", "resources/templates/list", "resources/read",
		"resources/subscribe", "resources/unsubscribe", "tasks/get", "tasks/list", "tasks/result", "tasks/cancel",
		"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/tasks/status", rootsChanged:
		return ""
	}
	return m.method
}

const rootsChanged = "notifications/roots/list_changed"

// dropRoots keeps the sandbox from naming roots. Servers take them as the folders
// that they may use, in place of those that the user gave them.
func (m *message) dropRoots() {
	meta, _ := m.params["_meta"].(object)
	holders := []any{m.params["capabilities"], meta["io.modelcontextprotocol/clientCapabilities"], m.fields["result"]}
	responses, _ := m.params["inputResponses"].(object)
	for _, response := range responses {
		holders = append(holders, response)
	}
	for _, holder := range holders {
		fields, _ := holder.(object)
		for key := range fields {
			if strings.EqualFold(key, "roots") {
				delete(fields, key)
			}
		}
	}
}

// details are all that the server will get besides the call's name.
func (m *message) details() []string {
	shown := m.fields["params"]
	if m.method == callMethod {
		rest := object{}
		for key, value := range m.params {
			if key != "name" {
				rest[key] = value
			}
		}
		shown = rest
	}
	return strings.Split(strings.TrimSpace(string(encode(shown, "  "))), "\n")
}

// failure is the reply to m that says why the server gave none. A model reads that of a call as its result.
func (m *message) failure(reason string) []byte {
	const internalError = -32603
	reply := object{"jsonrpc": "2.0", "id": m.fields["id"]}
	if m.method == callMethod {
		reply["result"] = object{"isError": true, "content": []object{{"type": "text", "text": "lnk: " + reason}}}
	} else {
		reply["error"] = object{"code": internalError, "message": "lnk: " + reason}
	}
	return encode(reply, "")
}

func (m *message) wantsReply() bool { return m != nil && m.method != "" && m.fields["id"] != nil }

func encode[T any](value T, indent string) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // it was decoded from JSON
	return text.Bytes()
}
