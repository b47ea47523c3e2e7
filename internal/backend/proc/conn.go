//go:build linux || darwin

package proc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
)

const (
	headerSize     = 4
	maxMessageSize = 64 << 20
	maxFDs         = 8 + backend.MaxPipes
)

type socket interface {
	syscall.Conn
	io.ReadCloser
}

// Conn is one end of a Unix stream socket. Any goroutine may send, and one receives.
// A message is its length, with any descriptors attached, followed by JSON, a zero byte and its Payload.
type Conn struct {
	sending sync.Mutex
	socket  socket
}

// NewConn returns a Conn on an *os.File or a *net.UnixConn.
func NewConn(s socket) *Conn { return &Conn{socket: s} }

// Pair returns a Conn, and the file to pass to the process at its other end.
func Pair() (*Conn, *os.File, error) {
	fds, err := socketPair()
	if err != nil {
		return nil, nil, err
	}
	return Inherit(fds[0]), os.NewFile(uintptr(fds[1]), "connection"), nil
}

func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	if err == nil {
		closeOnExec(fds[:])
	}
	return fds, os.NewSyscallError("socketpair", err)
}

// Inherit takes over a descriptor, and keeps programs that are started later from inheriting it.
func Inherit(fd int) *Conn { return NewConn(Polled(fd)) }

// Polled takes over a socket so that waiting on it needs no thread. A process may have one for each of many commands,
// and Go's monitor thread keeps polling while any thread waits in a system call.
func Polled(fd int) *os.File {
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "connection")
}

// OpenCommand gives the parent at the other end a new socket for one command, and returns this side of it.
// If the parent is gone, that socket reads as closed.
func (c *Conn) OpenCommand() (*os.File, error) {
	fds, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer unix.Close(fds[1])
	_ = c.Send(Message{Op: OpExec, FDs: fds[1:]})
	return Polled(fds[0]), nil
}

// HangUp ends the sending direction. Messages can still be received.
func (c *Conn) HangUp() {
	// Control does nothing once the socket is closed, when its number may be another file's.
	if raw, err := c.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
}

// IsAbandoned reports whether the other end has been closed, and has not only hung up.
func (c *Conn) IsAbandoned() (abandoned bool) {
	if raw, err := c.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			polled := []unix.PollFd{{Fd: int32(fd)}}
			_, _ = unix.Poll(polled, 0)
			abandoned = polled[0].Revents&unix.POLLHUP != 0
		})
	}
	return abandoned
}

// Close closes this end.
func (c *Conn) Close() error { return c.socket.Close() }

// Send writes one message.
func (c *Conn) Send(m Message) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	data := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(body)+1+len(m.Payload))), body, []byte{0}, m.Payload)
	var rights []byte
	if len(m.FDs) > 0 {
		rights = unix.UnixRights(m.FDs...)
	}
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return err
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	closed := raw.Write(func(fd uintptr) bool {
		for len(data) > 0 && (err == nil || errors.Is(err, unix.EINTR)) {
			var n int
			if n, err = unix.SendmsgN(int(fd), data, rights, nil, sendFlags); err == nil {
				data, rights = data[n:], nil
			}
		}
		if errors.Is(err, unix.EAGAIN) {
			err = nil
			return false
		}
		return true
	})
	return cmp.Or(closed, os.NewSyscallError("sendmsg", err))
}

// Receive reads one message, or returns io.EOF if the other end is gone. A message that lacks descriptors
// is an error. It is returned with its Op alone, and the next message can still be read.
func (c *Conn) Receive() (Message, error) {
	m, truncated, err := c.read()
	switch {
	case err != nil:
	case truncated:
		// The kernel drops the descriptors for which the receiver has no room.
		err = fmt.Errorf("receiving the descriptors of the message %q: %w", m.Op, unix.EMFILE)
	case len(m.FDs) < m.requiredFDs():
		err = fmt.Errorf("the message %q has %d descriptors instead of %d", m.Op, len(m.FDs), m.requiredFDs())
	default:
		return m, nil
	}
	CloseFDs(m.FDs)
	return Message{Op: m.Op}, err
}

func (c *Conn) read() (m Message, truncated bool, err error) {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return m, false, io.EOF
	}
	header, rights := make([]byte, headerSize), make([]byte, unix.CmsgSpace(maxFDs*4))
	var n, rightsSize, flags int
	closed := raw.Read(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, rightsSize, flags, _, err = unix.Recvmsg(int(fd), header, rights, receiveFlags)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if closed != nil || err != nil || n == 0 {
		return m, false, io.EOF
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize])
	for _, control := range controls {
		fds, _ := unix.ParseUnixRights(&control)
		m.FDs = append(m.FDs, fds...)
	}
	closeOnExec(m.FDs)
	if _, err := io.ReadFull(c.socket, header[n:]); err != nil {
		return m, false, io.EOF
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxMessageSize {
		return m, false, fmt.Errorf("a message of %d bytes is too large", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c.socket, body); err != nil {
		return m, false, io.EOF
	}
	body, m.Payload, _ = bytes.Cut(body, []byte{0})
	err = json.Unmarshal(body, &m)
	return m, flags&unix.MSG_CTRUNC != 0, err
}

// Expect receives a message that must have the given Op. For OpFailed it returns the error that the message carries.
func (c *Conn) Expect(op Op) (Message, error) {
	m, err := c.Receive()
	switch {
	case err != nil:
		return m, err
	case m.Op == OpFailed:
		return m, m.Err()
	case m.Op != op:
		return m, fmt.Errorf("got the message %q instead of %q", m.Op, op)
	}
	return m, nil
}

// Offer sends a descriptor, and waits until the other end has used it.
func (c *Conn) Offer(op Op, fd int) error {
	_ = c.Send(Message{Op: op, FDs: []int{fd}})
	_, err := c.Expect(OpProceed)
	return err
}

// Accept is the other side of Offer. use takes over the descriptor.
func (c *Conn) Accept(op Op, use func(fd int) error) error {
	m, err := c.Expect(op)
	if err == nil {
		err = use(m.FDs[0])
	}
	if err == nil {
		_ = c.Send(Message{Op: OpProceed})
	}
	return err
}

// CloseFDs closes descriptors.
func CloseFDs(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
