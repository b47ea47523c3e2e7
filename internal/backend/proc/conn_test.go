//go:build linux

package proc

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAPayloadArrivesAsItIs(t *testing.T) {
	sender, end, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	receiver := NewConn(end)
	defer sender.Close()
	defer receiver.Close()
	// The last is larger than the socket's buffer.
	for _, payload := range [][]byte{nil, {0}, []byte("\x00\xff{\"Op\": \"exec\"}\x00"), bytes.Repeat([]byte{1, 0}, 1<<20)} {
		go func() {
			_ = sender.Send(Message{Op: OpSetUp, RunnerFields: RunnerFields{Dir: "a\x00b"}, Payload: payload})
		}()
		if m, err := receiver.Expect(OpSetUp); err != nil || m.Dir != "a\x00b" || !bytes.Equal(m.Payload, payload) {
			t.Errorf("a payload of %d bytes arrived with %d, the folder %q and the error %v", len(payload), len(m.Payload), m.Dir, err)
		}
	}
}

func TestAMessageThatLacksDescriptorsIsAnError(t *testing.T) {
	sender, end, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	receiver := NewConn(end)
	defer sender.Close()
	defer receiver.Close()
	pass := func(m Message) (Message, error) {
		if err := sender.Send(m); err != nil {
			t.Fatal(err)
		}
		return receiver.Receive()
	}
	open := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	before, fd := open(), int(end.Fd())
	if m, err := pass(Message{Op: OpReply, FDs: slices.Repeat([]int{fd}, maxFDs+1)}); !errors.Is(err, unix.EMFILE) || m.Op != OpReply {
		t.Errorf("a truncated message gave %v, %v", m, err)
	}
	for _, m := range []Message{{Op: OpTerminal}, {Op: OpPaused}, {Op: OpListener}, {Op: OpLaunch, FDs: []int{fd}}, {Op: OpReady, RunnerFields: RunnerFields{Sockets: []Socket{ProxySocket}}}} {
		if _, err := pass(m); err == nil {
			t.Errorf("%s was accepted with %d descriptors", m.Op, len(m.FDs))
		}
	}
	if after := open(); after != before {
		t.Errorf("%d descriptors leaked", after-before)
	}
	if m, err := pass(Message{Op: OpTerminal, FDs: []int{fd}}); err != nil || unix.Close(m.FDs[0]) != nil {
		t.Errorf("a whole message gave %v, %v", m, err)
	}
}
