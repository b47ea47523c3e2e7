package host

import (
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
	"github.com/lnk-sandbox/lnk/internal/testutil/must"
)

func TestANoteBelongsToAnAccountAndNotToAName(t *testing.T) {
	speaker := func(kind link.Kind, name, account string) link.Meta {
		return link.Meta{Kind: kind, From: name, Origin: link.Origin{Account: account}}
	}
	ann, teammate := speaker(link.KindChat, "Ann", "slack/1"), speaker(link.KindTeammate, "Ann", "")
	annsRun := speaker(link.KindRun, "a background run", "slack/1")
	for _, c := range []struct {
		writer, remover link.Meta
		may             bool
	}{
		{ann, ann, true},
		{ann, link.Meta{}, true},
		{ann, speaker(link.KindChat, "Ann Ng", "slack/1"), true},
		{annsRun, ann, true},
		{teammate, teammate, true},
		{ann, speaker(link.KindChat, "Ann", "slack/2"), false},
		{ann, teammate, false},
		{teammate, ann, false},
		{ann, annsRun, false},
		{annsRun, speaker(link.KindRun, "a background run", "slack/2"), false},
		{speaker(link.KindChat, `Ann", account "slack/1`, "slack/2"), ann, false},
		{link.Meta{}, ann, false},
	} {
		notes := must.Get(note{Note: "buy milk"}.applyTo("", c.writer))(t)
		left, err := note{Replaces: "buy milk"}.applyTo(notes, c.remover)
		if c.may {
			must.OK(t, err)
			assert.Equal(t, left, "")
		} else {
			assert.ErrorContains(t, err, "only the notes that were made for")
		}
	}
}
