package outside

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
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
