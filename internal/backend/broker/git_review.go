//go:build linux

package broker

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/internal/backend/broker/rules"
	"github.com/lnk-sandbox/lnk/internal/host/gitconfig"
	"github.com/lnk-sandbox/lnk/internal/host/gitfile"
)

// maxIndexSize bounds the index of a pack, and git's own index. That is some five million entries.
const maxIndexSize = 512 << 20

// reviewedFile is content that has passed its review.
type reviewedFile struct {
	fileVersion
	// installed, if set, is to be called once the content is in place.
	installed func()
}

func limitOf(format rules.Format) int64 {
	if format == rules.PackIndex || format == rules.Index {
		return maxIndexSize
	}
	return gitconfig.MaxSize
}

// reviewFile reviews the file at p as the next content of d's path. current is that path, or nil if the file there is new.
func (c *call) reviewFile(p *resolvedPath, d rules.Decision, current *resolvedPath) (reviewedFile, error) {
	v, err := c.read(p, limitOf(d.Format))
	if errors.Is(err, errTooLarge) {
		return reviewedFile{}, c.refuse(rules.Write, d, err.Error())
	} else if err != nil {
		return reviewedFile{}, err
	}
	return c.review(v, d, current)
}

// review checks content by its format. It reports a refusal, and returns it as an errno.
func (c *call) review(v fileVersion, d rules.Decision, current *resolvedPath) (reviewedFile, error) {
	approved, err := c.check(v, d, current)
	if err != nil {
		d.Path = strings.TrimSuffix(d.Path, rules.LockSuffix)
		return reviewedFile{}, c.refuse(rules.Write, d, err.Error())
	}
	return approved, c.diskError()
}

// check returns what is to be installed, or the reason for a refusal.
func (c *call) check(v fileVersion, d rules.Decision, current *resolvedPath) (a reviewedFile, err error) {
	a.fileVersion = v
	require := func(safe bool, reason string) {
		if !safe {
			err = errors.New(reason)
		}
	}
	switch d.Format {
	case rules.Config:
		return c.checkConfig(v, d, current)
	case rules.Hook:
		require(gitfile.IsLFSHook(path.Base(d.Path), v.content), "it is not one of the hooks that git-lfs writes")
	case rules.Pointer:
		a.content, err = c.checkPointer(v.content, d)
	case rules.CommonDir:
		a.content, err = checkCommonDir(v.content, d)
	case rules.BackPointer:
		a.content, err = c.checkBackPointer(v.content, d)
	case rules.Alternates:
		a.content, err = c.checkAlternates(v.content, d)
	case rules.Todo:
		a.content = gitfile.GuardTodo(v.content)
	case rules.Strategy:
		require(gitfile.SafeStrategy(v.content), "it names a merge strategy that is not one of git's own")
	case rules.SequencerOptions:
		require(gitfile.SafeSequencerOptions(v.content), "it names a merge strategy that is not one of git's own")
	case rules.ApplyOptions:
		require(gitfile.SafeApplyOptions(v.content), "it has an option that git am does not pass on")
	case rules.Index:
		config, _ := c.readAt(path.Join(c.repositoryOf(d.GitDir).CommonDir, "config"), gitconfig.MaxSize)
		err = gitfile.CheckIndex(v.content, gitconfig.UsesSHA256(config.content))
	case rules.PackIndex:
		err = c.recordPack(v.content, d, current)
	default:
		require(false, "its format is unknown")
	}
	return a, err
}

// recordPack records the objects that a pack brings, before git can see them.
func (c *call) recordPack(index []byte, d rules.Decision, current *resolvedPath) error {
	objects := noSymlinkFS(path.Join(d.GitDir, "objects"))
	if current == nil {
		// The folder is not a git directory yet, so nothing in it is the user's.
		objects = "/dev/null"
	}
	ids, err := gitfile.NewObjects(index, objects)
	if err != nil {
		return err
	}
	return c.ledger.AddObjects(d.GitDir, ids...)
}

// installFrom reviews the source, and installs a copy of it as the target.
func (c *call) installFrom(source, target *resolvedPath, d rules.Decision) error {
	switch {
	case strings.HasSuffix(source.name, "/") || strings.HasSuffix(target.name, "/"):
		return unix.ENOTDIR
	case target.kind() == rules.Folder:
		return unix.EISDIR
	}
	approved, err := c.reviewFile(source, d, target)
	if err != nil {
		return err
	}
	if d.Format == rules.Config && target.kind() == rules.File {
		approved.mode = uint32(target.info.Mode)
	}
	return c.installApproved(target, d, approved)
}

func (c *call) installApproved(p *resolvedPath, d rules.Decision, a reviewedFile) error {
	isOwnPointer := d.Format == rules.Pointer && (p.isAbsent() || c.ledger.MadeBySandbox(p.path))
	forget := func() {}
	if d.Format == rules.Pointer {
		forget = c.ledger.Forgetter(p.path)
	}
	if err := c.install(p, a.fileVersion, d.Format == rules.PackIndex); err != nil {
		return err
	}
	if forget(); isOwnPointer {
		_ = c.ledger.MarkMade(p.path)
	}
	if a.installed != nil {
		a.installed()
	}
	c.disks.Flush()
	return nil
}

var errTooLarge = errors.New("it is too large to be checked")

// fileVersion is a file's content, with its mode and time.
type fileVersion struct {
	content []byte
	mode    uint32
	// modified is zero for the present time.
	modified unix.Timespec
}

// noSymlinkFS is an fs.FS whose Open follows no symlink, never blocks, and returns an *os.File.
type noSymlinkFS string

func (dir noSymlinkFS) Open(name string) (fs.File, error) {
	fd, err := openNoSymlinks(unix.AT_FDCWD, path.Join(string(dir), name), unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	file := os.NewFile(uintptr(fd), name)
	if info, err := file.Stat(); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil, errors.Join(&fs.PathError{Op: "open", Path: name, Err: unix.EINVAL}, file.Close())
	}
	return file, nil
}

// readVersion reads a regular file from its start.
func readVersion(fd int, limit int64) (fileVersion, error) {
	info, err := statAt(fd, "")
	switch {
	case err != nil:
		return fileVersion{}, err
	case kindOf(info.Mode) != rules.File:
		return fileVersion{}, unix.EINVAL
	case info.Size > uint64(limit):
		return fileVersion{}, errTooLarge
	}
	v := fileVersion{content: make([]byte, info.Size), mode: uint32(info.Mode) & 0o777, modified: unix.Timespec{Sec: info.Mtime.Sec, Nsec: int64(info.Mtime.Nsec)}}
	for read := 0; read < len(v.content); {
		n, err := unix.Pread(fd, v.content[read:], int64(read))
		if err != nil {
			return fileVersion{}, err
		} else if n == 0 {
			v.content = v.content[:read]
		}
		read += n
	}
	return v, nil
}

func (c *call) read(p *resolvedPath, limit int64) (fileVersion, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	var fd int
	var err error
	if p.file >= 0 {
		fd, err = unix.Open(procFDPath(p.file), flags, 0)
	} else {
		fd, err = openNoSymlinks(p.dir, p.name, flags, 0)
	}
	if err != nil {
		return fileVersion{}, err
	}
	defer unix.Close(fd)
	return readVersion(fd, limit)
}

func (c *call) readAt(name string, limit int64) (fileVersion, error) {
	return c.read(&resolvedPath{dir: unix.AT_FDCWD, name: name, file: -1}, limit)
}

func writeAll(fd int, content []byte) error {
	for written := 0; written < len(content); {
		n, err := unix.Pwrite(fd, content[written:], int64(written))
		if err != nil {
			return err
		} else if n == 0 {
			return io.ErrShortWrite
		}
		written += n
	}
	return nil
}

// install atomically puts a new file at p. No sandbox has it open, or can open it while the broker has the exclusive lock.
func (c *call) install(p *resolvedPath, v fileVersion, durable bool) error {
	if c.isMountPointInView(p) {
		return unix.EBUSY
	}
	c.saveBeforeRemoval(p)
	temporary := rand.Text() + rules.LockSuffix
	fd, err := openNoSymlinks(p.dir, temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Some file systems have no modes.
	_ = unix.Fchmod(fd, v.mode&0o777)
	if err = writeAll(fd, v.content); err == nil && durable {
		err = unix.Fsync(fd)
	}
	if err = errors.Join(err, unix.Close(fd)); err == nil && v.modified != (unix.Timespec{}) {
		_ = unix.UtimesNanoAt(p.dir, temporary, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, v.modified}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err == nil {
		err = unix.Renameat(p.dir, temporary, p.dir, p.name)
	}
	if err != nil {
		_ = unix.Unlinkat(p.dir, temporary, 0)
	}
	p.hasStat = false
	return err
}
