//go:build linux

package sockets

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	loopbackIndex = 1
	secretSize    = 16
	// ownTTL marks the packets of the sandbox's servers. No system has it by default.
	ownTTL = 213
)

// filter keeps the sandbox's TCP apart from the rest of the host's loopback, which it shares.
//
// A server inside takes only a connection whose first packet has the sandbox's secret, in an IP option. An ordinary user can't
// see other processes' packets, so only the broker knows it. A client takes an answer only from such a server, so it can't reach a
// server of the host that has got the port of one that has just ended.
type filter struct {
	option  string
	program []unix.SockFilter
}

func newFilter() filter {
	const (
		recordRoute, optionHeader = 7, 3
		networkHeader             = 0xfff00000 // SKF_NET_OFF
		ttlAt, optionsAt, flagsAt = 8, 20, 13
		syn, ack                  = 0x02, 0x10
		words                     = secretSize / 4
	)
	secret := make([]byte, secretSize)
	_, _ = rand.Read(secret) // It never fails.
	// The option's pointer is past its end, so the kernel records nothing in it.
	option := slices.Concat([]byte{recordRoute, optionHeader + secretSize, optionHeader + secretSize + 1}, secret, []byte{0})

	load := func(size uint16, offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | size | unix.BPF_ABS, K: offset}
	}
	skip := func(value uint32, ifEqual, otherwise int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: uint8(ifEqual), Jf: uint8(otherwise)}
	}
	// Each jump leads to one of the last two instructions, which accept and drop.
	program := []unix.SockFilter{
		load(unix.BPF_B, flagsAt), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		skip(syn, 3, 0), skip(syn|ack, 0, 2+2*words),
		load(unix.BPF_B, networkHeader+ttlAt), skip(ownTTL, 2*words, 2*words+1),
	}
	for i := range words {
		program = append(program, load(unix.BPF_W, networkHeader+optionsAt+optionHeader+4*uint32(i)), skip(binary.BigEndian.Uint32(secret[4*i:]), 0, 2*(words-1-i)+1))
	}
	return filter{string(option), append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)}, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K})}
}

// pinToLoopback keeps a socket from every other interface. Without a capability, that can't be taken back.
func pinToLoopback(fd int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex))
}

// attach filters a socket for good. It fails if the caller has locked a filter of its own there.
func (f filter) attach(k *socket) error {
	if k.isFiltered {
		return nil
	}
	err := unix.SetsockoptSockFprog(k.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(f.program)), Filter: &f.program[0]})
	err = errors.Join(err, unix.SetsockoptInt(k.fd, unix.SOL_SOCKET, unix.SO_LOCK_FILTER, 1))
	// Another thread of the caller's could have changed it between the two.
	if err == nil && !f.isOn(k.fd) {
		err = unix.EPERM
	}
	k.isFiltered = err == nil
	return err
}

func (f filter) isOn(fd int) bool {
	found := make([]unix.SockFilter, len(f.program))
	count := uint32(len(found))
	return getFilter(fd, found, &count) == nil && int(count) == len(found) && slices.Equal(found, f.program)
}

func (f filter) guardServer(k *socket) error {
	return errors.Join(f.attach(k), unix.SetsockoptInt(k.fd, unix.SOL_IP, unix.IP_TTL, ownTTL))
}

func (f filter) addSecret(fd int) error {
	return unix.SetsockoptString(fd, unix.SOL_IP, unix.IP_OPTIONS, f.option)
}

// connect connects to a port of the host's loopback, with the secret.
func (f filter) connect(fd int, port uint16) error {
	if err := f.addSecret(fd); err != nil {
		return err
	}
	to := loopbackAddress(port)
	err := to.connect(fd)
	// On loopback, the handshake is over by now unless the server's queue is full.
	if errors.Is(err, unix.EINPROGRESS) {
		if err = to.connect(fd); errors.Is(err, unix.EALREADY) {
			return unix.EINPROGRESS
		}
	}
	_ = unix.SetsockoptString(fd, unix.SOL_IP, unix.IP_OPTIONS, "") // It would only make each packet longer.
	return err
}
