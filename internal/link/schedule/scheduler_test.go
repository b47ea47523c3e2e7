package schedule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/agent/connections"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/outbox"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

// rig runs a scheduler under a fake clock. Its agent repeats each prompt, except that "fail" fails and "hang" lasts until its limit.
type rig struct {
	Store
	t       *testing.T
	ahead   atomic.Int64 // of the clock that timers use
	changed chan struct{}
	stop    func()

	mu       sync.Mutex
	times    []time.Time
	messages []delivery.Message
	log      []string
}

func withRig(t *testing.T, start string, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Store: newStore(t), t: t, changed: make(chan struct{}, 1)}
		r.jump(time.Until(moment(start)))
		r.start()
		defer func() { r.stop() }()
		test(t, r)
	})
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())).UTC() }

// jump moves the clock and no timer, as the machine's sleep does.
func (r *rig) jump(by time.Duration) { r.ahead.Add(int64(by)) }

func (r *rig) pass(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error)
	sc := &scheduler{Store: r.Store, now: r.now, deliver: r.deliver, notice: func(text string) { r.log = append(r.log, text) }}
	go func() { ended <- sc.run(ctx, r.changed) }()
	r.stop = func() {
		cancel()
		must.OK(r.t, <-ended)
	}
	synctest.Wait()
}

func (r *rig) deliver(ctx context.Context, _ agent.Handle, m delivery.Message) (delivery.Answer, error) {
	r.mu.Lock()
	r.times, r.messages = append(r.times, r.now()), append(r.messages, m)
	r.mu.Unlock()
	switch m.Text {
	case "fail":
		return delivery.Answer{}, errors.New("the model is down")
	case "hang":
		select {
		case <-ctx.Done():
			return delivery.Answer{}, ctx.Err()
		case <-time.After(m.Limit):
			return delivery.Answer{}, fmt.Errorf("%w after %s", delivery.ErrEnded, m.Limit)
		}
	}
	if m.Text == "in a chat" {
		return delivery.Answer{Text: "re " + m.Text, Chat: m.ID}, nil
	}
	return delivery.Answer{Text: "re " + m.Text}, nil
}

func (r *rig) add(request Request) Schedule {
	if request.Maker.Standing == "" {
		request.Maker = User()
	}
	if request.Zone == "" {
		request.Zone = "UTC"
	}
	s := must.Get(r.Add(request, r.now()))(r.t)
	r.notify()
	return s
}

func (r *rig) notify() {
	r.changed <- struct{}{}
	synctest.Wait()
}

func (r *rig) fired() string {
	var texts []string
	for _, at := range r.times {
		texts = append(texts, at.Format("02 15:04"))
	}
	return strings.Join(texts, ", ")
}

func (r *rig) status() string { return strings.Join(r.Status(r.now()).Lines(r.Handle, true), "\n") }

func (r *rig) unread() (texts []string) {
	must.OK(r.t, r.ReadUnread(func(answers []Unread) error {
		for _, answer := range answers {
			texts = append(texts, answer.Text)
		}
		return nil
	}))
	return texts
}

func TestFiringThroughBothClockChanges(t *testing.T) {
	for start, want := range map[string]string{
		"2027-03-27T00:00:00Z": "27 01:30, 28 01:00, 29 00:30",
		"2027-10-30T00:00:00Z": "30 00:30, 31 00:30, 01 01:30",
	} {
		withRig(t, start, func(t *testing.T, r *rig) {
			r.add(Request{Prompt: "p", Cron: "30 2 * * *", Zone: "Europe/Berlin"})
			r.pass(50 * time.Hour)
			assert.Equal(t, r.fired(), want)
			assert.EqualItems(t, r.unread(), []string{"re p", "re p", "re p"})
			assert.Equal(t, len(r.unread()), 0)
		})
	}
}

func TestAfterSleepItFiresOnce(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		r.add(Request{Prompt: "p", Cron: "0 * * * *"})
		r.jump(10*time.Hour + 57*time.Minute)
		r.pass(90 * time.Minute)
		assert.Equal(t, r.fired(), "01 22:58, 02 00:00") // 23:00 is too near
	})
}

func TestAClockThatIsSetBack(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		r.add(Request{Prompt: "p", Cron: "0 * * * *"})
		r.pass(61 * time.Minute)
		r.jump(-10 * time.Minute)
		r.pass(20 * time.Minute)
		assert.Equal(t, r.fired(), "01 13:00")
		r.jump(365 * day)
		r.pass(time.Minute)
		r.jump(-365 * day)
		r.pass(time.Hour)
		assert.Equal(t, r.fired(), "01 13:00, 31 13:12, 01 14:00")
	})
}

func TestAFailureIsRetriedFiveTimes(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		r.add(Request{Prompt: "fail", At: "13:00"})
		r.pass(62 * time.Minute)
		assert.Contains(t, r.status(), "13:03 UTC (retry 2 of 5)", "the model is down")
		r.stop()
		r.start()
		r.pass(2 * time.Hour)
		assert.Equal(t, r.fired(), "01 13:00, 01 13:01, 01 13:03, 01 13:07, 01 13:15, 01 13:31")
		assert.Equal(t, r.messages[5].ID, r.messages[0].ID)
		assert.Contains(t, r.status(), "the model is down", "1 unread")
		assert.Lacks(t, r.status(), "next")
		assert.Contains(t, r.unread()[0], "failed: the model is down")
	})
}

func TestALongFiringIsEndedAndHoldsUpNoOther(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		s := r.add(Request{Prompt: "hang", Cron: "10,20 * * * *"})
		r.add(Request{Prompt: "p", At: "12:15"})
		r.pass(45 * time.Minute)
		assert.Equal(t, r.fired(), "01 12:10, 01 12:15, 01 12:40")
		assert.Contains(t, r.status(), "ended after 30m")
		must.OK(t, r.Remove(s.ID, User()))
		r.notify()
		r.pass(time.Hour)
		assert.Equal(t, len(r.times), 3)
		assert.Equal(t, r.status(), "2 unread, in `lnk agent chat`")
	})
}

func TestAFiringThatIsCutShortIsTakenUpAgain(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		r.add(Request{Prompt: "hang", At: "1m"})
		r.pass(2 * time.Minute)
		r.stop()
		r.start()
		assert.Equal(t, r.fired(), "01 12:01, 01 12:02")
		assert.Equal(t, r.messages[1].ID, r.messages[0].ID)
		assert.Lacks(t, r.status(), "failed")
	})
}

func TestTheDailyLimitHoldsThroughARestart(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		for range 2 {
			r.add(Request{Prompt: "p", Cron: "*/5 13-19 * * *"})
		}
		r.pass(6 * time.Hour)
		assert.Equal(t, len(r.times), maxPerDay)
		r.stop()
		r.start()
		r.add(Request{Prompt: "held", At: "1m"})
		r.jump(18 * time.Hour)
		r.pass(59 * time.Minute)
		assert.Equal(t, len(r.times), maxPerDay)
		assert.Contains(t, r.status(), "the daily limit")
		r.pass(6 * time.Minute)
		assert.Equal(t, len(r.times), maxPerDay+4)
		assert.Contains(t, strings.Join(r.unread(), "\n"), "re held")
	})
}

func TestStrangersCannotUseUpTheOwnersDay(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		for range maxGuestPerDay + 1 {
			r.add(Request{Prompt: "p", At: "1s", Maker: MakerOf(link.Meta{From: "Stan"}), To: Destination{Terminal: true}})
			r.pass(time.Second)
		}
		assert.Equal(t, len(r.times), maxGuestPerDay)
		r.add(Request{Prompt: "mine", At: "1s"})
		r.pass(time.Second)
		assert.Equal(t, r.messages[maxGuestPerDay].Text, "mine")
	})
}

func TestAFiringKeepsItsStandingAndAnswersInItsChat(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		must.OK(t, r.Connections().Add(connections.Connection{Service: "telegram", OwnerChat: "direct", Shared: []connections.Party{{ID: "group"}}}))
		ann := member("Ann")
		ann.Tools, ann.Origin.Hops = []string{"file"}, 2
		s := r.add(Request{Prompt: "hers", At: "1m", Maker: ann, To: ann.ReplyTo()})
		r.add(Request{Prompt: "mine", At: "2m"})
		r.add(Request{Prompt: "hers again", At: "4m", Maker: ann, To: ann.ReplyTo()})
		r.add(Request{Prompt: "mine again", At: "5m", To: must.Get(r.ParseDestination("telegram:group"))(t)})
		r.pass(3 * time.Minute)
		assert.Equal(t, r.messages[0].Speaker, link.Speaker{Kind: link.KindSchedule, Standing: link.Member, Name: s.ID, On: link.OnSchedule})
		assert.Equal(t, r.messages[0].Origin, link.Origin{On: link.OnSchedule, Conversation: "chat/telegram/group/", Schedule: r.messages[0].Speaker.Name, Hops: 2})
		assert.EqualItems(t, r.messages[0].Tools, ann.Tools)
		assert.Equal(t, r.messages[1].Speaker.IsOwner(), false)

		must.Get(r.Connections().Unshare("group"))(t)
		r.pass(3 * time.Minute)
		var sent []string
		for _, letter := range must.Get(r.outbox().Letters("telegram").Waiting())(t) {
			sent = append(sent, letter.Value.To.Chat.ID+": "+letter.Value.Text)
		}
		assert.Equal(t, len(sent), 3)
		assert.Contains(t, strings.Join(sent, "\n"), "group: re hers\ndirect: re mine\ndirect: (lnk: the schedule", "is not shared")
		assert.EqualItems(t, r.unread(), []string{"re mine again"})
	})
}

func TestAMembersScheduleWaitsWhileItsChatCannotBeChecked(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		must.OK(t, r.Connections().Add(connections.Connection{Service: "telegram", OwnerChat: "direct", Shared: []connections.Party{{ID: "group"}}}))
		path := must.Get(filepath.Glob(r.Connections().Path("telegram", "*.json")))(t)[0]
		intact := must.Get(os.ReadFile(path))(t)
		must.OK(t, os.WriteFile(path, []byte("{"), 0o600))
		r.add(Request{Prompt: "p", At: "1m", Maker: member("Ann"), To: member("Ann").ReplyTo()})
		r.pass(90 * time.Second)
		must.OK(t, os.WriteFile(path, intact, 0o600))
		r.pass(time.Minute)
		assert.Equal(t, r.fired(), "01 12:02")
	})
}

func TestNothingFiresOnTrial(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		arrival := r.User.State("arrivals", "id.json")
		must.OK(t, store.WriteFile(arrival, []byte(`{"version":1,"phase":"on-trial","name":"main"}`)))
		r.add(Request{Prompt: "p", At: "1s"})
		r.pass(time.Minute)
		assert.Contains(t, r.status(), "not settled")
		must.OK(t, os.Remove(arrival))
		r.pass(time.Second)
		assert.Equal(t, r.fired(), "01 12:01")
	})
}

func TestTheOldestUnreadAnswersGoToTheLog(t *testing.T) {
	var r record
	var log []string
	sc := &scheduler{notice: func(text string) { log = append(log, text) }}
	for _, letter := range "abcdefgh" {
		sc.passOn(&r, Destination{Terminal: true}, "", Unread{Text: strings.Repeat(string(letter), outbox.MaxText)})
	}
	assert.Equal(t, len(r.Unread), 7)
	assert.Equal(t, len(log), 1)
	assert.Contains(t, log[0], "aaa")
}

func TestAFiringNamesTheConversationsWithUnreadAnswers(t *testing.T) {
	withRig(t, noon, func(t *testing.T, r *rig) {
		r.add(Request{Prompt: "in a chat", Cron: "30 * * * *", Zone: "UTC", Maker: User()})
		r.pass(2 * time.Hour)
		assert.Equal(t, strings.Join(r.messages[1].Keep, " "), r.messages[0].ID)
		must.OK(t, r.ReadUnread(func([]Unread) error { return nil }))
		r.pass(time.Hour)
		assert.Equal(t, len(r.messages[2].Keep), 0)
	})
}
