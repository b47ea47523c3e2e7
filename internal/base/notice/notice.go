// Package notice defines the messages that lnk itself shows the user about a sandbox, other than errors.
// A caller that treats one kind of notice differently looks at its ID, and never at its text.
package notice

import "fmt"

// Notice is one sentence for the user. It may contain names that a sandbox chose, so sanitize it before printing.
type Notice struct {
	ID   ID
	Text string
	// Flag, if set, is the flag with its value that would resolve the matter, such as "--read /data".
	// It may have several flags, but no other words, since callers put it into commands.
	Flag string
}

// ID is a stable name for a kind of notice.
type ID string

// The notices about a policy, and about what it means on this machine.
const (
	Policy           ID = "policy"
	Survey           ID = "survey"
	DirNotGranted    ID = "dir-not-granted"
	ProjectReplaced  ID = "project-replaced"
	WritableBundle   ID = "writable-bundle"
	PullingImage     ID = "pulling-image"
	PortTaken        ID = "port-taken"
	BuildingImage    ID = "building-image"
	PartlyEnforced   ID = "partly-enforced"
	OtherBackend     ID = "other-backend"
	Unconfined       ID = "unconfined"
	HostNetwork      ID = "host-network"
	NetworkStopped   ID = "network-stopped"
	WeakSecret       ID = "weak-secret"
	PersistentHome   ID = "persistent-home"
	CleanUpProblem   ID = "clean-up-problem"
	ApprovalNotSaved ID = "approval-not-saved"
	TakingSnapshot   ID = "taking-snapshot"
	Shell            ID = "shell"
)

// The notices about what happened while a sandbox ran.
const (
	ApprovalWaiting   ID = "approval-waiting"
	CheckoutWaiting   ID = "checkout-waiting"
	LoginPortClosed   ID = "login-port-closed"
	ServerShutDown    ID = "server-shut-down"
	TrafficChanged    ID = "traffic-changed"
	LimitReached      ID = "limit-reached"
	LeftoverProcesses ID = "leftover-processes"
	InputDropped      ID = "input-dropped"
	SandboxEnded      ID = "sandbox-ended"
	CallRefused       ID = "call-refused"
	FileRefused       ID = "file-refused"
	PathReplaced      ID = "path-replaced"
	NotSaved          ID = "not-saved"
	OtherProject      ID = "other-project"
	RunSummary        ID = "run-summary"
)

// String returns the whole sentence, with the flag to add.
func (n Notice) String() string {
	if n.Flag == "" {
		return n.Text
	}
	return n.Text + ", add " + n.Flag
}

// Handler receives notices. A nil Handler drops them.
type Handler func(Notice)

// Send passes on a notice.
func (h Handler) Send(n Notice) {
	if h != nil {
		h(n)
	}
}

// Printf passes on a notice with formatted text.
func (h Handler) Printf(id ID, format string, args ...any) {
	h.Send(Notice{ID: id, Text: fmt.Sprintf(format, args...)})
}

// As returns a function that passes on each text as a notice of one kind.
func (h Handler) As(id ID) func(string) {
	return func(text string) { h.Send(Notice{ID: id, Text: text}) }
}

// ToText returns a Handler that passes each notice to show as a sentence.
func ToText(show func(string)) Handler {
	return func(n Notice) { show(n.String()) }
}
