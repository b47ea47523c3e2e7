//go:build linux

package broker

import (
	"bytes"
	"errors"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// threadCache caches descriptors for the last caller, which is likely to be the next one too.
// They stay bound to that thread, so they fail if its ID is given to another.
type threadCache struct {
	id            uint32
	status, pidfd int
	// linkFolders are its folders in /proc that contain cwd and its descriptors.
	linkFolders [2]int
}

// threadStatus is what /proc/PID/status says of a thread.
type threadStatus struct {
	name            string
	process, parent uint32
	threads         int
	capabilities    uint64
	// ownSignals and sharedSignals are pending and not blocked.
	ownSignals, sharedSignals uint64
	blockedSignals            uint64
	// processIDs and threadIDs have an ID for each pid namespace, from the broker's inwards.
	processIDs, threadIDs string
}

// readMemory fills buffer from the caller's memory, as far as that is mapped.
func (c *call) readMemory(address uint64, buffer []byte) (int, error) {
	local := []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}}
	n, err := unix.ProcessVMReadv(int(c.Thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	if err != nil && !errors.Is(err, unix.EPERM) {
		return 0, unix.EFAULT
	}
	return n, err
}

func (c *call) readBytes(address uint64, size int) ([]byte, error) {
	data := make([]byte, size)
	if size == 0 {
		return data, nil
	}
	n, err := c.readMemory(address, data)
	if err == nil && n < size {
		err = unix.EFAULT
	}
	return data, err
}

// readExtensible reads a struct that later kernels may make longer, of which the broker knows the first bytes.
func (c *call) readExtensible(address, size, known uint64) ([]byte, error) {
	if size < known {
		return nil, unix.EINVAL
	} else if size > uint64(unix.Getpagesize()) {
		return nil, unix.E2BIG
	}
	data, err := c.readBytes(address, int(size))
	if err == nil && len(bytes.Trim(data[known:], "\x00")) > 0 {
		err = unix.E2BIG
	}
	return data, err
}

// readText reads a C string that has its end within limit bytes.
func (c *call) readText(address uint64, limit int) (string, error) {
	const usual, page = 256, 4096
	for read := 0; read < limit; {
		// A read stays within one page, since the next one may not be mapped.
		size := min(limit-read, page-int((address+uint64(read))%page))
		if read == 0 {
			size = min(size, usual)
		}
		n, err := c.readMemory(address+uint64(read), c.buffer[read:read+size])
		if err != nil {
			return "", err
		}
		if end := bytes.IndexByte(c.buffer[read:read+n], 0); end >= 0 {
			return string(c.buffer[:read+end]), nil
		}
		read += n
	}
	return "", unix.ENAMETOOLONG
}

// inProc returns the path of one of the caller's files, from the broker's /proc.
func (c *call) inProc(name string) string { return strconv.Itoa(int(c.Thread)) + "/" + name }

// readProcFile returns the start of one of the caller's files in /proc, which is valid until the worker's buffer is next used.
func (c *call) readProcFile(name string) ([]byte, error) {
	fd, err := c.closeLater(unix.Openat(c.proc, c.inProc(name), unix.O_RDONLY|unix.O_CLOEXEC, 0))
	if err != nil {
		return nil, err
	}
	n, _ := unix.Read(fd, c.buffer[:])
	return c.buffer[:max(n, 0)], nil
}

// pathOf returns the path that the kernel shows for one of the caller's descriptors, or for its current folder.
// callerIsAlive is set if the cached descriptor worked, which proves that the caller is still there.
func (c *call) pathOf(fd int) (text string, callerIsAlive bool, err error) {
	folder, name, i := "", "cwd", 0
	if fd != unix.AT_FDCWD {
		folder, name, i = "fd", strconv.Itoa(fd), 1
	}
	if c.lastCaller.id != c.Thread {
		// Threads that take turns, as git's do, would open and close the folder for every call.
		c.forgetOtherThread(true)
		text, err = c.readlink(c.proc, c.inProc(path.Join(folder, name)))
		return text, false, err
	}
	if c.lastCaller.linkFolders[i] > 0 {
		if text, err = c.readlink(c.lastCaller.linkFolders[i], name); err == nil {
			return text, true, nil
		}
		c.forgetOtherThread(true)
	}
	if c.lastCaller.linkFolders[i], err = unix.Openat(c.proc, c.inProc(folder), unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		text, err = c.readlink(c.lastCaller.linkFolders[i], name)
	}
	return text, false, err
}

func (w *worker) readlink(dir int, name string) (string, error) {
	n, err := unix.Readlinkat(dir, name, w.buffer[:])
	return string(w.buffer[:max(n, 0)]), err
}

func (c *call) forgetOtherThread(force bool) {
	if known := c.lastCaller; known.id != c.Thread || force {
		for _, fd := range []int{known.status, known.pidfd, known.linkFolders[0], known.linkFolders[1]} {
			if fd > 0 {
				_ = unix.Close(fd)
			}
		}
		c.lastCaller = threadCache{id: c.Thread}
	}
}

// statusText returns the caller's status file, which is valid until the worker's buffer is next used.
func (c *call) statusText() (text []byte, err error) {
	for _, force := range []bool{false, true} {
		if c.forgetOtherThread(force); c.lastCaller.status <= 0 {
			if c.lastCaller.status, err = unix.Openat(c.proc, c.inProc("status"), unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
				return nil, err
			}
		}
		var n int
		if n, err = unix.Pread(c.lastCaller.status, c.buffer[:], 0); err == nil {
			return c.buffer[:n], nil
		}
	}
	return nil, err
}

func (c *call) callerStatus() (*threadStatus, error) {
	if c.status == nil {
		text, err := c.statusText()
		if err != nil {
			return nil, err
		}
		c.status = parseStatus(text)
	}
	return c.status, nil
}

func statusField(text []byte, name string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value)
}

func parseStatus(text []byte) *threadStatus {
	number := func(name string, base int) uint64 {
		value, _ := strconv.ParseUint(statusField(text, name), base, 64)
		return value
	}
	first, _, _ := bytes.Cut(text, []byte("\n"))
	blocked := number("SigBlk", 16)
	return &threadStatus{
		name:    strings.TrimPrefix(string(first), "Name:\t"),
		process: uint32(number("Tgid", 10)), parent: uint32(number("PPid", 10)), threads: int(number("Threads", 10)),
		capabilities: number("CapEff", 16), blockedSignals: blocked, ownSignals: number("SigPnd", 16) &^ blocked, sharedSignals: number("ShdPnd", 16) &^ blocked,
		processIDs: statusField(text, "NStgid"), threadIDs: statusField(text, "NSpid"),
	}
}

// callerName is the name that the caller gives itself. It proves nothing, and only makes git's usual work possible.
func (c *call) callerName() string {
	if status, err := c.callerStatus(); err == nil {
		return status.name
	}
	return ""
}

// pidfdThread is PIDFD_THREAD, of Linux 6.9.
const pidfdThread = unix.O_EXCL

// copyCallerFD returns a copy of one of the caller's descriptors.
func (c *call) copyCallerFD(fd int) (copied int, err error) {
	if c.View != nil {
		return c.openCallerFD(fd)
	}
	for _, force := range []bool{false, true} {
		if c.forgetOtherThread(force); c.lastCaller.pidfd <= 0 {
			pidfd, err := c.openPidfd()
			if err != nil {
				return -1, err
			}
			c.lastCaller.pidfd = pidfd
		}
		if copied, err = c.closeLater(unix.PidfdGetfd(c.lastCaller.pidfd, fd, 0)); !errors.Is(err, unix.ESRCH) {
			break
		}
	}
	if err == nil {
		err = c.checkPending()
	}
	return copied, err
}

func (c *call) openPidfd() (int, error) {
	if pidfd, err := unix.PidfdOpen(int(c.Thread), pidfdThread); !errors.Is(err, unix.EINVAL) {
		return pidfd, err
	}
	status, err := c.callerStatus()
	if err != nil {
		return -1, err
	}
	return unix.PidfdOpen(int(status.process), 0)
}

// Deputy makes one system call from a process that shares the calling thread's
// memory, descriptors and folders, in a user namespace and with the capabilities given.
//
// The broker is in a parent of the sandbox's user namespace. That gives it power
// over the sandbox's processes, and other user IDs, which no caller must get to use.
type Deputy func(userNamespace int, capabilities uint64, number uintptr, args [6]uintptr) (int, error)

// pinnedArgs pins the memory that the arguments of a deputy's call point to.
type pinnedArgs struct{ runtime.Pinner }

func (p *pinnedArgs) bytes(data []byte) uintptr {
	data = append(data[:len(data):len(data)], 0)
	p.Pin(&data[0])
	return uintptr(unsafe.Pointer(&data[0]))
}

func (p *pinnedArgs) text(text string) uintptr { return p.bytes([]byte(text)) }

// asCaller makes a system call in the caller's user namespace, and with its capabilities.
func (c *call) asCaller(number uintptr, arguments func(*pinnedArgs) [6]uintptr) (int, error) {
	var p pinnedArgs
	defer p.Unpin()
	if c.View != nil { // The broker has the caller's namespace and privileges.
		args := arguments(&p)
		result, _, errno := unix.Syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5])
		if errno != 0 {
			return -1, errno
		}
		return int(result), nil
	}
	status, err := c.callerStatus()
	if err != nil {
		return -1, err
	}
	namespace, err := c.closeLater(unix.Openat(c.proc, c.inProc("ns/user"), unix.O_RDONLY|unix.O_CLOEXEC, 0))
	if err != nil {
		return -1, err
	}
	if err := c.checkPending(); err != nil {
		return -1, err
	}
	return c.Deputy(namespace, status.capabilities, number, arguments(&p))
}

func (c *call) openAsCaller(dir int, name string, flags int) (int, error) {
	return c.asCaller(unix.SYS_OPENAT, func(p *pinnedArgs) [6]uintptr {
		return [6]uintptr{uintptr(dir), p.text(name), uintptr(flags | unix.O_CLOEXEC)}
	})
}

// gitCommand returns the caller's subcommand if it is git, or "".
func (c *call) gitCommand() string {
	cmdline, _ := c.readProcFile("cmdline")
	words := bytes.Split(cmdline, []byte{0})
	if program := words[0]; !bytes.Equal(program[bytes.LastIndexByte(program, '/')+1:], []byte("git")) {
		return ""
	}
	for i := 1; i < len(words); i++ {
		switch word := string(words[i]); {
		case slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree"}, word):
			i++
		case word != "" && word[0] != '-':
			return word
		}
	}
	return ""
}
