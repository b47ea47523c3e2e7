//go:build linux

package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/detour"
	"github.com/lnk-sandbox/lnk/internal/backend/landlock/view"
	"github.com/lnk-sandbox/lnk/internal/base/sanitize"
)

// The handlers in this file serve the calls that only the kernel can make for the caller. The broker checks the path, but the caller
// can still change it. Landlock then keeps a program outside the view from starting. For the other calls, the caller learns at most which paths exist.

// isKernelsCall is true of a call that the broker itself has redirected, and of the init's child, whose memory it can't read.
func (c *call) isKernelsCall(arg pathArg) bool {
	_, isDetoured := c.detoured.Load(c.Thread)
	return isDetoured || errors.Is(arg.err, unix.EPERM)
}

// kernelReaches reports whether the kernel, which knows nothing of the view, would find the same file.
func (c *call) kernelReaches(arg fileArg, p *resolvedPath) bool {
	isOwnLink := func(prefix string) bool { return strings.HasPrefix(arg.text, prefix) }
	if p.class != named || slices.ContainsFunc([]string{"/proc/self/", "/proc/thread-self/", "/dev/fd/"}, isOwnLink) {
		return true
	}
	// The folder is opened on its own, since the caller's path may be as long as any can be.
	dir := unix.AT_FDCWD
	if arg.text[0] != '/' {
		link := "cwd"
		if arg.dir != unix.AT_FDCWD {
			link = "fd/" + strconv.Itoa(arg.dir)
		}
		var err error
		if dir, err = c.closeLater(unix.Openat(c.proc, c.inProc(link), unix.O_PATH|unix.O_CLOEXEC, 0)); err != nil {
			return false
		}
	}
	var info unix.Statx_t
	return unix.Statx(dir, arg.text, arg.flags&unix.AT_SYMLINK_NOFOLLOW, wantedInfo, &info) == nil && sameFileAndMount(info, p.info)
}

// redirect has the caller make a call on memory that the broker fills. If it is being debugged, the kernel gets the call as it is.
func (c *call) redirect(number uint32, size int, change func(address uint64) ([]byte, [6]uint64)) error {
	b, id, thread := c.Broker, c.ID, c.Thread
	err := detour.Start(detour.Call{
		Thread: int(thread), Number: uint64(number), Next: c.Call.Address, Size: size, Change: change, IsExec: number == unix.SYS_EXECVE,
		Release: func() {
			b.detoured.Store(thread, true)
			_ = b.listener.Return(id, 0, unix.ENOENT)
		},
		Done: func() { b.detoured.Delete(thread) },
	})
	if err != nil {
		caller{c}.Explain("a process that is being traced can't enter a temporary folder, or start a program there by its whole path; " +
			"work in the project, or use a relative path")
		return errPassToKernel
	}
	return errReplied
}

// passOn lets the kernel make the call, with the host's path in the argument pathIndex if it needs that.
func (c *call) passOn(arg fileArg, p *resolvedPath, pathIndex int) error {
	if c.kernelReaches(arg, p) {
		return errPassToKernel
	}
	host, args := append([]byte(c.View.OnHost(p.path)), 0), c.Call.Args
	return c.redirect(c.Call.Number, len(host), func(address uint64) ([]byte, [6]uint64) {
		args[pathIndex] = address
		return host, args
	})
}

func (c *call) chdir() error {
	arg := fileArg{pathArg: c.pathArg(workingDir, 0)}
	if c.isKernelsCall(arg.pathArg) {
		return errPassToKernel
	}
	p, err := c.lookUp(rules.Read, arg)
	if err != nil {
		return err
	}
	return c.passOn(arg, p, 0)
}

// openPathOnly serves an open with O_PATH. The kernel can't pass on such a descriptor from the broker.
func (c *call) openPathOnly(path pathArg, flags int) error {
	if c.isKernelsCall(path) {
		return errPassToKernel
	}
	arg, o := fileArg{pathArg: path}, openRequest{flags: flags & (unix.O_CLOEXEC | unix.O_DIRECTORY | unix.O_NOFOLLOW)}
	if c.closeOnExec = o.has(unix.O_CLOEXEC); o.has(unix.O_NOFOLLOW) {
		arg.flags = unix.AT_SYMLINK_NOFOLLOW
	}
	p, err := c.lookUp(rules.Read, arg)
	if err != nil {
		return err
	}
	// A descriptor for reading does as well for a folder, and needs no detour.
	if p.kind() == rules.Folder && !c.kernelReaches(arg, p) && c.refuseHidden(p) == nil {
		if err := c.openAllowed(rules.Read, p, o); !errors.Is(err, unix.EACCES) {
			return err
		}
	}
	if c.Call.Number == unix.SYS_OPENAT {
		return c.passOn(arg, p, 1)
	}
	return c.passOn(arg, p, 0)
}

// execute is the handler of execve and execveat. listsArg is the argument that has argv, which envp follows.
func (c *call) execute(arg fileArg, listsArg int) error {
	if c.isKernelsCall(arg.pathArg) {
		return errPassToKernel
	}
	if arg.flags&unix.AT_EMPTY_PATH != 0 && arg.err == nil && arg.text == "" {
		p, err := c.resolveFile(arg)
		if err == nil {
			err = c.refuseHidden(p)
		}
		return cmp.Or(err, errPassToKernel)
	}
	if c.Mode.Traces {
		_ = c.trace(rules.Execute, arg.pathArg)
	}
	p, err := c.lookUp(rules.Execute, arg)
	if err == nil {
		err = c.refuseHidden(p)
	}
	if err != nil {
		return err
	}
	if p.class != named || p.kind() != rules.File || arg.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return errPassToKernel
	}
	if dir := c.Runnable.SplitAbove(p.path); dir != "" {
		const text = "%s can start only in the next run, since it is new in %s, which also contains a hidden program; remove that one's execute permission to avoid this"
		caller{c}.Explain(fmt.Sprintf(text, sanitize.Word(p.path), sanitize.Word(dir)))
	}
	shebang, isReached := c.shebangOf(p), c.kernelReaches(arg, p)
	if shebang != nil {
		asWritten := fileArg{pathArg: pathArg{dir: unix.AT_FDCWD, text: shebang[0]}}
		interpreter, err := c.lookUp(rules.Execute, asWritten)
		if err == nil {
			err = c.refuseHidden(interpreter)
		}
		if err != nil {
			return err
		}
		// The kernel would give the script the host's path as its name. But only the kernel applies [commands] to the script.
		if !c.kernelReaches(asWritten, interpreter) || !isReached && c.programs == nil && interpreter.class == named {
			if arg.dir != unix.AT_FDCWD {
				arg.text = p.path
			}
			return c.redirectExec(interpreter, append(shebang, arg.text), listsArg)
		}
	}
	if isReached {
		return errPassToKernel
	}
	return c.redirectExec(p, nil, listsArg)
}

// shebangOf returns nil unless the file is an executable script.
func (c *call) shebangOf(p *resolvedPath) []string {
	fd, err := c.closeLater(c.openIn(p, peekFlags, 0))
	if err != nil {
		return nil
	}
	n, _ := unix.Read(fd, c.buffer[:view.ShebangSize])
	shebang := view.Shebang(c.buffer[:max(n, 0)])
	if shebang == nil || unix.Faccessat2(fd, "", unix.X_OK, unix.AT_EMPTY_PATH) != nil {
		return nil
	}
	return shebang
}

const pointerSize = 8

// redirectExec starts a program by the host's path. If there are words, they take the place of the first argument.
func (c *call) redirectExec(program *resolvedPath, words []string, listsArg int) (err error) {
	argv, envp := c.Call.Args[listsArg], c.Call.Args[listsArg+1]
	var kept []byte
	if len(words) > 0 {
		if kept, err = c.readPointers(argv); err != nil {
			return err
		}
		kept = append(kept[min(pointerSize, len(kept)):], make([]byte, pointerSize)...)
	}
	texts := strings.Join(append([]string{c.View.OnHost(program.path)}, words...), "\x00") + "\x00"
	listSize := len(words)*pointerSize + len(kept)
	return c.redirect(unix.SYS_EXECVE, listSize+len(texts), func(address uint64) ([]byte, [6]uint64) {
		var data []byte
		first := address + uint64(listSize)
		next := first + uint64(strings.IndexByte(texts, 0)) + 1
		for _, word := range words {
			data, next, argv = binary.NativeEndian.AppendUint64(data, next), next+uint64(len(word))+1, address
		}
		return slices.Concat(data, kept, []byte(texts)), [6]uint64{first, argv, envp}
	})
}

// readPointers returns a list of pointers as it is in the caller's memory, without the NULL that ends it.
func (c *call) readPointers(address uint64) (list []byte, err error) {
	const maxSize, page = 8 << 20, 4096
	for address != 0 {
		at := address + uint64(len(list))
		part, err := c.readBytes(at, max(page-int(at%page), pointerSize)/pointerSize*pointerSize)
		if err != nil {
			return nil, err
		}
		for pointer := range slices.Chunk(part, pointerSize) {
			if binary.NativeEndian.Uint64(pointer) == 0 {
				return list, nil
			}
			list = append(list, pointer...)
		}
		if len(list) > maxSize {
			return nil, unix.E2BIG
		}
	}
	return nil, nil
}
