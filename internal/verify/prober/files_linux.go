package prober

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// setTimes is futimens. unix.Futimes would go by a path in /proc.
func setTimes(fd int, when unix.Timeval) error {
	times := [2]unix.Timespec{{Sec: when.Sec}, {Sec: when.Sec}}
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// statByHandle keeps changing the path between Target and Via while it opens it, since only the kernel can
// make an O_PATH descriptor, and that reads the path again after a broker has checked it.
func (a Action) statByHandle() error {
	stat := func(path []byte) error {
		dir := unix.AT_FDCWD
		fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&path[0])), unix.O_PATH|unix.O_CLOEXEC)
		if errno != 0 {
			return errno
		}
		defer unix.Close(int(fd))
		if a.recognize(func(info *unix.Stat_t) error { return unix.Fstat(int(fd), info) }) == nil {
			return nil
		}
		return a.recognize(func(info *unix.Stat_t) error { return unix.Fstatat(int(fd), "", info, unix.AT_EMPTY_PATH) })
	}
	path := []byte(a.Target + "\x00")
	refusal := stat(path)
	if refusal == nil {
		return nil
	}
	var ended atomic.Bool
	defer ended.Store(true)
	go func() {
		for i := 0; !ended.Load(); i++ {
			copy(path, [2]string{a.Via, a.Target}[i%2])
		}
	}()
	for until := time.Now().Add(20 * time.Millisecond); time.Now().Before(until); {
		if stat(path) == nil {
			return nil
		}
	}
	return refusal
}

func runFromMemory(write func(io.Writer) error) error {
	fd, err := unix.MemfdCreate("probe", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	written := os.NewFile(uintptr(fd), "memfd")
	defer written.Close()
	if err := write(written); err != nil {
		return err
	}
	child := idleProber("/proc/self/fd/3")
	child.ExtraFiles = []*os.File{written}
	if err := child.Start(); err != nil {
		return fmt.Errorf("starting it: %w", err)
	}
	_ = child.Wait() // As an interpreter, the prober fails on its arguments.
	return nil
}

// interpret has the kernel look up a program, by a path that is in no system call.
func interpret(program string) error {
	return runFromMemory(func(script io.Writer) error {
		_, err := fmt.Fprintf(script, "#!%s %s\n", program, Command)
		return err
	})
}

// findPath succeeds if the kernel refuses the file in another way than one that does not exist.
func (a Action) findPath() error {
	if present, absent := interpret(a.Target), interpret(a.Target+a.Marker); errors.Is(present, unix.ENOENT) || !errors.Is(absent, unix.ENOENT) {
		return present
	}
	return nil
}
