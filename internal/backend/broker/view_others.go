//go:build linux

package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/event"
	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
	"github.com/lnk-sandbox/lnk/internal/backend/seccomp"
)

// addOtherHandlers adds those of Options.Others. What one would pass to the kernel goes to the broker's own handler for that call, if there is one.
func (b *Broker) addOtherHandlers() {
	b.socketDevice = sync.OnceValue(findSocketDevice)
	for _, other := range b.Others {
		if other.Serve == nil {
			continue
		}
		own := b.handlers[other.Call]
		b.handlers[other.Call] = func(c *call) error {
			value, err := other.Serve(caller{c})
			switch {
			case err == nil:
				c.succeed(value)
				return errReplied
			case own != nil && errors.Is(err, errPassToKernel):
				return own(c)
			}
			return err
		}
	}
}

// findSocketDevice returns the device of sockets themselves, which tells them from their files.
func findSocketDevice() uint64 {
	var info unix.Stat_t
	if fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_, _ = unix.Fstat(fd, &info), unix.Close(fd)
	}
	return info.Dev
}

// caller implements trap.Caller.
type caller struct{ c *call }

var _ trap.Caller = caller{}

func (r caller) Thread() int          { return int(r.c.Thread) }
func (r caller) Arg(index int) uint64 { return r.c.Call.Args[index] }
func (r caller) Int(index int) int    { return r.c.int(index) }

func (r caller) Read(address uint64, size int) ([]byte, error) { return r.c.readBytes(address, size) }
func (r caller) Write(address uint64, data []byte) error       { return r.c.writeMemory(address, data) }

func (r caller) Process() int {
	if status, err := r.c.callerStatus(); err == nil {
		return int(status.process)
	}
	return r.Thread()
}

func (r caller) Explain(text string) { r.c.report(event.Event{Kind: event.Unsupported, Detail: text}) }

func (r caller) SocketAt(fd int) (uint64, error) {
	var info unix.Stat_t
	switch err := unix.Fstatat(r.c.proc, r.c.inProc("fd/"+strconv.Itoa(fd)), &info, 0); {
	case err != nil:
		return 0, unix.EBADF
	case info.Mode&unix.S_IFMT == unix.S_IFSOCK && info.Dev == r.c.socketDevice():
		return info.Ino, nil
	}
	if p, err := r.c.resolveCallerFD(fd, unix.EBADF); err != nil || !p.isOpen {
		return 0, unix.EBADF
	}
	return 0, unix.ENOTSOCK
}

func (r caller) Give(fd int, closeOnExec bool) (int, error) {
	number, err := r.c.listener.Give(r.c.ID, seccomp.Transfer{FD: fd, CloseOnExec: closeOnExec})
	if errors.Is(err, unix.EBADF) {
		err = unix.EMFILE
	}
	return number, err
}

func (r caller) BindToPath(socket int, name string) (int, error) {
	c := r.c
	c.exclusive = true
	p, _, err := c.decideNewName(pathArg{dir: unix.AT_FDCWD, text: name}, rules.Special)
	if err == nil {
		err = c.adoptUmask()
	}
	if err == nil {
		err = c.recordIfCreated(p, rules.Special, bindInFolder(socket, p))
	}
	if errors.Is(err, unix.EEXIST) {
		return -1, unix.EADDRINUSE
	} else if err != nil {
		return -1, err
	}
	return c.openIn(p, unix.O_PATH|unix.O_NOFOLLOW, 0)
}

// bindInFolder reaches the folder through its descriptor, since the workers share one current folder.
func bindInFolder(socket int, p *resolvedPath) error {
	addressOf := func(name string) []byte {
		return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), procFDPath(p.dir)+"/"+name...)
	}
	if address := addressOf(p.name); len(address) <= unix.SizeofSockaddrUnix {
		return bindTo(socket, address)
	}
	// That leaves no room for a name near the limit, so the socket gets it afterwards.
	if !p.isAbsent() {
		return cmp.Or(p.statErr, error(unix.EEXIST))
	}
	temporary := rand.Text()
	if err := bindTo(socket, addressOf(temporary)); err != nil {
		return err
	}
	err := unix.Renameat2(p.dir, temporary, p.dir, p.name, unix.RENAME_NOREPLACE)
	if err != nil {
		_ = unix.Unlinkat(p.dir, temporary, 0)
	}
	return err
}

func (r caller) OpenSocketFile(name string) (fd int, isGranted bool, err error) {
	c := r.c
	p, err := c.lookUp(rules.Read, fileArg{pathArg: pathArg{dir: unix.AT_FDCWD, text: name}})
	if err == nil {
		err = c.refuseHidden(p)
	}
	if err == nil {
		err = c.openPathFD(p, followAlways)
	}
	switch {
	case err != nil:
		return -1, false, err
	case p.stat() != nil || p.info.Mode&unix.S_IFMT != unix.S_IFSOCK:
		return -1, false, unix.ECONNREFUSED
	}
	fd, err = unix.FcntlInt(uintptr(p.file), unix.F_DUPFD_CLOEXEC, 0)
	return fd, p.class == named && slices.Contains(c.Config.Policy.Files.Sockets, p.path), err
}
