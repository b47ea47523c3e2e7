//go:build linux

package sockets

import (
	"encoding/binary"
	"io"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dnsPort = 53
	// maxQueries is how many of one socket's queries are answered at once.
	maxQueries   = 16
	queryTimeout = 30 * time.Second
)

// askProxy returns the proxy's reply to a DNS query, or nil. It asks over a stream, as it would over TCP.
func (s *Stack) askProxy(query []byte) []byte {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return nil
	}
	stream := os.NewFile(uintptr(pair[0]), "dns")
	defer stream.Close()
	err = s.Deliver(pair[1], netip.AddrPortFrom(localhost(), dnsPort))
	if _ = unix.Close(pair[1]); err != nil {
		return nil
	}
	_ = stream.SetDeadline(time.Now().Add(queryTimeout))
	var size uint16
	if _, err := stream.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...)); err != nil || binary.Read(stream, binary.BigEndian, &size) != nil {
		return nil
	}
	reply := make([]byte, size)
	if _, err := io.ReadFull(stream, reply); err != nil {
		return nil
	}
	return fitToDatagram(query, reply)
}

// fitToDatagram replaces a reply that a resolver has no room for with one that has it ask again over TCP.
func fitToDatagram(query, reply []byte) []byte {
	const maxSize, flagsEnd, truncated = 1232, 4, 0x02
	if len(reply) <= maxSize || len(query) < flagsEnd {
		return reply
	}
	return append([]byte{reply[0], reply[1], reply[2] | truncated, reply[3]}, query[flagsEnd:]...)
}
