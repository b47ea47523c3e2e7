package schedule

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

const noon = "2027-06-01T12:00:00Z"

func newStore(t *testing.T) Store {
	return Store{agent.Handle{User: store.Home(t.TempDir()), Name: agent.Default}}
}

func member(name string) Maker {
	return MakerOf(link.Meta{Standing: link.Member, From: name, Origin: link.Origin{On: "Telegram", Conversation: "chat/telegram/group/"}})
}

func TestABadRequestChangesNothing(t *testing.T) {
	st := newStore(t)
	for _, c := range []struct{ cron, at, zone, prompt, want string }{
		{"* * * *", "", "", "p", "five fields"},
		{"@every 1s", "", "", "p", "five fields"},
		{"TZ=UTC 0 9 * *", "", "", "p", "not a cron expression"},
		{"61 * * * *", "", "", "p", "not a cron expression"},
		{"0,4 9 * * *", "", "", "p", "5 minutes apart"},
		{"*/7 9,10 * * *", "", "", "p", "5 minutes apart"},
		{"*/10 * * * *", "", "", "p", "100 firings"},
		{"0 9 30 2 *", "", "", "p", "never comes"},
		{"0 9 * * *", "1h", "", "p", "either"},
		{"", "2020-01-01 09:00", "", "p", "has passed"},
		{"", "soon", "", "p", "not a time"},
		{"", "1h", "Mars/Olympus", "p", "no time zone"},
		{"", "1h", "", " \n", "empty"},
		{"", "1h", "", strings.Repeat("p", maxPrompt+1), "4000 bytes"},
	} {
		_, err := st.Add(Request{Prompt: c.prompt, Cron: c.cron, At: c.at, Zone: c.zone, Maker: User()}, moment(noon))
		assert.ErrorContains(t, err, c.want)
	}
	assert.Equal(t, len(must.Get(os.ReadDir(string(st.User)))(t)), 0)
	for _, cron := range []string{"*/15 * * * *", "*/5 9-16 * * *", "0 9 29 2 *"} {
		must.Get(st.Add(Request{Prompt: "p", Cron: cron, Maker: User()}, moment(noon)))(t)
	}
}

func TestWhoMayMakeWhichSchedule(t *testing.T) {
	const added, asks, daily = "added", "the owner said no", "0 9 * * *"
	firing := link.Origin{On: link.OnSchedule}
	for _, c := range []struct {
		cause          link.Meta
		cron, at, want string
	}{
		{link.Meta{Standing: link.Owner}, "", "1m", added},
		{link.Meta{Standing: link.Owner}, daily, "", asks},
		{link.Meta{Standing: link.Owner, Kind: link.KindSubagent}, daily, "", asks},
		{link.Meta{Standing: link.Owner, Kind: link.KindSchedule, Origin: firing}, "", "5m", asks},
		{link.Meta{Standing: link.Owner, Kind: link.KindSubagent, Origin: firing}, "", "5m", asks},
		{link.Meta{Standing: link.Owner, Kind: link.KindSchedule, Origin: firing}, "", "4m", "5 minutes away"},
		{link.Meta{Standing: link.Member}, "", "1m", added},
		{link.Meta{Standing: link.Member, Origin: link.Origin{Conversation: strings.Repeat("x", maxMaker)}}, "", "1m", "too long"},
		{link.Meta{Standing: link.Member}, daily, "", "only your owner's"},
		{link.Meta{Standing: link.Stranger, Kind: link.KindSubagent}, daily, "", "only your owner's"},
		{link.Meta{Standing: link.Owner, Kind: link.KindTeammate, Origin: link.Origin{On: link.OnTeam}}, "", "1h", asks},
		{link.Meta{Standing: link.Member, Kind: link.KindTeammate, Origin: link.Origin{On: link.OnTeam}}, "", "1h", "can't make another"},
		{link.Meta{}, daily, "", "only your owner's"},
		{link.Meta{Standing: link.Member, Kind: link.KindSchedule, Origin: firing}, daily, "", "can't make another"},
		{link.Meta{Standing: link.Member, Kind: link.KindSubagent, Origin: firing}, "", "1h", "can't make another"},
	} {
		st := newStore(t)
		_, err := st.Add(Request{Prompt: "p", Cron: c.cron, At: c.at, Maker: MakerOf(c.cause), Approve: func(Schedule) error { return errors.New(asks) }}, moment(noon))
		if c.want == added {
			must.OK(t, err)
		} else {
			assert.ErrorContains(t, err, c.want)
		}
		assert.Equal(t, len(must.Get(st.List(User()))(t)) == 1, c.want == added)
	}
}

func TestMembersReachOnlyTheirOwnSchedulesAndLeaveRoom(t *testing.T) {
	st := newStore(t)
	add := func(m Maker) (Schedule, error) { return st.Add(Request{Prompt: "p", At: "1h", Maker: m}, moment(noon)) }
	owners, anns := must.Get(add(User()))(t), must.Get(add(member("Ann")))(t)
	for range maxGuestSchedules - 1 {
		must.Get(add(member("Bo")))(t)
	}
	_, err := add(member("Cy"))
	assert.ErrorContains(t, err, "10 schedules together")
	assert.Equal(t, len(must.Get(st.List(member("Ann")))(t)), 1)
	assert.ErrorContains(t, st.Remove(owners.ID, member("Ann")), "no schedule")
	assert.ErrorContains(t, st.Remove(anns.ID, member("Bo")), "no schedule")
	firing := func(id string) Maker {
		return MakerOf(link.Meta{Standing: link.Owner, From: id, Origin: link.Origin{On: link.OnSchedule}})
	}
	assert.ErrorContains(t, st.Remove(owners.ID, firing("another")), "no schedule")
	must.OK(t, st.Remove(owners.ID, firing(owners.ID)))
	must.OK(t, st.Remove(anns.ID, member("Ann")))
	for range maxSchedules - maxGuestSchedules + 1 {
		must.Get(add(User()))(t)
	}
	_, err = add(User())
	assert.ErrorContains(t, err, "50 schedules")
}

func TestANamesakeDoesNotReachAMembersSchedule(t *testing.T) {
	st := newStore(t)
	withAccount := func(name, account string) Maker {
		m := member(name)
		m.Origin.Account = account
		return m
	}
	anns := must.Get(st.Add(Request{Prompt: "p", At: "1h", Maker: withAccount("Ann", "telegram/1")}, moment(noon)))(t)
	namesake := withAccount("Ann", "telegram/2")
	assert.Equal(t, len(must.Get(st.List(namesake))(t)), 0)
	assert.ErrorContains(t, st.Remove(anns.ID, namesake), "no schedule")
	must.OK(t, st.Remove(anns.ID, withAccount("Ann Ng", "telegram/1")))
}
