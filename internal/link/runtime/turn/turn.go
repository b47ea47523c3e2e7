package turn

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/agent/linkconfig"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/prompt"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/toolbox"
)

const lastRound = "(from Link, not your owner: this message may make no more calls. Answer with what you have.)"

// turn is the state of answering one message.
type turn struct {
	*Harness
	id       string
	session  *Client
	chat     *chat.Chat
	first    int // the event of its message
	measures link.Measures

	answering linkconfig.Model
	system    []string
	tools     []toolbox.Tool
	native    map[int]model.Reply

	// ancestors are set for a subagent. isNarrowed says that one of them is not offered every tool.
	ancestors  []string
	isNarrowed bool
}

func (t *turn) run(ctx context.Context) (_ model.Stop, err error) {
	if t.ancestors, err = t.session.ancestors(); err != nil {
		return "", err
	}
	t.id, t.tools = rand.Text(), t.Offer(ctx)
	for _, failure := range t.Tools.Failures() {
		if ctx.Err() == nil {
			t.session.noticeOnce(failure)
		}
	}
	t.keepOnly(t.chat.Tools())
	t.followAncestors()
	t.use(cmp.Or(t.chat.Last(chat.SetModel).Model, t.Model))
	if t.canFallBack() && t.isUnavailable(t.answering) {
		t.fallBack(link.OffFallbacks, string(t.answering)+" was unavailable a short while ago")
	}
	for rounds := 0; ; rounds++ {
		outOfRounds := rounds >= t.Turn.MaxRounds()
		reply, err := t.round(ctx, outOfRounds)
		if err != nil {
			return "", err
		}
		ending := len(reply.Calls) == 0
		switch steered, err := t.session.takeSteering(ending); {
		case err != nil:
			return "", err
		case steered:
			rounds = -1
		case ending && outOfRounds && rounds > 0:
			return model.MaxRounds, nil
		case ending:
			return reply.Stop, nil
		}
	}
}

// use makes m the model of the rest of the turn. The prompt is read here, and
// not at each round, so that it stays the same while the model changes files.
func (t *turn) use(m linkconfig.Model) {
	parts := t.prompt(m, t.tools)
	t.answering, t.system, t.native = m, prompt.System(parts), map[int]model.Reply{}
	for _, part := range parts {
		// Repositories often symlink one of their two files to the other.
		if part.Omitted != nil && (part.Name != linkconfig.Repository || part.Text == "" || t.Instructions.Source(part.Name) != linkconfig.FromLink) {
			t.session.noticeOnce(fmt.Sprintf("the prompt's %s section leaves out %s", part.Name, part.Omitted[0]))
		} else if part.Cut {
			t.session.noticeOnce(fmt.Sprintf("the prompt's %s section is cut at %d bytes; shorten it, or raise [instructions.max] %[1]s in agent.toml", part.Name, part.Max))
		}
	}
}

// round asks the model once, and makes its calls.
func (t *turn) round(ctx context.Context, noCalls bool) (model.Reply, error) {
	t.followAncestors()
	reply, err := t.answer(ctx, noCalls)
	if err != nil {
		if ctx.Err() != nil && reply.Text != "" { // the user has read it
			err = errors.Join(err, t.record(chat.Event{Kind: chat.Answer, Model: t.answering, Text: reply.Text}))
		}
		return reply, err
	}
	if noCalls || reply.Stop != model.Done { // a call may be cut short
		reply.Calls = nil
	}
	reply.Calls = t.normalizeCalls(reply)
	answer := chat.Event{Kind: chat.Answer, Model: t.answering, Text: reply.Text, Calls: reply.Calls}
	if len(reply.Calls) == 0 {
		answer.Stop = cmp.Or(reply.Stop, model.Done)
	}
	if err := t.record(answer); err != nil {
		return reply, err
	}
	if reply.Stop == model.Refusal {
		return reply, t.record(chat.Event{Kind: chat.Refusal, Left: t.first})
	}
	return reply, t.callEach(ctx, reply.Calls)
}

func (t *turn) record(event chat.Event) error {
	err := t.chat.Add(event)
	if err == nil {
		t.session.deliver(event)
	}
	return err
}

// answer gets one reply, making room and falling back as needed. With an error,
// the reply contains the text so far.
func (t *turn) answer(ctx context.Context, noCalls bool) (reply model.Reply, err error) {
	for {
		request := t.request(noCalls)
		excess := tokensOf(request) - t.window()
		if excess > 0 && (t.hasOlderTurns() || t.configuredWindow() != 0) { // otherwise its provider decides
			setting := "window"
			if t.answering == t.Fallback {
				setting = "fallback_window"
			}
			reply, err = model.Reply{}, fmt.Errorf("%s %w: about %d tokens, of %d ([turn] %s)", t.answering, model.ErrTooLong, excess+t.window(), t.window(), setting)
		} else {
			reply, err = t.ask(ctx, request, func(text string) { t.session.deliver(chat.Event{Kind: TextChunk, Text: text}) })
		}
		switch {
		case errors.Is(err, model.ErrTooLong) && t.hasOlderTurns():
			if err := t.makeRoom(ctx, excess); err != nil {
				return model.Reply{}, err
			}
		case t.recoverFrom(err):
		case errors.Is(err, model.ErrTooLong):
			return reply, fmt.Errorf("%w; send less, or name a larger model with `lnk agent use --fallback`", err)
		default:
			return reply, err
		}
	}
}

func (t *turn) request(noCalls bool) model.Request {
	request := model.Request{Model: t.answering, System: t.system, Messages: t.chat.Window(t.native), NoCalls: noCalls}
	for _, tool := range t.tools {
		request.Tools = append(request.Tools, tool.Tool)
	}
	if noCalls && len(t.tools) > 0 {
		request.Messages = append(request.Messages, model.Message{Role: model.User, Text: lastRound})
	}
	return request
}

// normalizeCalls returns reply's calls in a form that any provider accepts. It keeps
// the reply as it came for the rest of the turn, in case it contains reasoning.
func (t *turn) normalizeCalls(reply model.Reply) []model.Call {
	const idLength = 9 // Mistral's models accept only 9 letters and digits
	calls := slices.Clone(reply.Calls)
	for i, call := range calls {
		calls[i].ID = rand.Text()[:idLength] // some servers repeat an id, or give none
		if _, offered := t.tool(call.Name); !offered {
			calls[i].Name = model.ToolName(call.Name)
		}
		if call.ID == "" || calls[i].Name != call.Name {
			reply.Native = nil
		}
	}
	if len(calls) > 0 {
		t.native[len(t.chat.Events)] = reply
	}
	return calls
}

func (t *turn) tool(name string) (toolbox.Tool, bool) {
	if at := slices.IndexFunc(t.tools, func(tool toolbox.Tool) bool { return tool.Name == name }); at >= 0 {
		return t.tools[at], true
	}
	return toolbox.Tool{}, false
}

func (t *turn) callEach(ctx context.Context, calls []model.Call) error {
	for _, call := range calls {
		t.session.deliver(chat.Event{Kind: CallStarted, Calls: []model.Call{call}})
		result := t.call(ctx, call)
		t.measures[link.Calls]++
		if result.Failed {
			t.measures[link.FailedCalls]++
		}
		event := chat.Event{Kind: chat.Result, CallID: call.ID, Text: result.Text, Failed: result.Failed, Run: result.Run}
		if result.Wait != nil {
			cause := t.cause()
			event.Standing, event.Origin = cause.Standing, cause.Origin
			if err := t.session.await(result.Run, result.Wait); err != nil {
				return err
			}
		}
		if err := t.record(event); err != nil {
			return err
		}
	}
	return nil
}

func (t *turn) call(ctx context.Context, call model.Call) toolbox.Result {
	failed := func(format string, args ...any) toolbox.Result {
		return toolbox.Result{Text: fmt.Sprintf(format, args...), Failed: true}
	}
	t.followAncestors()
	tool, offered := t.tool(call.Name)
	arguments, ok := call.Object()
	switch {
	case ctx.Err() != nil:
		return failed("The turn was cancelled before this call was made.")
	case !offered:
		return failed("No tool called %s is offered.", call.Name)
	case !ok:
		return failed("Its arguments are not a JSON object.")
	case tool.Server == link.TaskServer:
		result, err := t.callTaskTool(tool.Name, arguments)
		if err != nil {
			return failed("%v", err)
		}
		return result
	}
	limited, cancel := context.WithTimeout(ctx, t.Turn.CallLimit())
	defer cancel()
	switch result := tool.Call(limited, arguments, t.cause()); {
	case !result.Failed || limited.Err() == nil:
		return result
	case ctx.Err() != nil:
		return failed("The turn was cancelled during this call, which may have done part of its work.")
	}
	return failed("The call took more than %s and was cancelled. It may have done part of its work.", t.Turn.CallLimit())
}

// cause tells a built-in tool whom the turn answers.
func (t *turn) cause() link.Meta {
	first := t.chat.Events[t.first]
	cause := link.Meta{
		Turn: t.id, Chat: t.chat.ID, Standing: link.Owner, Kind: first.Speaker, Origin: first.Origin, Tools: t.onlyTools(),
		InSubagent: t.session.subagentAlive != nil,
	}
	for _, event := range t.chat.Events[t.first:] {
		if event.Kind == chat.Message {
			cause.From, cause.Standing = cmp.Or(cause.From, event.From), cause.Standing.Least(event.Standing)
			if event.Origin.Account != first.Origin.Account { // nobody acts as another by steering their subagent
				cause.Origin.Account = ""
			}
		}
	}
	return cause
}
