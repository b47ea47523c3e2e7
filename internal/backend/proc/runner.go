//go:build linux || darwin

package proc

import (
	"net/netip"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/internal/undo/recorder"
	"github.com/lnk-sandbox/lnk/spec"
)

// LandlockStage is the argument with which lnk-box is the runner of the Landlock back end.
const LandlockStage = "landlock"

// HostNetwork is the runner's argument when it is in the host's network namespace.
const HostNetwork = "--host-network"

// From the supervisor to the runner.
const (
	// OpCreate creates the sandbox whose config.json is in Dir. It carries the run's lock,
	// so that the run counts as live until the runner has cleaned up.
	OpCreate Op = "create"
	// OpProbe, in place of OpCreate, only tests the namespaces and the network.
	OpProbe Op = "probe"
	// OpListen and OpDial ask for sockets on the sandbox's loopback.
	OpListen Op = "listen"
	OpDial   Op = "dial"
	// OpRedirect replaces the Ranges of the sandbox's loopback that lead to the proxy. The Landlock back end
	// takes single Ports that way too, here and with OpCreate, and answers OpDial with a socket that is connected to Port.
	OpRedirect Op = "redirect"
	// OpRefusedPorts asks for the Ports of the sandbox's loopback that have refused a connection.
	// The runner sends it too, with those that are left at its end.
	OpRefusedPorts Op = "refused-ports"
	// OpWriteFiles replaces the files of FileSizes in the root. Its descriptor has their contents.
	OpWriteFiles Op = "write-files"
	// OpFlush is answered after every event that the file broker has so far.
	OpFlush Op = "flush"
	// OpCheckpoint ends the undo record with Mark, and begins the next.
	OpCheckpoint Op = "checkpoint"
	// OpAnswer says whether the checkout in the question with QuestionID is Approved.
	OpAnswer Op = "answer"
)

// From the runner to the supervisor. The container's runner first sends OpStarted, once its namespaces have proved usable.
const (
	// OpReady says that the mounts are in place, and carries Sockets. Its Failure, if
	// any, says why clients that ignore the proxy variables can't be served.
	OpReady Op = "ready"
	// OpReply answers the supervisor's requests, with descriptors, Ports or a Failure.
	OpReply Op = "reply"
	// OpEvent and OpQuestion come from the file broker.
	OpEvent    Op = "event"
	OpQuestion Op = "question"
	// OpConnection, in the Landlock back end, carries the far end of a connection for the proxy, and the address that was Dialed.
	OpConnection Op = "connection"
)

const (
	// OpSetUp, from the runner to the init, has a pid1.Plan as its Payload.
	OpSetUp Op = "set-up"
	// OpPrepare has the init get ready for commands, and answer with OpReady. Otherwise the first command does that.
	OpPrepare Op = "prepare"
	// OpListener, from the init to the runner, carries the seccomp listener and the Programs that [commands] allows.
	OpListener Op = "listener"
)

// RunnerFields are the fields of a Message that only Linux uses.
type RunnerFields struct {
	Dir string `json:",omitzero"`
	// PackagedCache is the cache of package packaged, if the sandbox gets those files.
	PackagedCache string `json:",omitzero"`
	// FirstPIDs are numbers at which the sandbox's pids could start, the best first.
	FirstPIDs []int            `json:",omitzero"`
	Broker    Broker           `json:",omitzero"`
	FileSizes map[string]int   `json:",omitzero"`
	Port      spec.Port        `json:",omitzero"`
	Ports     []spec.Port      `json:",omitzero"`
	Ranges    []spec.PortRange `json:",omitzero"`
	Dialed    netip.AddrPort   `json:",omitzero"`
	// Sockets says what each of the message's descriptors is for.
	Sockets    []Socket        `json:",omitzero"`
	Event      *event.Event    `json:",omitzero"`
	Question   *event.Question `json:",omitzero"`
	QuestionID int             `json:",omitzero"`
	Approved   bool            `json:",omitzero"`
	Mark       undo.Mark       `json:",omitzero"`
	Programs   []string        `json:",omitzero"`
	// Interruptible is the field of that name in a seccomp.Listener.
	Interruptible bool `json:",omitzero"`
}

// Broker has the settings of the file broker. None of them is a grant.
type Broker struct {
	// Off is set if there is no broker, so that only mounts protect the files.
	Off bool
	// Trace also reports each read and program start that fails because nothing grants the path.
	Trace bool
	// Ledger is the ledger's folder.
	Ledger string
	// StateFolders contain the persistent HOMEs.
	StateFolders []string
	// Undo is nil if no changes are recorded.
	Undo *recorder.Settings
}

// Socket is the purpose of one of the sandbox's listening sockets.
type Socket string

// The purposes.
const (
	ProxySocket       Socket = "proxy"
	TransparentSocket Socket = "transparent"
	DNSPacketSocket   Socket = "dns-udp"
	DNSStreamSocket   Socket = "dns-tcp"
)
