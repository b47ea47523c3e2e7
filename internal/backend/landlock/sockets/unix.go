//go:build linux

package sockets

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/landlock/trap"
)

// unixSockets are the Unix sockets that the sandbox has bound. Each is known by an O_PATH descriptor of
// its file, which keeps another file from getting its inode.
type unixSockets struct {
	mu    sync.Mutex
	files map[fileID]boundFile
	// abstract has the sandbox's own abstract names. Their sockets are bound to files that are removed at once, so no other process can reach them.
	abstract map[string]int
	tidyAt   int
}

type boundFile struct {
	fd   int
	name address
}

type fileID struct{ device, inode uint64 }

func idOf(fd int) fileID {
	var info unix.Stat_t
	_ = unix.Fstat(fd, &info) // It can't fail on a descriptor of this process.
	return fileID{info.Dev, info.Ino}
}

func unixAddress(name string) address {
	return append(append(addressOfFamily(unix.AF_UNIX), name...), 0)
}

// throughDescriptor leads to a descriptor's very file, whatever is at its path by now.
func throughDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// isBound reports whether a socket is still bound to a file. A datagram socket finds that out without disturbing it.
func isBound(file int) bool {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(probe)
	return !errors.Is(unixAddress(throughDescriptor(file)).connect(probe), unix.ECONNREFUSED)
}

// name returns the path in an address, or its abstract name, which starts with a NUL.
func (a address) name() (string, error) {
	name := a[familySize:]
	if a.family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix {
		return "", unix.EINVAL
	}
	if len(name) > 0 && name[0] != 0 {
		name, _, _ = bytes.Cut(name, []byte{0})
	}
	return string(name), nil
}

func (s *Stack) bindUnix(c trap.Caller, k *socket, a address) error {
	name, err := a.name()
	if err != nil {
		return err
	}
	if name == "" { // The caller leaves the name to the kernel.
		name = "\x00" + rand.Text()[:5]
	}
	if name[0] == 0 {
		if err = s.bindAbstract(k, name); err == nil {
			s.names.set(k.inode, socketNames{own: append(addressOfFamily(unix.AF_UNIX), name...)})
		}
		return err
	}
	file, err := c.BindToPath(k.FD, name)
	if err != nil {
		return err
	}
	s.names.set(k.inode, socketNames{own: unixAddress(name)})
	u := &s.unix
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tidy()
	u.files[idOf(file)] = boundFile{file, unixAddress(name)}
	return nil
}

func (s *Stack) bindAbstract(k *socket, name string) error {
	u := &s.unix
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tidy()
	if file, exists := u.abstract[name]; exists && isBound(file) {
		return unix.EADDRINUSE
	} else if exists {
		delete(u.abstract, name)
		_ = unix.Close(file)
	}
	folder, err := os.Open(s.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	// The folder's own path may be too long for an address.
	path := fmt.Sprintf("%s/abstract", throughDescriptor(int(folder.Fd())))
	if err := unixAddress(path).bind(k.FD); err != nil {
		return err
	}
	defer os.Remove(path)
	file, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		// This thread has the umask of some caller.
		u.abstract[name], err = file, os.Chmod(path, 0o600)
	}
	return err
}

// tidy forgets the closed sockets whenever their number has doubled. It needs the lock.
func (u *unixSockets) tidy() {
	const first = 32
	if u.files == nil {
		u.files, u.abstract = map[fileID]boundFile{}, map[string]int{}
	}
	if len(u.files)+len(u.abstract) < max(u.tidyAt, first) {
		return
	}
	closeIfUnbound := func(file int) bool { return !isBound(file) && unix.Close(file) == nil }
	maps.DeleteFunc(u.files, func(_ fileID, file boundFile) bool { return closeIfUnbound(file.fd) })
	maps.DeleteFunc(u.abstract, func(_ string, file int) bool { return closeIfUnbound(file) })
	u.tidyAt = 2 * (len(u.files) + len(u.abstract))
}

func (s *Stack) connectUnix(c trap.Caller, k *socket, a address) error {
	name, err := a.name()
	var file int
	switch {
	case err != nil:
	case name == "":
		err = unix.EINVAL
	case name[0] == 0:
		file, err = s.unix.openAbstract(name)
	default:
		file, a, err = s.unix.openAllowed(c, name)
	}
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if err = unixAddress(throughDescriptor(file)).connect(k.FD); err == nil {
		s.names.set(k.inode, socketNames{own: s.names.of(k.inode).own, peer: a})
	}
	return err
}

func (u *unixSockets) openAbstract(name string) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	file, exists := u.abstract[name]
	if !exists {
		return -1, unix.ECONNREFUSED
	}
	return unix.FcntlInt(uintptr(file), unix.F_DUPFD_CLOEXEC, 0)
}

// openAllowed also returns the address that the client is to see as its peer's.
func (u *unixSockets) openAllowed(c trap.Caller, name string) (int, address, error) {
	file, isGranted, err := c.OpenSocketFile(name)
	if err != nil {
		return -1, nil, err
	}
	u.mu.Lock()
	own, isOwn := u.files[idOf(file)]
	u.mu.Unlock()
	switch {
	case isOwn:
		return file, own.name, nil
	case isGranted:
		return file, unixAddress(name), nil
	}
	defer unix.Close(file)
	// A program removes a socket that refuses it, and takes its place.
	if isBound(file) {
		return -1, nil, unix.EACCES
	}
	return -1, nil, unix.ECONNREFUSED
}
