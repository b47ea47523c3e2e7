//go:build linux

package broker

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/held"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
)

// fewWatchers is low, since the kernel allows each user only 128 inotify instances.
const fewWatchers = 8

// watchers are the sandbox's inotify instances. Landlock ignores watches, so the broker makes each instance, and adds each watch to its own copy.
type watchers struct {
	held.Table[*held.File]
	made atomic.Int64
}

// watcherAt identifies an instance. All have one inode, so the broker locks a byte of that for each, which /proc shows for each descriptor of it.
func watcherAt(pid, number int) string {
	if held.Link(pid, number) != "anon_inode:inotify" {
		return ""
	}
	file, err := os.Open(fmt.Sprintf("/proc/%d/fdinfo/%d", pid, number))
	if err != nil {
		return ""
	}
	defer file.Close()
	// The lock comes before the list of watches, which may be long.
	var start [512]byte
	size, _ := file.Read(start[:])
	lock := statusField(start[:size], "lock")
	return lock[strings.LastIndexByte(lock, ' ')+1:]
}

func (c *call) makeWatcher(flags int) error {
	fd, err := unix.InotifyInit1(flags | unix.IN_CLOEXEC)
	if errors.Is(err, unix.EMFILE) && c.watchers.DropClosed() {
		fd, err = unix.InotifyInit1(flags | unix.IN_CLOEXEC)
	}
	if err != nil {
		return err
	}
	mark := c.watchers.made.Add(1)
	file := &held.File{FD: fd, Identity: strconv.FormatInt(mark, 10), Process: caller{c}.Process()}
	c.watchers.Add(file)
	if err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: mark, Len: 1}); err == nil {
		file.Number, err = caller{c}.Give(fd, flags&unix.IN_CLOEXEC != 0)
	}
	number := file.Number
	if c.watchers.Release(file, err != nil); err != nil {
		return err
	}
	c.succeed(number)
	return errReplied
}

func (c *call) addWatch() error {
	arg, mask := fileArg{pathArg: c.pathArg(workingDir, 1)}, uint32(c.Call.Args[2])
	if mask&unix.IN_DONT_FOLLOW != 0 {
		arg.flags = unix.AT_SYMLINK_NOFOLLOW
	}
	p, err := c.lookUp(rules.Read, arg)
	if err == nil {
		err = errors.Join(c.refuseHidden(p), c.openPathFD(p, arg.followMode()))
	}
	if err != nil {
		return err
	}
	// A watch on these would show what the host's other processes do.
	if kind := c.View.MountAt(p.path).Kind; kind == view.Kernel || kind == view.Device {
		return unix.EACCES
	}
	file, err := c.watchers.Take(watcherAt(int(c.Thread), c.int(0)), unix.EINVAL, errLockBusy)
	if err != nil {
		return err
	}
	defer c.watchers.Release(file, false)
	watch, err := unix.InotifyAddWatch(file.FD, procFDPath(p.file), mask&^unix.IN_DONT_FOLLOW)
	if err != nil {
		return err
	}
	c.succeed(watch)
	return errReplied
}
