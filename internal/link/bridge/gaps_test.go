package bridge

import (
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

func TestTheOwnerIsToldOfAGapOnceAndTheStatusKeepsIt(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	from := time.Date(2026, 3, 4, 5, 6, 7, 0, time.Local)
	for range 2 {
		r.receive(connection.Message{Chat: shared, Gap: &connection.Gap{From: from, To: from.Add(time.Hour), Cause: "there were too many"}})
	}
	r.settle()
	stop()
	told, gaps := r.texts(direct), r.store.Statuses(false)[0].Gaps
	if len(told) != 1 || len(gaps) != 1 {
		t.Fatalf("got the messages %q and the gaps %v, want one of each", told, gaps)
	}
	for _, text := range []string{told[0], gaps[0].String()} {
		assert.Contains(t, text, shared.ID, "05:06:07", "06:06:07", "since there were too many")
	}
	assert.Equal(t, len(r.texts(shared))+len(r.messages()), 0)
}
