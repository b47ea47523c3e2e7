//go:build !linux

package proxy

import (
	"net"
	"sync/atomic"
)

func unpace(net.Conn) {}

type splicer struct{}

func (splicer) moveWhileBusy(_, _ net.Conn, _ *atomic.Int64) error { return nil }
