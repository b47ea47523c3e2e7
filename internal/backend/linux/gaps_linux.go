package linux

import (
	"io"
	"os"
	"slices"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/backend/broker"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/ledger"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock"
	"github.com/lnk-sandbox/lnk/internal/backend/proc"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/oci"
)

// testKernel tests what this kernel offers, and starts a runner to test the namespaces and the network.
func (b Backend) testKernel(config *oci.Config) (report backend.Report, err error) {
	r, err := startRunner(b.Asked, b.Home, config.Policy.Network.Mode)
	if err != nil {
		return report, err
	}
	_ = r.control.Send(proc.Message{Op: proc.OpProbe})
	r.stop()
	ready, ok := <-r.replies
	if report.Backend, report.Fallback = r.name, r.fallback(); !ok {
		return report, r.startError(io.EOF)
	}
	if r.name == backend.Landlock {
		report.Gaps = landlockGaps(config)
		return report, r.refuseForLandlock(config)
	}
	plan, err := landlock.For(config.Policy, landlock.ABI())
	if err != nil {
		return report, err
	}
	settings, fileGaps, err := b.chooseBroker(config)
	if err != nil {
		return report, err
	}
	if report.Gaps = slices.Concat(plan.Gaps, fileGaps); settings.Off {
		report.Gaps = append(report.Gaps, plan.GapsWithoutBroker...)
	}
	if ready.Failure != nil {
		report.Gaps = append(report.Gaps, proxyAwareOnly(ready.Failure))
	}
	return report, nil
}

func proxyAwareOnly(cause error) backend.Gap {
	const text = "only clients that obey HTTPS_PROXY reach the network, since the kernel's nftables tproxy is unavailable: "
	return backend.Gap{ID: backend.GapProxyAwareOnly, Text: text + cause.Error()}
}

// CanHaveBroker reports whether the file broker can run here.
func CanHaveBroker() bool { return seccomp.CanListen() == nil }

// chooseBroker returns the file broker's settings. Where there can be no broker, it returns
// the gaps that this leaves, or refuses the policy unless machine.toml accepts them.
func (b Backend) chooseBroker(config *oci.Config) (proc.Broker, []backend.Gap, error) {
	cause, off := seccomp.CanListen(), proc.Broker{Off: true}
	if cause == nil {
		return b.brokerSettings(), nil, nil
	}
	if image := config.Policy.Image; image.Writable || image.AsRoot {
		return off, nil, fault.New(fault.CannotConfine, "a writable root, and root inside, need the file broker, and %w", cause).
			Fix("run lnk where it can have a seccomp listener, or use an image that was built elsewhere")
	}
	if !broker.IsNeeded(config) {
		return off, nil, nil
	}
	if _, err := os.Lstat(oci.InitPath); err == nil {
		return off, nil, fault.New(fault.CannotConfine, "this is a sandbox of lnk's, in which lnk can't make another").Fix("run lnk outside")
	}
	if files := config.Policy.Files; len(files.HidePatterns)+len(files.ProtectPatterns) > 0 {
		return off, nil, fault.New(fault.CannotConfine, "a pattern in hide or protect needs the file broker, and %w", cause).
			Fix("name each path, or run lnk where it can have a seccomp listener")
	}
	machine, err := host.ReadMachine(b.Home)
	if err != nil {
		return off, nil, err
	}
	if !machine.WithoutFileBroker {
		return off, nil, fault.New(fault.CannotConfine, "a writable or hidden path needs the file broker, and %w", cause).
			Fix("use --mode read-only, or put `without_file_broker = true` in %s, which accepts the gaps %s, %s and %s",
				b.Home.State("machine.toml"), backend.GapNestedRepository, backend.GapNewProtectedFile, backend.GapReplacedPath)
	}
	because := ": there is no file broker, since " + cause.Error()
	return off, []backend.Gap{
		{ID: backend.GapNewProtectedFile, Text: "a protected file that does not exist yet can be created" + because},
		{ID: backend.GapNestedRepository, Text: "a repository that is new, or nested in a writable folder, is not protected" + because},
		{ID: backend.GapReplacedPath, Text: "a hidden or protected path that you replace from outside is open from then on" + because},
	}, nil
}

func (b Backend) brokerSettings() proc.Broker {
	return proc.Broker{Trace: b.Trace, Ledger: b.Home.State(ledger.FolderName), StateFolders: b.stateFolders(), Undo: b.Undo}
}

// stateFolders returns the folders that contain persistent HOMEs.
func (b Backend) stateFolders() []string {
	var folders []string
	for _, dir := range []string{b.Home.State(), b.Home.Agents(), b.Home.Sandboxes()} {
		if real, err := host.RealPath(dir); err == nil {
			folders = append(folders, real)
		}
	}
	return folders
}
