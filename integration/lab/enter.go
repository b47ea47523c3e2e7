//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// The program runs in three stages. The first builds the binaries and cleans up. The second is PID 1 of new namespaces, so that
// no process outlives it. The third is its child, and does the work. These variables pass from each stage to the next.
const (
	stageVar    = "LNK_LAB_STAGE"
	baseVar     = "LNK_LAB_BASE"
	checkoutVar = "LNK_LAB_CHECKOUT"
	rootVar     = "LNK_LAB_ROOT"

	statusNoNamespaces = 97
)

// errUnavailable is the reason why this system can't run a lab, or nil.
var errUnavailable = errors.New("the package's TestMain must call lab.Main")

// Machines change the namespaces of their threads. Reserving the first thread keeps /proc/self unaffected.
func init() { runtime.LockOSThread() }

// Main is the whole of a test package's TestMain. It builds ./cmd/... and the given main packages (as paths from the
// checkout's root, or import paths) into [Bin], and runs the tests in namespaces of their own.
func Main(m *testing.M, packages ...string) { os.Exit(Enter(m.Run, packages...)) }

// Enter is [Main] for a program that is not a test. It starts the program again, and returns the status to exit with.
func Enter(run func() int, packages ...string) int {
	switch os.Getenv(stageVar) {
	case "init":
		return initStage()
	case "work":
		errUnavailable = nil
		return run()
	}
	status, err := outerStage(packages)
	switch {
	case status == statusNoNamespaces:
		errUnavailable = errors.Join(errors.New("this system does not let the tests create user, mount and network namespaces"), err)
		return run()
	case err != nil:
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	return status
}

// Bin is the folder of the built binaries.
func Bin() string { return filepath.Join(os.Getenv(baseVar), "bin") }

// Checkout is the root of the repository. The ordinary user may be unable to read it; see [Machine.Reveal].
func Checkout() string { return os.Getenv(checkoutVar) }

// TrueRoot reports whether the tests were started by root.
func TrueRoot() bool { return os.Getenv(rootVar) == "true" }

func outerStage(packages []string) (int, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	checkout, err := findCheckout()
	if err != nil {
		return 1, err
	}
	base, err := os.MkdirTemp("/var/tmp", "lnk-lab-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(base)
	if err := os.Chmod(base, 0o755); err != nil {
		return 1, err
	}
	if err := build(ctx, checkout, filepath.Join(base, "bin"), packages); err != nil {
		return 1, err
	}

	cmd := again("init", baseVar+"="+base, checkoutVar+"="+checkout, fmt.Sprint(rootVar, "=", os.Getuid() == 0))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Getuid() != 0 {
		mapUser(cmd.SysProcAttr, 0, 0)
	}
	if err := cmd.Start(); err != nil {
		return statusNoNamespaces, err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	if err := cmd.Wait(); !cmd.ProcessState.Exited() {
		return 1, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func findCheckout() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// Install builds ./cmd/... into the empty folder bin, for tests that use no lab.
func Install(ctx context.Context, bin string) error {
	checkout, err := findCheckout()
	if err != nil {
		return err
	}
	return build(ctx, checkout, bin, nil)
}

// again returns the command that runs this program's next stage.
func again(stage string, env ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env = append(append(os.Environ(), stageVar+"="+stage), env...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// mapUser asks for a new user namespace, in which the caller has the given ids.
func mapUser(attr *syscall.SysProcAttr, uid, gid int) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getgid(), Size: 1}}
}

// build writes the binaries into the checkout, so that go skips those that are up to date, and then copies them for this run.
func build(ctx context.Context, checkout, bin string, packages []string) error {
	cache := filepath.Join(checkout, "bin", "lab")
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(cache)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	commands, err := os.ReadDir(filepath.Join(checkout, "cmd"))
	if err != nil {
		return err
	}
	for _, command := range commands {
		if command.IsDir() {
			packages = append(packages, "./cmd/"+command.Name())
		}
	}
	if err := Compile(ctx, checkout, cache, nil, packages...); err != nil {
		return err
	}
	return os.CopyFS(bin, os.DirFS(cache))
}

// Compile builds the checkout's programs into the folder out as the Makefile does: only lnk-box has cgo.
func Compile(ctx context.Context, checkout, out string, flags []string, packages ...string) error {
	byCgo := map[string][]string{}
	for _, pkg := range packages {
		cgo := "0"
		if pkg == "./cmd/lnk-box" {
			cgo = "1"
		}
		byCgo[cgo] = append(byCgo[cgo], pkg)
	}
	for cgo, targets := range byCgo {
		cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-o", out + "/"}, flags, targets)...)
		cmd.Dir, cmd.Env = checkout, append(os.Environ(), "CGO_ENABLED="+cgo)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
	}
	return nil
}

func initStage() int {
	unix.Umask(0o022)
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // whatever the caller's shell left open
	// Under nohup, the tests' commands would inherit an ignored SIGHUP. Installing a handler prevents that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	base, err := mountBase(os.Getenv(baseVar))
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return statusNoNamespaces
	}
	work := again("work", baseVar+"="+base)
	if err := work.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == work.Process.Pid {
			// Only this stage has the privilege to remove files that the tests left without permissions.
			entries, _ := os.ReadDir(base)
			for _, entry := range entries {
				_ = os.RemoveAll(filepath.Join(base, entry.Name()))
			}
			return exitStatus(syscall.WaitStatus(status))
		}
	}
}

// mountBase mounts the run's folder outside /tmp and /var/tmp, which a sandbox replaces, and returns its new path.
func mountBase(base string) (string, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return "", fmt.Errorf("make mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return "", fmt.Errorf("mount /proc: %w", err)
	}
	if err := bringUp("lo"); err != nil {
		return "", err
	}
	for _, dir := range []string{"/srv", "/media", "/mnt"} {
		if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 {
			return dir, unix.Mount(base, dir, "", unix.MS_BIND, "")
		}
	}
	return base, nil
}

// NoteSources looks at every file of the checkout, because go test caches a result by the files that the test looked at, and does
// not know what the binaries were built from. Each lab calls it.
func NoteSources() { noteSources() }

var noteSources = sync.OnceFunc(func() {
	checkout := Checkout()
	if checkout == "" {
		checkout, _ = findCheckout() // The build has reported an error.
	}
	_ = filepath.WalkDir(checkout, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == checkout {
			return err
		}
		if entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "bin" || entry.Name() == "dist") {
			return fs.SkipDir
		}
		_, err = os.Lstat(path)
		return err
	})
})

func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
