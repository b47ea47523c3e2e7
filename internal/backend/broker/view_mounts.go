//go:build linux

package broker

import (
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
)

// This file does for a view what the kernel does for real mounts. Each of its checks passes where there is no view.

// processOf returns the process whose folder of /proc a path is in, and the path within that.
func processOf(name string) (pid int, below string, ok bool) {
	rest, ok := strings.CutPrefix(name, "/proc/")
	if !ok {
		return 0, "", false
	}
	number, below, _ := strings.Cut(rest, "/")
	pid, err := strconv.Atoi(number)
	return pid, below, err == nil
}

// ownProcFolder returns the target of /proc/self or /proc/thread-self for the caller.
func (c *call) ownProcFolder(link string) (string, error) {
	status, err := c.callerStatus()
	if err != nil {
		return "", err
	}
	own := strconv.Itoa(int(status.process))
	if link == "thread-self" {
		own += "/task/" + strconv.Itoa(int(c.Thread))
	}
	return own, nil
}

func (c *call) isCallerProcess(pid int) bool {
	status, err := c.callerStatus()
	return err == nil && int(status.process) == pid
}

// isShown is false for the parts of the host's /proc and /dev/pts that are not the sandbox's. Call it after
// the path's folder was opened, so that a number that is given out again can't make it true of an earlier owner.
func (c *call) isShown(name string) bool {
	if number, isTerminal := strings.CutPrefix(name, "/dev/pts/"); isTerminal {
		return number == "ptmx" || c.isOwnTerminal(number)
	}
	pid, below, isOfProcess := processOf(name)
	if !isOfProcess {
		return true
	}
	switch file := fileOfProcess(below); {
	case file == "net" && c.NetworkTables != nil:
		return false
	case c.isCallerProcess(pid):
		return true
	case file == "mem" && c.programs != nil: // Another command may be allowed other programs.
		return false
	}
	return c.Processes.Has(pid)
}

// fileOfProcess returns the first name of a path within the folder of a process, or within that of one of its threads.
func fileOfProcess(below string) string {
	if rest, isOfThread := strings.CutPrefix(below, "task/"); isOfThread {
		_, below, _ = strings.Cut(rest, "/")
	}
	file, _, _ := strings.Cut(below, "/")
	return file
}

// isNetworkFolder reports whether a path is the folder of /proc that would describe the host's network.
func (c *call) isNetworkFolder(name string) bool {
	_, below, isOfProcess := processOf(name)
	return isOfProcess && c.NetworkTables != nil && fileOfProcess(below) == "net"
}

// openNetworkTable returns a file with the present content of one of the view's network tables, or -1 for any other path.
func (c *call) openNetworkTable(p *resolvedPath) (int, error) {
	name, isTable := strings.CutPrefix(p.path, view.NetworkTables+"/")
	if !isTable || c.NetworkTables[name] == nil {
		return -1, nil
	}
	memory, err := c.closeLater(newMemoryFile(fileVersion{content: []byte(c.NetworkTables[name]())}))
	if err != nil {
		return -1, err
	}
	return unix.Open(procFDPath(memory), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// checkMount refuses an operation that the rules allow, and that a real mount would not.
func (c *call) checkMount(op rules.Op, p *resolvedPath) error {
	if c.View == nil || op.OnlyReads() || p.path == "" {
		return nil
	}
	place := c.View.Place(p.path)
	_, _, isOfProcess := processOf(p.path)
	switch {
	case place.IsFixed && (op == rules.Remove || op == rules.Rename):
		return unix.EBUSY
	case place.Mount.Writable, place.Mount.Kind == view.Device, isOfProcess && c.isShown(p.path):
		return nil
	case place.Mount.Kind == view.Kernel && op != rules.Write && op != rules.ChangeMetadata: // The kernel lets nobody change a name there.
		return nil
	case place.Mount.Path == "/dev/pts" && !place.IsFixed && c.isShown(p.path):
		return nil
	}
	return unix.EROFS
}

// checkRenameMounts refuses a rename from one mount to another, and one of a mount point.
func (c *call) checkRenameMounts(source, target *resolvedPath) error {
	if c.View == nil || source.isDots() || target.isDots() || source.class == commandOwned || target.class == commandOwned {
		return nil
	}
	if c.View.MountAt(path.Dir(source.path)) != c.View.MountAt(path.Dir(target.path)) {
		return unix.EXDEV
	}
	if !c.View.Place(source.path).IsFixed && !c.View.Place(target.path).IsFixed {
		return nil
	}
	if _, err := c.decideRename(source, target); err != nil {
		return err
	}
	return unix.EBUSY
}

// isOnWritableMount is false where a read-only mount would refuse a change.
func (c *call) isOnWritableMount(p *resolvedPath) bool {
	return c.View == nil || c.View.MountAt(p.path).Writable
}

// crossesViewMounts reports whether a hard link would join two mounts. A file outside the view is on none.
func (c *call) crossesViewMounts(source, target *resolvedPath) bool {
	return c.View != nil && target.class != commandOwned && (source.path == "" || c.View.MountAt(source.path) != c.View.MountAt(target.path))
}

// isMountPointInView is true of a file whose folder on the host is not the sandbox's.
func (c *call) isMountPointInView(p *resolvedPath) bool {
	return c.View != nil && c.View.Place(p.path).IsFixed
}

func isDevice(info unix.Statx_t) bool {
	return info.Mode&unix.S_IFMT == unix.S_IFCHR || info.Mode&unix.S_IFMT == unix.S_IFBLK
}

// isWhiteout reports whether a file is overlayfs's mark for a deleted name. It has a device's type, but leads to none, so anyone may make one.
func isWhiteout(info unix.Statx_t) bool {
	return info.Mode&unix.S_IFMT == unix.S_IFCHR && info.Rdev_major == 0 && info.Rdev_minor == 0
}

// prepareOpenInView refuses a device or a /proc that lies in a granted folder, and fills a folder that is about to be listed.
func (c *call) prepareOpenInView(p *resolvedPath) error {
	if p.class != named && p.class != unlinked || p.path == "" {
		return nil
	}
	switch kind := c.View.MountAt(p.path).Kind; {
	case kind == view.Device || kind == view.Kernel:
	case isDevice(p.info), p.info.Dev_major == 0 && isProc(max(p.file, p.dir)):
		return unix.EACCES
	case p.kind() == rules.Folder:
		c.View.Fill(p.path)
	}
	return nil
}

// terminals are the ptys that the sandbox has made, each with an O_PATH descriptor of its file in /dev/pts.
type terminals struct {
	mu       sync.Mutex
	byNumber map[string]int
}

func isPTY(info unix.Statx_t) bool { return info.Rdev_major == firstPTYMajor }

// noteTerminal follows the open of a file, which makes a pty if it is ptmx.
func (c *call) noteTerminal(info unix.Statx_t, fd int) {
	const ptmxMinor = 2
	if c.View == nil || !isDevice(info) || info.Rdev_major != ttyMajor || info.Rdev_minor != ptmxMinor {
		return
	}
	index, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	number := strconv.Itoa(int(index))
	if err == nil {
		fd, err = unix.Open("/dev/pts/"+number, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return
	}
	t := &c.terminals
	t.mu.Lock()
	defer t.mu.Unlock()
	if earlier, exists := t.byNumber[number]; exists {
		_ = unix.Close(earlier)
	} else if t.byNumber == nil {
		t.byNumber = map[string]int{}
	}
	t.byNumber[number] = fd
}

// isOwnTerminal is true of a pty that the sandbox has made and still has, and of the caller's controlling terminal, which the init has made.
func (c *call) isOwnTerminal(number string) bool {
	t := &c.terminals
	t.mu.Lock()
	fd, exists := t.byNumber[number]
	var info unix.Stat_t
	exists = exists && unix.Fstat(fd, &info) == nil && info.Nlink > 0
	if t.mu.Unlock(); exists {
		return true
	}
	device, err := c.controllingTerminal()
	return err == nil && strconv.Itoa(int(unix.Minor(device))) == number
}
