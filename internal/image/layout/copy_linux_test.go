package layout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// rerunAsOrdinaryUser reports whether it has run the test in a process that has no capabilities, in place of root's.
func rerunAsOrdinaryUser(t *testing.T) bool {
	if os.Getuid() != 0 {
		return false
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	ids := []syscall.SysProcIDMap{{ContainerID: 1000, Size: 1}}
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	if output, err := again.CombinedOutput(); err != nil && again.Process == nil {
		t.Skipf("needs a user namespace: %v", err)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return true
}

// describe lists all that a copy must keep. It opens up each entry as it goes.
func describe(t *testing.T, top string) (lines []string) {
	firstNames := map[uint64]string{}
	err := filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		var info unix.Stat_t
		if err = errors.Join(err, unix.Lstat(path, &info)); err != nil {
			return err
		}
		name := strings.TrimPrefix(path, top)
		if firstNames[info.Ino] == "" {
			firstNames[info.Ino] = name
		}
		content, _ := os.Readlink(path)
		if content == "" {
			err = os.Chmod(path, 0o700)
		}
		if info.Mode&unix.S_IFMT == unix.S_IFREG {
			data, _ := os.ReadFile(path)
			content = fmt.Sprint(len(data), strings.Trim(string(data), "\x00"), info.Blocks < 1000)
		}
		owner := make([]byte, 32)
		_, _ = unix.Lgetxattr(path, OwnerAttribute, owner)
		lines = append(lines, fmt.Sprintf("%s %o %v %d %s %q %s", name, info.Mode, info.Mtim, info.Nlink, firstNames[info.Ino], content, strings.Trim(string(owner), "\x00")))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestCopiesThatRunAtOnceEqualAnUnreadableTree(t *testing.T) {
	if rerunAsOrdinaryUser(t) {
		return
	}
	dir := t.TempDir()
	from := filepath.Join(dir, "from")
	const script = `mkdir -p from/etc from/closed/deeper from/bin && cd from
		echo secret >etc/shadow; echo tool >bin/su; echo deep >closed/deeper/file; : >empty
		ln bin/su closed/deeper/su; ln etc/shadow bin/shadow; ln -s /etc absolute; ln -s nowhere dangling; mkfifo -m 640 fifo
		truncate -s 4M sparse; echo middle >>sparse; truncate -s 8M sparse`
	setUp := exec.CommandContext(t.Context(), "sh", "-ec", script)
	setUp.Dir = dir
	err := setUp.Run()
	_ = unix.Setxattr(from+"/etc/shadow", OwnerAttribute, []byte("0:42"), 0) // Not every file system has them.
	err = errors.Join(err, os.Chtimes(from+"/bin", time.Time{}, time.Unix(1e9, 5)), unix.Chmod(from+"/bin/su", 0o4755), unix.Chmod(from+"/etc/shadow", 0),
		unix.Chmod(from+"/closed/deeper", 0o400), unix.Chmod(from+"/closed", 0), unix.Chmod(from+"/etc", 0o555), unix.Chmod(from, 0o555))
	if err != nil {
		t.Fatal(err)
	}
	var copying sync.WaitGroup
	copies := []string{dir + "/a", dir + "/b", dir + "/c"}
	for _, to := range copies {
		copying.Go(func() {
			if err := CopyTree(t.Context(), from, to); err != nil {
				t.Error(err)
			}
		})
	}
	copying.Wait()
	want := describe(t, from)
	if !slices.ContainsFunc(want, func(line string) bool { return strings.HasPrefix(line, "/closed 40000 ") }) {
		t.Errorf("the original has changed: %q", want)
	}
	for _, to := range copies {
		if got := describe(t, to); !slices.Equal(got, want) {
			t.Errorf("the copy is\n%s\nand the original\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestCopyTreeRefusesAnExistingTargetAndEndsWithItsContext(t *testing.T) {
	from := t.TempDir()
	if err := CopyTree(t.Context(), from, t.TempDir()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("onto a folder: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := CopyTree(ctx, from, filepath.Join(t.TempDir(), "to")); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}
