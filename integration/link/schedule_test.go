//go:build linux

package link_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/chattest"
	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/link/schedule"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

type scheduledAgent struct {
	State     string
	PID       int
	Schedules schedule.Status
}

func (s workstation) scheduled() (status scheduledAgent) {
	s.t.Helper()
	s.agent("status", "--json").OK().JSON(&status)
	return status
}

func (s workstation) waitForUnread(count int) {
	s.t.Helper()
	lab.WaitFor(s.t, fmt.Sprint(count, " unread answers"), func() bool { return s.scheduled().Schedules.Unread >= count })
}

func TestAScheduleFiresAndAnswersOnTelegram(t *testing.T) {
	s, model, telegram := onTelegram(t)
	s.agent("schedule", "add", "--at", "1ms", "--to", "slack", "lost").Fails().Says("not connected to slack")
	s.agent("schedule", "add", "--at", "1ms", "the news").OK().Says("nothing fires until")
	id := s.agent("schedule", "add", "--cron", "0 9 29 2 *", "--time-zone", "Asia/Tokyo", "leap day").OK().Says("02-29 09:00 JST").Text()
	s.agent("status").OK().Says("2; next:", "the news", "none fires")
	s.start()
	telegram.WaitFor(t, chattest.Owner.Direct(), "the news")
	assert.Contains(t, model.latest().last(), "from someone else]\n(from the schedule", "not your owner:)\n> the news")
	s.agent("schedule", "list").OK().Says(id, "Asia/Tokyo", "leap day")
	s.agent("harness", "run", "--", "cat", s.Path("~/Link/Agents/main/Config/schedules.json")).Fails().Omits("leap day")

	chat := s.Command("lnk", "agent", "chat").StartOnTerminal().Expect("> ")
	s.agent("schedule", "add", "--at", "1ms", "--to", "terminal", "tea time").OK()
	chat.Expect("re > tea time").Type("\x04").Wait().OK()

	s.agent("stop").OK()
	s.agent("remove", "--yes", "--agent", "main").OK()
	s.agent("schedule", "list", "--json").OK().Prints("[]")
}

func TestTheModelsSchedulesNeedTheOwner(t *testing.T) {
	s, model := withModel(t)
	s.start()
	daily := call("scheduler_add", object{"prompt": "the news", "cron": "0 9 29 2 *"})
	for _, answer := range []string{"no", "yes"} {
		model.then(daily)
		ask := s.Command("lnk", "agent", "ask", "the news, please").Start()
		lab.WaitFor(t, "the question", func() bool { return len(s.Questions()) > 0 })
		question := s.Questions()[0]
		assert.Contains(t, strings.Join(question.Details, "\n"), "0 9 29 2 *", "prompt: the news")
		s.Lnk("sandbox", "answer", question.ID, answer).OK()
		ask.Wait().OK()
		assert.Equal(t, s.scheduled().Schedules.Count == 1, answer == "yes")
	}

	// A stranger's reminder fires, and can't go on from there.
	model.habit = func(a asked) move {
		switch last := a.Steps[len(a.Steps)-1]; {
		case last.role == "tool":
			return say(last.text)
		case strings.HasSuffix(last.text, "> every day"):
			return daily
		case strings.HasSuffix(last.text, "> what is there"):
			return call("scheduler_list", object{})
		}
		return call("scheduler_add", object{"prompt": "again", "at": "1ms"})
	}
	s.agent("ask", "--from", "Stan", "every day").OK().Says("only your owner's")
	s.agent("ask", "--from", "Stan", "what is there").OK().Says("no schedule")
	s.agent("ask", "--from", "Stan", "remind me").OK().Says("Added")
	s.waitForUnread(1)
	s.chat().OK().Says("answered at", "can't make another")
	s.chat().OK().Omits("answered at")

	s.agent("schedule", "remove", s.scheduled().Schedules.Next.ID).OK()
	s.agent("status").OK().Omits("Schedules")
}

func TestAQuestionSaysThatAStrangersScheduleLedToIt(t *testing.T) {
	s, model := withModel(t)
	model.habit = func(a asked) move {
		switch last := a.Steps[len(a.Steps)-1]; {
		case last.role == "tool":
			return say(last.text)
		case strings.HasSuffix(last.text, "> remind me"):
			return call("scheduler_add", object{"prompt": "go out", "at": "1ms"})
		}
		return call("run", object{"program": "true", "outside": true, "reason": "none"})
	}
	s.start()
	question := func(unread int) string {
		lab.WaitFor(t, "the question", func() bool { return len(s.Questions()) > 0 })
		q := s.Questions()[0]
		s.Lnk("sandbox", "answer", q.ID, "no").OK()
		s.waitForUnread(unread)
		return strings.Join(q.Details, "\n")
	}
	s.agent("ask", "--from", "Stan", "remind me").OK().Says("Added")
	assert.Contains(t, question(1), "may not be your own request", "the schedule", `"Stan"`)
	s.agent("schedule", "add", "--at", "1ms", "go out").OK()
	assert.Lacks(t, question(2), "may not be your own request")
}

func TestAKillAtAnyMomentLosesNoSchedule(t *testing.T) {
	const kills, each = 6, 2
	s, model := withModel(t)
	model.habit = func(a asked) move { return say("re " + a.last()[strings.LastIndex(a.last(), "\n")+1:]) }
	random := rand.New(rand.NewPCG(1, 9))
	s.start()
	for kill := range kills {
		supervisor := s.scheduled().PID
		for i := range each {
			s.agent("schedule", "add", "--at", "1ms", fmt.Sprintf("job %d.", kill*each+i)).OK()
		}
		time.Sleep(time.Duration(random.IntN(1<<(kill+2))) * time.Millisecond)
		s.Must(syscall.Kill(supervisor, syscall.SIGKILL))
		s.WaitForAllToEnd()
		s.agent("start").OK()
	}
	lab.WaitFor(t, "the last firing", func() bool { return s.scheduled().Schedules.Count == 0 })
	answers := s.chat().OK().Stdout
	for job := range kills * each {
		if count := strings.Count(answers, fmt.Sprintf("job %d.", job)); count != 1 {
			t.Errorf("job %d has %d answers in:\n%s", job, count, answers)
		}
	}
}
