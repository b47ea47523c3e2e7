//go:build linux

package transparency_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// everywhere runs one check outside, as the control, and then in sandboxes, as each user.
func everywhere(t *testing.T, check func(w workspace, command prepare)) {
	t.Helper()
	asEachUser(t, func(t *testing.T, user lab.User) {
		t.Run("outside", func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t, user)
			check(w, w.outside)
		})
		for _, p := range slices.CompactFunc(append(policiesFor(user), onLandlock), func(a, b policy) bool { return a.name == b.name }) {
			t.Run(p.name, func(t *testing.T) {
				t.Parallel()
				w := newWorkspace(t, user)
				w.isOnLandlock = p.name == onLandlock.name
				check(w, w.under(p))
			})
		}
	})
}

// TestScenarios runs the functions of testdata/scenarios.py.
func TestScenarios(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"fifo_reader_first":  "hello",
		"fifo_writer_first":  "hello",
		"fifo_interrupted":   "-1 EINTR\n-1 EINTR\na writer finds: ENXIO",
		"fifo_restarted":     "hello 0",
		"fifo_opener_killed": "SIGTERM\nSIGKILL\na writer finds: ENXIO",
		"many_blocked_fifos": "80 blocked\n80 delivered",
		"write_then_exec":    "{'ok': 400}",
		"flock_after_close":  "{'ok': 3000}",
		"link_unnamed_file":  "linkable: ok 1\nexclusive: ENOENT 0\n['linkable'] hello",
		"umask":              "666 777 666 777 666\n640 750 640 750 640\n400 500 400 500 400",
		"bad_pointers": "null: EFAULT\nunmapped: EFAULT\n" +
			"unterminated before an unreadable page: EFAULT\nterminated before an unreadable page: ok",
		"overlong_paths": "name of 255: ok\nname of 256: ENAMETOOLONG\n" +
			"path of 4095: ok\npath of 4096: ENAMETOOLONG\npath of 1048576: ENAMETOOLONG\ndeep folder: ok",
		"own_terminal":         "tty name stdout 0",
		"controlling_terminal": "without: ENXIO\nO_NOCTTY: ENXIO\nopened: ok",
		"proc_self":            "thread-self: True\nself: True\nrenamed\ncmdline: True\nenviron: True\nexe: True\nmounts: True\nby pid\nmemfd",
		"non_dumpable":         "-rw-r-----\n-rw------- hello True",
		"threads":              "1600 correct",
		"main_thread_gone":     "-rw-------",
		"descriptor_limit":     "EMFILE EMFILE\ncreated: False size: 8",
		"unix_socket":          "hello True True\nhello True True\nhello True True",
		"killed_callers":       "300 killed, still working",
		"signals_during_mkdir": "['mkdir ok', 'rmdir ok']",
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w workspace, command prepare) {
				w.Need("python3.11", "ps")
				want := want
				if name == "controlling_terminal" && w.isOnLandlock {
					want = strings.Replace(want, "ok", "ENXIO", 1) // The broker opens the terminal, so only TIOCSCTTY takes it.
				}
				command(python, w.addTestdata("scenarios.py"), name).Run().OK().Prints(want)
			})
		})
	}
}

func TestStandardStreamsOnPipes(t *testing.T) {
	everywhere(t, func(_ workspace, command prepare) {
		command("sh", "-ec", `cat /dev/stdin > /dev/stdout; echo error > /dev/stderr; echo appended >> /dev/fd/1
			echo inner | cat /dev/stdin > /proc/self/fd/1 | cat`).Start().Type("typed\n").Wait().OK().Prints("typed\nappended\ninner").Says("error")
	})
}

func TestStandardStreamsOnProjectFiles(t *testing.T) {
	everywhere(t, func(_ workspace, command prepare) {
		command("sh", "-ec", `{ echo truncated; echo first > /dev/stdout; echo second >> /dev/stdout; echo third > /dev/stderr; } > out 2> err
			cat out err; exec 3<> deleted; rm deleted; echo fourth > /dev/fd/3; cat /dev/fd/3`).Run().OK().Prints("first\nsecond\nthird\nfourth")
	})
}

// The file is opened outside, as by `lnk sandbox run -- COMMAND > FILE`.
func TestStandardStreamsOnInheritedFiles(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{"in the project": "log", "elsewhere": "~/log"} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w workspace, command prepare) {
				log, err := os.OpenFile(w.Write(path, ""), os.O_WRONLY|os.O_APPEND, 0)
				w.Must(err)
				defer log.Close()
				cmd := command("sh", "-ec", "echo first > /dev/stdout; echo second >> /dev/stderr; echo third")
				cmd.Stdout, cmd.Stderr = log, log
				cmd.Run().OK()
				w.Run("cat", log.Name()).OK().Prints("first\nsecond\nthird")
			})
		})
	}
}

func TestUsersTerminal(t *testing.T) {
	everywhere(t, func(_ workspace, command prepare) {
		command("sh", "-ec", `echo prompt > /dev/tty; read -r line < /dev/tty; echo "got $line" > /dev/stderr; echo last > /dev/stdout`).
			StartOnTerminal().Expect("prompt").Type("answer\n").Expect("got answer").Expect("last").Wait().OK()
	})
}

// The other tests would pass with a hide that lnk ignored.
func TestHideIsInForce(t *testing.T) {
	asEachUser(t, func(t *testing.T, user lab.User) {
		for _, w := range []workspace{newWorkspace(t, user), newWorkspace(t, user).underTmp()} {
			w.inside(byDefault, "cat", "../.env").Run().OK().Prints("private")
			w.inside(withHide, "sh", "-c", "cat ../.env; echo ran").Run().OK().Prints("ran")
		}
	})
}
