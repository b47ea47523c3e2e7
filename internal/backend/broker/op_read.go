//go:build linux

package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
)

func (c *call) openToRead(arg pathArg, o openRequest) error {
	if err := c.readFast(arg, o); !errors.Is(err, errSlowPath) {
		return err
	}
	p, err := c.resolve(arg, o.followMode())
	if err != nil {
		return c.reportUnresolved(rules.Read, err)
	}
	if p.isAbsent() {
		return c.notFound(rules.Read, p)
	}
	d, err := c.decide(rules.Read, p)
	if err != nil {
		return err
	}
	if d.Rule == rules.Hidden {
		return c.refuse(rules.Read, d, "")
	}
	return c.openAllowed(rules.Read, p, o)
}

// readFast is the fast path for a read, which takes one lookup, or three if there is a symlink.
// It returns errSlowPath for all that is unusual, which is then resolved in full.
func (c *call) readFast(arg pathArg, o openRequest) error {
	if arg.err != nil || arg.text == "" || c.Mode.Traces || c.Mode.HasView {
		return errSlowPath
	}
	absolute, start, err := c.absolutePath(arg)
	if err != nil {
		return err
	}
	if err = c.readNoSymlinks(absolute, o); errors.Is(err, unix.ENOENT) && start != "" {
		// The folder may have been renamed since its path was asked for.
		if again, _, _ := c.pathOf(arg.dir); again != start {
			return errSlowPath
		}
	}
	if !errors.Is(err, unix.ELOOP) {
		return err
	}
	// The broker is not in the sandbox's /proc, so a path through /proc/self is missing for it.
	how := unix.OpenHow{Flags: uint64(unix.O_PATH | unix.O_CLOEXEC | o.flags&(unix.O_NOFOLLOW|unix.O_DIRECTORY)), Resolve: unix.RESOLVE_NO_MAGICLINKS}
	fd, err := c.closeLater(unix.Openat2(unix.AT_FDCWD, absolute, &how))
	if err != nil {
		return errSlowPath
	}
	real, err := c.readlink(c.ownFDs, strconv.Itoa(fd))
	if err != nil || strings.HasSuffix(real, deletedSuffix) {
		return errSlowPath
	}
	if err = c.readNoSymlinks(real, o); errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOENT) {
		return errSlowPath
	}
	return err
}

// readNoSymlinks opens a path that has no symlink.
func (c *call) readNoSymlinks(absolute string, o openRequest) error {
	p := &resolvedPath{path: path.Clean(absolute), dir: -1, file: -1, hasStat: true, statErr: errSlowPath}
	if abspath.Within(p.path, "/proc") || abspath.Within(p.path, "/dev") {
		return errSlowPath
	}
	if d, err := c.decide(rules.Read, p); err != nil || d.Rule == rules.Hidden {
		return errSlowPath
	}
	flags := o.flags | unix.O_NOCTTY
	if !o.has(unix.O_DIRECTORY) {
		flags |= unix.O_NONBLOCK
	}
	var fd int
	var err error
	if hasDotDot(absolute) {
		_, err = c.closeLater(openNoSymlinks(unix.AT_FDCWD, absolute, unix.O_PATH|flags&unix.O_NOFOLLOW, 0))
		absolute = p.path
	}
	if err == nil {
		fd, err = openNoSymlinks(unix.AT_FDCWD, absolute, flags, 0)
	}
	switch {
	case err == nil:
		if err = c.sendExistingFile(rules.Read, p, o, fd, flags); errors.Is(err, errPathChanged) {
			return errSlowPath
		}
		return err
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ELOOP):
		return err
	}
	return errSlowPath
}

// openat2 has its flags and mode in memory, where they can change once the broker has read them.
// So it may be left to the kernel only where Landlock would refuse whatever they became.
func (c *call) openat2() error {
	c.neverPassToKernel = c.Mode.ChecksReads || !c.Mode.LandlockBacked || c.isRoot()
	data, err := c.readExtensible(c.Call.Args[2], c.Call.Args[3], unix.SizeofOpenHow)
	if err != nil {
		return err
	}
	word := func(i int) uint64 { return binary.NativeEndian.Uint64(data[8*i:]) }
	how := unix.OpenHow{Flags: word(0), Mode: word(1), Resolve: word(2)}
	// The kernel checks the flags before the path, so only valid ones get as far as ENOENT.
	if _, err := unix.Openat2(unix.AT_FDCWD, "", &how); !errors.Is(err, unix.ENOENT) {
		return err
	}
	arg := c.pathArg(0, 1)
	arg.restrictions = how.Resolve
	switch isPath := how.Flags&unix.O_PATH != 0; {
	case isPath && c.neverPassToKernel:
		return c.openAsPath(arg, openRequest{flags: int(how.Flags) &^ unix.O_PATH})
	case isPath:
		return errPassToKernel
	}
	return c.open(arg, int(how.Flags), uint32(how.Mode))
}

// openAsPath gives a descriptor for reading in place of one from O_PATH, which the kernel can't pass on.
// Where that would not do, the caller gets ENOSYS, on which it falls back on openat.
func (c *call) openAsPath(arg pathArg, o openRequest) error {
	c.closeOnExec, arg.readOnly = o.has(unix.O_CLOEXEC), true
	p, err := c.resolve(arg, o.followMode())
	if err == nil {
		err = c.openPathFD(p, o.followMode())
	}
	switch {
	case err != nil:
		return c.reportUnresolved(rules.Read, err)
	case p.kind() != rules.Folder && o.has(unix.O_DIRECTORY):
		return unix.ENOTDIR
	case p.kind() != rules.Folder && p.kind() != rules.File:
		return unix.ENOSYS
	}
	if d, err := c.decide(rules.Read, p); err != nil || d.Rule == rules.Hidden {
		return unix.ENOSYS
	}
	if err = c.openAllowed(rules.Read, p, o); errors.Is(err, unix.EACCES) {
		return unix.ENOSYS
	}
	return err
}

// The rest of this file is for files that mean something else to the broker than to the caller, or that make an open wait.

const (
	ttyMajor      = 5
	firstPTYMajor = 136
)

func isControllingTerminal(info unix.Statx_t) bool {
	return info.Mode&unix.S_IFMT == unix.S_IFCHR && info.Rdev_major == ttyMajor && info.Rdev_minor == 0
}

// controllingTerminal returns the device number of the caller's, which is a pty.
func (c *call) controllingTerminal() (uint64, error) {
	text, err := c.readProcFile("stat")
	if err != nil {
		return 0, err
	}
	const terminalField = 4 // after the name, which ends at the last bracket
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) <= terminalField {
		return 0, unix.ENXIO
	}
	device, _ := strconv.ParseUint(string(fields[terminalField]), 10, 32)
	if unix.Major(device) != firstPTYMajor {
		return 0, unix.ENXIO
	}
	return device, nil
}

// openTerminal opens the caller's controlling terminal, which /dev/tty stands for.
func (c *call) openTerminal(flags int) (int, error) {
	device, err := c.controllingTerminal()
	if err != nil {
		return -1, err
	}
	p, err := c.resolve(pathArg{dir: unix.AT_FDCWD, text: "/dev/pts/" + strconv.Itoa(int(unix.Minor(device))), readOnly: true}, followAlways)
	if err != nil || c.openPathFD(p, followAlways) != nil || p.kind() != rules.Special || unix.Mkdev(p.info.Rdev_major, p.info.Rdev_minor) != device {
		return -1, unix.ENXIO
	}
	return unix.Open(procFDPath(p.file), flags&^(unix.O_NOFOLLOW|unix.O_CREAT)|unix.O_CLOEXEC, 0)
}

// openInProc opens a file of /proc as the caller, since what it shows and allows depends on who opened it.
func (c *call) openInProc(p *resolvedPath, flags int) (int, error) {
	if err := c.openPathFD(p, followIfSlash); err != nil {
		return -1, err
	}
	if p.stat() != nil || !c.isSandboxProc(p.info) {
		return -1, unix.EACCES
	}
	return c.openAsCaller(unix.AT_FDCWD, procFDPath(p.file), flags&^unix.O_NOFOLLOW)
}

// awaitWriter ends a blocking open of a FIFO for reading, once it has or has had a writer.
func (c *call) awaitWriter(o openRequest) error {
	var spare [2]int
	if err := unix.Pipe2(spare[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	c.toClose = append(c.toClose, spare[:]...)
	// With no writer an empty FIFO is at its end, and with one it would wait. tee takes nothing out.
	n, err := unix.Tee(c.fifo, spare[1], 1, unix.SPLICE_F_NONBLOCK)
	polled := []unix.PollFd{{Fd: int32(c.fifo), Events: unix.POLLIN}}
	if _, _ = unix.Poll(polled, 0); n <= 0 && !errors.Is(err, unix.EAGAIN) && polled[0].Revents == 0 {
		return errRetryLater
	}
	if _, err := unix.FcntlInt(uintptr(c.fifo), unix.F_SETFL, o.flags); err != nil {
		return err
	}
	fd := c.fifo
	c.fifo = 0
	return c.sendFD(fd, false)
}
