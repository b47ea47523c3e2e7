package client

import (
	"io"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link/outside"
	"github.com/lnk-sandbox/lnk/internal/state"
)

type recorded struct {
	io.Reader
	io.WriteCloser
}

func TestTheHarnessCanAskNothingOfAnEditor(t *testing.T) {
	harness := strings.NewReader(`{"id":1,"method":"fs/write_text_file"}
{"id":2,"method":"session/request_permission"}
{"method":"terminal/create"}
{"id":3,"method":"session/update"}
{"method":"terminal/create","Method":"session/update"}
[{"id":4,"method":"terminal/create"}]
{"id":5,"result":{}}
`)
	in, open := io.Pipe()
	defer open.Close()
	var editor strings.Builder
	_ = Relay(t.Context(), state.Home(t.TempDir()), &outside.Line{ReadWriteCloser: recorded{Reader: harness}}, in, &editor)
	const want = `{"jsonrpc":"2.0","method":"session/update"}` + "\n" + `{"jsonrpc":"2.0","id":5,"result":{}}` + "\n"
	if editor.String() != want {
		t.Errorf("the editor got:\n%s", &editor)
	}
}
