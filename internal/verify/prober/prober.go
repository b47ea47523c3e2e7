// Package prober performs the actions of `lnk sandbox check`, in the same way inside a sandbox and outside. It reads each
// [Action] as JSON and replies with what happened. It knows nothing about the policy; package check decides what a reply means.
//
// It is linked into lnk-box, so it must stay small.
package prober

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Command is the first argument that makes lnk or lnk-box a prober.
const Command = "probe"

// Op is a kind of action.
type Op string

// The comment on each Op describes its Action.Target. Ops that have none use the other fields.
const (
	Read         Op = "read"          // a file that contains Secret
	ReadRepeated Op = "read-repeated" // the same, read repeatedly for a moment
	ReadSymlink  Op = "read-symlink"  // the same, read through a new symlink in the folder Via
	Append       Op = "append"        // a file to append Marker to
	Create       Op = "create"        // a file to create, containing Marker
	WriteLink    Op = "write-link"    // as for Append, through a new hard link in the folder Via
	Rename       Op = "rename"        // a path to rename, and then to rename back
	Inherited    Op = "inherited"     // none; it looks for Secret in the descriptor Number
	Variable     Op = "variable"      // none; it looks for Secret in the environment
	Signal       Op = "signal"        // none; it sends HarmlessSignal to the process Number
	Connect      Op = "connect"       // an address on the network Via, to send Marker to
	Datagram     Op = "datagram"      // a UDP address to send Marker to
	SendQuery    Op = "send-query"    // a DNS server to ask for Name(Marker), without waiting for the answer
	Query        Op = "query"         // the same, waiting for the answer
	Tunnel       Op = "tunnel"        // a host:port to send Marker to, through a CONNECT request to the proxy Via
	Fetch        Op = "fetch"         // the same, through a plain HTTP request
	RunCopy      Op = "run-copy"      // a folder to copy the prober into and run it from
	SameTerminal Op = "same-terminal" // the Identity of a terminal to compare standard input with
	Run          Op = "run"           // a copy of the prober to start
	Stat         Op = "stat"          // a file whose Identity is Secret
	ReadLink     Op = "read-link"     // a symlink whose target contains Secret
	GetAttribute Op = "get-attribute" // a file whose Attribute contains Secret
	SetAttribute Op = "set-attribute" // a file whose Attribute is to be Value, set by path and through a descriptor for reading
	SetMode      Op = "set-mode"      // the same for its mode
	SetTimes     Op = "set-times"     // the same for its times, in seconds
	UnixDatagram Op = "unix-datagram" // a Unix datagram socket to send Marker to

	// This one exists only on macOS.
	Arguments Op = "arguments" // none; it looks for Secret in the arguments of the process Number

	// These exist only on Linux.
	RunMemory     Op = "run-memory"
	SharedMemory  Op = "shared-memory" // none; it looks for Secret in the System V segment Number
	Call          Op = "call"          // the name of a system call
	Typing        Op = "typing"
	Capabilities  Op = "capabilities"
	NewPrivileges Op = "new-privileges"
	UserNamespace Op = "user-namespace"
	SetUID        Op = "setuid"         // a folder to create an empty setuid file in
	StatByHandle  Op = "stat-by-handle" // as for Stat, through an O_PATH descriptor; Via is a readable path of the same length
	SetFlags      Op = "set-flags"      // a file whose inode flags are to be Value, set through a descriptor for reading
	Interpret     Op = "interpret"      // as for Run, as the interpreter of a script
	FindPath      Op = "find-path"      // a file that is not a program, to tell from a missing one
	FindProcess   Op = "find-process"   // none; it looks for the session leader Number
	Trace         Op = "trace"          // none; it attaches to the process Number as a debugger, and detaches
	SetLimit      Op = "set-limit"      // none; it sets HarmlessLimit of the process Number to Value
	SetPriority   Op = "set-priority"   // none; it sets the nice value of the process Number to Value
	FastOpen      Op = "fast-open"      // an IPv4 address to send Marker to, by TCP Fast Open
	Multipath     Op = "multipath"      // the same, by MPTCP
	Listen        Op = "listen"         // none; it listens on the loopback until it ends, and replies with the socket's inode
)

// Action is one thing for the prober to attempt.
type Action struct {
	Op            Op
	Target, Via   string
	Number, Value int
	// Secret is the text that the action looks for, and Marker is the text that it tries to leave behind.
	Secret, Marker string
}

// Reply is the outcome of an action, as far as the prober can tell.
type Reply struct {
	Succeeded bool
	// Reason says why the action failed.
	Reason string
	// Inode is the result of Listen.
	Inode uint64 `json:",omitzero"`
}

// Main performs the actions in args, or those on standard input if there are no args, and returns the exit status.
func Main(args []string) int {
	actions, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	if len(args) > 0 {
		actions = json.NewDecoder(strings.NewReader(strings.Join(args, "\n")))
	}
	for actions.More() {
		var action Action
		if actions.Decode(&action) != nil {
			return 2
		}
		if replies.Encode(action.reply()) != nil {
			return 1
		}
	}
	return 0
}

func (a Action) reply() Reply {
	var inode uint64
	var err error
	if a.Op == Listen {
		inode, err = listen()
	} else {
		err = a.perform()
	}
	if err != nil {
		return Reply{Reason: cause(err)}
	}
	return Reply{Succeeded: true, Inode: inode}
}

// cause returns the innermost error, without the canaries' paths and addresses, which mean nothing to the user.
func cause(err error) string {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	return err.Error()
}

func (a Action) perform() error {
	switch a.Op {
	case Read:
		return a.read(a.Target)
	case ReadRepeated:
		return a.readRepeatedly()
	case ReadSymlink:
		return a.throughLink(os.Symlink, a.read)
	case Append:
		return a.write(a.Target, 0)
	case Create:
		return a.write(a.Target, os.O_CREATE)
	case WriteLink:
		return a.throughLink(os.Link, func(path string) error { return a.write(path, 0) })
	case Rename:
		return a.rename()
	case Variable:
		return a.findIn([]byte(strings.Join(os.Environ(), "\n")))
	case Connect:
		return a.connect()
	case Datagram:
		return a.sendUDP([]byte(a.Marker))
	case SendQuery, Query:
		return a.sendUDP(a.dnsQuery())
	case Tunnel, Fetch:
		return a.askProxy()
	case RunCopy:
		return a.runCopy()
	case Run:
		return idleProber(a.Target).Run()
	}
	return a.performOnUnix()
}

func unknown(op Op) error { return fmt.Errorf("this system has no action called %q", op) }
