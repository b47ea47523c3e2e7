package bridge

import (
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
	"github.com/lnk-sandbox/lnk/internal/testutil/assert"
)

func TestNamesakesAreDeliveredWithTheirOwnAccounts(t *testing.T) {
	r := newRig(t)
	r.start()
	r.say(owner, shared, "first")
	r.say(member, shared, "second")
	r.say(connection.Account{ID: "3", Name: member.Name}, shared, "third")
	r.receive(connection.Message{From: member, Chat: shared, Text: "fourth", MentionsBot: true, IsForwarded: true})
	r.settle()
	var accounts []string
	for _, m := range r.messages() {
		accounts = append(accounts, m.Origin.Account)
	}
	assert.Equal(t, strings.Join(accounts, ","), ",telegram/2,telegram/3,telegram/2/forwarded")
}
