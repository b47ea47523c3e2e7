//go:build linux

package sockets

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/held"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/processes"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// Options describe the sandbox that a Stack serves.
type Options struct {
	IsHostMode bool
	Processes  processes.Tree
	// Folder is a private one, in which abstract Unix sockets get their files.
	Folder string
	// Deliver passes the far end of a connection to the proxy, with the address that was dialed. It does not close the descriptor.
	Deliver func(fd int, dialed netip.AddrPort) error
	// Explain is as trap.Caller.Explain, for what fails after its call has returned.
	Explain func(text string)
}

// Stack serves the socket calls of one sandbox. It is safe for concurrent use.
type Stack struct {
	Options
	held       held.Table[*socket]
	names      names
	tcp        loopback
	unix       unixSockets
	imitations sync.Map // by inode, of *imitation
	firstLoss  sync.Once
}

// socket is one that the sandbox has, and that is not yet connected or listening.
type socket struct {
	held.File
	inode        uint64
	family, kind int
	// bound is the TCP address that the caller has asked for, and port the real one.
	bound      netip.AddrPort
	port       uint16
	isOnlyIPv6 bool
	// awaited is the server inside whose queue has no room for it yet.
	awaited *server
}

const fewSockets = 256

func identityOf(inode uint64) string { return fmt.Sprintf("socket:[%d]", inode) }

// take returns the broker's copy of a socket for one call, or missing if it has none.
func (s *Stack) take(inode uint64, missing error) (*socket, error) {
	return s.held.Take(identityOf(inode), missing, unix.EALREADY)
}

// New returns a Stack with no sockets.
func New(o Options) *Stack {
	s := &Stack{Options: o}
	s.held.Processes, s.held.Identify, s.held.Few = o.Processes, held.Link, fewSockets
	s.tcp.guard = newGuard()
	return s
}

// Traps returns the rules for the calls on sockets.
func (s *Stack) Traps() []trap.Trap {
	refusing := func(number uint32, when seccomp.Condition, errno unix.Errno) trap.Trap {
		return trap.Trap{Trap: seccomp.Trap{Call: number, When: when, Errno: errno}}
	}
	traps := []trap.Trap{
		trap.Serving(unix.SYS_SOCKET, nil, s.socket),
		refusing(unix.SYS_SOCKETPAIR, seccomp.NoneOf(0, unix.AF_UNIX), unix.EOPNOTSUPP),
		// SOCK_RAW has this bit too, and means the same for a Unix socket.
		trap.Serving(unix.SYS_SOCKETPAIR, seccomp.AnyBit(1, unix.SOCK_DGRAM, 0), datagramPair),
		trap.Serving(unix.SYS_BIND, nil, withoutResult(s.bind)),
		trap.Serving(unix.SYS_LISTEN, nil, withoutResult(s.listen)),
		trap.Serving(unix.SYS_CONNECT, nil, withoutResult(s.connect)),
		trap.Serving(unix.SYS_GETSOCKNAME, nil, withoutResult(s.ownName)),
		trap.Serving(unix.SYS_GETPEERNAME, nil, withoutResult(s.peerName)),
	}
	if s.IsHostMode {
		return traps
	}
	levels := seccomp.OneOf(1, unix.SOL_IP, unix.SOL_IPV6, unix.SOL_UDP)
	return append(traps,
		// TCP Fast Open connects with no connect.
		refusing(unix.SYS_SENDTO, seccomp.AnyBit(3, unix.MSG_FASTOPEN, 0), unix.EOPNOTSUPP),
		refusing(unix.SYS_SENDMSG, seccomp.AnyBit(2, unix.MSG_FASTOPEN, 0), unix.EOPNOTSUPP),
		refusing(unix.SYS_SENDMMSG, seccomp.AnyBit(3, unix.MSG_FASTOPEN, 0), unix.EOPNOTSUPP),
		trap.Serving(unix.SYS_SETSOCKOPT, levels, withoutResult(s.setOption)),
		trap.Serving(unix.SYS_SETSOCKOPT, seccomp.OneOf(2, steeringOptions...), nil),
		trap.Serving(unix.SYS_GETSOCKOPT, levels, withoutResult(s.getOption)),
		trap.Serving(unix.SYS_SENDTO, seccomp.NotNull(4), withoutResult(s.sendTo)),
		trap.Serving(unix.SYS_RECVFROM, seccomp.NotNull(4), withoutResult(s.receiveFrom)),
		trap.Serving(unix.SYS_RECVMSG, nil, withoutResult(s.receiveMessage)),
		trap.Serving(unix.SYS_IOCTL, seccomp.Between(1, firstInterfaceRequest, lastInterfaceRequest), withoutResult(describeInterface)),
	)
}

func withoutResult(serve func(trap.Caller) error) trap.Handler {
	return func(c trap.Caller) (int, error) { return 0, serve(c) }
}

const (
	typeMask    = 0xf
	socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
)

func (s *Stack) socket(c trap.Caller) (int, error) {
	family, kind, flags, protocol := c.Int(0), c.Int(1)&typeMask, c.Int(1)&^typeMask, c.Int(2)
	switch {
	case flags&^socketFlags != 0:
		return 0, unix.EINVAL
	case family == unix.AF_UNIX && kind != unix.SOCK_STREAM:
		// This kind keeps the bounds of messages too, but sends only to its peer.
		kind = unix.SOCK_SEQPACKET
	case family == unix.AF_UNIX, s.IsHostMode:
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		return s.imitate(c, family, flags)
	case family == unix.AF_NETLINK:
		return 0, unix.EPROTONOSUPPORT
	case family != unix.AF_INET && family != unix.AF_INET6:
		return 0, unix.EAFNOSUPPORT
	case kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
		return s.imitate(c, family, flags)
	case kind != unix.SOCK_STREAM:
		return 0, unix.EPERM
	case protocol != 0 && protocol != unix.IPPROTO_TCP:
		return 0, unix.EPROTONOSUPPORT
	}
	fd, err := unix.Socket(family, kind|flags|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, err
	}
	inode := inodeOf(fd)
	k := &socket{File: held.File{FD: fd, Identity: identityOf(inode), Process: c.Process()}, inode: inode, family: family, kind: kind}
	if family != unix.AF_UNIX && !s.IsHostMode {
		err = pinToLoopback(fd)
	}
	s.held.Add(k)
	if err == nil {
		k.Number, err = c.Give(fd, flags&unix.SOCK_CLOEXEC != 0)
	}
	defer s.held.Release(k, err != nil)
	return k.Number, err
}

func inodeOf(fd int) uint64 {
	var info unix.Stat_t
	_ = unix.Fstat(fd, &info) // It can't fail on a descriptor of this process.
	return info.Ino
}

// datagramPair gives a pair that can send only to each other.
func datagramPair(c trap.Caller) (int, error) {
	flags := c.Int(1) &^ typeMask
	if err := c.Write(c.Arg(3), make([]byte, 8)); err != nil {
		return 0, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|flags|unix.SOCK_CLOEXEC, c.Int(2))
	if err != nil {
		return 0, err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	var numbers []byte
	for _, fd := range pair {
		number, err := c.Give(fd, flags&unix.SOCK_CLOEXEC != 0)
		if err != nil {
			return 0, err
		}
		numbers = order.AppendUint32(numbers, uint32(number))
	}
	return 0, c.Write(c.Arg(3), numbers)
}

func (s *Stack) bind(c trap.Caller) error {
	inode, address, err := socketAndAddress(c)
	if err != nil {
		return err
	}
	if imitated := s.imitationOf(inode); imitated != nil {
		return imitated.bind(c, address)
	}
	k, err := s.take(inode, unix.EINVAL)
	if err != nil {
		return err
	}
	bind := func() error {
		switch {
		case k.family == unix.AF_UNIX:
			return s.bindUnix(c, k, address)
		case s.IsHostMode:
			return address.bind(k.FD)
		}
		return s.bindTCP(k, address)
	}
	// The address may belong to a socket that only the broker still has.
	if err = bind(); errors.Is(err, unix.EADDRINUSE) && s.held.DropClosed() {
		err = bind()
	}
	s.held.Release(k, err == nil && k.family == unix.AF_NETLINK)
	return err
}

func (s *Stack) listen(c trap.Caller) error {
	inode, err := c.SocketAt(c.Int(0))
	if err != nil {
		return err
	}
	if s.imitationOf(inode) != nil {
		return unix.EOPNOTSUPP
	}
	k, err := s.take(inode, errNotHeld)
	if errors.Is(err, errNotHeld) {
		// A server may listen again, which only changes the length of its queue.
		if s.names.of(inode).peer != nil {
			return unix.EINVAL
		}
		return nil
	} else if err != nil {
		return err
	}
	if k.family == unix.AF_UNIX || s.IsHostMode {
		err = unix.Listen(k.FD, c.Int(1))
	} else {
		err = s.listenTCP(k, c.Int(1))
	}
	s.held.Release(k, err == nil)
	return err
}

var errNotHeld = errors.New("the broker has no copy of the socket")

func (s *Stack) connect(c trap.Caller) error {
	inode, address, err := socketAndAddress(c)
	if err != nil {
		return err
	}
	if imitated := s.imitationOf(inode); imitated != nil {
		return imitated.connect(address)
	}
	k, err := s.take(inode, unix.EISCONN)
	if err != nil {
		return err
	}
	flags, _ := unix.FcntlInt(uintptr(k.FD), unix.F_GETFL, 0)
	blocks := flags&unix.O_NONBLOCK == 0
	if blocks {
		// No call of the broker's may block. The caller waits meanwhile, so it does not notice.
		_, _ = unix.FcntlInt(uintptr(k.FD), unix.F_SETFL, flags|unix.O_NONBLOCK)
	}
	switch {
	case k.family == unix.AF_UNIX:
		err = s.connectUnix(c, k, address)
	case s.IsHostMode:
		err = address.connect(k.FD)
	default:
		err = s.connectTCP(k, address)
	}
	if blocks {
		_, _ = unix.FcntlInt(uintptr(k.FD), unix.F_SETFL, flags)
	}
	switch {
	case blocks && (errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY) || errors.Is(err, unix.EAGAIN)):
		err = trap.ErrRetryLater
	case errors.Is(err, unix.EINPROGRESS) && k.awaited != nil:
		go s.finishConnecting(k)
		return err
	case errors.Is(err, unix.EINPROGRESS) && s.IsHostMode:
		// The watcher can take the socket only after the release, and the descriptor is safe to copy only before it.
		watch := s.releaseOnceConnected(k)
		s.held.Release(k, false)
		go watch()
		return err
	}
	// A datagram socket can be connected again. So can one whose attempt has failed.
	s.held.Release(k, k.kind != unix.SOCK_DGRAM && (err == nil || errors.Is(err, unix.EINPROGRESS)))
	return err
}

// releaseOnceConnected returns a function that follows a connect in host mode. The broker keeps its copy of the socket
// unless that succeeds, since some programs learn the outcome from a second connect.
func (s *Stack) releaseOnceConnected(k *socket) func() {
	fd, err := unix.FcntlInt(uintptr(k.FD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return func() {} // A sweep drops the copy after the sandbox has closed the socket.
	}
	return func() {
		file := os.NewFile(uintptr(fd), "socket")
		defer file.Close()
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Write(func(uintptr) bool { return isWritable(fd, 0) })
		}
		if _, err := unix.Getpeername(fd); err != nil {
			return
		}
		if k, err := s.take(k.inode, errNotHeld); err == nil {
			s.held.Release(k, true)
		}
	}
}

// steeringOptions would replace or remove the program with which guard.go checks a connection.
var steeringOptions = []uint32{unix.SO_ATTACH_REUSEPORT_CBPF, unix.SO_ATTACH_REUSEPORT_EBPF, unix.SO_DETACH_REUSEPORT_BPF}

// setOption keeps the options that guard.go depends on, and accepts those of UDP for an imitation.
func (s *Stack) setOption(c trap.Caller) error {
	inode, err := c.SocketAt(c.Int(0))
	switch option := c.Int(2); {
	case err != nil:
		return err
	case s.imitationOf(inode) != nil, c.Int(1) == unix.SOL_IP && (option == unix.IP_TTL || option == unix.IP_MINTTL):
		return nil
	case c.Int(1) == unix.SOL_SOCKET && slices.Contains(steeringOptions, uint32(option)):
		return nil // The broker picks among the servers of a port.
	case c.Int(1) == unix.SOL_IP && option == unix.IP_OPTIONS:
		return unix.EPERM
	}
	return trap.ErrPassToKernel
}

// getOption hides guard.go's IP option, since sshd drops a connection that has one.
func (s *Stack) getOption(c trap.Caller) error {
	if c.Int(1) == unix.SOL_IP && c.Int(2) == unix.IP_OPTIONS {
		return c.Write(c.Arg(4), make([]byte, lengthSize))
	}
	return trap.ErrPassToKernel
}
