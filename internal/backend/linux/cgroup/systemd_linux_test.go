package cgroup

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5"
)

type property struct {
	Name  string
	Value dbus.Variant
}

type auxiliaryUnit struct {
	Name       string
	Properties []property
}

// fakeSystemd has the signature of systemd's method, and ends each job with the result that the unit is named after.
type fakeSystemd struct {
	conn  *dbus.Conn
	calls chan string
}

func (s fakeSystemd) StartTransientUnit(unit, mode string, properties []property, _ []auxiliaryUnit) (dbus.ObjectPath, *dbus.Error) {
	const job dbus.ObjectPath = "/org/freedesktop/systemd1/job/1"
	s.calls <- fmt.Sprint(mode, " ", properties)
	if err := s.conn.Emit("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager.JobRemoved", uint32(1), job, unit, unit); err != nil {
		return job, dbus.MakeFailedError(err)
	}
	return job, nil
}

func TestStartScopeAsksForADelegatedScopeAndWaitsForItsJob(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := exec.LookPath("dbus-daemon"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("dbus-daemon is not installed")
	}
	dir := t.TempDir()
	bus := filepath.Join(dir, "bus")
	check(os.WriteFile(filepath.Join(dir, "config"), []byte(`<busconfig><listen>unix:path=`+bus+`</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`), 0o600))
	daemon := exec.CommandContext(t.Context(), "dbus-daemon", "--config-file", filepath.Join(dir, "config"), "--print-address")
	output, err := daemon.StdoutPipe()
	check(errors.Join(err, daemon.Start()))
	t.Cleanup(func() { _ = daemon.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	check(err)
	conn, err := dbus.Connect(strings.TrimSpace(address))
	check(err)
	defer conn.Close()
	if startScope(bus, "done", 7, 8) == nil {
		t.Error("a scope was started with no systemd on the bus")
	}

	manager := fakeSystemd{conn, make(chan string, 2)}
	check(conn.Export(manager, "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"))
	_, err = conn.RequestName("org.freedesktop.systemd1", 0)
	check(errors.Join(err, startScope(bus, "done", 7, 8)))
	const want = `fail [{PIDs @au [7, 8]} {Description "lnk sandbox"} {CollectMode "inactive-or-failed"} {Delegate true}]`
	if got := <-manager.calls; got != want {
		t.Errorf("systemd was asked for %s, want %s", got, want)
	}
	if startScope(bus, "failed", 7, 8) == nil {
		t.Error("a job that failed was taken as done")
	}
}
