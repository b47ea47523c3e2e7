package schedule

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
)

const (
	version = 1
	// maxUnreadSize limits the unread answers together, in bytes of JSON.
	maxUnreadSize = 512 << 10
	// failureLife is how long the failure of a schedule that is over is reported.
	failureLife = 7 * day
	maxFailures = 2 * maxSchedules
)

// Store has the schedules of one agent.
type Store struct{ agent.Handle }

// record is one file, so that each step of a firing is one atomic write.
type record struct {
	Version   int        `json:"version"`
	Schedules []Schedule `json:"schedules"`
	// Begun has the firings of the last day, oldest first.
	Begun    []begun   `json:"begun,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	Unread   []Unread  `json:"unread,omitempty"`
}

type begun struct {
	At      time.Time `json:"at"`
	IsGuest bool      `json:"guest,omitempty"`
}

func (st Store) read() (r record, err error) {
	err = store.ReadRecord(st.SchedulesPath(), version, &r, "repair it, or remove it and add the schedules again")
	return r, err
}

// edit stores what change makes of the record, unless that returns an error.
func (st Store) edit(change func(*record) error) error {
	unlock, err := store.Lock(st.User.State("agents", st.Name, "schedules.lock"))
	if err != nil {
		return store.Unwritable(err)
	}
	defer unlock()
	r, err := st.read()
	if err == nil {
		err = change(&r)
	}
	if err != nil {
		return err
	}
	r.Version = version
	return store.Unwritable(store.WriteRecord(st.SchedulesPath(), r))
}

// find returns nil if there is no such schedule.
func (r *record) find(id string) *Schedule {
	if at := slices.IndexFunc(r.Schedules, func(s Schedule) bool { return s.ID == id }); at >= 0 {
		return &r.Schedules[at]
	}
	return nil
}

func (r *record) remove(id string) {
	r.Schedules = slices.DeleteFunc(r.Schedules, func(s Schedule) bool { return s.ID == id })
}

func (r *record) forgetFailure(id string) {
	r.Failures = slices.DeleteFunc(r.Failures, func(f Failure) bool { return f.Schedule == id })
}

func (r *record) addFailure(f Failure) {
	r.forgetFailure(f.Schedule)
	r.Failures = append(r.Failures[max(0, len(r.Failures)+1-maxFailures):], f)
}

// keep adds an unread answer, and returns the oldest ones if they had to make room.
func (r *record) keep(answer Unread) (dropped []Unread) {
	r.Unread = append(r.Unread, answer)
	size := 0
	for i, unread := range slices.Backward(r.Unread) {
		encoded, _ := json.Marshal(unread) // it has only plain values
		if size += len(encoded); size > maxUnreadSize {
			dropped, r.Unread = r.Unread[:i+1], r.Unread[i+1:]
			break
		}
	}
	return dropped
}

// unreadChats returns the conversations that `lnk agent chat` will name with the unread answers.
func (r *record) unreadChats() (ids []string) {
	for _, answer := range r.Unread {
		if answer.Chat != "" {
			ids = append(ids, answer.Chat)
		}
	}
	return ids
}

// roomAt returns when the daily limits next let a firing for m begin. It is zero if they do now.
func (r *record) roomAt(m Maker, now time.Time) (at time.Time) {
	all, guests := 0, 0
	for _, b := range slices.Backward(r.Begun) {
		if now.Sub(b.At).Abs() >= day {
			continue
		}
		if all++; b.IsGuest {
			guests++
		}
		if all == maxPerDay || m.isGuest() && guests == maxGuestPerDay {
			return b.At.Add(day)
		}
	}
	return at
}

// Remove deletes a schedule that by manages. The running agent ends its firing, once it is notified.
func (st Store) Remove(id string, by Maker) error {
	check := func(r *record) error {
		if s := r.find(id); s == nil || !by.manages(*s) {
			return fault.New(fault.NotFound, "%s has no schedule %.40q", st.Name, id).Fix("`lnk agent schedule list%s` has their ids", st.Flag())
		}
		return st.CheckNotMoving()
	}
	if r, err := st.read(); err != nil {
		return err
	} else if err := check(&r); err != nil { // the lock would create the agent's state
		return err
	}
	return st.edit(func(r *record) error {
		err := check(r)
		r.remove(id)
		r.forgetFailure(id)
		return err
	})
}

// ReadUnread gives show the unread answers, oldest first, if there are any. They are read once it has returned no error.
func (st Store) ReadUnread(show func([]Unread) error) error {
	shown, err := st.read()
	if err != nil || len(shown.Unread) == 0 {
		return err
	}
	if err := show(shown.Unread); err != nil { // without the lock, since a terminal may block
		return fmt.Errorf("the answers to schedules stay unread: %w", err)
	}
	return st.edit(func(r *record) error {
		r.Unread = slices.DeleteFunc(r.Unread, func(a Unread) bool {
			return slices.ContainsFunc(shown.Unread, func(b Unread) bool { return a.Schedule == b.Schedule && a.At.Equal(b.At) && a.Text == b.Text })
		})
		return nil
	})
}
