package mcp

import (
	"encoding/json"
	"testing"
)

// FuzzMessage checks that a server reads the call that the gate decided on, even if it ignores the case of keys, as Go's decoder does.
func FuzzMessage(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{"a":1}}}`,
		`{"jsonrpc":"2.0","id":"a","method":"ping","method":"tools/call","params":{"name":"write","name":"read"}}`,
		`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"read","Name":"write"}}`,
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"initialize","params":{"capabilities":{"roots":{}}}}`,
		`{"jsonrpc":"2.0","id":3,"result":{"roots":[]}}`,
		`{"jsonrpc":"2.0","id":3,"error":{"code":1,"message":"no","data":[]}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := parseMessage(body)
		if err != nil {
			return
		}
		sent := m.encodeWithID(m.decoded)
		var read struct {
			Method         string
			Params, Result json.RawMessage
		}
		if err := json.Unmarshal(sent, &read); err != nil || read.Method != m.method {
			t.Fatalf("the server gets %s, and the gate saw the method %q (%v)", sent, m.method, err)
		}
		var params struct{ Name string }
		if _ = json.Unmarshal(read.Params, &params); m.method == callMethod && params.Name != m.call() {
			t.Errorf("the server gets %s, and the gate saw the call %q", sent, m.call())
		}
		var result struct{ Roots json.RawMessage }
		if _ = json.Unmarshal(read.Result, &result); result.Roots != nil {
			t.Errorf("the server gets roots in %s", sent)
		}
	})
}
