package connections

import (
	"fmt"
	"slices"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/store"
)

const (
	gapsName = "gaps.json"
	// The status shows the latest maxGaps, each for gapLife.
	maxGaps = 20
	gapLife = 7 * 24 * time.Hour
)

// Gap is a time from which the bridge could not read back all of a chat's messages.
type Gap struct {
	// Key is the same for each report of one gap.
	Key   string    `json:"key"`
	Chat  Party     `json:"chat"`
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Cause string    `json:"cause"`
	Found time.Time `json:"found"`
}

// String is a sentence for the owner, without its capital and its full stop. The chat's name is untrusted.
func (g Gap) String() string {
	const layout = time.DateTime + " MST"
	where := "your direct chat"
	if g.Chat.Name != "" {
		where = fmt.Sprintf("the chat %q", g.Chat.Name)
	}
	return fmt.Sprintf("messages in %s from %s to %s may have been missed, since %s", where, g.From.Local().Format(layout), g.To.Local().Format(layout), g.Cause)
}

type gapsRecord struct {
	Version int   `json:"version"`
	Gaps    []Gap `json:"gaps"`
}

func (s Store) gaps(service string) []Gap {
	var record gapsRecord
	_ = store.ReadRecord(s.Path(service, gapsName), version, &record, "") // the owner was told in the chat too
	return slices.DeleteFunc(record.Gaps, func(g Gap) bool { return time.Since(g.Found) > gapLife })
}

// AddGap is for the bridge. A gap whose key is known extends the earlier one.
func (s Store) AddGap(service string, gap Gap) error {
	gaps := s.gaps(service)
	if at := slices.IndexFunc(gaps, func(g Gap) bool { return g.Key == gap.Key }); at >= 0 {
		gap.From = gaps[at].From
		gaps = slices.Delete(gaps, at, at+1)
	}
	gaps = append(gaps, gap)
	return store.Unwritable(store.WriteRecord(s.Path(service, gapsName), gapsRecord{version, gaps[max(0, len(gaps)-maxGaps):]}))
}
