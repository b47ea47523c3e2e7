package dns

import (
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/lnk-sandbox/lnk/internal/testutil/must"
	"github.com/lnk-sandbox/lnk/spec"
)

// FuzzAnswer checks that a reply is well formed and fits in a packet, and that the handler is asked only about plain names.
func FuzzAnswer(f *testing.F) {
	for _, name := range []string{"Example.com.", "a.localhost.", "1.0.0.127.in-addr.arpa.", "_x._tcp.example.", "."} {
		question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
		f.Add(must.Value((&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()))
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		handler := Handler(func(name spec.Name, kind dnsmessage.Type) ([]Record, dnsmessage.RCode) {
			if again, err := spec.ParseName(name.String()); err != nil || again != name {
				t.Errorf("the handler is asked about %q, which reads as %q (%v)", name, again, err)
			}
			return AddressRecords(kind, Loopbacks()), dnsmessage.RCodeSuccess
		})
		packed := handler.Answer(query, maxPacketSize)
		if packed == nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(packed); err != nil || !reply.Response || len(packed) > maxPacketSize || [2]byte(packed) != [2]byte(query) {
			t.Errorf("the reply is %q (%v)", packed, err)
		}
	})
}
