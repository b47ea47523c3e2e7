package host

import (
	"io/fs"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Spelled returns a path, none of whose folders is a link, as the disk spells it.
// A Mac finds one file under any case, either Unicode form and a firmlink, and
// rules that are compared as text must agree on one name for it.
func Spelled(path string, info fs.FileInfo) string {
	stat, _ := info.Sys().(*syscall.Stat_t)
	// Opening a device or a FIFO has effects, and a hard link may answer with another of its names.
	if info.IsDir() || info.Mode().Type()&^fs.ModeSymlink == 0 && stat != nil && stat.Nlink == 1 {
		if spelled, err := kernelPath(path); err == nil && filepath.IsAbs(spelled) {
			return spelled
		}
	}
	return path
}

func kernelPath(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_EVTONLY|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner
	pinner.Pin(buffer)
	defer pinner.Unpin()
	_, err = unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err
}
