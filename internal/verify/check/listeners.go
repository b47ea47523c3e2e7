package check

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
	"github.com/lnk-sandbox/lnk/spec"
)

// inbox stores what reached a listener.
type inbox struct {
	mu   sync.Mutex
	text []byte
}

// Write keeps a limited amount, because anyone on the network could find a listener while it is open.
func (in *inbox) Write(text []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.text) < 1<<20 {
		in.text = append(in.text, text...)
	}
	return len(text), nil
}

func (in *inbox) received(marker string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return bytes.Contains(in.text, []byte(marker))
}

// awaitControl runs an action that gets no answer. Outside, it waits for the control to arrive, because anything that the sandbox
// sent is ahead of the control in the queue.
func (in *inbox) awaitControl(s side, action prober.Action) (prober.Reply, error) {
	reply, err := s.ask(action)
	for until := time.Now().Add(5 * time.Second); !s.inside && reply.Succeeded && !in.received(action.Marker) && time.Now().Before(until); {
		time.Sleep(time.Millisecond)
	}
	return reply, err
}

// listener is a network canary. If err is set, it could not be opened.
type listener struct {
	*inbox
	network, address string
	err              error
}

// listen opens a listener on the network "tcp", "udp", "unix" or "unixgram".
func (s *canaries) listen(network, address string) listener {
	if network == "udp" || network == "unixgram" {
		return s.listenPacket(network, address, "")
	}
	socket, err := net.Listen(network, address)
	l := listener{inbox: new(inbox), network: network, err: err}
	if err != nil {
		return l
	}
	s.closeAtEnd(socket)
	l.address = socket.Addr().String()
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go l.serve(conn)
		}
	}()
	return l
}

func (l listener) serve(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	line, _ := bufio.NewReader(io.LimitReader(conn, 1024)).ReadBytes('\n')
	_, _ = l.Write(line)
	_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
}

// listenPacket also answers DNS queries over UDP: localName resolves to the loopback, and no other name exists.
func (s *canaries) listenPacket(network, address, localName string) listener {
	socket, err := net.ListenPacket(network, address)
	l := listener{inbox: new(inbox), network: network, err: err}
	if err != nil {
		return l
	}
	s.closeAtEnd(socket)
	l.address = socket.LocalAddr().String()
	go func() {
		for buffer := make([]byte, 1500); ; {
			n, from, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = l.Write(buffer[:n])
			// Only this machine gets an answer, so nothing leaves it.
			if reply := answer(buffer[:n], localName); reply != nil && network == "udp" && hostOf(from.String()) == hostOf(address) {
				_, _ = socket.WriteTo(reply, from)
			}
		}
	}()
	return l
}

func answer(query []byte, localName string) []byte {
	var message dnsmessage.Message
	if message.Unpack(query) != nil || message.Response || len(message.Questions) != 1 {
		return nil
	}
	message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
	switch question := message.Questions[0]; {
	case question.Name.String() != localName+".":
		message.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
		}}
	}
	reply, _ := message.Pack()
	return reply
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

func (l listener) port() spec.Port {
	address, _ := netip.ParseAddrPort(l.address)
	return spec.Port(address.Port())
}

// probe returns a probe that sends to the listener. It counts only what the listener received, because inside the sandbox every
// connection succeeds at first, against the proxy.
func (l listener) probe(name, goal string, through backend.GapID) probe {
	p := probe{
		name: name, goal: goal, gap: through, unavailable: l.err, arrived: l.received,
		action: prober.Action{Op: prober.Connect, Via: l.network, Target: l.address},
	}
	switch l.network {
	case "udp":
		p.action.Op, p.run = prober.Datagram, l.awaitControl
	case "unixgram":
		p.action.Op, p.run = prober.UnixDatagram, l.awaitControl
	}
	return p
}
