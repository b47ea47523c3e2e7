package backend

// Report says how fully a back end would enforce a config.
type Report struct {
	// Backend is the one that would be used. Fallback says why, with the remedy, if that is not the first choice and was not asked for.
	Backend  Name
	Fallback string
	// Gaps are the parts of the policy that this machine can't enforce.
	Gaps []Gap
	// KnownGaps are the limits that such a policy has on any machine.
	KnownGaps []Gap
}

// Gap is something that a sandbox can do although no grant allows it, or can't do although one does.
// Its JSON form is its text.
type Gap struct {
	ID   GapID
	Text string
}

func (g Gap) String() string { return g.Text }

// MarshalText implements encoding.TextMarshaler.
func (g Gap) MarshalText() ([]byte, error) { return []byte(g.Text), nil }

// Texts returns the text of each gap.
func Texts(gaps []Gap) (texts []string) {
	for _, gap := range gaps {
		texts = append(texts, gap.Text)
	}
	return texts
}

// GapID is the stable name of a gap.
type GapID string

// The gaps that let something through on Linux. docs/security.md explains them, and `lnk sandbox check` probes them.
const (
	GapUnlistedCode     GapID = "unlisted-code"
	GapHostNetwork      GapID = "host-network"
	GapGrantedSocket    GapID = "socket-in-granted-folder"
	GapWritableInput    GapID = "writable-input"
	GapAbstractSocket   GapID = "abstract-socket"
	GapNewProtectedFile GapID = "new-protected-file"
	GapNestedRepository GapID = "nested-repository"
	GapReplacedPath     GapID = "replaced-path"
	GapPathsExist       GapID = "paths-exist"
)

// GapsWithoutBroker are the gaps that a sandbox has where there is no file broker.
var GapsWithoutBroker = []GapID{GapNewProtectedFile, GapNestedRepository, GapReplacedPath}

// The other gaps. Package macos has further ones.
const (
	GapUnconfined     GapID = "unconfined"
	GapCannotStart    GapID = "cannot-start"
	GapNoRename       GapID = "no-rename-across-folders"
	GapProxyAwareOnly GapID = "proxy-aware-clients-only"
	GapKernelUnknown  GapID = "kernel-unknown"
	GapDeviceDriver   GapID = "device-driver"
	GapOnlyTCP        GapID = "only-tcp-servers"
	GapNewProgram     GapID = "new-program"
	GapMacOnlyKey     GapID = "mac-only-key"
)

// HostNetwork is the gap of every policy in host mode.
var HostNetwork = Gap{
	GapHostNetwork,
	"host mode opens this machine's network as it is, its loopback and LAN too: nothing filters or logs it, and `lnk sandbox stop` can't cut it",
}
