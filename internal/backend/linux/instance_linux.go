package linux

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/linux/cgroup"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/host/packaged"
	"github.com/lnk-sandbox/lnk/internal/undo"
	"github.com/lnk-sandbox/lnk/oci"
	"github.com/lnk-sandbox/lnk/spec"
)

// instance implements backend.Instance.
type instance struct {
	*runner
	notice  notice.Handler
	network backend.Network
	limits  cgroup.Limits
	group   *cgroup.Group // nil if there are no limits
	files   FileObserver
	// brokered is set for the Landlock back end, except in host mode.
	brokered *brokeredLoopback
	// questions maps the id of each open question of the broker's to the context.CancelFunc that withdraws it.
	questions sync.Map
}

// Create implements backend.Backend.
func (b Backend) Create(config *oci.Config, run backend.Run) (backend.Instance, error) {
	box := &instance{notice: run.Notice, files: b.Files}
	if err := box.create(b, config, run); err != nil {
		return nil, errors.Join(err, box.Close())
	}
	return box, nil
}

func (box *instance) create(b Backend, config *oci.Config, run backend.Run) (err error) {
	if err := config.CheckKeys("Linux", handledKeys); err != nil {
		return err
	}
	if err := checkDevices(config); err != nil {
		return err
	}
	if box.limits, err = limitsOf(config); err != nil {
		return err
	}
	if box.limits != (cgroup.Limits{}) {
		if box.group, err = cgroup.New(box.limits, filepath.Join(run.Dir, b.CgroupsFile)); err != nil {
			return err
		}
	}
	if box.runner, err = b.takeRunner(config.Policy.Network.Mode); err != nil {
		return err
	}
	run.WaitLast(box.stop)
	fields := proc.RunnerFields{Dir: run.Dir}
	if box.name == backend.Landlock {
		err = box.prepareLandlock(b, config, &fields)
	} else {
		err = box.prepareContainer(b, config, &fields)
	}
	if err != nil {
		return err
	}
	if fields.Broker.Trace {
		box.files.StartedTracing()
	}
	go box.receive(box.fromBroker)
	if config.Policy.Root.Packaged {
		fields.PackagedCache = packaged.CacheFile(b.Home)
	}
	// If a send fails, the runner has failed, and its own message says why.
	_ = box.control.Send(proc.Message{Op: proc.OpCreate, RunnerFields: fields, FDs: []int{int(run.Lock.Fd())}})
	ready, ok := box.awaitReady(config.Policy.Image, run.Cancelled)
	if !ok {
		return box.startError(io.EOF)
	}
	if ready.Failure != nil {
		box.notice.Printf(notice.PartlyEnforced, "%s", proxyAwareOnly(ready.Failure))
	}
	if box.brokered != nil {
		box.network = box.brokered.network()
	} else {
		box.network, err = box.adoptNetwork(ready)
	}
	if err != nil || len(config.Command()) > 0 {
		return err
	}
	// No main command is about to show whether the init works.
	_ = box.init.Send(proc.Message{Op: proc.OpPrepare})
	if _, err := box.init.Expect(proc.OpReady); err != nil {
		return box.startError(err)
	}
	return nil
}

// prepareContainer fills in the fields of the OpCreate, and tells the user if the sandbox is partial.
func (box *instance) prepareContainer(b Backend, config *oci.Config, fields *proc.RunnerFields) error {
	plan, err := landlock.For(config.Policy, landlock.ABI())
	if err != nil {
		return err
	}
	if len(plan.Gaps) > 0 && landlock.ABI() == 0 {
		box.notice.Printf(notice.PartlyEnforced, "this kernel offers no Landlock, so the sandbox is partial; `lnk sandbox show` lists the gaps")
	}
	settings, gaps, err := b.chooseBroker(config)
	if len(gaps) > 0 {
		box.notice.Printf(notice.PartlyEnforced, "there is no file broker here, so the sandbox is partial; `lnk sandbox show` lists the gaps")
	}
	fields.Broker, fields.FirstPIDs = settings, firstPIDs(box.process.pid)
	return err
}

func (box *instance) prepareLandlock(b Backend, config *oci.Config, fields *proc.RunnerFields) error {
	if err := box.refuseForLandlock(config); err != nil {
		return err
	}
	if why := box.fallback(); why != "" {
		box.notice.Printf(notice.OtherBackend, "%s", why)
	}
	if fields.Broker = b.brokerSettings(); config.Policy.Network.Mode != spec.NetworkHost {
		box.brokered = newBrokeredLoopback(box.runner)
		fields.Ports = box.brokered.ports()
	}
	return nil
}

// awaitReady returns the runner's first reply. It kills a runner that is copying an image for a start that is cancelled.
func (box *instance) awaitReady(image oci.ImagePolicy, cancelled <-chan struct{}) (ready proc.Message, ok bool) {
	if !image.Writable || image.BuildStep {
		cancelled = nil
	}
	select {
	case ready, ok = <-box.replies:
	case <-cancelled:
		box.process.kill()
	}
	return ready, ok
}

func (box *instance) fromBroker(m proc.Message) {
	switch {
	case m.Op == proc.OpConnection:
		box.brokered.deliver(m)
	case m.Event != nil:
		box.files.Record(*m.Event)
	case m.Question == nil:
	case len(m.Question.Changes) == 0: // The broker withdraws the question.
		value, _ := box.questions.Load(m.Question.ID)
		if withdraw, ok := value.(context.CancelFunc); ok {
			withdraw()
		}
	default:
		ctx, withdraw := context.WithCancel(context.Background())
		box.questions.Store(m.Question.ID, withdraw)
		go func() {
			defer box.questions.Delete(m.Question.ID)
			defer withdraw()
			answer := proc.RunnerFields{QuestionID: m.Question.ID, Approved: box.files.ApproveCheckout(ctx, *m.Question) == nil}
			_ = box.control.Send(proc.Message{Op: proc.OpAnswer, RunnerFields: answer})
		}()
	}
}

func (box *instance) Network() backend.Network { return box.network }

func (*instance) FilePath(name string) string { return name }

func (box *instance) WriteFiles(contents map[string]string) error {
	message, err := proc.FilesMessage(contents)
	if err != nil {
		return err
	}
	defer proc.CloseFDs(message.FDs)
	_, err = box.exchange(message)
	return err
}

func (box *instance) FlushEvents() {
	_, _ = box.request(proc.OpFlush, proc.RunnerFields{})
	box.reportLimits()
}

// FollowsPaths implements backend.PathFollower. The Landlock back end has no mounts.
func (box *instance) FollowsPaths() bool { return box.name == backend.Landlock }

// Checkpoint implements backend.Checkpointer.
func (box *instance) Checkpoint(mark undo.Mark) error {
	_, err := box.request(proc.OpCheckpoint, proc.RunnerFields{Mark: mark})
	return err
}

func (box *instance) Terminate() { _ = box.init.Send(proc.Message{Op: proc.OpTerminate}) }

// Kill goes through the runner, which works whatever state the init is in.
func (box *instance) Kill() { box.control.HangUp() }

func (box *instance) Ended() <-chan struct{} { return box.ended }

func (box *instance) Close() error {
	if box.runner != nil {
		box.Kill()
		box.receive(box.fromBroker)
	}
	box.network.Close()
	if box.reportLimits(); box.group != nil {
		box.group.Close()
	}
	return nil
}

func (box *instance) reportLimits() {
	if box.group == nil {
		return
	}
	events := box.group.NewEvents()
	if events.MemoryKills > 0 {
		box.notice.Printf(notice.LimitReached, "the sandbox ran out of memory under --memory %s, and the kernel killed %d of its processes",
			spec.Bytes(box.limits.Memory), events.MemoryKills)
	}
	if events.RefusedForks > 0 {
		box.notice.Printf(notice.LimitReached, "the sandbox reached --pids %d, and could not start every process or thread", box.limits.Pids)
	}
}
