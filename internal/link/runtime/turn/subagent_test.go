package turn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/chat"
	"github.com/lnk-sandbox/lnk/internal/link/runtime/model"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// family is a rig whose model obeys the last line of each message: "TOOL {ARGUMENTS}", "wait" or "fail".
type family struct {
	*rig
	proceed chan struct{} // ends one wait

	lock    sync.Mutex
	offered map[string]string // the tools, by the line of a request
}

func withFamily(t *testing.T, test func(*family)) {
	withRig(t, func(r *rig) {
		f := &family{rig: r, proceed: make(chan struct{}), offered: map[string]string{}}
		r.harness.Servers, r.harness.Provider = []link.Server{{Name: "work"}}, f.obey
		r.harness.Fallback = ""
		test(f)
		f.Cancel()
		synctest.Wait()
	})
}

func (f *family) obey(ctx context.Context, request model.Request, _ func(string)) (model.Reply, error) {
	last := request.Messages[len(request.Messages)-1]
	line := strings.TrimPrefix(last.Text[strings.LastIndex(last.Text, "\n")+1:], "> ")
	var names []string
	for _, tool := range request.Tools {
		names = append(names, tool.Name)
	}
	f.lock.Lock()
	f.offered[line] = strings.Join(names, " ")
	f.lock.Unlock()
	switch tool, arguments, _ := strings.Cut(line, " "); {
	case last.Role == model.Result:
	case strings.HasPrefix(arguments, "{"):
		return model.Reply{Calls: []model.Call{{Name: tool, Arguments: arguments}}, Stop: model.Done}, nil
	case line == "wait and work":
		<-f.proceed
		return callsWork(ctx, request)
	case line == "fail":
		return model.Reply{}, errors.New("the key is wrong")
	case line == "wait":
		select {
		case <-f.proceed:
		case <-ctx.Done():
			return model.Reply{}, ctx.Err()
		}
	}
	return model.Reply{Text: "heard: " + line, Stop: model.Done}, nil
}

func start(prompt string) string { return fmt.Sprintf(`task_start {"prompt":%q}`, prompt) }

// tell sends a message, lets everything come to rest, and returns the last result of a call.
func (f *family) tell(standing link.Standing, text string) string {
	must.Get(f.Send(f.Context(), Message{From: link.Speaker{Standing: standing, On: link.OnChat}, Text: text}))(f.T)
	synctest.Wait()
	return f.chat.Last(chat.Result).Text
}

func (f *family) tasks() []link.Task { return must.Get(link.ListTasks(f.harness.Chats()))(f.T) }

func (f *family) states() (states []link.TaskState) {
	for _, task := range f.tasks() {
		states = append(states, task.State)
	}
	return states
}

func TestASubagentsAnswerKeepsTheStandingOfItsStart(t *testing.T) {
	for _, standing := range []link.Standing{link.Owner, link.Member, link.Stranger} {
		withFamily(t, func(f *family) {
			f.tell(standing, "a secret\n"+start("count"))
			events := must.Get(chat.Peek(f.harness.Chats(), f.tasks()[0].ID))(f.T)
			assert.Equal(f.T, len(events), 3)
			assert.Equal(f.T, events[1].Text, "count")
			answer := f.chat.Last(chat.Message)
			assert.Equal(f.T, answer.Text, "heard: count")
			for _, message := range []chat.Event{events[1], answer} {
				assert.Equal(f.T, message.Standing, standing)
				assert.Contains(f.T, message.Header, "not your owner")
			}
			assert.Equal(f.T, f.chat.Last(chat.Answer).Text, "heard: heard: count")
		})
	}
}

func TestAStrangersMessageLowersTheStandingOfTheOwnersSubagent(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Owner, start("wait"))
		id := f.tasks()[0].ID
		assert.Contains(f.T, f.tell(link.Stranger, fmt.Sprintf(`task_message {"id":%q,"text":"hurry"}`, id)), "still at work")
		assert.Contains(f.T, f.tell(link.Owner, fmt.Sprintf(`task_read {"id":%q}`, id)), "running. These are the last 1 of its 1 steps.\nmessage:\n> wait")
		f.proceed <- struct{}{}
		synctest.Wait()
		assert.Equal(f.T, f.chat.Last(chat.Message).Text, "heard: hurry")
		assert.Equal(f.T, f.chat.Last(chat.Message).Standing, link.Stranger)

		f.tell(link.Owner, fmt.Sprintf(`task_message {"id":%q,"text":"again"}`, id))
		assert.Equal(f.T, f.chat.Last(chat.Message).Text, "heard: again")
		assert.Equal(f.T, f.chat.Last(chat.Message).Standing, link.Stranger)
		assert.Contains(f.T, f.tell(link.Owner, "task_list {}"), id+` (done): "wait"`)
	})
}

func TestASubagentHasNoToolThatItsParentLacks(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Owner, start("all"))
		f.tell(link.Owner, `task_start {"prompt":"one","tools":["work"]}`)
		f.tell(link.Owner, `task_start {"prompt":"none","tools":[]}`)
		assert.Contains(f.T, f.offered["all"], "work task_list")
		assert.Equal(f.T, f.offered["one"]+","+f.offered["none"], "work,")

		all := f.tasks()[slices.IndexFunc(f.tasks(), func(task link.Task) bool { return task.Title == "all" })]
		must.Get(0, f.chat.Add(chat.Event{Kind: chat.SetTools, Tools: []string{taskStart, taskMessage}}))(f.T)
		assert.Contains(f.T, f.tell(link.Owner, `task_start {"prompt":"more","tools":["work"]}`), `you have no tool "work"`)
		f.tell(link.Owner, start("same"))
		f.tell(link.Owner, fmt.Sprintf(`task_message {"id":%q,"text":"later"}`, all.ID))
		assert.Equal(f.T, f.offered["same"], "task_message task_start")
		assert.Equal(f.T, f.offered["later"], "task_message task_start")
	})
}

func TestSubagentsGoTwoLevelsDeep(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Owner, start(start(start("too deep"))))
		assert.Equal(f.T, fmt.Sprint(f.states()), "[done done]")
		assert.Contains(f.T, f.chat.Last(chat.Message).Text, "may be 2 levels deep")
	})
}

func TestAStopPassesToDescendantsAndStartsNoTurn(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Owner, start(start("wait")))
		tasks := f.tasks()
		slices.SortFunc(tasks, func(a, b link.Task) int { return a.Depth - b.Depth })
		assert.Contains(f.T, f.tell(link.Owner, fmt.Sprintf(`task_stop {"id":%q}`, tasks[1].ID)), "has no subagent")
		assert.Equal(f.T, fmt.Sprint(f.states()), "[running running]")
		assert.Equal(f.T, f.tell(link.Owner, fmt.Sprintf(`task_stop {"id":%q}`, tasks[0].ID)), "It is stopped.")
		assert.Equal(f.T, fmt.Sprint(f.states()), "[stopped stopped]")
		assert.Contains(f.T, f.chat.Events[len(f.chat.Events)-1].Text, "was stopped before it answered")
		assert.Equal(f.T, len(f.chat.Running()), 0)
	})
}

func TestTheOwnersStopEndsTheSubagentsOfAnyClient(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Member, start(start("wait")))
		other := f.JoinForDelivery(link.Delivery{}, func(chat.Event) {})
		defer other.Leave()
		assert.Equal(f.T, other.StopUnprompted(), true)
		synctest.Wait()
		assert.Equal(f.T, fmt.Sprint(f.states()), "[stopped stopped]")
		assert.Equal(f.T, other.StopUnprompted(), false)
	})
}

func TestAFailedSubagentSaysWhy(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Owner, start("fail"))
		assert.Equal(f.T, fmt.Sprint(f.states()), "[failed]")
		assert.Contains(f.T, f.chat.Last(chat.Message).Text, "the key is wrong")
	})
}

func TestARunningSubagentLosesTheToolsThatItsAncestorLoses(t *testing.T) {
	for _, prompt := range []string{"wait and work", start("wait and work")} {
		for tools, calls := range map[string]int{"work": 1, taskList: 0} {
			withFamily(t, func(f *family) {
				f.tell(link.Owner, start(prompt))
				must.OK(f.T, f.chat.Add(chat.Event{Kind: chat.SetTools, Tools: []string{tools}}))
				f.proceed <- struct{}{}
				synctest.Wait()
				assert.Equal(f.T, f.calls, calls)
				assert.Equal(f.T, f.offered["worked"]+f.offered["No tool called work is offered."], tools)
			})
		}
	}
}

// A teammate's reply comes to a subagent that way, after it has ended.
func TestAnyMessageToASubagentHasOnlyItsParentsTools(t *testing.T) {
	withFamily(t, func(f *family) {
		f.tell(link.Owner, start("first"))
		must.OK(f.T, f.chat.Add(chat.Event{Kind: chat.SetTools, Tools: []string{taskList}}))
		session := must.Get(f.harness.Open(f.tasks()[0].ID, link.OnTeam))(f.T)
		defer session.Release()
		must.Get(session.Join(link.OnTeam, func(chat.Event) {}).Send(f.Context(), Message{Text: "a reply"}))(f.T)
		assert.Equal(f.T, f.offered["a reply"], taskList)
	})
}
