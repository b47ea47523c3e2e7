//go:build linux

package load_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

func startLive(l *lab.Lab, flags ...string) *lab.Process {
	return l.SandboxCommand("echo ready; exec sleep 600000", append(flags, "--name", "dev")...).Start().Expect("ready")
}

func execIn(l *lab.Lab, script string) *lab.Cmd {
	return l.Command("lnk", "sandbox", "exec", "dev", "--", "sh", "-c", script)
}

// usage counts what the supervisor, the runner and the init have.
type usage struct{ processes, descriptors int }

func lnkProcesses(run *lab.Process) []int {
	return append(append([]int{run.PID}, generation(run.PID, 1)...), generation(run.PID, 2)...)
}

func usageOf(l *lab.Lab, run *lab.Process) (u usage) {
	for depth, pid := range lnkProcesses(run) {
		// The runner gets no descriptor of an exec, and has a few for each of the broker's workers, whose number follows the load.
		if entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)); depth != 1 {
			u.descriptors += len(entries)
		}
		// This includes zombies.
		tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, task := range tasks {
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, task.Name()))
			u.processes += len(strings.Fields(string(children)))
		}
	}
	u.processes += len(l.Running())
	return u
}

// wantUsage waits, since lnk closes a command's sockets just after its client has the status.
func wantUsage(t *testing.T, l *lab.Lab, run *lab.Process, want usage) {
	t.Helper()
	deadline := time.Now().Add(lab.Patience)
	for got := usageOf(l, run); got.processes > want.processes || got.descriptors > want.descriptors; got = usageOf(l, run) {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatalf("the sandbox has %+v, and had %+v", got, want)
		}
	}
}

func TestManyExecsLeaveNothing(t *testing.T) {
	l := inRepository(t)
	run := startLive(l)
	inARow := func(count int) {
		// Every other command has a refusal to report.
		cmd := l.Command("sh", "-c", `for i in $(seq $0); do lnk sandbox exec dev -- true && ! lnk sandbox exec dev -- mkdir .vscode 2>/dev/null || exit; done`, fmt.Sprint(count/2))
		cmd.Timeout = time.Hour
		cmd.Run().OK()
	}
	inARow(2)
	before := usageOf(l, run)
	// The heap has reached its working size after the first thousand.
	inARow(sized(10, 1000))
	warm := map[int]int{}
	for _, pid := range lnkProcesses(run) {
		warm[pid] = anonymousKB(pid)
	}
	inARow(sized(40, 2000))
	wantUsage(t, l, run, before)
	for depth, pid := range lnkProcesses(run) {
		const slackKB = 3 << 10
		if t.Logf("process %d: %d KB, then %d KB", depth, warm[pid], anonymousKB(pid)); anonymousKB(pid) > warm[pid]+slackKB {
			t.Errorf("process %d has grown", depth)
		}
	}

	var all []*lab.Process
	for i := range sized(20, 200) {
		begin := []func(*lab.Cmd) *lab.Process{(*lab.Cmd).Start, (*lab.Cmd).StartOnTerminal}[i%2]
		all = append(all, begin(execIn(l, fmt.Sprintf("echo ready; read -r line; exit %d", i%100))))
	}
	for _, p := range all {
		p.Expect("ready")
	}
	for i, p := range all {
		p.Type("\n").Wait().Exits(i % 100)
	}
	wantUsage(t, l, run, before)
}

func TestParallelExecsKeepTheirOwnStreams(t *testing.T) {
	// Each command gets a word, and gives it back by a file, both streams and its status. It leaves an orphan to be reaped.
	const clients = `for client in $(seq $1); do
		for i in $(seq $2); do
			got=$(echo $client-$i | lnk sandbox exec dev -- sh -c '
				(sleep 0.01 >/dev/null 2>&1 &)
				read -r word; echo $word > $word; cat $word; rm $word; echo err-$word >&2; exit $0' $((i % 100)) 2>&1)
			status=$?
			case $(echo $status $got) in "$((i % 100)) $client-$i err-$client-$i"*) echo right;; *) echo "$client-$i: $status $got" >&2;; esac
		done &
	done; wait`
	l := inRepository(t)
	run := startLive(l)
	execIn(l, "true").Run().OK()
	before, atOnce, each := usageOf(l, run), sized(4, 25), sized(2, 20)
	wantNoGrowth(t, run, sized(2, 4), func(int) {
		if r := l.Sh(clients, fmt.Sprint(atOnce), fmt.Sprint(each)).OK(); strings.Count(r.Stdout, "right") != atOnce*each {
			t.Fatalf("some commands went wrong:\n%s", r.Stderr)
		}
	})
	wantUsage(t, l, run, before)
	l.Sh("git status --porcelain").OK().Prints("")
}

// execSpan returns how long an exec takes, as the range for random moments.
func execSpan(l *lab.Lab) time.Duration {
	began := time.Now()
	execIn(l, "true").Run().OK()
	return 2 * time.Since(began)
}

func TestAKillOfAClientAtAnyMoment(t *testing.T) {
	l := inRepository(t)
	run := startLive(l)
	span, random := execSpan(l), rand.New(rand.NewPCG(15, 0))
	before := usageOf(l, run)
	for round := range sized(20, 200) {
		begin := []func(*lab.Cmd) *lab.Process{(*lab.Cmd).Start, (*lab.Cmd).StartOnTerminal}[round%2]
		client := begin(execIn(l, `trap "" TERM HUP; sleep 600 & sleep 600`))
		time.Sleep(time.Duration(random.Float64() * float64(span))) // no outcome depends on it
		client.Signal(syscall.SIGKILL).Wait()
	}
	wantUsage(t, l, run, before)
	execIn(l, "cat file").Run().OK().Prints("the user's")
}

func TestAKillOfTheSandboxUnderItsExecs(t *testing.T) {
	for name, depth := range map[string]int{"supervisor": 0, "runner": 1, "init": 2} {
		t.Run(name, func(t *testing.T) {
			l := inRepository(t)
			l.Sandbox("true").OK()
			before, random := traces(l), rand.New(rand.NewPCG(15, uint64(depth)))
			for range sized(3, 20) {
				run := startLive(l)
				span, victims := execSpan(l), generation(run.PID, depth)
				const script = `setsid sleep 600 >/dev/null 2>&1 & trap "" TERM HUP; sleep 600`
				clients := []*lab.Process{execIn(l, script).Start(), execIn(l, script).StartOnTerminal()}
				time.Sleep(time.Duration(random.Float64() * float64(span))) // no outcome depends on it
				l.Must(syscall.Kill(victims[0], syscall.SIGKILL))
				for _, client := range clients {
					client.Wait().Exits(125).Says("not-running")
				}
				run.Wait()
				l.WaitForAllToEnd()
				execIn(l, "true").Run().Exits(125).Says("not-running")
				l.Lnk("sandbox", "list").OK().Says("no sandbox is running")
				l.Sandbox("cat file").OK().Prints("the user's")
				leftNothing(t, l, before)
			}
		})
	}
}
