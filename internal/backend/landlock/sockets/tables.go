//go:build linux

package sockets

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Tables returns the content of the files of /proc/net, by their names. They list the sandbox's servers,
// which is how lsof, fuser and netstat find the process that has a port.
func (s *Stack) Tables() map[string]func() string {
	const heading = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
	const heading6 = "  sl  local_address                         remote_address                        st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
	fixed := func(text string) func() string { return func() string { return text } }
	return map[string]func() string{
		"tcp":  func() string { return heading + s.tcp.list(unix.AF_INET) },
		"tcp6": func() string { return heading6 + s.tcp.list(unix.AF_INET6) },
		"udp":  fixed(heading), "udp6": fixed(heading6), "unix": fixed("Num       RefCount Protocol Flags    Type St Inode Path\n"),
		// Java uses IPv6 only if this file lists an address.
		"if_inet6": fixed("00000000000000000000000000000001 01 80 10 80       lo\n"),
	}
}

func (l *loopback) list(family int) string {
	const listening = 0x0a
	l.mu.Lock()
	defer l.mu.Unlock()
	var rows []string
	for _, port := range slices.Sorted(maps.Keys(l.servers)) {
		for _, v := range l.servers[port] {
			if v.family == family && v.isOpen() {
				rows = append(rows, fmt.Sprintf("%4d: %s:%04X %s:0000 %02X 00000000:00000000 00:00000000 00000000 %5d        0 %d 1 0000000000000000 100 0 0 10 0\n",
					len(rows), inWords(family, v.bound.Addr()), port, inWords(family, unspecified(family)), listening, os.Getuid(), v.inode))
			}
		}
	}
	return strings.Join(rows, "")
}

// inWords gives an address as those tables have it: hexadecimal words in this machine's byte order.
func inWords(family int, ip netip.Addr) string {
	if family == unix.AF_INET6 {
		ip = netip.AddrFrom16(ip.As16())
	}
	var text strings.Builder
	for word := range slices.Chunk(ip.AsSlice(), 4) {
		fmt.Fprintf(&text, "%08X", order.Uint32(word))
	}
	return text.String()
}
