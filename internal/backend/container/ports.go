//go:build linux

package container

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/lnk-sandbox/lnk/spec"
)

// Offsets and flags in a TCP header.
const (
	sourcePortAt, destinationPortAt, sequenceAt, flagsAt = 0, 2, 4, 13
	flagSYN, flagRST, flagACK                            = 0x02, 0x04, 0x10
)

// maxRefusedPorts is how many refused ports the kernel remembers.
const maxRefusedPorts = 64

// filter is the sandbox's nftables table in one family.
type filter struct {
	family
	conn    *nftables.Conn
	table   *nftables.Table
	refused *nftables.Set // nil in IPv6
}

var (
	// filters has those of the families in which the kernel redirects TCP.
	filters      []filter
	filtersInUse sync.Mutex
)

func tcpField(offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: size}
}

func equals(data ...byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }

// onLoopback matches the TCP packets to localhost that have, of SYN, RST and ACK, exactly these flags.
func (f family) onLoopback(flags byte) []expr.Any {
	address := f.loopback.AsSlice()
	return append(isTCP(),
		tcpField(flagsAt, 1), &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{flagSYN | flagRST | flagACK}, Xor: []byte{0}}, equals(flags),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.addressAt, Len: uint32(len(address))}, equals(address...))
}

// noteRefusals has the kernel collect the ports that refuse a connection, which it does with a reset whose sequence number is 0.
// The client must still get that refusal, since programs wait for their own servers by trying again.
func (f family) noteRefusals(conn *nftables.Conn, chain *nftables.Chain) (*nftables.Set, error) {
	set := &nftables.Set{Table: chain.Table, Name: "refused", KeyType: nftables.TypeInetService, Dynamic: true, Size: maxRefusedPorts}
	err := conn.AddSet(set, nil)
	conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: append(f.onLoopback(flagRST|flagACK),
		tcpField(sequenceAt, 4), equals(0, 0, 0, 0),
		tcpField(sourcePortAt, 2), &expr.Dynset{SrcRegKey: 1, SetName: set.Name, SetID: set.ID})})
	return set, err
}

func refusedPorts() (ports []spec.Port) {
	filtersInUse.Lock()
	defer filtersInUse.Unlock()
	for _, f := range filters {
		if f.refused == nil {
			continue
		}
		elements, _ := f.conn.GetSetElements(f.refused) // without them the user only misses a hint
		for _, element := range elements {
			ports = append(ports, spec.Port(binary.BigEndian.Uint16(element.Key)))
		}
	}
	slices.Sort(ports)
	return ports
}

func forgetRefusedPorts() {
	filtersInUse.Lock()
	defer filtersInUse.Unlock()
	for _, f := range filters {
		if f.refused != nil {
			f.conn.FlushSet(f.refused)
			_ = f.conn.Flush()
		}
	}
}

// redirectPorts hands new connections to these ports of localhost to the proxy, with no listener for each.
// A range may cover the ports that the kernel picks for the sandbox's own servers, so those come first.
func redirectPorts(ranges []spec.PortRange) error {
	filtersInUse.Lock()
	defer filtersInUse.Unlock()
	if len(filters) == 0 {
		return errors.New("this sandbox can't redirect TCP")
	}
	number := func(port spec.Port) []byte { return binary.BigEndian.AppendUint16(nil, uint16(port)) }
	for _, f := range filters {
		chain := f.conn.AddChain(&nftables.Chain{
			Name: "ports", Table: f.table, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle,
		})
		f.conn.FlushChain(chain)
		add := func(rest ...expr.Any) {
			f.conn.AddRule(&nftables.Rule{Table: f.table, Chain: chain, Exprs: append(f.onLoopback(flagSYN), rest...)})
		}
		// The socket expression ends its rule if no socket would receive the packet.
		add(&expr.Socket{Key: expr.SocketKeyTransparent, Register: 1}, &expr.Verdict{Kind: expr.VerdictAccept})
		for _, r := range ranges {
			inRange := &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: number(r.First), ToData: number(r.Last)}
			add(append([]expr.Any{tcpField(destinationPortAt, 2), inRange}, f.toProxy()...)...)
		}
		if err := f.conn.Flush(); err != nil {
			return err
		}
	}
	return nil
}
