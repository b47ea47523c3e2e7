// Package doctor implements `lnk doctor`. It tests each thing that lnk needs from a machine, mostly by starting real sandboxes,
// and reports the remedy for whatever is missing.
package doctor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/host"
	"github.com/lnk-sandbox/lnk/internal/supervisor/runs"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

// Verdict is the outcome of one check.
type Verdict string

// Limited means that sandboxes run, but some policies are partial or refused.
const (
	OK      Verdict = "ok"
	Limited Verdict = "limited"
	Failed  Verdict = "FAILED"
)

// Check is the result of one test. Unless the verdict is OK, Detail includes the remedy.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// Report is OK unless a check has Failed.
type Report struct {
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
}

type test struct {
	name string
	// onError is the verdict if run fails.
	onError Verdict
	run     func(context.Context) (detail string, err error)
}

// Examine runs the tests in order, and stops at the first that fails, because the later ones would repeat its error.
func Examine(ctx context.Context) Report {
	report := Report{OK: true}
	for _, t := range []test{
		{"state", Failed, testState},
		{"way out", Limited, testNotStopped},
		{"confinement", Failed, testLayers(false)},
		{"back end", Limited, testBackend},
		{"every layer", Limited, testLayers(true)},
		{"a sandbox", Failed, testRun(spec.Spec{Commands: anyProgram()}, "ran a shell in one")},
		{"file broker", Limited, testFileBroker},
		{"[commands]", Limited, testRun(spec.Spec{}, "a list of programs is enforced")},
		{"[limits]", Limited, testRun(spec.Spec{Commands: anyProgram(), Limits: spec.Limits{Memory: 1 << 30, Pids: 100, CPUs: 1}}, "memory, pids and cpus are enforced")},
	} {
		if t.name == "file broker" && host.OS() != spec.Linux {
			continue // On macOS, the Seatbelt profile enforces the rules for files.
		}
		check := Check{Name: t.name, Verdict: OK}
		var err error
		if check.Detail, err = t.run(ctx); err != nil {
			check.Verdict, check.Detail = t.onError, err.Error()
		}
		report.Checks = append(report.Checks, check)
		if report.OK = check.Verdict != Failed; !report.OK {
			break
		}
	}
	return report
}

func anyProgram() spec.Commands { return spec.Commands{Allow: []spec.Command{spec.AnyCommand}} }

func testState(context.Context) (string, error) {
	home, err := store.Find()
	if err != nil {
		return "", err
	}
	if _, err := host.ReadMachine(home); err != nil {
		return "", err
	}
	run, err := runs.Create(home)
	if err != nil {
		return "", fmt.Errorf("%w; make sure that your home folder is writable and has free space", err)
	}
	return home.State() + " is writable", run.Close()
}

func testNotStopped(context.Context) (string, error) {
	home, err := store.Find()
	if err != nil {
		return "", err
	}
	stopped, err := runs.Stopped(home)
	if err == nil && stopped {
		err = errors.New("the network of every sandbox is stopped; `lnk sandbox resume` opens it again")
	}
	return "not stopped", err
}

func inspect(asked sandbox.Backend) (sandbox.Report, error) {
	return sandbox.Inspect(sandbox.Options{Spec: spec.Spec{Commands: anyProgram()}, Dir: "/", SkipRestrictions: true, Backend: asked})
}

// testBackend names the back end. For a fallback it returns the whole remedy, which is in the container back end's refusal.
func testBackend(context.Context) (string, error) {
	report, err := inspect("")
	if err != nil || report.Fallback == "" {
		return string(report.Backend), err
	}
	if _, err := inspect(sandbox.BackendContainer); err != nil {
		return "", fmt.Errorf("%s, which has gaps and runs no image, since %w", report.Backend, err)
	}
	return string(sandbox.BackendContainer), nil
}

func testLayers(all bool) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		report, err := inspect("")
		switch {
		case err != nil || !all:
			return "this system supports sandboxes", err
		case report.Backend == sandbox.BackendLandlock:
			return "", fmt.Errorf("sandboxes run as partial, which the container back end would fix:\n  - %s", strings.Join(backend.Texts(report.Gaps), "\n  - "))
		case len(report.Gaps) > 0:
			return "", fmt.Errorf("sandboxes run as partial, which a newer system may fix:\n  - %s", strings.Join(backend.Texts(report.Gaps), "\n  - "))
		}
		return "enforcement is full", nil
	}
}

func testRun(policy spec.Spec, success string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		var output bytes.Buffer
		box, err := sandbox.Start(ctx, sandbox.Options{
			SkipRestrictions: true,
			Spec:             policy, Name: "doctor", Dir: "/", Args: []string{"/bin/sh", "-c", "echo ok"}, Stdout: &output, Stderr: &output,
		})
		if err != nil {
			return "", err
		}
		result, err := box.Wait()
		if err == nil && (result.Status != 0 || output.String() != "ok\n") {
			err = fmt.Errorf("a shell in a sandbox exited with %d and printed %q; please report this", result.Status, output.String())
		}
		return success, err
	}
}

// testFileBroker has a sandbox create an ordinary file and a protected one, which only the file broker can tell apart.
func testFileBroker(ctx context.Context) (string, error) {
	home, err := store.Find()
	if err != nil {
		return "", err
	}
	// This avoids TMPDIR, because no other test depends on it.
	dir, err := os.MkdirTemp(abspath.Follow("/tmp"), ".lnk-doctor-")
	if err != nil {
		return "", fmt.Errorf("it was not tested, since no temporary folder could be made: %w", err)
	}
	defer host.ForgetWritable(home, dir)
	defer os.RemoveAll(dir)
	o := sandbox.Options{
		SkipRestrictions: true,
		Spec:             spec.Spec{Commands: anyProgram(), Files: spec.Files{Write: []spec.Path{spec.Path(dir)}}},
		Undo:             sandbox.UndoOff,
		Name:             "doctor", Dir: dir, Args: []string{"/bin/sh", "-c", "echo > plain; echo > .envrc"},
	}
	report, err := sandbox.Inspect(o)
	if err != nil {
		return "", err
	}
	if gaps := slices.DeleteFunc(report.Gaps, func(gap sandbox.Gap) bool { return !slices.Contains(backend.GapsWithoutBroker, gap.ID) }); len(gaps) > 0 {
		return "", fmt.Errorf("it can't run, and machine.toml accepts these gaps:\n  - %s", strings.Join(backend.Texts(gaps), "\n  - "))
	}
	box, err := sandbox.Start(ctx, o)
	if err == nil {
		_, err = box.Wait()
	}
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(dir, "plain")); err != nil {
		return "", errors.New("a sandbox could not write a folder that it was granted; please report this")
	}
	if _, err := os.Stat(filepath.Join(dir, ".envrc")); err == nil {
		return "", errors.New("a sandbox made a protected file; please report this")
	}
	return "it made an ordinary file, and refused a protected one", nil
}
