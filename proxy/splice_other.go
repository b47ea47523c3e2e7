//go:build !linux

package proxy

import (
	"net"
	"sync/atomic"
)

func unpace(net.Conn) {}

func spliceWhileBusy(_, _ net.Conn, _ *atomic.Int64) error { return nil }
