//go:build linux

package agent_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/lnk-sandbox/lnk/integration/lab"
)

// crashesOnDemand runs until Home has the file "crash".
const crashesOnDemand = `echo started >> starts; echo "$MODE" > mode; until [ -e crash ]; do sleep 0.02; done; exit 3`

func TestACrashedHarnessIsRestartedUntilItIsStoppedOrKilled(t *testing.T) {
	s := newAgentLab(t)
	s.harness("script", crashesOnDemand, "")
	s.agent("start --harness script").OK()
	supervisor := s.status().PID
	s.Write(agentHome+"crash", "")
	// Each restart that is asked for crashes again, and so lengthens the delay.
	lab.WaitFor(t, "a long delay", func() bool {
		if strings.Contains(s.agent("logs").Stdout, "again in 32s") {
			return true
		}
		s.agent("restart").OK()
		return false
	})
	s.waitForState("restarting")
	s.agent("logs").OK().Says("again in 1s", "again in 2s", "again in 4s")
	s.agent("status").OK().Says("restarting", "exited with status 3", "it is started again at", "after a crash")

	s.Sh("rm " + agentHome + "crash").OK()
	s.agent("allow --env MODE=mended").OK().Says("restarted")
	if s.waitForText(agentHome+"mode", "mended"); s.status().PID != supervisor {
		t.Error("it has another supervisor")
	}
	s.Write(agentHome+"crash", "")
	s.waitForState("restarting")
	s.Lnk("sandbox", "kill", "main-script").OK()
	s.is("stopped", "script")

	s.Sh("rm " + agentHome + "crash").OK()
	s.agent("start").OK()
	s.Lnk("sandbox", "kill", "main-script", "--grace", "0").OK()
	s.waitForState("stopped")
	s.WaitForAllToEnd()
}

func TestAKillDuringARestartEndsTheAgent(t *testing.T) {
	s := newAgentLab(t)
	s.harness("script", `trap 'echo "$ROUND" > stopping' TERM; echo started >> starts; while :; do sleep 0.02; done`, "")
	for round, restart := range []string{"restart", "allow --env MODE=other"} {
		s.agent(fmt.Sprint("allow --env ROUND=", round)).OK()
		s.agent("start --harness script").OK()
		s.waitForStarts(round + 1)
		restarting := s.Command("lnk", strings.Fields("agent "+restart)...).Start()
		s.waitForText(agentHome+"stopping", fmt.Sprint(round))
		s.Lnk("sandbox", "kill", "main-script", "--grace", "0").OK()
		restarting.Wait().Fails().Says("ended it during its restart")
		s.is("stopped", "script")
		s.WaitForAllToEnd()
	}
}

func TestAServiceStartsTheAgentWithItsStoredKey(t *testing.T) {
	const unit = "~/.config/systemd/user/lnk-agent-main.service"
	s := newAgentLab(t)
	s.Need("systemd-analyze")
	s.harness("script", waits, "[[logins]]\nvariable = 'KEY'\nhosts = ['model.example']")
	s.harness("screen", waits, "interactive = true")
	s.agent("use --harness screen --no-start").OK()
	s.agent("service install").Fails().Says("needs a terminal")
	s.agent("use --harness script --no-start").OK()
	s.agent("service install").Fails().Says("has no login")
	if s.Exists(unit) {
		t.Fatal("a refused install wrote a unit")
	}
	s.Sh("KEY=the-value lnk agent service install").OK().Says("KEY is only in this shell's environment", "lnk secret set KEY")
	s.Sh("cat " + unit).Omits("the-value")
	s.Command("lnk", "secret", "set", "KEY").Input("the-value").Run().OK()
	s.Sh("KEY=the-value lnk agent service install").OK().Omits("only in")
	s.Sh(`XDG_RUNTIME_DIR=$1 systemd-analyze --user --man=no verify `+unit, s.Mkdir("~/runtime")).OK().Omits("lnk-agent")
	s.agent("status").OK().Says("At login")

	// This is what systemd does with the unit.
	const login = `eval exec env -i $(sed -n 's/^Environment=//p' "$1") $(sed -n 's/^ExecStart=//p' "$1")`
	wanted := s.Path("~/.config/systemd/user/default.target.wants/lnk-agent-main.service")
	service := s.Command("sh", "-c", login, "sh", wanted).Start()
	s.waitForStarts(1)
	s.waitForState("running")
	s.Sh(login, wanted).OK() // a second one leaves the agent alone
	s.agent("stop").OK()
	service.Wait().OK()
	service = s.Command("sh", "-c", login, "sh", wanted).Start()
	s.waitForStarts(2)
	service.Signal(syscall.SIGTERM).Wait().OK()
	s.is("stopped", "script")

	s.agent("service remove").OK().Says("no longer")
	s.Sh("find ~/.config/systemd ! -type d").OK().Prints("")
}
