//go:build linux

// Package confine is the last step before the command: a process that gives up
// all that the command may not have, and then becomes it.
package confine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/box/seccomp"
	"github.com/lnk-sandbox/lnk/internal/fault"
	"github.com/lnk-sandbox/lnk/internal/wire"
	"github.com/lnk-sandbox/lnk/oci"
)

const initFD = 3

// ReadConfig reads the policy in force, through its read-only mount.
func ReadConfig() (*oci.Config, error) {
	text, err := os.ReadFile(oci.ConfigPath)
	if err != nil {
		return nil, err
	}
	config, err := oci.Decode(text)
	if err == nil && (config.Runtime.Process == nil || config.Runtime.Linux == nil || config.Runtime.Linux.Seccomp == nil || len(config.Command()) == 0) {
		err = errors.New("config.json lacks a command or linux.seccomp")
	}
	return config, err
}

// Main returns only if the command could not start. It must run on the main
// thread: Landlock and capabilities belong to the thread that execs.
func Main() int {
	parent := wire.Inherit(initFD)
	err := become(parent)
	_ = parent.Send(wire.Failure(err))
	return fault.RunStatus(err)
}

func become(parent *wire.Conn) error {
	config, err := ReadConfig()
	if err != nil {
		return err
	}
	launch, err := parent.Expect(wire.Launch)
	if err != nil {
		return err
	}
	env := environment(config.Runtime.Process.Env, launch.Env)
	if err := errors.Join(dropCapabilities(), seccomp.Load(config.CommandSeccomp())); err != nil {
		return err
	}
	// Until Go, mounts are still being added. A folder entered sooner could lie beneath them.
	if _, err := parent.Expect(wire.Go); err != nil {
		return err
	}
	if err := os.Chdir(config.Runtime.Process.Cwd); err != nil {
		return err
	}
	args := config.Command()
	program, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return startError(args[0], err)
	}
	if err := restrict(config, program); err != nil {
		return err
	}
	err = syscall.Exec(program, args, env)
	if errors.Is(err, unix.ENOEXEC) && !isELF(program) {
		// As a shell does, for a script with no #! line.
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, args[1:]...), env)
	}
	if errors.Is(err, unix.ENOENT) {
		return fault.New(fault.NotFound, "%s needs %s, which is not in the sandbox", program, strings.Join(interpreters(program), " and "))
	}
	return startError(program, err)
}

// environment lets the supervisor's values replace the config's, and makes the
// result's PATH the one that programs are looked up in.
func environment(configured []string, added [][]byte) []string {
	var env []string
	index := map[string]int{}
	set := func(variable string) {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" {
			_ = os.Setenv(name, value)
		}
		if at, ok := index[name]; ok {
			env[at] = variable
			return
		}
		index[name], env = len(env), append(env, variable)
	}
	for _, variable := range configured {
		set(variable)
	}
	for _, variable := range added {
		set(string(variable))
	}
	return env
}

func startError(program string, err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.NotFound, "%s is not in the sandbox", program)
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	return fault.New(fault.NotAllowed, "%s can't be started: %w", program, err).Fix("see that it is a program, is executable and is not hidden")
}

func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break
		}
		if held != 0 {
			err = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		}
		if err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	var none [2]unix.CapUserData
	return errors.Join(
		os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])),
		os.NewSyscallError("no_new_privs", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
}
