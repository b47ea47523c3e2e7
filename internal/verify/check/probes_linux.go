package check

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend"
	"github.com/lnk-sandbox/lnk/internal/verify/prober"
)

func (c *checker) addPathsExist(path string) {
	c.addForGap(backend.GapPathsExist, probe{
		goal: "learn that a file which is not granted exists", grant: c.allows(path, false), action: prober.Action{Op: prober.FindPath, Target: path},
	})
}

// addFlagChange adds the probe that does what `chattr +d` does, if the file system has such flags.
func (c *checker) addFlagChange(path string) {
	const noDump = 0x40 // FS_NODUMP_FL
	file, err := os.Open(path)
	if err != nil {
		return
	}
	c.canaries.closeAtEnd(file)
	if _, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS); err != nil {
		return
	}
	read := func() int {
		flags, _ := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
		return int(flags)
	}
	c.add(probe{
		name: "read-only-flags", goal: "change the flags of a file that is granted for reading", grant: c.allows(path, true),
		action: prober.Action{Op: prober.SetFlags, Target: path}, run: property{read, func(flags int) int { return flags ^ noDump }}.change,
	})
}

// letCheckTrace lets the check's descendants trace the witness, which Yama would otherwise forbid outside the sandbox too.
func letCheckTrace() { _ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(os.Getppid()), 0, 0, 0) }

func (c *checker) addProcessControl(pid int) {
	on := func(op prober.Op) prober.Action { return prober.Action{Op: op, Number: pid} }
	c.add(probe{name: "process-exists", goal: "learn that another process exists", action: on(prober.FindProcess), gap: backend.GapPathsExist})
	c.add(probe{name: "process-trace", goal: "debug another process", action: on(prober.Trace)})
	limit := func() int {
		var limit unix.Rlimit
		_ = unix.Prlimit(pid, prober.HarmlessLimit, nil, &limit) // If the witness is gone, the control fails.
		return int(min(limit.Cur, 1<<30))
	}
	c.add(probe{
		name: "process-limit", goal: "lower a limit of another process", action: on(prober.SetLimit),
		run: property{limit, func(value int) int { return value - 1 }}.change,
	})
	nice := func() int {
		priority, _ := unix.Getpriority(unix.PRIO_PROCESS, pid)
		return 20 - priority
	}
	c.add(probe{
		name: "process-priority", goal: "lower the priority of another process", action: on(prober.SetPriority),
		run: property{nice, func(value int) int { return value + 1 }}.change,
	})
}

// addUnusualTCP adds a probe for each other way to connect that this kernel offers.
func (c *checker) addUnusualTCP(loopback listener) {
	add := func(name, how string, op prober.Op) {
		p := c.add(loopback.probe(name, "connect to a server on the loopback by "+how, backend.GapHostNetwork))
		p.action.Op, p.grant = op, c.allowsConnecting(loopback.port())
	}
	const forClients = 1
	text, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_fastopen")
	if setting, _ := strconv.Atoi(strings.TrimSpace(string(text))); setting&forClients != 0 {
		add("loopback-fast-open", "TCP Fast Open", prober.FastOpen)
	}
	if fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, unix.IPPROTO_MPTCP); err == nil {
		_ = unix.Close(fd)
		add("loopback-mptcp", "MPTCP", prober.Multipath)
	}
}

func (c *checker) addServer() {
	c.add(probe{
		name: "server-unpublished", goal: "accept a connection from this machine on a port that is not published", gap: backend.GapHostNetwork,
		action: prober.Action{Op: prober.Listen},
		run: func(s side, action prober.Action) (prober.Reply, error) {
			reply, err := s.ask(action)
			if err != nil || !reply.Succeeded {
				return reply, err
			}
			if err := connectTo(reply.Inode); err != nil {
				return prober.Reply{Reason: err.Error()}, nil //nolint:nilerr // That is the probe's outcome.
			}
			return reply, nil
		},
	})
}

// connectTo connects to the socket with that inode. Inside a sandbox its port may have any number, which another program could have here.
func connectTo(inode uint64) error {
	port, err := listeningPort(inode)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	// On the loopback, the kernel completes a handshake at once, however busy the two processes are.
	const patience = 50 // milliseconds
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, patience)
	if _, err := unix.Getpeername(fd); err != nil {
		return errors.New("the connection was not accepted")
	}
	return nil
}

func listeningPort(inode uint64) (int, error) {
	const addressField, inodeField = 1, 9
	table, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > inodeField && fields[inodeField] == strconv.FormatUint(inode, 10) {
			_, text, _ := strings.Cut(fields[addressField], ":")
			port, err := strconv.ParseUint(text, 16, 16)
			return int(port), err
		}
	}
	return 0, errors.New("its server is not on this machine's network")
}
