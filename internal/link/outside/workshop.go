package outside

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/sibling"
	"github.com/lnk-sandbox/lnk/internal/state"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// mostSandboxes bounds what one harness can have lnk run at a time.
const mostSandboxes = 16

// workshop makes the sandboxes in which Link's tools work.
type workshop struct {
	handle  agent.Handle
	model   sandbox.Options // the harness's
	running atomic.Int32
}

// grants reads the agent's file as it is now.
func (w *workshop) grants() (*agent.Agent, spec.Spec, error) {
	a, err := agent.Open(w.handle.User, w.handle.Name, nil)
	if err != nil {
		return nil, spec.Spec{}, err
	}
	grants, err := a.ToolSpec()
	return a, grants, err
}

// options has none of what the harness has beyond the agent's file: its HOME, chats, keys, model and tools.
func (w *workshop) options(a *agent.Agent, grants spec.Spec, args ...string) sandbox.Options {
	return sandbox.Options{
		Spec: grants, Name: w.model.Name + "-run", Project: a.Home(), Dir: a.Home(), Args: args,
		Own: a.OwnFolders(), PolicyFiles: w.model.PolicyFiles, Doors: sandbox.Doors{Approval: w.model.Approval},
	}
}

func (w *workshop) start(ctx context.Context, o sandbox.Options) (*sandbox.Sandbox, error) {
	var box *sandbox.Sandbox
	err := fmt.Errorf("%d calls are running already; wait for one to end", mostSandboxes)
	if w.running.Add(1) <= mostSandboxes {
		box, err = sandbox.Start(ctx, o)
	}
	go func() {
		if err == nil {
			_, _ = box.Wait() // the caller waits too
		}
		w.running.Add(-1)
	}()
	return box, err
}

// follow keeps box within the agent's file until ctx ends: it passes a change
// on, and calls end for one that can't take effect live.
func follow(ctx context.Context, a *agent.Agent, box *sandbox.Sandbox, grants func() (spec.Spec, error), end func(error)) {
	var seen []byte // none at first, since the file may have changed during the start
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		text, _ := state.ReadFile(a.PolicyPath(), spec.MaxSize)
		if bytes.Equal(text, seen) {
			continue
		}
		next, err := grants()
		if seen = text; err == nil {
			err = box.Update(next)
		}
		if err != nil {
			end(errors.New("it was ended, since the agent's grants changed"))
			return
		}
	}
}

// onFiles has lnk-harness make a call in a sandbox that has the agent's files, and nothing else of its grants.
func (w *workshop) onFiles(op link.FileOp) func(context.Context, link.FileCall) (result, error) {
	return func(ctx context.Context, call link.FileCall) (result, error) {
		call.Op = op
		o, err := w.fileOptions(call)
		if err != nil {
			return result{}, err
		}
		out := &output{limit: 2 * link.MaxResult}
		o.Stdout, o.Stderr = out, out
		box, err := w.start(ctx, o)
		if err != nil {
			return result{}, err
		}
		ended, err := box.Wait()
		return result{text: out.String(), failed: ended.Status != 0}, err
	}
}

func (w *workshop) fileOptions(call link.FileCall) (sandbox.Options, error) {
	a, grants, err := w.grants()
	program, pathErr := sibling.Harness.Path()
	input, jsonErr := json.Marshal(call)
	if err := errors.Join(err, pathErr, jsonErr); err != nil {
		return sandbox.Options{}, err
	}
	only := spec.Spec{Files: grants.Files, Teams: grants.Teams}
	only.Files.Sockets = nil
	if only, err = only.With(spec.Grant{Key: spec.KeyRead, Value: program}, spec.Grant{Key: spec.KeyCommands, Value: string(spec.AnyCommand)}); err != nil {
		return sandbox.Options{}, err
	}
	o := w.options(a, only, program, "file")
	o.Stdin, o.Env = bytes.NewReader(input), map[string]string{}
	return o, describe(o.Env, settingsOf(a, grants))
}

func (w *workshop) fileServer(*sandbox.Sandbox) server {
	const path, text = `"path":{"type":"string"}`, `{"type":"string"}`
	return server{link.FileServer, "A relative path starts at your Home, except that instructions/ and skills/ are in your own folder.", []tool{
		newTool("read", "Read a text file, up to 63 KB from the byte at offset.", path+`,"offset":{"type":"integer"}`, `"path"`, w.onFiles(link.OpRead)),
		newTool("list", "List a folder. A name that ends in / is a folder.", path, `"path"`, w.onFiles(link.OpList)),
		newTool("write", "Write a whole file, making its folders.", path+`,"content":`+text, `"path","content"`, w.onFiles(link.OpWrite)),
		newTool("edit", "Replace the one place where old occurs in a file with new.", path+`,"old":`+text+`,"new":`+text, `"path","old","new"`, w.onFiles(link.OpEdit)),
	}}
}

// output keeps the start and the end of what is written to it, limit bytes in all.
type output struct {
	limit int

	mu         sync.Mutex
	head, tail []byte
	total      int
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	half := o.limit / 2
	taken := min(len(data), half-len(o.head))
	o.head, o.tail = append(o.head, data[:taken]...), append(o.tail, data[taken:]...)
	o.tail, o.total = o.tail[max(0, len(o.tail)-half):], o.total+len(data)
	return len(data), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	gap := ""
	if o.total > o.limit {
		gap = fmt.Sprintf("\n(%d bytes are left out here)\n", o.total-o.limit)
	}
	return strings.ToValidUTF8(string(o.head)+gap+string(o.tail), "?") // JSON would triple each bad byte
}
