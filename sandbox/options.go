package sandbox

import (
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/supervisor"
	"github.com/lnk-sandbox/lnk/internal/supervisor/events"
	"github.com/lnk-sandbox/lnk/internal/supervisor/plan"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/spec"
)

// Options describe one sandbox. Only Spec, or Bundle, grants anything.
type Options struct {
	// Spec is the policy. Its relative paths start at Project. With the mode spec.FullAccess
	// there is no sandbox, and the proxy variables are set but not enforced.
	Spec spec.Spec
	// Bundle, if set, is a folder whose config.json runs as it is, in place of Spec, Project, Dir, Args and Home.
	Bundle string
	// Project defaults to the root of the repository that contains Dir, or else to Dir.
	Project string
	// Dir is where the command starts. The default is the current folder.
	Dir  string
	Args []string
	// NoEntrypoint runs Args themselves on an image, without its Entrypoint and Cmd.
	NoEntrypoint bool
	// SkipImageEnv names variables that the sandbox does not take from its image.
	SkipImageEnv []string
	// Name identifies the sandbox in `lnk sandbox list` and in the log. The default is the project's name.
	Name string

	// Home is the command's HOME, which is created if it is missing. By default the mode
	// spec.WorkspaceWrite has a persistent HOME for each project, and other sandboxes get a temporary one.
	Home string
	// Own lists the folders under ~/Link/Agents that Spec may grant. No other part of lnk's state is ever visible.
	Own []string
	// PolicyFiles stay read-only, whatever is granted.
	PolicyFiles []string
	// Untrusted is the Origin.Source of the grants that came from a repository. A write among them opens no protected path.
	Untrusted string
	// SkipRestrictions runs Spec as it is. Otherwise the hidden paths, protected paths, read-only
	// mode and limits of the project's sandbox.toml and of the user's defaults are added to it.
	SkipRestrictions bool
	// Env adds variables that are not grants, and so stay out of config.json.
	Env map[string]string

	// The standard streams are as in os/exec. In place of a terminal the command
	// gets a pty of its own, and this process follows its job control. No Read of Stdin
	// begins after Wait, but one that blocks is interrupted only if Stdin has SetReadDeadline.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Pipes are further descriptors for the command of a Linux sandbox: up to 32 pipes, by numbers from 3 to 255.
	Pipes map[int]*os.File
	// Notice receives lnk's own messages for the user, one sentence at a time. They
	// may contain names that the sandbox chose. If it is nil, they are dropped.
	Notice func(Notice)
	// OnRefusal, if set, receives each refused connection and file as it happens, one at a time and before Wait returns.
	// It may print on the main command's terminal. The sandbox does not wait for it, so a slow one misses some of a flood.
	OnRefusal func(Refusal)
	// BlindAdvice keeps refusals and WhyPath from revealing what this machine has at a path that is not granted. Set it if a model
	// reads them. A flag that they name may then be for a path that does not exist. Trace still reports only the paths that exist.
	BlindAdvice bool

	// Idle, if set, ends the sandbox once no command from Exec has run for that long.
	Idle time.Duration
	// Trace adds to Result.Files the reads and program starts that fail for lack
	// of a grant. It slows the command down, and needs the file broker of Linux.
	Trace bool
	// Undo says whether the sandbox's changes to files are recorded, so that `lnk sandbox undo` can take them back.
	Undo UndoMode
	// Backend chooses between the back ends of Linux. By default the variable LNK_BACKEND does, and without that it is [BackendAuto].
	Backend Backend
	// OS is the system to Render or Inspect for. The default is this one.
	OS spec.OS

	// Approval says what lnk may ask the user.
	Approval Approval
	// AskOnTerminal lets lnk ask on its controlling terminal, if none of the command's
	// streams can reach that. Otherwise questions wait for `lnk sandbox answer`.
	AskOnTerminal bool
	// Remember stores the grant of a host, for the answer "always". If it is nil, that answer is not offered.
	Remember func(spec.Grant) error
	// OpenHost, if set, decides in the user's place whether a public host that is not granted is opened for the rest of the run.
	OpenHost func(spec.Grant) bool
	// Tools are the caller's own MCP servers. The proxy serves each at $LNK_TOOL_<NAME>, with
	// no grant and no approval. Each function is called once, at the first request.
	// A handler that is also an io.Closer is closed when the sandbox has ended, before Wait returns.
	Tools map[string]func(*Sandbox) http.Handler

	// The rest are for lnk's own commands. Control adds operations to the run's control socket, and OpenedProject saves
	// identifying Project a second time. With SkipRestrictions, Restrictions bind later changes,
	// and Resolution finds those that are added later. Agent names the sandbox's agent.
	Control       map[string]runs.Handler
	OpenedProject *policy.Project
	Restrictions  policy.Restrictions
	Resolution    *policy.Resolution
	Agent         string
	UndoLabels    UndoLabels
	// TrustedDockerfile is what the project's trust covers, for a Spec that was resolved elsewhere.
	TrustedDockerfile plan.TrustedDockerfile
	// BuildStep, if set, runs Args as one step of an image's build. Project then only decides the hosts of profiles.
	BuildStep *plan.BuildStep

	// checkImages is set by Inspect alone, since what is only rendered may be for another runtime.
	checkImages func() error
}

// Backend names the code that confines a sandbox.
type Backend = backend.Name

// The back ends that can be asked for. A [Report] may also name "seatbelt", or "none" if there is no sandbox.
const (
	// BackendAuto is BackendContainer, or BackendLandlock on a machine that gives lnk no namespaces.
	BackendAuto      = backend.Auto
	BackendContainer = backend.Container
	BackendLandlock  = backend.Landlock
)

// Notice is a message of lnk's own. Its String method gives the sentence for the user. Its field ID is a stable
// name, such as "host-network", and its field Flag, if set, is the flag that would resolve the matter.
type Notice = notice.Notice

// Approval says what lnk may ask the user. By default it asks about calls to tools, pages to open
// and commands to run outside, and refuses at once a host that is not granted.
type Approval = policy.Approval

// The settings of Approval.
const (
	// ApprovalAsk also makes a connection to a public host that is not granted wait for the user.
	ApprovalAsk = policy.ApprovalAsk
	// ApprovalNever answers no to every request.
	ApprovalNever = policy.ApprovalNever
)

func (o *Options) stdio() supervisor.Stdio {
	return supervisor.Stdio{In: o.Stdin, Out: o.Stdout, Err: o.Stderr, Pipes: o.Pipes}
}

// supervisorOptions translates the options. The function box is called only while the sandbox runs.
func (o *Options) supervisorOptions(box func() *Sandbox) supervisor.Options {
	tools := map[string]func() http.Handler{}
	for name, build := range o.Tools {
		tools[name] = sync.OnceValue(func() http.Handler {
			s := box()
			return s.tools.add(build(s))
		})
	}
	var onRefusal func(events.Refusal)
	if o.OnRefusal != nil {
		onRefusal = func(r events.Refusal) { o.OnRefusal(refusalOf(r)) }
	}
	return supervisor.Options{
		Backend: o.Backend, OnRefusal: onRefusal, Idle: o.Idle, Env: o.Env, Trace: o.Trace, Control: o.Control, Tools: tools,
		AskAboutHosts: o.Approval == ApprovalAsk, NeverAsk: o.Approval == ApprovalNever,
		AskOnTerminal: o.AskOnTerminal && !o.stdio().CanReachTerminal(), Remember: o.Remember, DecideHost: o.OpenHost,
	}
}
