package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/excerpt"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

const maxOutput = 32 << 10

type runCall struct {
	Program    string
	Args       []string
	Dir, Stdin string
	Background bool
	Outside    bool
	Reason     string

	cause link.Meta
}

// runTool is the built-in tool that starts programs, for one harness.
type runTool struct {
	*toolHost
	harness      *sandbox.Sandbox
	harnessAlive context.Context // done once the harness has ended

	mu         sync.Mutex
	background map[string]backgroundRun
}

// backgroundRun is a program that runs on after its call has returned.
type backgroundRun struct {
	done chan result
	// unclaimed is set for a subagent's run, which lasts only while the harness waits for it. It ends the run when it fires.
	unclaimed *time.Timer
}

// claimPatience is how long the harness has to begin its wait for a subagent's run.
const claimPatience = 10 * time.Second

func (h *toolHost) runServer(harness *sandbox.Sandbox, grants spec.Spec) server {
	harnessAlive, end := context.WithCancel(context.Background())
	go func() {
		_, _ = harness.Wait() // its supervisor reports how it ended
		end()
	}()
	r := &runTool{toolHost: h, harness: harness, harnessAlive: harnessAlive, background: map[string]backgroundRun{}}
	programs := "these programs: " + strings.Join(installedPrograms(h.handle.User, grants), ", ")
	if grants.Commands.Any() {
		programs = "any program"
	}
	const text, flag = `{"type":"string"}`, `{"type":"boolean"}`
	return server{name: link.RunServer, instructions: "Each run has a new sandbox, with an empty /tmp and HOME. Only what it writes in your folders stays.", tools: []tool{
		newTool("run", "Run a program, with no shell, in dir, a folder of your Home. It may start "+programs+". "+
			"With background it returns at once, and a message tells you when the program has ended. "+
			"With outside and a reason, your owner is asked to let it run with no sandbox; use that only for what can't be done inside.",
			`"program":`+text+`,"args":{"type":"array","items":`+text+`},"dir":`+text+`,"stdin":`+text+`,"background":`+flag+`,"outside":`+flag+`,"reason":`+text,
			`"program"`, r.run),
		newTool("wait", "", "", "", r.wait),
	}}
}

func (r *runTool) run(ctx context.Context, call runCall, cause link.Meta) (result, error) {
	call.cause = cause
	switch {
	case call.Program == "":
		return result{}, errors.New("program is missing")
	case call.Outside && (call.Background || call.Stdin != ""):
		return result{}, errors.New("a run outside takes no stdin, and can't be in the background")
	case call.Outside:
		return r.runOutside(ctx, call)
	case call.Background:
		return r.runInBackground(call)
	}
	wait, err := r.begin(ctx, call)
	if err != nil {
		return result{}, err
	}
	return wait(), nil
}

func (r *runTool) runOutside(ctx context.Context, call runCall) (result, error) {
	out := &excerpt.Buffer{Limit: maxOutput}
	status, err := r.harness.RunOutside(ctx, sandbox.Outside{
		Args: append([]string{call.Program}, call.Args...), Dir: call.Dir, Reason: call.Reason, Stdout: out, Stderr: out,
	})
	return result{text: fmt.Sprintf("%s\n(exit status %d)", out, status), failed: status != 0}, err
}

// begin starts call in a new sandbox, which ends with ctx or with the harness.
func (r *runTool) begin(ctx context.Context, call runCall) (wait func() result, err error) {
	a, grants, err := r.grants()
	if err != nil {
		return nil, err
	}
	program, err := resolveProgram(r.handle.User, grants, call.Program)
	if err != nil {
		return nil, err
	}
	o := r.options(a, grants, append([]string{program}, call.Args...)...)
	o.UndoLabels.Turn = r.turnOf(call.cause)
	if o.Dir, err = workingFolder(a.Home(), call.Dir); err != nil {
		return nil, err
	}
	out := &excerpt.Buffer{Limit: maxOutput}
	o.Stdin, o.Stdout, o.Stderr = strings.NewReader(call.Stdin), out, out
	ctx, end := context.WithCancelCause(ctx)
	box, err := r.start(ctx, o)
	if err != nil {
		end(nil)
		// The usual remedy would tell the model whether this machine has the program outside the sandbox.
		if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Kind == fault.NotFound {
			err = failure.Fix("name one program, with no shell syntax; your owner can install it, or grant its folder with `lnk agent allow --read`")
		}
		return nil, err
	}
	unhook := context.AfterFunc(r.harnessAlive, func() { end(nil) })
	go watchGrants(ctx, a, box, grants, func() (spec.Spec, error) {
		_, next, err := r.grants()
		return next, err
	}, end)
	return func() result {
		defer unhook()
		defer end(nil)
		ended, err := box.Wait()
		if ended.Status == 128+int(syscall.SIGKILL) { // otherwise it ended by itself first
			err = cmp.Or(err, context.Cause(ctx))
		}
		return resultOf(out.String(), ended, err)
	}, nil
}

func workingFolder(home, dir string) (string, error) {
	home = abspath.Follow(home)
	if rest, err := filepath.Rel(home, dir); err == nil {
		dir = rest
	}
	root, err := os.OpenRoot(home)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if info, err := root.Stat(filepath.Clean(dir)); err != nil || !info.IsDir() {
		return "", errors.New("dir is not a folder of your Home")
	}
	return filepath.Join(home, dir), nil
}

func resultOf(text string, ended sandbox.Result, err error) result {
	text = fmt.Sprintf("%s\n(exit status %d)", strings.TrimSuffix(text, "\n"), ended.Status)
	if err != nil {
		text += "\n(" + err.Error() + ")"
	}
	for _, refusal := range ended.Refusals[:min(8, len(ended.Refusals))] {
		text += fmt.Sprintf("\n(the sandbox blocked %s: %s)", refusal.Host, refusal.Reason)
		if flag := refusal.Grant.String(); flag != "" {
			text += fmt.Sprintf(" (your owner can allow it with `lnk agent allow %s`)", flag)
		}
	}
	return result{text: text, failed: ended.Status != 0 || err != nil}
}

const maxBackground = 8

func (r *runTool) runInBackground(call runCall) (result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.background) >= maxBackground { // nobody waits for a run whose call was cancelled
		maps.DeleteFunc(r.background, func(_ string, run backgroundRun) bool { return len(run.done) > 0 })
	}
	if len(r.background) >= maxBackground {
		return result{}, fmt.Errorf("%d runs are in the background already; wait for one to end", maxBackground)
	}
	ctx, end := context.WithCancel(r.harnessAlive)
	wait, err := r.begin(ctx, call)
	if err != nil {
		end()
		return result{}, err
	}
	id, done := strings.ToLower(rand.Text()[:6]), make(chan result, 1)
	run := backgroundRun{done: done}
	if call.cause.InSubagent {
		run.unclaimed = time.AfterFunc(claimPatience, end)
	}
	r.background[id] = run
	go func() {
		defer end()
		ended := wait()
		ended.text = fmt.Sprintf("The run %s, of %s, has ended:\n%s", id, call.Program, ended.text)
		ended.meta.Ended = id
		done <- ended
	}()
	return result{text: "It runs in the background, as " + id + ". A message will tell you when it has ended.", meta: link.Meta{Background: id}}, nil
}

// wait returns the result of a background run when it ends. The harness calls it, and not the model.
func (r *runTool) wait(ctx context.Context, run, _ link.Meta) (result, error) {
	r.mu.Lock()
	program, found := r.background[run.Background]
	r.mu.Unlock()
	if !found {
		return result{}, errors.New("there is no such run")
	}
	if program.unclaimed != nil {
		program.unclaimed.Stop()
		defer program.unclaimed.Reset(0)
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.background, run.Background)
	}()
	select {
	case ended := <-program.done:
		return ended, nil
	case <-ctx.Done():
		return result{}, ctx.Err()
	}
}
