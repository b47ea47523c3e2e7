package sandbox

import (
	"context"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/ask"
	"github.com/lnk-sandbox/lnk/internal/calllog"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/proxy"
	"github.com/lnk-sandbox/lnk/spec"
)

// Approval says whether lnk may put a question to the user. By default it asks
// about tools' calls, pages and commands outside, and refuses an unlisted host at once.
type Approval string

// The settings of approval.
const (
	// ApprovalAsk also makes a call to an unlisted public host wait for the user.
	ApprovalAsk Approval = "ask"
	// ApprovalNever answers no to every question.
	ApprovalNever Approval = "never"
)

// Doors are the options of the ways out that are opened on purpose.
type Doors struct {
	Approval Approval
	// AskOnTerminal lets lnk ask on its controlling terminal, if none of the command's
	// streams can lead there. Otherwise questions wait for `lnk sandbox answer`.
	AskOnTerminal bool
	// Remember stores the grant of a host, for the answer "always". Nil leaves that answer out.
	Remember func(spec.Grant) error
	// Tools are the caller's own, served on the proxy at $LNK_TOOL_<NAME> with no
	// grant and no question. Each function is called once, at the first request.
	Tools map[string]func(*Sandbox) http.Handler

	// desk is the plan's, from checkDoors on.
	desk *ask.Desk
}

// checkDoors refuses what can't be served, and sets up the desk, which host mode has too.
func (p *plan) checkDoors() error {
	if p.Approval != "" && p.Approval != ApprovalAsk && p.Approval != ApprovalNever {
		return fault.New(fault.Usage, "%q is no setting of approval", p.Approval).Fix("use ask or never")
	}
	if policy := p.config.Policy; len(policy.Tools.Names)+len(policy.Browser.Hosts) > 0 {
		return fault.New(fault.CannotConfine, "this lnk serves no tools and opens no pages").Fix("leave [tools] and [browser] out")
	}
	log := calllog.NewWriter(p.home.State("logs"), p.Name)
	p.atEnd(func() { _ = log.Close() })
	p.desk = &ask.Desk{Sandbox: p.Name, Never: p.Approval == ApprovalNever, Log: log.Append, Announce: p.announcer(p.Notice)}
	if p.hasTerminalToItself() {
		p.desk.Prompt = ask.OnTerminal
	}
	control := p.desk.Control()
	maps.Copy(control, p.Control)
	p.Control = control
	return nil
}

// openDoors runs before the proxy is made, unless the sandbox has the host's network.
func (s *Sandbox) openDoors(config *proxy.Config, l *launch) error {
	p := s.plan
	if backend, ok := s.backend.(interface{ notice(string) }); ok {
		p.desk.Announce = p.announcer(backend.notice)
	}
	routes := map[string]func() http.Handler{}
	for name, build := range p.Tools {
		routes["/tools/"+name] = sync.OnceValue(func() http.Handler { return build(s) })
		l.env[toolVariable(name)] = l.proxyURL() + "/tools/" + name
	}
	config.Local = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route := routes[strings.TrimSuffix(r.URL.Path, "/")]; route != nil {
			route().ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	return nil
}

func toolVariable(name string) string {
	return "LNK_TOOL_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

// whileRunning returns a context that also ends with the sandbox.
func (s *Sandbox) whileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-s.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
