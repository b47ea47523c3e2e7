//go:build linux

package lab

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const caBundle = "/etc/ssl/certs/ca-certificates.crt"

// Machine is a host of the lab: a network, a mount and a host name namespace, with one user.
type Machine struct {
	User    User
	Home    string   // the user's home; the test sees it at the same path
	Project string   // an empty folder in Home, where commands start
	Tmp     string   // where the test sees the machine's /tmp
	Env     []string // the environment of its commands; of two entries for a name, the later wins

	t       T
	name    string
	dir     string
	ca      *CA
	network string // what /proc/PID/ns/net reads for its processes
	calls   chan func()
	ended   chan struct{}
}

func newMachine(t T, name string, user User) *Machine {
	t.Helper()
	m := &Machine{User: user, t: t, name: name, calls: make(chan func()), ended: make(chan struct{})}
	var err error
	m.dir, err = os.MkdirTemp(os.Getenv(baseVar), name[:1])
	m.Must(err)
	m.Must(os.Chmod(m.dir, 0o755))
	m.Home = filepath.Join(m.dir, user.Name)
	m.Project = m.Mkdir("~/project")
	m.Tmp = filepath.Join(m.dir, "tmp")
	m.Env = []string{
		"HOME=" + m.Home, "USER=" + user.Name, "LOGNAME=" + user.Name, "SHELL=/bin/sh", "PATH=" + searchPath(),
		"LANG=C.UTF-8", "TERM=xterm", "NODE_EXTRA_CA_CERTS=" + caBundle,
	}
	// So `LNK_BACKEND=landlock go test` tries any test on that back end.
	// The name is repeated here, since package backend imports packages whose own tests use the lab.
	const backendVariable = "LNK_BACKEND"
	if chosen := os.Getenv(backendVariable); chosen != "" {
		m.Setenv(backendVariable, chosen)
	}
	go m.serveCalls()
	t.Cleanup(m.end)
	m.Must(m.Do(m.unshare))
	return m
}

// serveCalls runs on the thread that is in the machine's namespaces. The thread is never unlocked, so it ends with the goroutine.
func (m *Machine) serveCalls() {
	runtime.LockOSThread()
	for {
		select {
		case call := <-m.calls:
			call()
		case <-m.ended:
			return
		}
	}
}

// Do calls f inside the machine, as its administrator: f's sockets, mounts, paths and children are the machine's. That
// does not apply to goroutines that f starts. f must not block, end the test, or call the machine's other methods.
func (m *Machine) Do(f func() error) error {
	result := make(chan error, 1)
	select {
	case m.calls <- func() { result <- f() }:
		return <-result
	case <-m.ended:
		return net.ErrClosed
	}
}

func (m *Machine) unshare() (err error) {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS); err != nil {
		return fmt.Errorf("make namespaces: %w", err)
	}
	if m.network, err = os.Readlink("/proc/thread-self/ns/net"); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(m.name)); err != nil {
		return err
	}
	// A /run of its own also keeps lookups away from the real machine's name services.
	if err := unix.Mount("tmpfs", "/run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return fmt.Errorf("mount /run: %w", err)
	}
	if err := m.mountEtc(); err != nil {
		return fmt.Errorf("mount /etc: %w", err)
	}
	if err := os.Mkdir(m.Tmp, 0o777); err != nil {
		return err
	}
	if err := os.Chmod(m.Tmp, os.ModeSticky|0o777); err != nil {
		return err
	}
	return unix.Mount(m.Tmp, "/tmp", "", unix.MS_BIND, "")
}

// mountEtc overlays the real /etc with the machine's own files, and keeps it writable for WriteSystem.
func (m *Machine) mountEtc() error {
	const upper, work = "/run/lab/etc", "/run/lab/work"
	passwd, group := "nobody:x:65534:65534::/nonexistent:/bin/false\n", "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n"
	passwd += fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", m.User.Name, m.User.UID, m.User.GID, m.Home)
	if m.User != Root {
		passwd = "root:x:0:0::/root:/bin/sh\n" + passwd
		group += fmt.Sprintf("%s:x:%d:\n", m.User.Name, m.User.GID)
	}
	for name, text := range map[string]string{
		"passwd":                        passwd,
		"group":                         group,
		"hostname":                      m.name + "\n",
		"hosts":                         "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " + m.name + "\n",
		"resolv.conf":                   "nameserver " + Gateway + "\n",
		"nsswitch.conf":                 "passwd: files\ngroup: files\nhosts: files dns\n",
		"gitconfig":                     "[init]\n\tdefaultBranch = main\n",
		"ssl/certs/ca-certificates.crt": "",
	} {
		if err := writeWithParents(filepath.Join(upper, name), text); err != nil {
			return err
		}
	}
	if err := os.Mkdir(work, 0o700); err != nil {
		return err
	}
	return unix.Mount("overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir="+upper+",workdir="+work)
}

func (m *Machine) trust(ca *CA) {
	m.t.Helper()
	m.ca = ca
	m.WriteSystem(caBundle, string(ca.PEM))
}

// WriteSystem writes a file in the machine's own /etc or /run, such as /etc/lnk/machine.toml.
func (m *Machine) WriteSystem(path, text string) {
	m.t.Helper()
	if path = filepath.Clean(path); !strings.HasPrefix(path, "/etc/") && !strings.HasPrefix(path, "/run/") {
		m.t.Fatalf("%s is the real machine's; only /etc and /run are the lab's", path)
	}
	m.Must(m.Do(func() error {
		_ = os.Remove(path) // or it would keep the mode of the real machine's file, or follow its link
		return writeWithParents(path, text)
	}))
}

func writeWithParents(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// Reveal mounts a folder of the real machine, such as one in root's home, read-only at a path that the user can reach.
// The test itself sees nothing at that path.
func (m *Machine) Reveal(dir string) string {
	m.t.Helper()
	target := m.TempDir()
	// This is done before entering the machine, whose own /tmp may cover dir.
	tree, err := unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	m.Must(os.NewSyscallError("open_tree "+dir, err))
	defer unix.Close(tree)
	m.Must(m.Do(func() error {
		if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return fmt.Errorf("reveal %s: %w", dir, err)
		}
		return unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}))
	return target
}

// MountTmpfs covers a folder of the machine with an empty file system, such as a small one for a test of a full disk.
func (m *Machine) MountTmpfs(dir, options string) {
	m.t.Helper()
	m.Must(m.Do(func() error { return unix.Mount("tmpfs", dir, "tmpfs", 0, options) }))
}

// searchPath is Bin, then what the user can reach of the tests' own PATH, then the system's folders.
func searchPath() string {
	dirs := []string{Bin()}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin", "/usr/bin", "/sbin", "/bin") {
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) && (!TrueRoot() || openToAll(dir)) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o001 != 0 && (dir == "/" || openToAll(filepath.Dir(dir)))
}

// Getenv is the value of a variable in m.Env.
func (m *Machine) Getenv(name string) string {
	for _, entry := range slices.Backward(m.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Setenv sets a variable for the machine's later commands.
func (m *Machine) Setenv(name, value string) { m.Env = append(m.Env, name+"="+value) }

// Which is the path of a program on the machine's PATH, or "".
func (m *Machine) Which(program string) (path string) {
	_ = m.Do(func() error {
		for _, dir := range filepath.SplitList(m.Getenv("PATH")) {
			if found, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
				path = found
				break
			}
		}
		return nil
	})
	return path
}

// Need calls [Lacks] for the first of the programs that is not on the machine's PATH.
func (m *Machine) Need(programs ...string) {
	m.t.Helper()
	for _, program := range programs {
		if m.Which(program) == "" {
			Lacks(m.t, program)
		}
	}
}

// Processes returns, by pid, the command lines of the live processes that contain text. It sees the processes of all the
// package's tests, including those in sandboxes, so text should be unique to this test, such as a path in its Home.
func Processes(text string) map[int]string {
	found := map[int]string{}
	for _, pid := range pids() {
		raw, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if line := strings.ReplaceAll(string(raw), "\x00", " "); line != "" && strings.Contains(line, text) {
			found[pid] = strings.TrimSpace(line)
		}
	}
	return found
}

// Running is [Processes] for this machine and its sandboxes, which are known by their mounts of its folders.
func (m *Machine) Running() map[int]string {
	found := Processes("")
	maps.DeleteFunc(found, func(pid int, _ string) bool {
		mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid))
		return !strings.Contains(string(mounts), "/"+filepath.Base(m.dir)+"/")
	})
	return found
}

// WaitForAllToEnd waits until nothing runs on the machine. A killed process leaves [Machine.Running] before the kernel has
// closed its files, so this also waits for the locks by which lnk knows a run to be live.
func (m *Machine) WaitForAllToEnd() {
	m.t.Helper()
	WaitFor(m.t, "every process to end", func() bool { return len(m.Running()) == 0 })
	WaitFor(m.t, "every run's lock to be free", func() bool {
		locks, _ := filepath.Glob(m.Path("~/.lnk/run/*/lock"))
		return !slices.ContainsFunc(locks, isLocked)
	})
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}

// PIDs lists, oldest first, the live processes on the machine's own network, which leaves out those in sandboxes.
func (m *Machine) PIDs() []int {
	return slices.DeleteFunc(pids(), func(pid int) bool {
		network, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
		return err != nil || network != m.network
	})
}

func pids() (all []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, pid)
		}
	}
	slices.Sort(all)
	return all
}

func (m *Machine) end() {
	for _, pid := range m.PIDs() {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	close(m.ended)
	_ = os.RemoveAll(m.dir) // what a dying process still writes goes at the end of the run
}
