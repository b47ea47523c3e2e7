package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/base/abspath"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	linkhost "github.com/lnk-sandbox/lnk/internal/link/host"
	"github.com/lnk-sandbox/lnk/internal/policy"
)

const (
	agentUsage = "the agent's `NAME`; the default is the agent whose Home you are in, or else " + agent.Default
	// chosenAgent is the annotation that keeps a command on the agent that it defaulted to, even if it changes that agent's Home.
	chosenAgent = "agent"
)

func addNewFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("new", false, "make the agent, if there is none of that name")
}

func mayMakeAgent(cmd *cobra.Command) bool {
	isNew, _ := cmd.Flags().GetBool("new")
	return isNew
}

// agentHandle returns the agent that a command is for, without reading its grants.
// Only start, --new and lnk's hidden commands may name one that does not exist.
func agentHandle(cmd *cobra.Command) (agent.Handle, error) {
	home, err := store.Find()
	if err != nil {
		return agent.Handle{}, err
	}
	handle := handleOf(home, agentName(cmd, home))
	handle.Backend = askedBackend(cmd)
	if cmd.Name() == "start" || cmd.Hidden || mayMakeAgent(cmd) {
		return handle, store.CheckName("agent", handle.Name)
	}
	return handle, handle.MustExist()
}

func agentName(cmd *cobra.Command, home store.Home) string {
	if cmd.Flags().Changed("agent") {
		name, _ := cmd.Flags().GetString("agent")
		return name
	}
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	if dir, err := os.Getwd(); cmd.Annotations[chosenAgent] == "" && err == nil && !cmd.Hidden {
		cmd.Annotations[chosenAgent] = agent.DefaultIn(home, dir, notifier(cmd))
	}
	return cmp.Or(cmd.Annotations[chosenAgent], agent.Default)
}

// repository is the git repository that the command runs in, or "".
func repository() string {
	here, err := policy.Locate()
	if _, gitErr := os.Lstat(filepath.Join(here.Root, ".git")); err != nil || gitErr != nil {
		return ""
	}
	return here.Root
}

// printHome prints where the agent works, if the user could take that to be the current folder. It is a PreRun, and leaves
// errors to the command itself.
func printHome(cmd *cobra.Command, _ []string) {
	handle, err := agentHandle(cmd)
	if err != nil {
		return
	}
	a, openErr := agent.OpenSettings(handle, nil)
	here, err := policy.Locate()
	if openErr != nil || err != nil || abspath.Within(here.Dir, abspath.Follow(a.Home())) {
		return
	}
	if repository() != "" || a.Config.Home != "" {
		notifier(cmd)(fmt.Sprintf("%s works in its Home, %s, and not in this folder", a.Name, a.Home()))
	}
}

func handleOf(home store.Home, name string) agent.Handle {
	return agent.Handle{User: home, Name: name, SetUpLink: linkhost.SetUp}
}

// withAgent makes the RunE of a command that needs the agent's handle.
func withAgent(run func(*cobra.Command, []string, agent.Handle) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		handle, err := agentHandle(cmd)
		if err != nil {
			return err
		}
		return run(cmd, args, handle)
	}
}
