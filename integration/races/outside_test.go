//go:build linux

package races_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
	"github.com/lnk-sandbox/lnk/internal/backend"
)

// On the Landlock back end, only the broker and Landlock stand between a command and the rest of the machine.
func TestSwappingNeverReachesWhatIsNotGranted(t *testing.T) {
	l := lab.Start(t)
	l.Setenv(backend.Variable, string(backend.Landlock))
	tell := func(listener net.Listener) net.Listener {
		go lab.Accept(listener, func(conn net.Conn) { _, _ = io.WriteString(conn, "secret") })
		return listener
	}
	// The folders' names differ in one byte, so a path that is half changed is still one of the two.
	granted, other := l.Mkdir("~/a"), l.Mkdir("~/b")
	_, port, _ := net.SplitHostPort(tell(l.Listen("tcp", "127.0.0.1:0")).Addr().String())
	var script strings.Builder
	count := 0
	add := func(how, call, target string) {
		fmt.Fprintf(&script, "rm -rf %[1]s/*; mkdir %[1]s/%[2]s; echo %[3]s %[2]s: $(%[4]s escape %[3]s %[2]s %[1]s/%[2]s/file %[5]s); ", granted, call, how, racer(), target)
		count++
	}
	add("text", "connect-tcp", port)
	for _, call := range []string{"stat", "exec", "connect", "bind"} {
		target := l.Mkdir(other+"/"+call) + "/file"
		hows := []string{"text", "parent", "descriptor", "cwd", "symlink", "handle"}
		switch call {
		case "connect":
			tell(l.Listen("unix", target))
		case "bind":
			hows = hows[:4]
		default:
			l.Run("cp", "/bin/echo", target).OK()
		}
		for _, how := range hows {
			add(how, call, target)
			// Outside, this lets the next race bind there again.
			if call == "bind" {
				fmt.Fprintf(&script, "rm -f %s; ", target)
			}
		}
	}
	requireBothOutcomes(t, l.Sandbox(script.String(), "--read", racer(), "--write", granted).OK().Stdout, count)
	if l.Exists(other + "/bind/file") {
		t.Error("a socket was bound outside")
	}
	if control := l.Sh(script.String()).OK().Stdout; strings.Count(control, "reached the target") != count {
		t.Errorf("outside a sandbox, want %d races that reach their target, and got:\n%s", count, control)
	}
}
