//go:build linux

package landlock_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// daemons leave their session and their parent. The second also changes its pid without pause.
const daemons = `(setsid sleep 600 &); (setsid python3 -c '
import os
while not os.fork():
    os.setsid()
' &) >/dev/null 2>&1; `

func TestNoProcessIsLeftWhicheverOfLnksIsKilled(t *testing.T) {
	for name, generations := range map[string][]int{"init": {0}, "runner": {1}, "supervisor": {2}, "all": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			l := start(t)
			l.Need("python3", "setsid")
			running := l.SandboxCommand(daemons + "echo $PPID ready; sleep 600").Start().Expect("ready")
			pid, err := strconv.Atoi(strings.Fields(running.Stdout())[0])
			l.Must(err)
			ancestors := []int{pid, parentOf(l, pid), parentOf(l, parentOf(l, pid))}
			// Stopped first, none of them can clean up after another.
			for _, signal := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
				for _, generation := range generations {
					_ = unix.Kill(ancestors[generation], signal) // The death of one may have ended the next.
				}
			}
			l.WaitForAllToEnd()
		})
	}
}

func parentOf(l *lab.Lab, pid int) int {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	l.Must(err)
	parent, err := strconv.Atoi(strings.Fields(string(stat))[3])
	l.Must(err)
	return parent
}

func TestDaemonsEndWithTheCommand(t *testing.T) {
	l := start(t)
	l.Need("python3", "setsid")
	l.Sandbox(daemons+"sleep 0.1").OK().Says("left", "sleep")
	if left := l.Running(); len(left) > 0 {
		t.Errorf("these still run: %v", left)
	}
}

func TestPsShowsOnlyTheSandboxsProcesses(t *testing.T) {
	l := start(t)
	l.Need("ps")
	l.Command("sleep", "600").Start()
	l.Sandbox("ps -e -o comm=; true").OK().Prints("sh\nps")
}

func TestSystemVObjectsAreTheSandboxsOwnAndEndWithIt(t *testing.T) {
	l := start(t)
	result := python(l, `
import ctypes
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
made = libc.shmget(1234, 4096, 0o3600)
ctypes.memmove(libc.shmat(made, None, 0), b"shared", 7)
print(made, libc.shmget(1234, 0, 0) == made, libc.shmget(1234, 4096, 0o3600), ctypes.string_at(libc.shmat(made, None, 0)))
`).Run().OK().Says("True -1 b'shared'")
	l.Sh(`! awk -v id="$1" '$2 == id {found = 1} END {exit !found}' /proc/sysvipc/shm`, strings.Fields(result.Stdout)[0]).OK()
}
