//go:build linux

package pid1

import (
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/oci"
)

// Plan is all that the init takes from config.json. The runner works it out while libcontainer
// starts, which takes that work off the path of a start. Under another runtime the init does.
type Plan struct {
	UID uint32
	// Image says whether the root is writable, and whether the init has a build step's capability.
	Image oci.ImagePolicy
	// Args and Dir are those of the main command, if there is one. Env is for every command.
	Args    []proc.Text
	Dir     string
	Env     []string
	Timeout time.Duration
	// Filters apply to the init and to the commands.
	Filters  []seccomp.Filter
	Landlock landlock.Plan
	Commands []string
	Sockets  []string
	// Traps and FreeAreas are set if there is a file broker.
	Traps     seccomp.Filter
	FreeAreas []string
	// View is set for the Landlock back end, where programs may start only from the host's paths in Runnable.
	View     *view.Table `json:",omitzero"`
	Runnable []string    `json:",omitzero"`
}

// NewPlan returns the plan for a config in a container.
func NewPlan(config *oci.Config, settings proc.Broker) (Plan, error) {
	rights, err := landlock.For(config.Policy, landlock.ABI())
	if err != nil {
		return Plan{}, err
	}
	p, err := newPlan(config, rights, !settings.Off)
	if err == nil && !settings.Off {
		fileRules := rules.New(config)
		p.FreeAreas = fileRules.FreeAreas()
		p.Traps, err = seccomp.CompileTraps(broker.Traps(broker.ModeOf(config, fileRules, rights, settings.Trace)))
	}
	return p, err
}

// NewPlanForView returns the plan for a config in the Landlock back end.
func NewPlanForView(config *oci.Config, rights landlock.Plan, table view.Table, runnable view.Runnable, traps seccomp.Filter) (Plan, error) {
	p, err := newPlan(config, rights, true)
	p.Traps, p.View, p.Runnable = traps, new(table.WithoutFiles()), runnable.Paths
	return p, err
}

func newPlan(config *oci.Config, rights landlock.Plan, hasBroker bool) (p Plan, err error) {
	if config.Runtime.Process == nil {
		return p, errors.New("config.json has no process")
	}
	policy := config.Policy
	p = Plan{
		Args: proc.Convert[proc.Text](config.Command()), Dir: config.Runtime.Process.Cwd, Env: config.Runtime.Process.Env,
		Timeout: time.Duration(policy.Limits.Timeout), Sockets: policy.Files.Sockets, Image: policy.Image,
	}
	for _, command := range policy.Commands.Allow {
		p.Commands = append(p.Commands, string(command))
	}
	p.Landlock = rights
	p.Landlock.Gaps, p.Landlock.GapsWithoutBroker = nil, nil // They are for the supervisor's report.
	denied := [][]specs.LinuxSyscall{config.CommandSeccomp()}
	// In a writable root, and for root inside, a file of the sandbox's own may be setuid. Only the broker can tell those apart.
	if p.UID, _ = config.UserInside(); p.UID == 0 && (!hasBroker || !p.Image.Writable && !p.Image.AsRoot) {
		denied = append(denied, config.SetIDSeccomp(hasBroker))
	}
	for _, rules := range denied {
		filter, err := seccomp.Compile(rules)
		if err != nil {
			return p, err
		}
		p.Filters = append(p.Filters, filter)
	}
	return p, nil
}

// readPlan reads config.json through its read-only mount.
func readPlan() (Plan, error) {
	text, err := os.ReadFile(oci.ConfigPath)
	if err != nil {
		return Plan{}, err
	}
	config, err := oci.Decode(text)
	if err != nil {
		return Plan{}, err
	}
	return NewPlan(config, proc.Broker{Off: true})
}

// SendTo sends the plan to an init.
func (p Plan) SendTo(init *proc.Conn) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return init.Send(proc.Message{Op: proc.OpSetUp, Payload: text})
}

func receivePlan(runner *proc.Conn) (p Plan, err error) {
	// While there is time, encoding/json builds its caches for these types.
	_, _ = json.Marshal(Plan{})
	_, _ = json.Marshal(proc.Message{})
	m, err := runner.Expect(proc.OpSetUp)
	if err == nil {
		err = json.Unmarshal(m.Payload, &p)
	}
	return p, err
}
